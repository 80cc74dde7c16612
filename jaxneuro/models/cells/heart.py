"""The half-centre oscillator that times the leech's heartbeat (Hill et al. 2001).

The equations follow the authors' GENESIS files, whose constants are in volts and seconds.
"""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, PyTree

from ...core.checks import unknown
from .cell import Cell
from .channels import AbstractChannel, Gate, Leak, Voltage
from .network import Network
from .release import AbstractRelease, Gates, Sources, SpikeTriggered, Terminal
from .sites import Synapses


def _f(v: Voltage, a: float, b: float) -> Array:
    return jax.nn.sigmoid(-a * (v / 1e3 + b))


def _bell(v: Voltage, a: float, b: float) -> Array:
    """1 / cosh, written so that nothing overflows."""
    decayed = jnp.exp(-jnp.abs(a * (v / 1e3 + b)))
    return 2 * decayed / (1 + decayed**2)


def _gate(v: Voltage, power: int, steady: tuple, tau: tuple, extra: Any = 0.0) -> Gate:
    a, b, least, span = tau
    return Gate.relaxing(_f(v, *steady), least + span * _f(v, a, b) + extra, power)


def _h_gate(v: Voltage) -> Gate:
    x = jnp.minimum(v / 1e3 + 0.047, 0.08)  # beyond this the gate is shut, and exp would overflow
    steady = 1 / (1 + 2 * jnp.exp(180 * x) + jnp.exp(500 * x))
    return Gate.relaxing(steady, 0.7 + 1.7 * _f(v, -100, 0.073), 2)


_GATES: dict[str, Callable[[Voltage], list[Gate]]] = {
    "Na": lambda v: [
        Gate.relaxing(_f(v, -150, 0.029), 1e-4, 3),
        _gate(v, 1, (500, 0.030), (500, 0.028, 0.004, 0.006), 0.01 * _bell(v, 300, 0.027)),
    ],
    "P": lambda v: [_gate(v, 1, (-120, 0.039), (400, 0.057, 0.01, 0.2))],
    "CaF": lambda v: [
        Gate.relaxing(_f(v, -600, 0.0467), 0.011 + 0.024 * _bell(v, 330, 0.0467), 2),
        _gate(v, 1, (350, 0.0555), (270, 0.055, 0.06, 0.31)),
    ],
    "CaS": lambda v: [
        _gate(v, 2, (-420, 0.0472), (-400, 0.0487, 0.005, 0.134)),
        _gate(v, 1, (360, 0.055), (-250, 0.043, 0.2, 5.25)),
    ],
    "K1": lambda v: [
        _gate(v, 2, (-143, 0.021), (150, 0.016, 0.001, 0.011)),
        _gate(v, 1, (111, 0.028), (-143, 0.013, 0.5, 0.2)),
    ],
    "K2": lambda v: [_gate(v, 2, (-83, 0.020), (200, 0.035, 0.057, 0.043))],
    "KA": lambda v: [
        _gate(v, 2, (-130, 0.044), (200, 0.030, 0.005, 0.011)),
        _gate(v, 1, (160, 0.063), (-300, 0.055, 0.026, 0.0085)),
    ],
    "h": lambda v: [_h_gate(v)],
}
# Conductance in µS, and reversal potential in mV.
_CURRENTS = {
    "Na": (0.2, 45.0),
    "P": (0.007, 45.0),
    "CaF": (0.005, 135.0),
    "CaS": (0.0032, 135.0),
    "K1": (0.1, -70.0),
    "K2": (0.08, -70.0),
    "KA": (0.08, -70.0),
    "h": (0.004, -21.0),
}
_OTHERS = {"leak": 0.008, "spiking": 0.06, "graded": 0.03}


class HeartChannel(AbstractChannel):
    """A current of the heart interneuron: Na, P, CaF, CaS, K1, K2, KA or h."""

    current: str = eqx.field(static=True)

    def __check_init__(self) -> None:
        if self.current not in _GATES:
            raise unknown("current", self.current, _GATES)

    def gates(self, v: Voltage) -> list[Gate]:
        return _GATES[self.current](v)

    @property
    def ion(self) -> str | None:
        return "calcium" if self.current.startswith("Ca") else None


class CalciumRelease(AbstractRelease):
    """Graded release that follows the presynaptic calcium current I. In pC, nA and seconds:

    dP/dt = 1000 max(0, -I - A) - 10 P,   0.2 dA/dt = 0.1 / (1 + exp(-(v + 20) / 10)) - A
    activation = P³ / (10⁴ + P³)
    """

    def initial(self, v: Sources) -> Gates:
        return (jnp.zeros_like(v),) * 2

    def kinetics(self, gates: Gates, pre: Terminal) -> tuple[Gate, ...]:
        influx = 1e3 * jax.nn.relu(-pre.current("calcium") - gates[1])
        return Gate(influx, 10.0), Gate.relaxing(0.1 * _f(pre.v, -100, 0.020), 0.2)

    def activation(self, gates: Gates) -> Sources:
        return gates[0] ** 3 / (1e4 + gates[0] ** 3)


class ModulatedRelease(AbstractRelease):
    """Release by spikes, times M, where 0.2 dM/dt = 0.1 + 0.9 / (1 + exp(-(v + 40))) - M."""

    spikes: SpikeTriggered

    def initial(self, v: Sources) -> Gates:
        return jnp.full_like(v, 0.1), *self.spikes.initial(v)

    def kinetics(self, gates: Gates, pre: Terminal) -> tuple[Gate, ...]:
        modulation = Gate.relaxing(0.1 + 0.9 * _f(pre.v, -1000, 0.04), 0.2)
        return modulation, *self.spikes.kinetics(gates[1:], pre)

    def activation(self, gates: Gates) -> Sources:
        return gates[0] * self.spikes.activation(gates[1:])

    def memory(self, v: Sources) -> PyTree:
        return self.spikes.memory(v)

    def update(self, gates: Gates, memory: PyTree, v: Sources, dt: float) -> tuple[Gates, PyTree]:
        own, memory = self.spikes.update(gates[1:], memory, v, dt)
        return (gates[0], *own), memory


def HeartOscillator(**conductances: Any) -> Network:
    """Two heart interneurons, "HN_0" and "HN_1", that inhibit each other and so burst in turn.

    Any conductance may be given, in µS: Na, P, CaF, CaS, K1, K2, KA, h, leak, and the synapses'
    `spiking` and `graded`. The authors' step is 0.1 ms. Their spike detector has a refractory
    time; ours counts each rise from -6 to -4 mV.
    """
    defaults = {name: x[0] for name, x in _CURRENTS.items()} | _OTHERS
    if strange := conductances.keys() - defaults.keys():
        raise unknown("conductance", min(strange), defaults)
    g = defaults | conductances
    channels = [HeartChannel(g[name], x[1], name) for name, x in _CURRENTS.items()]
    cells = [Cell(*channels, Leak(g["leak"], -60.0), capacitance=0.5, start=v) for v in (-45, -58)]
    spikes = ModulatedRelease(SpikeTriggered(0.011, 0.002, threshold=-5.0, width=2.0))
    return Network(
        {"HN": cells},
        Synapses("HN", "HN", g["spiking"], spikes, -62.5, tie="pair"),
        Synapses("HN", "HN", g["graded"], CalciumRelease(), -62.5, tie="pair"),
    )
