"""How models and results print: small values in full, and the size and range of large ones."""

import contextlib
import dataclasses
from collections.abc import Container, Mapping
from typing import Any

import equinox as eqx
import jax
import numpy as np

from .arrays import is_key
from .checks import is_concrete
from .constraints import Bounded, Frozen, Joined, Positive

_WIDTH, _MAX_ITEMS, _MAX_NUMBERS = 72, 12, 6


def readable(self: Any) -> str:
    """The `__repr__` of models and results. `equinox.tree_pprint` still shows their whole tree.

    A class shows its fields, less those that are `None`. One whose fields say little to a reader
    defines `_shown()`, which gives a dict of what to show in their place.
    """
    return _text(self)


def _text(value: Any, indent: str = "") -> str:
    if eqx.is_array(value) or isinstance(value, float):
        return _numbers(value)
    if callable(value) and hasattr(value, "__name__"):
        return value.__name__
    if (inside := _wrapped(value)) is not None:
        name = "Frozen" if isinstance(value, Frozen) else type(value).__name__
        return f"{name}({_text(inside, indent)})"
    if dataclasses.is_dataclass(value) or hasattr(value, "_fields"):
        parts = [(f"{name}=", x) for name, x in _fields(value).items() if x is not None]
        return _bracketed(f"{type(value).__name__}(", parts, ")", indent)
    if isinstance(value, Mapping):
        return _bracketed("{", _few([(f"{k!r}: ", x) for k, x in value.items()]), "}", indent)
    if isinstance(value, tuple | list):
        return _bracketed("[", _few([("", x) for x in value]), "]", indent)
    return repr(value)


class Words(str):
    """Text that is shown without quotes."""

    __repr__ = str.__str__


def _fields(value: Any) -> dict[str, Any]:
    if hasattr(type(value), "_shown") and is_concrete(value):
        # A gradient, or half of a partition, is of a model's class but lacks some of its arrays.
        with contextlib.suppress(Exception):
            return value._shown()
    return fields(value)


def fields(value: Any, but: Container[str] = ()) -> dict[str, Any]:
    """Those of a dataclass or a named tuple, by name."""
    names = getattr(value, "_fields", None) or [field.name for field in dataclasses.fields(value)]
    return {name: getattr(value, name, None) for name in names if name not in but}


def _wrapped(value: Any) -> Any:
    """What a constraint stands for, where that is plain without running any JAX."""
    if isinstance(value, Positive):
        log = value.log.value if isinstance(value.log, Bounded) else value.log
        return np.exp(np.asarray(log)) if _is_at_hand(log) else None
    is_plain = isinstance(value, Frozen | Bounded | Joined)
    return next(iter(fields(value).values())) if is_plain else None


def _is_at_hand(x: Any) -> bool:
    if isinstance(x, jax.Array):
        return is_concrete(x) and not x.is_deleted() and x.is_fully_addressable
    return isinstance(x, np.ndarray | np.generic | float)


def _numbers(x: Any) -> str:
    if not isinstance(x, float) and is_key(x):
        return "key"
    if not _is_at_hand(x):
        return eqx.tree_pformat(x)
    x = np.asarray(x)
    if not x.ndim:
        return f"{x.item():.4g}" if x.dtype.kind in "fc" else repr(x.item())
    if x.dtype.kind in "OU" or (x.ndim == 1 and x.size <= _MAX_NUMBERS):
        return _text(x.tolist() if x.dtype.kind in "OU" else list(x))
    form = f"{x.dtype}[{', '.join(map(str, x.shape))}]"
    if x.dtype == bool:
        return f"{form} with {x.sum()} true"
    if x.dtype.kind not in "fiu" or not x.size:
        return form
    finite = x[np.isfinite(x)]
    form += f" in [{_numbers(finite.min())}, {_numbers(finite.max())}]" if finite.size else ""
    return form + (f" with {x.size - finite.size} not finite" if finite.size < x.size else "")


def _few(parts: list[tuple[str, Any]]) -> list[tuple[str, Any]]:
    if len(parts) <= _MAX_ITEMS:
        return parts
    return [*parts[:4], ("", Words(f"and {len(parts) - 4:,} more"))]


def _bracketed(start: str, parts: list[tuple[str, Any]], end: str, indent: str) -> str:
    texts = [name + _text(part, indent + "  ") for name, part in parts]
    line = start + ", ".join(texts) + end
    if len(indent + line) <= _WIDTH and "\n" not in line:
        return line
    return start + "".join(f"\n{indent}  {text}," for text in texts) + f"\n{indent}{end}"
