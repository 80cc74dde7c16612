"""Feedforward units: linear ones, McCulloch and Pitts's, and layers for backpropagation."""

import itertools
from collections.abc import Sequence
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from ...core.checks import require, require_count, require_finite, require_shape, unknown
from ...core.mapping import AbstractMapping, Sample, as_samples

MAX_TABLE_INPUTS = 16
ACTIVATIONS = {"sigmoid": jax.nn.sigmoid, "tanh": jnp.tanh, "relu": jax.nn.relu}


class LinearUnits(AbstractMapping):
    """y = x @ readout. With `Delta` it is Widrow and Hoff's ADALINE; `Oja` and `BCM` train it too.

    With `bias`, a constant 1 follows the inputs, so the last row of `readout` is the bias. The
    weights start at zero, or with a `key` at random, in columns of length near one. Hebbian rules
    need the latter.
    """

    readout: Float[Array, "features outputs"]
    bias: bool = eqx.field(static=True)

    def __init__(
        self, inputs: int, outputs: int = 1, *, bias: bool = False, key: PRNGKeyArray | None = None
    ) -> None:
        require_count("inputs", inputs)
        require_count("outputs", outputs)
        shape, self.bias = (inputs + bias, outputs), bool(bias)
        random = key is not None
        self.readout = jax.random.normal(key, shape) / inputs**0.5 if random else jnp.zeros(shape)

    @property
    def inputs(self) -> int:
        return len(self.readout) - self.bias

    def features(self, sample: Sample) -> Float[Array, " features"]:
        return jnp.append(sample, 1) if self.bias else sample

    def __call__(self, sample: Sample) -> Float[Array, " outputs"]:
        return self.features(sample) @ self.readout


class McCullochPitts(AbstractMapping):
    """Layers of binary units: y = 1 if x @ weights >= threshold, else 0. A tie fires.

    Each layer is a pair of weights, of shape (inputs, units), and thresholds. Inhibition subtracts;
    it is a veto, as in McCulloch & Pitts (1943), when it outweighs all the excitation. `Delta`
    trains the last layer, and is then Rosenblatt's perceptron rule.

    Example:
        >>> import jaxneuro as jn
        >>> both = jn.McCullochPitts(([1, 1], 2))
        >>> both.predict([[0, 0], [0, 1], [1, 0], [1, 1]]).ravel().tolist()
        [0.0, 0.0, 0.0, 1.0]
    """

    hidden: tuple[Float[Array, "_ _"], ...]
    readout: Float[Array, "features outputs"]
    """The last layer. In every layer the last row is minus the thresholds."""

    def __init__(self, *layers: tuple[Any, Any]) -> None:
        require_count("The count of layers", len(layers))
        joined: list[Array] = []
        for weights, thresholds in layers:
            weights = as_samples("weights", weights)
            require_finite("thresholds", thresholds)
            require_shape("thresholds", thresholds, weights.shape[1:])
            if joined and len(weights) != joined[-1].shape[1]:
                raise ValueError(
                    f"weights has {len(weights)} rows, but the layer before it has "
                    f"{joined[-1].shape[1]} units."
                )
            last = jnp.broadcast_to(-jnp.asarray(thresholds, float), weights.shape[1:])
            joined.append(jnp.vstack([weights, last]))
        self.hidden, self.readout = tuple(joined[:-1]), joined[-1]

    @classmethod
    def from_truth_table(cls, table: Any) -> Self:
        """Two layers that compute any table: a unit for each row, and an OR for each output.

        Row k of `table` holds the outputs when the inputs spell k in binary, the first highest.
        """
        detectors, needed, table = row_detectors(table)
        return cls((detectors, needed), (table, 1.0))

    @property
    def inputs(self) -> int:
        return len((*self.hidden, self.readout)[0]) - 1

    def features(self, sample: Sample) -> Float[Array, " features"]:
        for layer in self.hidden:
            sample = _fired(jnp.append(sample, 1) @ layer)
        return jnp.append(sample, 1)

    def __call__(self, sample: Sample) -> Float[Array, " outputs"]:
        return _fired(self.features(sample) @ self.readout)


def _fired(excess: Array) -> Array:
    return (excess >= 0).astype(excess.dtype)


def binary_inputs(count: int) -> Float[np.ndarray, "rows inputs"]:
    """The inputs of a truth table, counting up in binary."""
    require_count("count", count)
    require("count", count, lambda n: n <= MAX_TABLE_INPUTS, f"at most {MAX_TABLE_INPUTS}")
    return np.array(list(itertools.product((0.0, 1.0), repeat=count)))


def row_detectors(table: Any) -> tuple[np.ndarray, np.ndarray, Any]:
    """Weights whose sums reach these levels for one row of the table each; and the table."""
    table = as_samples("table", table)
    require("table", table, lambda x: (x == 0) | (x == 1), "0 or 1")
    count = len(table).bit_length() - 1
    if len(table) != 2**count or not 1 <= count <= MAX_TABLE_INPUTS:
        raise ValueError(
            f"table must have 2^n rows, for 1 to {MAX_TABLE_INPUTS} inputs, but has {len(table)}."
        )
    rows = binary_inputs(count)
    return 2 * rows.T - 1, rows.sum(1), table


class Feedforward(AbstractMapping):
    """Equinox's linear layers, of these `sizes` from input to output, for `backprop` to train.

    `activation` follows every layer but the last, so the outputs are logits or plain values. Two
    sizes make a perceptron, and three the classic three-layer network (Rumelhart et al. 1986).
    """

    layers: tuple[eqx.nn.Linear, ...]
    activation: str = eqx.field(static=True)

    def __init__(
        self, sizes: Sequence[int], activation: str = "tanh", *, key: PRNGKeyArray
    ) -> None:
        require_count("The count of sizes", len(sizes), least=2)
        for size in sizes:
            require_count("Each of sizes", size)
        if activation not in ACTIVATIONS:
            raise unknown("activation", activation, ACTIVATIONS)
        pairs, keys = itertools.pairwise(map(int, sizes)), jax.random.split(key, len(sizes) - 1)
        self.layers = tuple(eqx.nn.Linear(*pair, key=k) for pair, k in zip(pairs, keys))
        self.activation = activation

    @property
    def inputs(self) -> int:
        return self.layers[0].weight.shape[1]

    def features(self, sample: Sample) -> Float[Array, " features"]:
        """The activity of the last hidden layer."""
        for layer in self.layers[:-1]:
            sample = ACTIVATIONS[self.activation](layer(sample))
        return sample

    def __call__(self, sample: Sample) -> Float[Array, " outputs"]:
        return self.layers[-1](self.features(sample))

    def classify(self, samples: Any) -> Array:
        """Each sample's class: the largest output, or whether a single one is positive."""
        logits = self.predict(samples)
        return logits.argmax(1) if logits.shape[1] > 1 else (logits[:, 0] > 0).astype(int)
