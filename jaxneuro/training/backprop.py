"""Backpropagation: `fit` on a feedforward network and its labelled samples."""

from typing import Any

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array

from ..core.checks import (
    require_fraction,
    require_nonnegative,
    unknown,
)
from ..core.mapping import Batch, as_labels, as_samples, require_rows
from ..models.classics.units import Feedforward
from .fit import FitResult, fit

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


def _loss(network: Feedforward, samples: Batch, target: Array, decay: Array, kind: str) -> Array:
    size = sum(jnp.sum(layer.weight**2) for layer in network.layers)
    return LOSSES[kind](jax.vmap(network)(samples), target).mean() + decay * size / 2
