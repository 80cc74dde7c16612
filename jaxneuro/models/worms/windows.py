"""Means over sliding windows of time, from a few ODE states."""

from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from numpy.polynomial import Legendre, Polynomial

from ...core.system import AbstractSystem, Time


class Windows(AbstractSystem):
    """A signal's mean over the last `recent` seconds, less its mean over the `earlier` before them.

    The state holds the signal's history over both windows as Legendre coefficients, which is a
    Padé approximation of the delay (Voelker, Kajić & Eliasmith, NeurIPS 2019). So the lengths are
    differentiable, and no history is stored. Six states follow one cycle within the windows
    to a few percent, and slower signals far better.
    """

    rate: Float[Array, ""]
    readout: Float[Array, " order"]

    @classmethod
    def of(cls, recent: Array, earlier: Array, order: int = 6) -> Self:
        split = recent / (recent + earlier)
        bases = (Legendre.basis(n, [0, 1]) for n in range(order))
        integrals = (basis.convert(kind=Polynomial).integ().coef[::-1] for basis in bases)
        before = jnp.stack([jnp.polyval(jnp.asarray(x), split) for x in integrals])
        # Every polynomial but the constant one integrates to zero over both windows together.
        return cls(1 / (recent + earlier), before.at[0].set(0) / (split * (1 - split)))

    def initial_state(self) -> Float[Array, " order"]:
        return self.rest(0.0)

    def rest(self, drive: Any) -> Float[Array, " order"]:
        return jnp.zeros(len(self.readout)).at[0].set(drive)

    def vector_field(
        self, t: Time, state: Float[Array, " order"], drive: Any
    ) -> Float[Array, " order"]:
        """The history shifts, and its newest value is drawn toward the signal."""
        n = np.arange(len(self.readout))
        newest = sum(x if i % 2 == 0 else -x for i, x in enumerate(state))
        slopes = [sum(state[k + 1 :: 2], jnp.zeros(())) for k in n]
        return self.rate * (2 * n + 1) * ((-1) ** n * (drive - newest) - 2 * jnp.stack(slopes))

    def observe(self, t: Time, state: Float[Array, " order"], drive: Any) -> Float[Array, ""]:
        return jnp.sum(self.readout[1:] * state[1:])
