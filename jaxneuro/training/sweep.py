"""`sweep`: one function of a key and settings, over seeds and a grid."""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import equinox as eqx
import jax
import numpy as np
from jaxtyping import PyTree

from ..core.checks import require, require_count, require_positive
from .checkpoints import PROGRAM, Folder, digest, keeping, program_digest
from .chunks import run_members
from .devices import device_memory
from .loops import progress_bar, show
from .stages import Stages

if TYPE_CHECKING:
    import xarray


def sweep(
    function: Callable[..., PyTree],
    seeds: int | Iterable[int],
    grid: Mapping[str, Iterable[Any]] | None = None,
    *,
    dims: Mapping[str, str | Sequence[str]] | None = None,
    chunk: int | None = None,
    memory: float | None = None,
    checkpoint: Folder = None,
    progress: bool = True,
) -> "xarray.Dataset":
    """Call `function(jax.random.key(seed), **settings)` for every seed and point of the grid.

    It is compiled, vmapped, cut into chunks that fit in memory, and shared among all devices and
    hosts. Numeric settings are vmapped; any that must be concrete, as those that set a shape
    must, compile once for each value.

    Args:
        function: anything from one `simulate` to a whole training run.
        seeds: the seeds, or how many of 0, 1, 2, ...
        grid: the values of each setting.
        dims: names for the results' own axes, such as `{"losses": "step"}`.
        chunk: how many members a host runs at once. The default comes from `memory`.
        memory: the bytes to use on each device. The default comes from the device.
        checkpoint: a folder to save progress in. The same call resumes from it.
        progress: whether a long sweep shows a bar.

    Returns:
        A Dataset over `seed` and the grid, with a variable for each part of the result. `ok` is
        false for a member that diverged, which harms no other. Models stay whole:
        `dataset.model.sel(seed=0).item()`.

    Example:
        >>> import jax, jaxneuro as jn
        >>> def draw(key, scale):
        ...     return {"x": scale * jax.random.normal(key)}
        >>> dict(jn.sweep(draw, 3, {"scale": [0.1, 1.0]}).sizes)
        {'seed': 3, 'scale': 2}
    """
    from .labels import Group, to_dataset  # not at the top, because it loads pandas

    axes = _axes(seeds, grid or {})
    if chunk is not None:
        require_count("chunk", chunk)
    require_positive("memory", memory := device_memory() if memory is None else memory)
    plans = _plan(function, axes)

    def identity() -> dict[str, Any]:
        programs = [
            program_digest(stages.one_member, *(x[0] for x in inputs))
            for _, inputs, stages, _ in plans
        ]
        described = {
            name: digest(values)
            if len(values) > 20 or not all(map(np.isscalar, values))
            else str(values)
            for name, values in axes.items()
        }
        return {"verb": "sweep", **described, PROGRAM: digest(programs)}

    groups = []
    with keeping(checkpoint, identity) as keeper, progress_bar("sweep", progress) as bar:
        for i, (places, inputs, stages, shapes) in enumerate(plans):
            arrays = run_members(
                stages,
                inputs,
                chunk,
                int(memory),
                keeper,
                f"group{i}",
                lambda part, i=i: show(bar, (i + part) / len(plans)),
            )
            groups.append(Group(places, shapes, arrays))
    return to_dataset(groups, axes, dims or {})


def _axes(seeds: int | Iterable[int], grid: Mapping[str, Iterable[Any]]) -> dict[str, list[Any]]:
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


def _plan(
    function: Callable, axes: dict[str, list[Any]]
) -> list[tuple[np.ndarray, list[np.ndarray], Stages, PyTree]]:
    """For each set of concrete settings: its members' places and inputs, and what they run."""
    columns = {
        name: np.array(values, np.uint32 if name == "seed" else None)
        for name, values in axes.items()
        if all(type(x) in (int, float) for x in values)
    }
    columns = {
        name: x.astype(jax.dtypes.canonicalize_dtype(x.dtype)) for name, x in columns.items()
    }
    first = dict.fromkeys(axes, 0)

    def trace(vmapped: Sequence[str], point: dict[str, int]) -> tuple[Stages, PyTree]:
        concrete = tuple((name, axes[name][point[name]]) for name in axes if name not in vmapped)

        def member(seed: Any, *values: Any) -> PyTree:
            return function(
                jax.random.key(seed), **dict(zip(vmapped[1:], values)), **dict(concrete)
            )

        closed, shapes, rest = eqx.filter_make_jaxpr(member)(
            *(np.asarray(columns[n][0]) for n in vmapped)
        )
        return Stages(closed), eqx.combine(shapes, rest)

    def traces(vmapped: list[str]) -> bool:
        try:
            trace(vmapped, first)
        except (TypeError, ValueError):
            return False
        return True

    vmapped = list(columns)
    if len(vmapped) > 1 and not traces(vmapped):
        vmapped = ["seed", *(name for name in vmapped[1:] if traces(["seed", name]))]
    shape = tuple(map(len, axes.values()))
    places, plans = np.arange(math.prod(shape)).reshape(shape), []
    concrete = [name for name in axes if name not in vmapped]
    for indices in itertools.product(*(range(len(axes[name])) for name in concrete)):
        point = dict(zip(concrete, indices))
        own = places[tuple(point.get(name, slice(None)) for name in axes)].ravel()
        position = dict(zip(axes, np.unravel_index(own, shape)))
        plans.append(
            (own, [columns[name][position[name]] for name in vmapped], *trace(vmapped, point))
        )
    return plans
