"""Adaptive noise cancelling: `learn` on a delay line."""

from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float

from ..core.checks import (
    is_concrete,
    require_count,
)
from ..core.mapping import as_samples, require_rows
from ..models.classics.units import LinearUnits
from .learn import LearnResult, learn
from .regression import Delta
from .rules import AbstractRule


def tapped(signal: Any, taps: int) -> Float[Array, "samples taps"]:
    """A delay line: row t holds the signal at t, t - 1, ..., for each channel; zero before it."""
    require_count("taps", taps)
    return _tapped(jnp.asarray(as_samples("signal", signal)), int(taps))


@eqx.filter_jit
def _tapped(signal: Float[Array, "samples channels"], taps: int) -> Float[Array, "samples taps"]:
    padded = jnp.pad(signal, ((taps - 1, 0), (0, 0)))
    lagged = padded[jnp.arange(len(signal))[:, None] + jnp.arange(taps)[::-1]]
    return lagged.mT.reshape(len(signal), -1)


def cancel_noise(
    recording: Any, reference: Any, taps: int, rule: AbstractRule | None = None
) -> LearnResult[LinearUnits]:
    """Take out of a recording what a reference of the noise predicts (Widrow et al. 1975).

    An ADALINE learns the recording from the reference's latest `taps` values, and `ys` is what
    remains: the signal. The default rule is `Delta` at 0.02 over the taps' total power, which
    leaves an excess error of about 1% and settles in some 50 samples for each tap.
    """
    recording, reference = as_samples("recording", recording), as_samples("reference", reference)
    require_rows("reference", reference, len(recording))
    samples = tapped(reference, taps)
    if rule is None:
        power = jnp.sum(samples**2) / len(samples)
        if is_concrete(power) and not power:
            raise ValueError("reference is zero throughout, so it says nothing of the noise.")
        rule = Delta(0.02 / power)
    units = LinearUnits(samples.shape[1], recording.shape[1])
    result = learn(units, rule, recording, samples)
    return eqx.tree_at(lambda r: r.ys, result, recording - result.ys)
