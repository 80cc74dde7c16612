"""The two strategies of real worms, as one controller."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from ...core.constraints import Parameter, constant, unwrap
from ...core.system import AbstractSystem, Time
from .worm import Senses, Steering

MEMORY = 0.6
"""The seconds over which dC/dt is taken."""


class Navigator(AbstractSystem):
    """Pirouettes when the concentration falls, and a weathervane toward the higher side.

        pirouettes per second = 0.023 / (0.4 + exp(sensitivity dC/dt)) + 0.0033
        turning = weathervane * (the gradient across the heading)

    `sensitivity` is in s/mM, and `weathervane` in rad/s per mM/cm. Zero turns a strategy off. The
    defaults are from Dahlberg & Izquierdo's version of Iino & Yoshida (2009): 12.7 degrees per mm
    at 0.012 cm/s. It needs a `Worm(sideways=True, pirouettes=0.0)`.
    """

    sensitivity: Parameter
    weathervane: Parameter

    def __init__(self, sensitivity: Any = 140.0, weathervane: Any = 0.0266) -> None:
        self.sensitivity = constant("sensitivity", sensitivity)
        self.weathervane = constant("weathervane", weathervane)

    def initial_state(self) -> Float[Array, ""]:
        return jnp.zeros(())

    def rest(self, drive: Senses) -> Float[Array, ""]:
        return jnp.asarray(_senses(drive).concentration)

    def vector_field(self, t: Time, state: Float[Array, ""], drive: Senses) -> Float[Array, ""]:
        return (_senses(drive).concentration - state) / MEMORY

    def observe(self, t: Time, state: Float[Array, ""], drive: Senses) -> Steering:
        rise = unwrap(self.sensitivity) * self.vector_field(t, state, drive)
        rate = 0.023 / 0.4 * jax.nn.sigmoid(jnp.log(0.4) - rise) + 0.0033
        return Steering(unwrap(self.weathervane) * drive.across, rate)


def _senses(drive: Any) -> Senses:
    if not isinstance(drive, Senses):
        raise ValueError("A Navigator needs the senses of a Worm(sideways=True).")
    return drive
