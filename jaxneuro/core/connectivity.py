"""Weighted edges, as linear maps."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import paramax
from jaxtyping import Array, Bool, Float, Int

from .checks import require, require_shape
from .constraints import Masked, Parameter, unwrap


class Dense(eqx.Module):
    """A linear map held as a matrix."""

    weights: Float[Array, "sources targets"]

    def __call__(self, x: Float[Array, " sources"]) -> Float[Array, " targets"]:
        # This way round: in a loop, JAX 0.12's CPU back end is ten times slower at matrix @ vector.
        return jnp.matmul(x, self.weights, precision="highest")

    def matrix(self) -> Float[Array, "sources targets"]:
        return self.weights


class Sparse(eqx.Module):
    """A linear map held as a list of edges."""

    source: Int[Array, " edges"]
    target: Int[Array, " edges"]
    weight: Float[Array, " edges"]
    shape: tuple[int, int] = eqx.field(static=True)

    def __call__(self, x: Float[Array, " sources"]) -> Float[Array, " targets"]:
        return jax.ops.segment_sum(self.weight * x[self.source], self.target, self.shape[1])

    def matrix(self) -> Float[Array, "sources targets"]:
        return (
            jnp.zeros(self.shape, self.weight.dtype).at[self.source, self.target].add(self.weight)
        )


class Edges(paramax.AbstractUnwrappable[Dense | Sparse]):
    """Trainable edges, which unwrap to whichever linear map is faster to apply.

    Only these edges exist, so training cannot make others. Repeated edges add up. A `diffusive`
    edge, such as a gap junction, gives each of its ends weight * (x at the other end - x here).
    """

    source: Int[Array, " edges"]
    target: Int[Array, " edges"]
    weight: Parameter
    shape: tuple[int, int] = eqx.field(static=True)
    diffusive: bool = eqx.field(static=True)

    def __init__(
        self, source: Any, target: Any, weight: Any, shape: tuple[int, int], diffusive: bool = False
    ) -> None:
        for name, index, size in (("source", source, shape[0]), ("target", target, shape[1])):
            require(name, index, lambda i, n=size: (i >= 0) & (i < n), f"from 0 to {size - 1}")
            require_shape(name, index, np.shape(unwrap(weight)))
        self.source, self.target = jnp.asarray(source, jnp.int32), jnp.asarray(target, jnp.int32)
        self.weight, self.shape, self.diffusive = weight, shape, diffusive

    def unwrap(self) -> Dense | Sparse:
        source, target, weight = self.source, self.target, unwrap(self.weight)
        if self.diffusive:
            ends = jnp.append(source, target)
            source, target = jnp.concatenate([ends, target, source]), jnp.tile(ends, 2)
            weight = jnp.concatenate([-weight, -weight, weight, weight])
        sparse = Sparse(source, target, weight, self.shape)
        return Dense(sparse.matrix()) if suits_a_matrix(self.shape, len(weight)) else sparse

    def _shown(self) -> dict[str, Any]:
        return {"count": np.shape(self.source)[-1], "weight": self.weight}


def suits_a_matrix(shape: tuple[int, int], edges: int) -> bool:
    """An edge in a list costs about as much as thirty entries of a matrix."""
    return shape[0] * shape[1] <= max(2**14, 30 * edges)


Connections = Edges | Dense | Sparse


def linear_map(connections: Connections) -> Dense | Sparse:
    """The connections as a function, whether or not they have been unwrapped yet."""
    return paramax.unwrap(connections)


def without(
    connections: Connections, dropped: Callable[[Any, Any], Bool[Array, "..."]], diffusive: bool
) -> Connections:
    """The same connections, with a weight of zero wherever `dropped(source, target)` is true."""
    if isinstance(connections, Dense):
        kept = jnp.where(dropped(*jnp.indices(connections.weights.shape)), 0, connections.weights)
        return Dense(kept - jnp.diag(kept.sum(0)) if diffusive else kept)
    gone = dropped(connections.source, connections.target)
    if isinstance(connections, Edges):
        return eqx.tree_at(lambda e: e.weight, connections, Masked(connections.weight, ~gone))
    # Each diffusive edge has become four, of which the last is itself.
    gone = jnp.tile(gone.reshape(4, -1)[-1], 4) if diffusive else gone
    return eqx.tree_at(lambda e: e.weight, connections, jnp.where(gone, 0, connections.weight))
