"""Online regression: rules that train a linear readout."""

import abc
import math
from typing import Any, ClassVar, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PyTree

from ..core.checks import require, require_count, require_nonnegative, require_positive
from ..integrate.products import fast_products
from .factors import summed, there_and_back
from .rules import AbstractRule, Moment

Weights = Float[Array, "features outputs"]
Features = Float[Array, " features"]
Errors = Float[Array, " outputs"]


class AbstractRegression(AbstractRule):
    """Trains a system whose output is `features(state) @ readout`.

    Other rules use its `begin` and `regress` on other weights.
    """

    supervised: ClassVar[bool] = True
    heeds_mask: ClassVar[bool] = True

    @abc.abstractmethod
    def begin(self, weights: Weights) -> PyTree:
        """The memory before any learning."""

    @abc.abstractmethod
    def regress(
        self, memory: PyTree, features: Features, error: Errors, moment: Moment
    ) -> tuple[Weights, PyTree]:
        """The change of the weights, and the new memory. The error is output minus target.

        Features of zero mean "no sample", and must teach nothing.
        """

    def plastic(self, system: Any) -> Weights:
        if not hasattr(system, "readout") or not hasattr(system, "features"):
            raise ValueError(
                f"{type(self).__name__} needs a system with features(state) and an array "
                f"`readout`, which this {type(system).__name__} lacks."
            )
        return system.readout

    def init(self, system: Any, moment: Moment) -> PyTree:
        if moment.mask.ndim:  # outputs that see different samples need a memory each
            return jax.vmap(self.begin)(system.readout.T[..., None])
        return self.begin(system.readout)

    def update(self, memory: PyTree, system: Any, moment: Moment) -> tuple[Weights, PyTree]:
        features, error = system.features(moment.state), moment.output - moment.target
        if moment.mask.ndim:
            change, memory = self.each(memory, jnp.outer(features, moment.mask), error, moment)
        else:
            change, memory = self.regress(memory, features * moment.mask, error, moment)
        return system.readout + change, memory

    def each(
        self, memory: PyTree, features: Weights, error: Errors, moment: Moment
    ) -> tuple[Weights, PyTree]:
        """`regress`, where every output has features and a memory of its own."""

        def one(memory: PyTree, features: Features, error: Array) -> tuple[Features, PyTree]:
            change, memory = self.regress(memory, features, error[None], moment)
            return change[:, 0], memory

        return jax.vmap(one, (0, 1, 0), (1, 0))(memory, features, error)


class RLSMemory(NamedTuple):
    """P = growth^2 S^T S, where S is `factor - directions^T @ gains`."""

    factor: Float[Array, "features features"]
    gains: Float[Array, "pending features"]
    directions: Float[Array, "pending features"]
    growth: Float[Array, ""] | None
    turn: Int[Array, ""] | None
    """Which features have their prior renewed next. Both are `None` without forgetting."""


