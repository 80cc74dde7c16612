"""The period and the phases of graded cells, in a form that a loss can use."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ..core.checks import require, require_finite, require_positive, require_shape

_PADDING, _MIN_CYCLES, _TINY = 4, 2, 1e-12


class Rhythm(NamedTuple):
    period: Float[Array, ""]
    phase: Float[Array, " cells"]
    """How far each cell's wave lags the first cell's, as a fraction of the period from 0 to 1."""
    amplitude: Float[Array, " cells"]
    """Of each cell's wave, from its middle to its peak."""

    def error(self, *, period: Any, phase: Any, amplitude: Any) -> Float[Array, ""]:
        """A loss: the squared errors of the phases in radians, and of the others' logarithms.

        Only the differences between the phases count. The amplitude keeps a fit from silence.
        """
        for name, value in {"phase": phase, "amplitude": amplitude}.items():
            require_shape(name, value, self.phase.shape)
        require_finite("phase", phase)
        require_positive("period", period)
        require_positive("amplitude", amplitude)
        turns = self.phase - jnp.asarray(phase)
        lag = 2 - 2 * jnp.cos(2 * jnp.pi * (turns - turns[0]))  # its square, where it is small
        size = jnp.log(self.amplitude / jnp.asarray(amplitude)) ** 2
        return jnp.log(self.period / period) ** 2 + jnp.mean(lag + size)


def rhythm(
    ts: Float[Any, " samples"], ys: Float[Any, "samples cells"], *, after: float = -np.inf
) -> Rhythm:
    """The strongest sine wave that the cells share, in evenly spaced samples later than `after`.

    They must cover two cycles or more. The result is differentiable, and is finite even for cells
    at rest. So it leads a fit to a rhythm, whereas the squared error from a target wave is most
    easily lowered by silence. For spiking cells, see `bursts`.

    Example:
        >>> ts = np.arange(500) / 100
        >>> found = rhythm(ts, 3 * np.cos(2 * np.pi * (ts[:, None] / 0.8 - np.array([0, 0.25]))))
        >>> [round(float(x), 2) for x in (found.period, found.phase[1], found.amplitude[1])]
        [0.8, 0.25, 3.0]
    """
    if np.ndim(ts) != 1 or np.ndim(ys) != 2 or len(ys) != len(ts) or len(ts) < 8:
        raise ValueError(
            f"ys must have a column for each cell and a row for each of eight or more times, but "
            f"has shape {np.shape(ys)} beside ts of shape {np.shape(ts)}."
        )
    require_finite("ys", ys)
    require("The eighth time from the end", ts[-8], lambda t: t > after, f"later than {after=}")
    interval, place = (ts[-1] - ts[0]) / (len(ts) - 1), jnp.cumsum(ts > after)
    window = jnp.sin(jnp.pi * place / (place[-1] + 1)) ** 2  # Hann's
    window /= window.sum()
    waves = window[:, None] * (ys - (window[:, None] * ys).sum(0))
    frequency = _peak(waves, _MIN_CYCLES / place[-1])
    parts = 2 * (jnp.exp(-2j * jnp.pi * frequency * place)[:, None] * waves).sum(0) + _TINY**0.5
    phase = (jnp.angle(parts[0]) - jnp.angle(parts)) / (2 * jnp.pi) % 1
    return Rhythm(interval / frequency, phase, jnp.abs(parts))


def _peak(waves: Float[Array, "samples cells"], lowest: Array) -> Float[Array, ""]:
    """The cycles per sample with the most power, placed between the bins by a parabola."""
    size = _PADDING * len(waves)
    spectrum = jnp.fft.rfft(waves, size, axis=0)
    level = jnp.log((spectrum.real**2 + spectrum.imag**2).sum(1) + _TINY)
    bins = jnp.arange(1, len(level) - 1)
    top = bins[jnp.where(bins >= lowest * size, level[1:-1], -jnp.inf).argmax()]
    below, at, above = level[top + jnp.arange(-1, 2)]
    shift = (above - below) / 2 / jnp.maximum(2 * at - below - above, 1e-3)
    return (top + jnp.clip(shift, -1, 1)) / size
