"""The linear chemotaxis network of Ferrée & Lockery."""

from typing import Any, Self

import jax
import jax.numpy as jnp
import paramax
from jaxtyping import Array, Float, PRNGKeyArray

from ...core.checks import require_count, require_finite, require_shape
from ...core.constraints import Parameter, Positive, positive_constant, unwrap
from ...core.matrices import inverse
from ...core.system import AbstractSystem, Time


class Stable(paramax.AbstractUnwrappable[Array]):
    """A square matrix W for which dV/dt = -V + W V decays, whatever training does to it.

    W is the antisymmetric part of `free` plus its symmetric part shrunk to a norm below 0.8.
    """

    free: Float[Array, "cells cells"]

    def unwrap(self) -> Float[Array, "cells cells"]:
        symmetric = (self.free + self.free.T) / 2
        return self.free - symmetric + 0.8 * symmetric / jnp.sqrt(1 + jnp.sum(symmetric**2))


class LinearNetwork(AbstractSystem):
    """Cells that are linear in voltage. The first senses, and the last two are a motor pair.

        tau dV/dt = -V + weights @ V + offsets + [gain * drive, 0, ...]

    The drive is a concentration in mM, and `gain` is in mV/mM. The output is the dorsal motor
    cell's voltage less the ventral one's, in mV.
    """

    weights: Parameter
    offsets: Parameter
    gain: Parameter
    tau: Parameter

    def __init__(self, weights: Any, offsets: Any, gain: Any, tau: Any = 0.5) -> None:
        cells = len(unwrap(offsets))
        require_count("The number of cells", cells, least=2)
        for name, value, shape in (
            ("weights", weights, (cells, cells)),
            ("offsets", offsets, (cells,)),
            ("gain", gain, ()),
        ):
            require_finite(name, unwrap(value))
            require_shape(name, unwrap(value), shape)
        self.weights, self.offsets, self.gain = weights, offsets, gain
        self.tau = positive_constant("tau", tau, (cells,))

    @classmethod
    def random(cls, cells: int = 6, *, tau: Any = 0.5, key: PRNGKeyArray) -> Self:
        """A stable network with random weights and offsets."""
        weight_key, offset_key = jax.random.split(key)
        weights = Stable(0.4 * jax.random.normal(weight_key, (cells, cells)))
        return cls(weights, 0.1 * jax.random.normal(offset_key, (cells,)), Positive(6.0), tau)

    def initial_state(self) -> Float[Array, " cells"]:
        return jnp.zeros_like(unwrap(self.offsets))

    def rest(self, drive: Any) -> Float[Array, " cells"]:
        leak = jnp.eye(len(self._inputs(drive))) - unwrap(self.weights)
        return jnp.matmul(inverse(leak), self._inputs(drive), precision="highest")

    def _inputs(self, drive: Any) -> Float[Array, " cells"]:
        require_shape("The drive", drive, ())
        return jnp.asarray(unwrap(self.offsets)).at[0].add(unwrap(self.gain) * drive)

    def vector_field(
        self, t: Time, state: Float[Array, " cells"], drive: Any
    ) -> Float[Array, " cells"]:
        return (unwrap(self.weights) @ state + self._inputs(drive) - state) / unwrap(self.tau)

    def observe(self, t: Time, state: Float[Array, " cells"], drive: Any) -> Float[Array, ""]:
        return state[-2] - state[-1]