class RLS(AbstractRegression):
    """Recursive least squares: after each update the weights are the ridge regression so far.

        k = P r / (1 + r.P r),   w <- w - k e,   P <- P - k (P r)^T,   starting from P = I / alpha

    P is held as a square root (Potter's form), which stays positive in float32 where the
    textbook form does not. Its rank-one changes are applied `block` at a time, which is exact and
    saves most of the writing to memory.

    With `forgetting` below 1, each sample multiplies the weight of all before it by that factor.
    P would then grow without bound wherever the features do not vary. So the prior is renewed,
    about the present weights, for a few features at each sample. That keeps P below 5 I / alpha.
    """

    alpha: Any = 1.0
    forgetting: float = eqx.field(static=True, default=1.0, converter=float)
    block: int = eqx.field(static=True, default=24)

    def __check_init__(self) -> None:
        require_positive("alpha", self.alpha)
        require("forgetting", self.forgetting, lambda f: (f >= 0.5) & (f <= 1), "from 0.5 to 1")
        require_count("block", self.block)

    def block_size(self) -> int:
        return self.block

    def _renewed(self, features: int) -> int:
        """For how many features a sample renews the prior: for all, in the time of forgetting."""
        return 0 if self.forgetting == 1 else max(round(-features * math.log(self.forgetting)), 1)

    def begin(self, weights: Weights) -> RLSMemory:
        size, renewed = len(weights), self._renewed(len(weights))
        pending = jnp.zeros((self.block * (1 + renewed), size), weights.dtype)
        factor = (jnp.eye(size) / jnp.sqrt(self.alpha)).astype(weights.dtype)
        forgetful = (jnp.ones((), weights.dtype), jnp.int32(0)) if renewed else (None, None)
        return RLSMemory(factor, pending, pending, *forgetful)

    def regress(
        self, memory: RLSMemory, features: Features, error: Errors, moment: Moment
    ) -> tuple[Weights, RLSMemory]:
        if memory.growth is None or memory.turn is None:
            gain, memory = _absorb(memory, moment.slot, features)
            return -jnp.outer(gain, error), memory
        size, renewed, seen = len(features), self._renewed(len(features)), features.any()
        turns, row = -(-size // renewed), moment.slot * (1 + renewed)
        growth = memory.growth * jnp.where(seen, self.forgetting**-0.5, 1)
        prior = seen * growth * jnp.sqrt(self.alpha * (1 - self.forgetting**turns))
        first = memory.turn * renewed

        def renew(i: Array, memory: RLSMemory) -> RLSMemory:
            sample = (prior * jax.nn.one_hot(first + i, size)).astype(features.dtype)
            return _absorb(memory, row + 1 + i, sample)[1]

        turn = (memory.turn + seen) % turns
        memory = jax.lax.fori_loop(0, renewed, fast_products(renew), memory)
        gain, memory = _absorb(memory, row, growth * features)
        return -jnp.outer(growth * gain, error), memory._replace(growth=growth, turn=turn)

    def settle(self, memory: RLSMemory) -> RLSMemory:
        factor, gains, directions, growth, turn = memory
        factor, nothing = factor - directions.mT @ gains, jnp.zeros_like(gains)
        if growth is None:
            return RLSMemory(factor, nothing, nothing, None, None)
        factor = factor * growth[..., None, None]
        return RLSMemory(factor, nothing, nothing, jnp.ones_like(growth), turn)


def _absorb(memory: RLSMemory, row: Array, features: Features) -> tuple[Features, RLSMemory]:
    """The gain k for one more sample, and the memory with it."""
    factor, gains, directions = memory[:3]
    pending = summed(directions, summed(gains, features, 1), 0)
    direction, gain = there_and_back(factor, features, pending)
    gain -= summed(gains, summed(directions, direction, 1), 0)
    scale = 1 + direction @ direction
    return gain / scale, memory._replace(
        gains=gains.at[row].set(gain / (scale + jnp.sqrt(scale))),
        directions=directions.at[row].set(direction),
    )


class Delta(AbstractRegression):
    """The delta rule, w <- w - rate e r. Given `tau` in seconds, the rate follows the error:

        tau d(rate)/dt = rate (|e|^1.5 - rate)

    That is the adaptive rate of Sussillo & Abbott's supplement, as a reproduction reports it.
    """

    rate: Any
    tau: Any = None

    def __check_init__(self) -> None:
        require_nonnegative("rate", self.rate)
        if self.tau is not None:
            require_positive("tau", self.tau)

    def begin(self, weights: Weights) -> Errors | None:
        return None if self.tau is None else jnp.full(weights.shape[1], self.rate, weights.dtype)

    def regress(
        self, memory: Errors | None, features: Features, error: Errors, moment: Moment
    ) -> tuple[Weights, Errors | None]:
        if memory is None:
            return -self.rate * jnp.outer(features, error), None
        elapsed = features.any() * moment.interval / self.tau
        rate = memory * jnp.exp(elapsed * (jnp.abs(error) ** 1.5 - memory))
        return -jnp.outer(features, memory * error), rate.astype(memory.dtype)
