"""Online learning rules for a linear readout."""

import abc
from typing import Any, NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PyTree

from ..core.checks import require, require_count, require_positive


class AbstractRule(eqx.Module):
    """Turns a readout's inputs and error into a change of its weights.

    A rule may put off costly work: `settle` is called after every `block` updates.
    """

    block: eqx.AbstractVar[int]

    @abc.abstractmethod
    def init(self, weights: Float[Array, "features outputs"]) -> PyTree:
        """The rule's memory before any learning."""

    @abc.abstractmethod
    def update(
        self,
        memory: PyTree,
        slot: Int[Array, ""],
        features: Float[Array, " features"],
        error: Float[Array, " outputs"],
    ) -> tuple[Float[Array, "features outputs"], PyTree]:
        """The change of the weights, and the new memory, for update number `slot` of a block.

        The error is output minus target. Features of zero mean "no sample", and must teach nothing.
        """

    def settle(self, memory: PyTree) -> PyTree:
        return memory


class RLSMemory(NamedTuple):
    """P = S S^T, where S is `factor - gains^T @ directions`."""

    factor: Float[Array, "features features"]
    gains: Float[Array, "block features"]
    directions: Float[Array, "block features"]


class RLS(AbstractRule):
    """Recursive least squares: after each update the weights are the ridge regression so far.

        k = P r / (1 + r.P r),   w <- w - k e,   P <- P - k (P r)^T,   starting from P = I / alpha

    P is held as a square root (Potter's form), which stays positive in float32 where the
    textbook form does not. Its rank-one changes are applied `block` at a time, which is exact and
    saves most of the writing to memory.
    """

    alpha: Any = 1.0
    block: int = eqx.field(static=True, default=24)

    def __check_init__(self) -> None:
        require_positive("alpha", self.alpha)
        require_count("block", self.block)

    def init(self, weights: Float[Array, "features outputs"]) -> RLSMemory:
        pending = jnp.zeros((self.block, len(weights)), weights.dtype)
        factor = jnp.eye(len(weights)) / jnp.sqrt(self.alpha)
        return RLSMemory(factor.astype(weights.dtype), pending, pending)

    def update(
        self,
        memory: RLSMemory,
        slot: Int[Array, ""],
        features: Float[Array, " features"],
        error: Float[Array, " outputs"],
    ) -> tuple[Float[Array, "features outputs"], RLSMemory]:
        factor, gains, directions = memory
        direction = features @ factor - (gains @ features) @ directions
        gain = factor @ direction - (directions @ direction) @ gains
        scale = 1 + direction @ direction
        gains = gains.at[slot].set(gain / (scale + jnp.sqrt(scale)))
        return -jnp.outer(gain / scale, error), RLSMemory(
            factor, gains, directions.at[slot].set(direction)
        )

    def settle(self, memory: RLSMemory) -> RLSMemory:
        factor, gains, directions = memory
        return RLSMemory(
            factor - gains.T @ directions, jnp.zeros_like(gains), jnp.zeros_like(gains)
        )


class Delta(AbstractRule):
    """The delta rule, w <- w - rate e r."""

    rate: Any
    block: int = eqx.field(static=True, default=16)

    def __check_init__(self) -> None:
        require("rate", self.rate, lambda rate: rate >= 0, "zero or more")

    def init(self, weights: Float[Array, "features outputs"]) -> None:
        return None

    def update(
        self,
        memory: None,
        slot: Int[Array, ""],
        features: Float[Array, " features"],
        error: Float[Array, " outputs"],
    ) -> tuple[Float[Array, "features outputs"], None]:
        return -self.rate * jnp.outer(features, error), None
