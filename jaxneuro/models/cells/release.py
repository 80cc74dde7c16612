"""How presynaptic activity opens a synapse."""

import abc
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PyTree

from ...core.checks import is_concrete, require
from ...core.constraints import Parameter, constant, positive_constant, unwrap
from ...core.delay import DelayLine
from .channels import Gate

Sources = Float[Array, " sources"]
Gates = tuple[Sources, ...]


class Terminal(NamedTuple):
    """The presynaptic compartments."""

    v: Sources
    current: Callable[[str], Sources]
    """The outward current in nA through the channels of an ion."""


class AbstractRelease(eqx.Module):
    """The kinetics of a kind of synapse. They have a state for each presynaptic compartment."""

    @abc.abstractmethod
    def initial(self, v: Sources) -> Gates: ...

    @abc.abstractmethod
    def kinetics(self, gates: Gates, pre: Terminal) -> tuple[Gate, ...]:
        """The equation of each gate."""

    @abc.abstractmethod
    def activation(self, gates: Gates) -> Sources:
        """What the synapses' conductances are multiplied by."""

    def memory(self, v: Sources) -> PyTree:
        """What `update` remembers between steps, at first."""
        return None

    def update(self, gates: Gates, memory: PyTree, v: Sources, dt: float) -> tuple[Gates, PyTree]:
        """The gates and the memory after a step's events."""
        return gates, memory


class GradedRelease(AbstractRelease):
    """tau ds/dt = 1 / (1 + exp(-(v - midpoint) / slope)) - s, in mV and seconds."""

    midpoint: Parameter
    slope: Parameter
    tau: Parameter

    def __init__(self, midpoint: Any = -40.0, slope: Any = 5.0, tau: Any = 0.01) -> None:
        self.midpoint = constant("midpoint", midpoint)
        self.slope, self.tau = positive_constant("slope", slope), positive_constant("tau", tau)

    def initial(self, v: Sources) -> Gates:
        return (jax.nn.sigmoid((v - unwrap(self.midpoint)) / unwrap(self.slope)),)

    def kinetics(self, gates: Gates, pre: Terminal) -> tuple[Gate, ...]:
        return (Gate.relaxing(self.initial(pre.v)[0], unwrap(self.tau)),)

    def activation(self, gates: Gates) -> Sources:
        return gates[0]


class SpikeTriggered(AbstractRelease):
    """Each spike adds exp(-t / tau) - exp(-t / rise), scaled to a peak of 1, after a delay.

    A spike is a rise of v through `threshold`. It is counted smoothly, over a band of `width` mV,
    so gradients see its timing and need no surrogate. Spikes must cross the whole band to count
    in full. Without `rise` the conductance jumps. A `delay` needs the `dt` of the run.
    """

    tau: Parameter
    rise: Parameter | None
    threshold: Parameter
    width: Parameter
    delay: tuple[float, float] | None = eqx.field(static=True)

    def __init__(
        self,
        tau: Any = 0.005,
        rise: Any = None,
        *,
        threshold: Any = -10.0,
        width: Any = 20.0,
        delay: float = 0.0,
        dt: float | None = None,
    ) -> None:
        self.tau, self.width = positive_constant("tau", tau), positive_constant("width", width)
        self.rise = None if rise is None else positive_constant("rise", rise)
        if rise is not None and is_concrete(tau):
            require("rise", unwrap(rise), lambda x: x < unwrap(tau), "shorter than tau")
        self.threshold, self.delay = constant("threshold", threshold), None
        if delay:
            if dt is None:
                raise ValueError("A delay is counted in steps, so give the run's dt= with it.")
            self.delay = float(delay), float(dt)
            self.memory(jnp.zeros(1))  # for its checks

    def initial(self, v: Sources) -> Gates:
        return (jnp.zeros_like(v),) * len(self._taus())

    def kinetics(self, gates: Gates, pre: Terminal) -> tuple[Gate, ...]:
        return tuple(Gate.relaxing(0.0, tau) for tau in self._taus())

    def activation(self, gates: Gates) -> Sources:
        if self.rise is None:
            return gates[0]
        tau, rise = self._taus()
        peak = (rise / tau) ** (rise / (tau - rise)) * (1 - rise / tau)
        return (gates[0] - gates[1]) / peak

    def memory(self, v: Sources) -> tuple[Sources, DelayLine | None]:
        line = self.delay and DelayLine(jnp.zeros_like(v), delay=self.delay[0], dt=self.delay[1])
        return self._crossed(v), line

    def update(self, gates: Gates, memory: PyTree, v: Sources, dt: float) -> tuple[Gates, PyTree]:
        (before, line), crossed = memory, self._crossed(v)
        spikes = jax.nn.relu(crossed - before)
        if line is not None:
            line = line.push(spikes, dt)
            spikes = line.history[line.oldest]
        return tuple(x + spikes for x in gates), (crossed, line)

    def _taus(self) -> list[Array]:
        return [unwrap(x) for x in (self.tau, self.rise) if x is not None]

    def _crossed(self, v: Sources) -> Sources:
        x = jnp.clip((v - unwrap(self.threshold)) / unwrap(self.width) + 0.5, 0, 1)
        return x * x * (3 - 2 * x)
