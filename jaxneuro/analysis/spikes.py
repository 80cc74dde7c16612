"""Spike times, rates and bursts. They work under `jit`, `vmap` and `grad`, for use in a loss."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from ..core.arrays import array_module
from ..core.checks import require, require_count, require_finite, require_positive
from ..core.printing import readable
from ..models.cells.spiking import SpikingSample

Times = Float[Array | np.ndarray, "*cells spikes"]
"""In rising order, and padded with NaN."""


def spike_times(
    ts: Float[Any, " samples"], ys: Any, threshold: Any = 0.0, *, most: int | None = None
) -> Times:
    """When each voltage rises through `threshold`, interpolated between samples.

    `ys` has time on its first axis. For a `SpikingSample`, the times are those of the samples at
    which the count has grown since the one before. `most` is the number of spikes to keep for each
    cell; under `jit` and `vmap` it is required.

    Example:
        >>> import jaxneuro as jn
        >>> jn.spike_times([0.0, 1.0, 2.0, 3.0], [-1.0, 3.0, -1.0, 1.0]).tolist()
        [0.25, 2.5]
    """
    counted = isinstance(ys, SpikingSample)
    ys = ys.spikes if counted else ys
    if np.ndim(ts) != 1 or np.shape(ys)[:1] != np.shape(ts) or len(ts) < 2:
        raise ValueError(
            f"ys must have one row for each of two or more times, but has shape {np.shape(ys)} "
            f"beside ts of shape {np.shape(ts)}."
        )
    require_finite("ys", ys)
    xp = array_module((ts, ys, threshold))
    ts, x = xp.asarray(ts), xp.moveaxis(xp.asarray(ys), 0, -1)
    x = x - (x[..., :1] if counted else xp.asarray(threshold)[..., None])
    so_far = x[..., 1:] if counted else xp.cumsum((x[..., :-1] < 0) & (x[..., 1:] >= 0), -1)
    if most is not None:
        require_count("most", most)
    elif xp is jnp:
        raise ValueError("Under jit, vmap or grad, spike_times needs most=, a number of spikes.")
    numbers = np.arange(1, 1 + (int(so_far.max()) if most is None else most))
    find = xp.vectorize(xp.searchsorted, signature="(n),(m)->(m)")
    step = find(so_far, numbers) if len(numbers) else np.zeros((*x.shape[:-1], 0), int)
    real, step = step < len(ts) - 1, xp.minimum(step, len(ts) - 2)
    before, after = (xp.take_along_axis(x, step + i, -1) for i in (0, 1))
    part = 1 if counted else before / xp.where(real, before - after, 1)
    return xp.where(real, ts[step] + part * (ts[step + 1] - ts[step]), np.nan)


def firing_rate(times: Times, start: Any, stop: Any) -> Float[Array, "..."]:
    """Spikes per second in [start, stop). With arrays of windows, their axes come last."""
    require("stop - start", jnp.subtract(stop, start), lambda x: x > 0, "positive")
    return _rate(jnp.asarray(times), *jnp.broadcast_arrays(start, stop))


@jax.jit
def _rate(times: Times, start: Array, stop: Array) -> Float[Array, "..."]:
    rows = jnp.sort(times).reshape(math.prod(times.shape[:-1]), times.shape[-1])  # NaN comes last
    begin, end = (jax.vmap(jnp.searchsorted, (0, None))(rows, x) for x in (start, stop))
    return (end - begin).reshape(*times.shape[:-1], *start.shape) / (stop - start)


class Bursts(NamedTuple):
    """Means over whole cycles, or NaN where there is none."""

    cycles: Int[Array, "*cells"]
    period: Float[Array, "*cells"]
    duty: Float[Array, "*cells"]
    """From a burst's first spike to its last, as a fraction of the period."""
    spikes: Float[Array, "*cells"]
    rate: Float[Array, "*cells"]
    """Within a burst, in Hz."""
    onsets: Float[Array, "*cells spikes"]
    """The first spike of each burst, padded with NaN."""

    __repr__ = readable


def bursts(times: Times, gap: float, *, after: float = -np.inf) -> Bursts:
    """Measure the bursts that begin later than `after`.

    A burst begins with a spike that follows another by more than `gap` seconds. So the first
    spikes of a train, whose beginning may have been missed, are left out.
    """
    require_positive("gap", gap)
    return Bursts(*jnp.vectorize(_bursts, excluded={1, 2}, signature=_EACH)(times, gap, after))


_EACH = "(n)->(),(),(),(),(),(n)"


@jax.jit
def _bursts(times: Float[Array, " spikes"], gap: float, after: float) -> tuple[Array, ...]:
    real = ~jnp.isnan(times)
    times = jnp.where(real, times, 0)
    interval = jnp.diff(times, prepend=times[:1])
    begins = real & (interval > gap) & (times > after)
    burst, cycles = jnp.cumsum(begins), jnp.maximum(begins.sum() - 1, 0)
    inside = (burst >= 1) & (burst <= cycles) & ~begins
    active, silent = (jnp.sum(interval * x) for x in (inside, begins & (burst > 1)))

    def ratio(a: Any, b: Any) -> Array:
        return jnp.where(b > 0, a / jnp.where(b > 0, b, 1), jnp.nan)

    onsets = jnp.where(begins, times, jnp.nan)[jnp.argsort(~begins)]
    period, duty = ratio(active + silent, cycles), ratio(active, active + silent)
    return (
        cycles,
        period,
        duty,
        1 + ratio(inside.sum(), cycles),
        ratio(inside.sum(), active),
        onsets,
    )


def burst_phase(reference: Bursts, other: Bursts) -> Float[Array, "*cells"]:
    """Where in the reference's cycle the other's bursts begin, from 0 to 1: the circular mean."""

    def phase(first: Array, second: Array) -> Array:
        cycle = jnp.searchsorted(first, second, side="right")
        begin, end = (jnp.pad(first, 1, constant_values=jnp.nan)[cycle + i] for i in (0, 1))
        known = ~jnp.isnan(begin + end + second)
        angle = jnp.where(known, second - begin, 0) / jnp.where(known, end - begin, 1)
        mean = jnp.sum(known * jnp.exp(2j * jnp.pi * angle))
        return jnp.where(known.any(), jnp.angle(mean) / (2 * jnp.pi) % 1, jnp.nan)

    return jnp.vectorize(phase, signature="(n),(m)->()")(reference.onsets, other.onsets)
