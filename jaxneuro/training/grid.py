"""A sweep's axes, and its members grouped by the settings that have to be concrete."""

import contextlib
import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import numpy as np
from jaxtyping import PyTree

from ..core.checks import require, require_count
from ..core.tracing import Program, reports


class Group(NamedTuple):
    """Members that run one program."""

    places: np.ndarray
    """Each one's position in the flattened grid."""
    inputs: list[np.ndarray]
    """Their seeds, and their vmapped settings."""
    program: Program
    consts: list[Any]
    shapes: PyTree
    """One member's result, with `ShapeDtypeStruct`s for its arrays."""


def axes_of(seeds: int | Iterable[int], grid: Mapping[str, Iterable[Any]]) -> dict[str, list[Any]]:
    if not isinstance(seeds, Iterable):
        require_count("seeds", seeds)
        seeds = range(seeds)
    if "seed" in grid:
        raise ValueError("The grid cannot have a setting named 'seed'.")
    axes = {}
    for name, values in {"seed": seeds, **grid}.items():
        if isinstance(values, str) or not isinstance(values, Iterable):
            raise ValueError(f"The grid must list the values of {name}, but has {values!r}.")
        axes[name] = [x.item() if eqx.is_array(x) and not np.ndim(x) else x for x in values]
        if not axes[name] or len(set(map(repr, axes[name]))) < len(axes[name]):
            raise ValueError(
                f"The values of {name} must all differ, and there must be at least one."
            )
    require(
        "seeds",
        axes["seed"],
        lambda s: (s == s // 1) & (s >= 0) & (s < 2**32),
        "whole, in [0, 2**32)",
    )
    return axes


def group_members(function: Callable, axes: dict[str, list[Any]]) -> list[Group]:
    columns: dict[str, np.ndarray] = {"seed": np.array(axes["seed"], np.uint32)}
    for name, values in list(axes.items())[1:]:
        if all(type(x) in (int, float) for x in values):
            require(name, values, lambda x: ~np.isnan(x), "a number")
            columns[name] = np.array(values, jax.dtypes.canonicalize_dtype(np.array(values).dtype))

    def trace(vmapped: Sequence[str], point: dict[str, Any]) -> tuple[Program, list[Any], PyTree]:
        def member(seed: Any, *values: Any) -> PyTree:
            settings = point | dict(zip(vmapped[1:], values))
            return function(jax.random.key(seed), **settings)

        examples = (np.asarray(columns[name][0]) for name in vmapped)
        closed, shapes, rest = eqx.filter_make_jaxpr(member)(*examples)
        return Program(closed, reports(closed)), list(closed.consts), eqx.combine(shapes, rest)

    first = {name: values[0] for name, values in axes.items() if name != "seed"}

    def traces(vmapped: list[str]) -> bool:
        try:
            trace(vmapped, first)
        except (TypeError, ValueError):
            return False
        return True

    vmapped = list(columns)
    if len(vmapped) > 1 and not traces(vmapped):
        vmapped = ["seed", *(name for name in vmapped[1:] if traces(["seed", name]))]
    # Checks on values pass over traced ones, so let them see each setting's extremes.
    for extreme in (min, max) if len(vmapped) > 1 else ():
        with contextlib.suppress(TypeError, AttributeError, ArithmeticError):
            trace(["seed"], first | {name: extreme(axes[name]) for name in vmapped[1:]})
    shape = tuple(map(len, axes.values()))
    places, groups = np.arange(math.prod(shape)).reshape(shape), []
    concrete = [name for name in axes if name not in vmapped]
    for indices in itertools.product(*(range(len(axes[name])) for name in concrete)):
        point = dict(zip(concrete, indices))
        own = places[tuple(point.get(name, slice(None)) for name in axes)].ravel()
        position = dict(zip(axes, np.unravel_index(own, shape)))
        inputs = [columns[name][position[name]] for name in vmapped]
        settings = {name: axes[name][index] for name, index in point.items()}
        groups.append(Group(own, inputs, *trace(vmapped, settings)))
    return groups
