"""`sweep`: one function of a key and settings, over seeds and a grid."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from jaxtyping import PyTree

from ..core.checks import require_count, require_positive
from ..core.memory import device_memory
from ..core.tracing import digest
from .checkpoints import PROGRAM, Folder, keeping, program_digest
from .chunks import run_members
from .grid import axes_of, group_members
from .progress import progress_bar, show
from .stages import staged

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
        dims: names for the results' own axes, such as `{"ys": "time"}`. The losses of a
            `FitResult` run over `step`, or under the name "first" over `first_step`.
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
    from .labels import to_dataset  # not at the top, because it loads pandas

    axes = axes_of(seeds, grid or {})
    if chunk is not None:
        require_count("chunk", chunk)
    require_positive("memory", memory := device_memory() if memory is None else memory)
    groups = group_members(function, axes)

    def identity() -> dict[str, Any]:
        described = {
            name: str(values)
            if len(values) < 20 and all(map(np.isscalar, values))
            else digest(values)
            for name, values in axes.items()
        }
        programs = [(program_digest(group.program), group.consts) for group in groups]
        return {"verb": "sweep", **described, PROGRAM: digest(programs)}

    finished = []
    with keeping(checkpoint, identity) as keeper, progress_bar("sweep", progress) as bar:
        for i, group in enumerate(groups):

            def report(part: float, i: int = i) -> None:
                show(bar, (i + part) / len(groups))

            work = staged(group.program), group.consts, group.inputs
            arrays = run_members(*work, chunk, int(memory), keeper, f"group{i}", report)
            finished.append((group, arrays))
    return to_dataset(finished, axes, dims or {})
