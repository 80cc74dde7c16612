"""Train a liquid-state classifier."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import PRNGKeyArray

from ..models.networks.liquid import LiquidState, end_to_end
from ..models.networks.rate import RateNetwork
from .force import force


def liquid_state(
    sequences: Sequence[Any] | Any,
    labels: Any,
    *,
    dt: float,
    units: int = 300,
    gain: Any = 0.9,
    tau: Any = None,
    alpha: Any = 0.1,
    key: PRNGKeyArray,
) -> LiquidState:
    """Fit the readout of a fixed random network to the labels, by ridge regression.

    Each sequence has shape (steps, channels), with rows `dt` apart and a length of its own. Each
    starts the network from rest. `tau` is by default a quarter of the mean sequence.

    Example:
        >>> import jax, numpy as np, jaxneuro as jn
        >>> ramps = [np.linspace(a, -a, n)[:, None] for n in range(20, 30) for a in (-1, 1)]
        >>> liquid = jn.liquid_state(ramps, ["up", "down"] * 10, dt=0.01, key=jax.random.key(0))
        >>> liquid.predict([np.linspace(1, -1, 33)[:, None]]).tolist()
        ['down']
    """
    rows, lengths = end_to_end(sequences)
    classes, numbers = np.unique(np.asarray(labels), return_inverse=True, equal_nan=True)
    if numbers.shape != lengths.shape or len(classes) < 2 or (classes != classes).any():
        raise ValueError(
            f"labels must give a class, of two or more, to each of the {len(lengths)} sequences."
        )
    tau = max(lengths.mean() / 4, 1) * dt if tau is None else tau
    outputs, inputs = len(classes), rows.shape[1] + 1
    network = RateNetwork.random(
        units, gain=gain, outputs=outputs, inputs=inputs, feedback=0, tau=tau, key=key
    )
    network = eqx.tree_at(lambda n: n.start.tree, network, jnp.zeros(units))
    spread = jnp.where(rows.std(0) > 0, rows.std(0), 1) * rows.shape[1] ** 0.5
    liquid = LiquidState(network, rows.mean(0), spread, tuple(classes.tolist()), float(dt))
    target = np.repeat(np.eye(len(classes))[numbers], lengths, 0)
    ends = np.isin(np.arange(1, len(rows) + 1), np.cumsum(lengths))
    drive = liquid.drive(rows)
    result = force(network, target, drive, dt=dt, alpha=alpha, every=1, mask=ends, trials=lengths)
    return dataclasses.replace(liquid, network=result.model)
