"""Hopfield's associative memory, the usual model of the hippocampus's recurrent field CA3."""

from typing import Any, NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from ...core.checks import require, require_nonnegative
from ...core.constraints import Parameter, positive_constant, unwrap
from ...core.mapping import as_samples
from ...core.memory import require_memory
from ...core.system import AbstractSystem, Time
from .networks import square_matrix

Units = Float[Array, " units"]


class Recall(NamedTuple):
    pattern: Units
    energy: Float[Array, ""]


def hebbian_weights(patterns: Any) -> Float[Array, "units units"]:
    """The sum of the patterns' outer products over the count of units, with a zero diagonal."""
    patterns = as_samples("patterns", patterns)
    require("patterns", patterns, lambda x: abs(x) == 1, "1 or -1")
    units = patterns.shape[1]
    require_memory(f"A memory of {units:,} units", 8 * units**2, "Use shorter patterns.")
    products = jnp.matmul(patterns.T, patterns, precision="highest")
    return jnp.fill_diagonal(products, 0, inplace=False) / units


def _symmetric(weights: Any) -> Parameter:
    weights = square_matrix("weights", weights)
    require("weights", unwrap(weights), lambda w: abs(w - w.T) <= 1e-6 * abs(w).max(), "symmetric")
    return weights


class AbstractHopfield(AbstractSystem):
    """Give the cue as `simulate`'s `state`. The trace is a `Recall`. The drive is a bias."""

    weights: eqx.AbstractVar[Parameter]

    def initial_state(self) -> Units:
        return jnp.zeros(len(unwrap(self.weights)))

    def interaction(self, pattern: Units, drive: Any) -> Float[Array, ""]:
        return -jnp.sum(pattern * (pattern @ unwrap(self.weights) / 2 + drive))


class Hopfield(AbstractHopfield):
    """Binary units, each in turn set to the sign of its input (Hopfield 1982).

    One step of `simulate` is a sweep over all units, whatever `dt`: in order, or with a `key` in a
    new random order. A unit without input keeps its value, so 0 marks an unknown part of a cue.
    The energy, -s.W.s / 2 - s.drive, never rises.

    Example:
        >>> import jax.numpy as jnp, jaxneuro as jn
        >>> memory, cue = jn.Hopfield.storing([[1, -1, 1, -1]]), jnp.array([1.0, -1, 1, 1])
        >>> jn.simulate(memory, state=cue, duration=1, dt=1).ys.pattern.tolist()
        [[1.0, -1.0, 1.0, -1.0]]
    """

    weights: Parameter

    def __init__(self, weights: Any) -> None:
        self.weights = _symmetric(weights)
        require_nonnegative("The diagonal of weights", jnp.diag(unwrap(self.weights)))

    @classmethod
    def storing(cls, patterns: Any) -> Self:
        """A memory of the rows of `patterns`, by Hebb's rule."""
        return cls(hebbian_weights(patterns))

    def vector_field(self, t: Time, state: Units, drive: Any) -> None:
        if getattr(state, "shape", None) != (units := (len(unwrap(self.weights)),)):
            raise ValueError(f"the cue must be an array of shape {units}")

    def update(
        self, t: Time, state: Units, drive: Any, dt: float, key: PRNGKeyArray | None
    ) -> Units:
        weights, bias = jnp.asarray(unwrap(self.weights)), jnp.broadcast_to(drive, state.shape)
        order = jnp.arange(len(state)) if key is None else jax.random.permutation(key, len(state))
        # An input that is exactly zero comes out as rounding error, which must not flip a unit.
        slack = 1e-6 * jnp.abs(weights).sum(1)

        def flip(pattern: Units, unit: Array) -> tuple[Units, None]:
            field = jnp.sum(weights[unit] * pattern, axis=-1) + bias[unit]
            value = jnp.where(jnp.abs(field) <= slack[unit], pattern[unit], jnp.sign(field))
            return pattern.at[unit].set(value), None

        return jax.lax.scan(flip, state.astype(weights.dtype), order)[0]

    def observe(self, t: Time, state: Units, drive: Any) -> Recall:
        return Recall(state, self.interaction(state, drive))


class ContinuousHopfield(AbstractHopfield):
    """Graded units (Hopfield 1984): tau u' = -u + W v + drive, where v = tanh(gain u).

    The energy, -v.W.v / 2 - v.drive + the sum of the integrals of atanh(v) / gain, never rises.
    Memories need a gain well above 1. `tau` is in seconds.
    """

    weights: Parameter
    gain: Parameter
    tau: Parameter

    def __init__(self, weights: Any, gain: Any = 10.0, tau: Any = 0.01) -> None:
        self.weights = _symmetric(weights)
        self.gain, self.tau = positive_constant("gain", gain), positive_constant("tau", tau)

    @classmethod
    def storing(cls, patterns: Any, gain: Any = 10.0, tau: Any = 0.01) -> Self:
        """A memory of the rows of `patterns`, by Hebb's rule."""
        return cls(hebbian_weights(patterns), gain, tau)

    def vector_field(self, t: Time, state: Units, drive: Any) -> Units:
        recurrent = jnp.tanh(unwrap(self.gain) * state) @ unwrap(self.weights)
        return (recurrent + drive - state) / unwrap(self.tau)

    def observe(self, t: Time, state: Units, drive: Any) -> Recall:
        x = unwrap(self.gain) * state
        v = jnp.tanh(x)
        leak = jnp.sum(x * v - jnp.logaddexp(x, -x) + jnp.log(2)) / unwrap(self.gain)
        return Recall(v, self.interaction(v, drive) + leak)
