"""Periodic signals: one cycle from a recording, and an output beside its target."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ..core.checks import require_finite

Signal = Float[Array | np.ndarray, "steps channels"]


def one_cycle(recording: Any, by: Any = None) -> Float[np.ndarray, "period channels"]:
    """The cycle of a recording that comes nearest to closing, with what is left spread along it.

    The recording must cover at least a cycle and a third. `by` is other signals at the same times,
    which show the period better.
    """
    x = np.asarray(recording, float).reshape(len(recording), -1)
    require_finite("recording", x)
    period = _period(x if by is None else np.asarray(by, float).reshape(len(by), -1))
    gaps = x[period:] - x[:-period]
    first = np.argmin((gaps**2).sum(1))
    return x[first : first + period] - np.outer(np.arange(period) / period, gaps[first])


def _period(x: Float[np.ndarray, "steps channels"]) -> int:
    centred, lags = x - x.mean(0), np.arange(len(x) * 3 // 4 + 2)
    power = np.abs(np.fft.rfft(centred, 2 * len(x), axis=0)) ** 2
    energy = np.append(0, np.cumsum((centred**2).sum(1)))
    both = energy[len(x) - lags] + energy[-1] - energy[lags]
    unlike = 1 - 2 * np.fft.irfft(power.sum(1))[lags] / np.maximum(both, 1e-300)
    dips = lags[1:-1][(unlike[1:-1] < unlike[:-2]) & (unlike[1:-1] <= unlike[2:])]
    dips = dips[(dips > np.argmax(unlike > 1)) & (unlike[dips] < 0.3)]
    if not len(dips):
        raise ValueError("The recording does not repeat. It must cover a cycle and a third.")
    return int(dips[np.argmax(unlike[dips] <= 2 * unlike[dips].min() + 0.01)])


def in_phase(cycle: Any, output: Signal) -> Float[Array, "steps channels"]:
    """The cycle, repeated for as long as the output, at the one phase that matches it best."""
    cycle, period = jnp.asarray(cycle), len(cycle)
    if len(output) % period or cycle.shape[1:] != output.shape[1:] or cycle.ndim != 2:
        raise ValueError(
            f"output must be whole cycles of shape {cycle.shape}, but has shape {output.shape}."
        )
    folded = output.reshape(-1, *cycle.shape).mean(0)
    spectra = (jnp.fft.rfft(x - x.mean(0), axis=0) for x in (folded, cycle))
    shift = jnp.fft.irfft((next(spectra) * next(spectra).conj()).sum(1), period).argmax()
    return cycle[(jnp.arange(len(output)) - shift) % period]


def correlation(output: Any, target: Any, axis: int | None = None) -> Array:
    """Pearson's, with each channel about its own mean: for all together, or with `axis=0` each."""
    a, b = (jnp.asarray(x) - jnp.mean(x, 0) for x in (output, target))
    return (a * b).sum(axis) / jnp.sqrt((a**2).sum(axis) * (b**2).sum(axis) + 1e-30)


def relative_error(output: Any, target: Any) -> Float[Array, ""]:
    """The RMS error over the target's SD, with each channel about its own mean."""
    return jnp.sqrt(jnp.mean((output - target) ** 2) / jnp.var(jnp.asarray(target), 0).mean())
