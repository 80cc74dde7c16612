"""Sparse weights in which every target has a list of sources, all of one length."""

from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from .checks import require, require_count, require_finite, require_positive_fraction, require_shape
from .constraints import Parameter, unwrap
from .memory import require_memory


class FanIn(eqx.Module):
    """A linear map on a network's units: unit `first + j` gets `weight[:, j] @ x[source[:, j]]`.

    A source equal to `units` is an empty place, which lets a target have fewer inputs.
    """

    source: Int[Array, "fan targets"]
    weight: Parameter
    units: int = eqx.field(static=True)
    first: int = eqx.field(static=True)

    def __init__(self, source: Any, weight: Any, units: int, first: int = 0) -> None:
        require_count("first", first, least=0)
        if np.ndim(source) != 2 or first + np.shape(source)[1] > units:
            raise ValueError(
                f"source must have shape (fan, targets), with at most {units - first} targets, "
                f"but has {np.shape(source)}."
            )
        require("source", source, lambda i: (i >= 0) & (i <= units), f"from 0 to {units}")
        require_shape("source", source, np.shape(unwrap(weight)))
        require_finite("weight", unwrap(weight))
        # Narrow indices leave more of the cache to the weights.
        self.source = jnp.asarray(source).astype(jnp.uint16 if units < 2**16 else jnp.int32)
        self.weight, self.units, self.first = weight, units, first

    @classmethod
    def random(
        cls,
        sources: range,
        targets: range,
        units: int,
        density: float,
        gain: Any,
        key: PRNGKeyArray,
    ) -> Self:
        """Each target draws the share `density` of the sources, with SD gain / sqrt(their count).

        It takes one from each of as many equal stretches, so that none is taken twice.
        """
        require_positive_fraction("density", density)
        fan, keys = max(round(density * len(sources)), 1), jax.random.split(key, 3)
        shape = fan, len(targets)
        require_memory(f"{fan:,} inputs to {shape[1]:,} units", 24 * fan * shape[1], _SMALLER)
        edges = np.arange(fan + 1)[:, None] * len(sources) // fan
        chosen = jax.random.randint(keys[0], shape, edges[:-1], edges[1:])
        turned = (chosen + jax.random.randint(keys[1], shape[1:], 0, len(sources))) % len(sources)
        weight = gain / fan**0.5 * jax.random.normal(keys[2], shape)
        return cls(sources.start + turned, weight, units, targets.start)

    @classmethod
    def of(cls, matrix: Any) -> Self:
        """The entries of a (sources, targets) matrix that are not zero."""
        matrix = np.asarray(unwrap(matrix))
        source = np.argsort(matrix == 0, 0, stable=True)[: max((matrix != 0).sum(0).max(), 1)]
        weight = np.take_along_axis(matrix, source, 0)
        return cls(np.where(weight == 0, len(matrix), source), jnp.asarray(weight), len(matrix))

    @property
    def targets(self) -> slice:
        return slice(self.first, self.first + self.source.shape[1])

    def presynaptic(self, x: Float[Array, " units"]) -> Float[Array, "fan targets"]:
        return _gather(jnp.append(x, 0), self.source)

    def __call__(self, x: Float[Array, " units"]) -> Float[Array, " units"]:
        x, weight = jax.lax.optimization_barrier(jnp.append(x, 0)), unwrap(self.weight)

        def terms(begin: int, end: int | None) -> Array:
            return _gather(x, self.source[begin:end]) * weight[begin:end]

        # A CPU adds ten terms as it gathers them, where it would first store all of a long sum's.
        size = len(weight) // 10
        tenths = sum(terms(i * size, (i + 1) * size) for i in range(10))
        total = jnp.sum(jax.lax.optimization_barrier(tenths), 0) + terms(10 * size, None).sum(0)
        return jnp.pad(total, (self.first, self.units - self.targets.stop))

    def matrix(self) -> Float[Array, "units units"]:
        weight, targets = unwrap(self.weight), np.arange(self.units)[self.targets]
        empty = jnp.zeros((self.units, self.units), weight.dtype)
        return empty.at[self.source, targets].add(weight, mode="drop")


_SMALLER = "Use fewer units or a lower density."


def _gather(x: Array, source: Array) -> Array:
    return x.at[source].get(mode="promise_in_bounds", wrap_negative_indices=False)
