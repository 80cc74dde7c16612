"""Voltage-gated channels: what one consists of, and those of the squid's axon."""

import abc
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float

Voltage = Float[Array, "..."]


class Gate(NamedTuple):
    """dx/dt = opening - rate x, per second. A channel's conductance has the factor x^power."""

    opening: Any
    rate: Any
    power: int = 1

    @classmethod
    def from_rates(cls, alpha: Any, beta: Any, power: int = 1) -> Self:
        """dx/dt = alpha (1 - x) - beta x, with both rates per second."""
        return cls(alpha, alpha + beta, power)

    @classmethod
    def relaxing(cls, steady: Any, tau: Any, power: int = 1) -> Self:
        """tau dx/dt = steady - x, with tau in seconds."""
        return cls(steady / tau, 1 / tau, power)


class AbstractChannel(eqx.Module):
    """The outward current conductance * (product of the gates) * (v - reversal).

    The conductance is in mS/cm² and the reversal potential in mV. On a morphology, either may be
    an array with a value for each compartment, or a dict by region. In a dict, "other" stands for
    the regions that it does not name, and without that the channel is absent from them.

    Example:
        >>> import jax, jaxneuro as jn
        >>> class SlowPotassium(jn.AbstractChannel):
        ...     def gates(self, v):
        ...         return [jn.Gate.relaxing(jax.nn.sigmoid((v + 35) / 10), tau=0.1)]
        >>> cell = jn.Cell(jn.Sodium(), jn.Potassium(), jn.Leak(), SlowPotassium(2.0, -77.0))
    """

    conductance: Any
    reversal: Any

    @abc.abstractmethod
    def gates(self, v: Voltage) -> Sequence[Gate]:
        """The gates' kinetics at v in mV, element by element."""

    @property
    def ion(self) -> str | None:
        """A name, such as "calcium", under which a synapse can ask for this channel's current."""
        return None


def linoid(x: Float[Array, "..."]) -> Float[Array, "..."]:
    """x / (1 - exp(-x)), with the right value and gradient at and near zero."""
    x = jnp.asarray(x, jnp.result_type(x, 1.0))
    near = jnp.abs(x) < (0.05 if x.dtype == jnp.float64 else 0.5)
    series = 1 + x / 2 + x**2 * (1 / 12 - x**2 * (1 / 720 - x**2 * (1 / 30240)))
    return jnp.where(near, series, x) / jnp.where(near, 1, 1 - jnp.exp(-x))


class Leak(AbstractChannel):
    """A conductance without gates. The defaults make `HodgkinHuxley` rest at -65 mV."""

    conductance: Any = 0.3
    reversal: Any = -54.387

    def gates(self, v: Voltage) -> list[Gate]:
        return []


class Sodium(AbstractChannel):
    """Hodgkin & Huxley's m³h channel, as the Rallpacks give it. Per ms:

    alpha_m = 0.1 (v + 40) / (1 - exp(-(v + 40) / 10)),   beta_m = 4 exp(-(v + 65) / 18)
    alpha_h = 0.07 exp(-(v + 65) / 20),                   beta_h = 1 / (1 + exp(-(v + 35) / 10))
    """

    conductance: Any = 120.0
    reversal: Any = 50.0

    def gates(self, v: Voltage) -> list[Gate]:
        return [
            Gate.from_rates(1e3 * linoid((v + 40) / 10), 4e3 * jnp.exp(-(v + 65) / 18), 3),
            Gate.from_rates(70 * jnp.exp(-(v + 65) / 20), 1e3 / (1 + jnp.exp(-(v + 35) / 10))),
        ]


class Potassium(AbstractChannel):
    """Hodgkin & Huxley's n⁴ channel, as the Rallpacks give it. Per ms:

    alpha_n = 0.01 (v + 55) / (1 - exp(-(v + 55) / 10)),   beta_n = 0.125 exp(-(v + 65) / 80)
    """

    conductance: Any = 36.0
    reversal: Any = -77.0

    def gates(self, v: Voltage) -> list[Gate]:
        return [Gate.from_rates(100 * linoid((v + 55) / 10), 125 * jnp.exp(-(v + 65) / 80), 4)]
