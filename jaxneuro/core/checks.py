"""Checks on input. Values are checked wherever they are concrete; shapes always."""

import difflib
import heapq
from collections.abc import Callable, Iterable
from typing import Any

import jax
import jax.core
import numpy as np
from jaxtyping import PyTree


def is_concrete(tree: PyTree) -> bool:
    """Whether the values can be read now, and are not traced by `jit`, `vmap` or `grad`."""
    return not any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))


def require(name: str, value: Any, holds: Callable[[np.ndarray], Any], expected: str) -> None:
    """Raise, naming the first element of `value` for which `holds` is false."""
    if not is_concrete(value):
        return
    array = np.asarray(value)
    if array.dtype.kind not in "biufV":  # bfloat16's kind is V
        raise ValueError(f"{name} must be a number or an array of numbers, but is {value!r}.")
    good = np.asarray(holds(array))
    if not good.all():
        index = np.unravel_index(good.argmin(), good.shape)
        place = f" at index {[int(i) for i in index]}" if index else ""
        found = np.broadcast_to(array, good.shape)[index]
        found = "NaN" if np.isnan(found) else f"{found:g}"
        raise ValueError(f"{name} must be {expected}, but is {found}{place}.")


def require_finite(name: str, value: Any) -> None:
    require(name, value, np.isfinite, "finite")


def require_positive(name: str, value: Any) -> None:
    require(name, value, lambda x: np.isfinite(x) & (x > 0), "positive and finite")


def require_nonnegative(name: str, value: Any) -> None:
    require(name, value, lambda x: x >= 0, "zero or more")
    require_finite(name, value)


def require_fraction(name: str, value: Any) -> None:
    require(name, value, lambda x: (x >= 0) & (x <= 1), "from 0 to 1")


def require_positive_fraction(name: str, value: Any) -> None:
    require(name, value, lambda x: (x > 0) & (x <= 1), "above 0 and at most 1")


def require_mask(mask: Any) -> None:
    require("mask", mask, lambda x: (x == 0) | (x == 1), "true or false")


def require_count(name: str, value: Any, least: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
        raise ValueError(f"{name} must be a whole number, {least} or more, but is {value!r}.")


def require_shape(name: str, value: Any, shape: tuple[int, ...]) -> None:
    """Raise unless `value` broadcasts to `shape`."""
    found = np.shape(value)
    if len(found) > len(shape) or any(a not in (1, b) for a, b in zip(found[::-1], shape[::-1])):
        raise ValueError(f"{name} has shape {found}, but must be a scalar or have shape {shape}.")


def require_matrix(name: str, value: Any, rows: int | str, columns: int | str) -> None:
    """Raise unless `value` is finite and of just this shape. A word stands for any length."""
    require_finite(name, value)
    found, wanted = np.shape(value), (rows, columns)
    if len(found) != 2 or any(not isinstance(n, str) and n != m for n, m in zip(wanted, found)):
        raise ValueError(f"{name} must have shape ({rows}, {columns}), but has {found}.")


def unknown(kind: str, name: object, known: Iterable[str]) -> ValueError:
    """The error for a name that is not among the known ones, with its nearest matches."""
    folded = {option.casefold(): option for option in known}
    nearest = [folded[match] for match in _nearest(str(name).casefold(), folded)]
    if nearest:
        hint = f" Did you mean {' or '.join(map(repr, nearest))}?"
    else:
        hint = f" Choose from {', '.join(folded.values())}." if len(folded) <= 12 else ""
    return ValueError(f"Unknown {kind} {brief(repr(name))}.{hint}")


def brief(text: object, most: int = 80) -> str:
    """For a message, as what a damaged file holds may be of any length."""
    return text if len(text := str(text)) <= most else f"{text[:most]}..."


def _nearest(name: str, known: Iterable[str]) -> list[str]:
    # difflib is too slow for a fly's 140,000 names, so it sees those that share the most pieces.
    pieces = {name[i : i + size] for size in (2, 4) for i in range(min(len(name), 40))}
    likely = heapq.nlargest(
        500, known, lambda x: sum(map(x.__contains__, pieces)) - abs(len(x) - len(name)) / 100
    )
    return difflib.get_close_matches(name, likely)
