"""Two classic uses of a teacher: backpropagation, by `fit`, and noise cancelling, by `learn`."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float

from ..core.checks import (
    is_concrete,
    require_count,
    require_fraction,
    require_nonnegative,
    unknown,
)
from ..core.mapping import Batch, as_labels, as_samples, require_rows
from ..models.classics.units import Feedforward, LinearUnits
from .fit import FitResult, fit
from .learn import LearnResult, learn
from .regression import Delta
from .rules import AbstractRule

LOSSES = {
    "classes": optax.softmax_cross_entropy_with_integer_labels,
    "binary": optax.sigmoid_binary_cross_entropy,
    "squared": optax.squared_error,
}


def backprop(
    network: Feedforward,
    target: Any,
    samples: Any,
    *,
    loss: str = "classes",
    decay: Any = 0.0,
    steps: int = 500,
    **options: Any,
) -> FitResult[Feedforward]:
    """`fit` a network to all the samples at once. `options` are `fit`'s.

    Args:
        target: one row for each sample.
        loss: "classes" for a target of class numbers, from 0; a network with one output takes two.
            "binary" for outputs that are each the logit of a target from 0 to 1. "squared" for
            plain values.
        decay: this times half the sum of the squared weights is added to the mean loss.
    """
    if loss not in LOSSES:
        raise unknown("loss", loss, LOSSES)
    require_nonnegative("decay", decay)
    samples, outputs = network.checked(samples), network.layers[-1].weight.shape[0]
    if loss == "classes":
        target = as_labels("target", target, len(samples), max(outputs, 2))
        loss = "classes" if outputs > 1 else "binary"
    if loss != "classes":
        require_rows("target", target := as_samples("target", target, outputs), len(samples))
    if loss == "binary":
        require_fraction("target", target)
    return fit(network, _loss, samples, target, 1.0 * decay, loss, steps=steps, **options)


@eqx.filter_jit  # Traced afresh, its custom derivative rules would make every fit compile again.
def _loss(network: Feedforward, samples: Batch, target: Array, decay: Array, kind: str) -> Array:
    size = sum(jnp.sum(layer.weight**2) for layer in network.layers)
    return LOSSES[kind](jax.vmap(network)(samples), target).mean() + decay * size / 2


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
