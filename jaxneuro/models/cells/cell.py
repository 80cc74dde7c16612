"""Conductance-based cells, of one compartment or a tree of them."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import paramax
from jaxtyping import Array, Float, PyTree

from ...core.checks import require, require_nonnegative, require_shape, unknown
from ...core.constraints import Bounded, Frozen, Parameter, constant, positive_constant, unwrap
from ...core.system import AbstractSystem, Time
from ...core.trees import Parents, TreeMatrix, flow, padded
from ...integrate.solvers import Staggered
from .channels import AbstractChannel, Gate, Leak, Potassium, Sodium
from .morphology import OTHER, Morphology

Compartments = Float[Array, "*compartments"]
PATCH = 1e5
"""In µm²: the area over which µA/cm² is nA, mS/cm² is µS and µF/cm² is nF."""


class CellState(NamedTuple):
    v: Any
    gates: Any
    """For each channel, a list of its gates."""
    events: Any = None
    """What a network's synapses remember between steps."""


class Cell(AbstractSystem):
    """A membrane with channels: a single patch, or the compartments of a morphology.

        C dv/dt = drive - the channels' currents + sum over neighbours of g (v there - v)

    The output is v in mV, and the drive is in nA. On a morphology, a number goes into compartment
    0, a dict into the compartments that its keys number, and an array into all of them.
    Conductances are trained, and stay at zero or above; wrap them in `Positive` to train their
    logarithms. The other constants are trained only if they come in a wrapper.

    Args:
        *channels: see `AbstractChannel`, also for values by region.
        morphology: without one, the cell is a patch.
        area: of a patch, in µm². The default makes a drive in nA equal one in µA/cm².
        capacitance: in µF/cm². It may be by region.
        resistivity: of the cytoplasm, in Ω cm.
        speed: multiplies the rates of all gates, as warming does.
        start: the voltage at first. The gates start at their steady values for it.
        record: the number of the compartment to output, or a list of them. The default is all.

    Example:
        >>> import jaxneuro as jn
        >>> shape = jn.Morphology.tree([-1], lengths=400, diameters=2, soma=20)
        >>> active = jn.Sodium({"soma": 120}), jn.Potassium({"soma": 36})
        >>> cell = jn.Cell(*active, jn.Leak(), morphology=shape, record=[0, -1])
        >>> jn.simulate(cell, 0.3, duration=0.02, dt=2.5e-5).ys.shape
        (800, 2)
    """

    channels: tuple[AbstractChannel, ...]
    geometry: Any
    area: Parameter | None
    capacitance: Any
    resistivity: Parameter
    speed: Parameter
    start: Parameter
    record: int | tuple[int, ...] | None = eqx.field(static=True)

    def __init__(
        self,
        *channels: AbstractChannel,
        morphology: Morphology | None = None,
        area: Any = None,
        capacitance: Any = 1.0,
        resistivity: Any = 100.0,
        speed: Any = 1.0,
        start: Any = -65.0,
        record: int | Sequence[int] | None = None,
    ) -> None:
        if not isinstance(morphology, Morphology | None):
            raise ValueError(f"morphology must be a Morphology, but is {morphology!r}.")
        if (record if morphology is None else area) is not None:
            raise ValueError("area is for a cell without a morphology, and record for one with.")
        shape = () if morphology is None else (len(morphology),)
        self.channels = tuple(_checked(channel, morphology) for channel in channels)
        self.geometry = None if morphology is None else Frozen(morphology)
        self.area = None if shape else positive_constant("area", PATCH if area is None else area)
        self.capacitance = _by_region("capacitance", capacitance, positive_constant, morphology)
        self.resistivity = positive_constant("resistivity", resistivity)
        self.speed, self.start = positive_constant("speed", speed), constant("start", start, shape)
        sites = None if record is None else compartments("record", record, *shape).tolist()
        self.record = tuple(sites) if isinstance(sites, list) else sites

    @property
    def morphology(self) -> Morphology | None:
        return self.geometry.tree if isinstance(self.geometry, Frozen) else self.geometry

    @property
    def shape(self) -> tuple[int, ...]:
        """Of the voltage."""
        return () if self.morphology is None else (len(self.morphology),)

    def initial_state(self) -> CellState:
        v = jnp.broadcast_to(unwrap(self.start), self.shape)
        return CellState(v, each_gate(lambda gate: gate.opening / gate.rate, self.kinetics(v)))

    def vector_field(self, t: Time, state: CellState, drive: Any) -> CellState:
        return self.rates(state, self._injected(drive))

    def observe(self, t: Time, state: CellState, drive: Any) -> Float[Array, "*recorded"]:
        return state.v if self.record is None else state.v[np.array(self.record)]

    def solver(self) -> Staggered:
        return Staggered(self, rolled=bool(self.shape))

    def rates(self, state: CellState, injected: Compartments) -> CellState:
        """The vector field, for a current in nA into each compartment."""
        cell = unwrap(self)
        axial = flow(*cell._tree(), state.v)
        dv = 1e3 * (injected + axial - cell.current(state)) / cell.capacity()
        return CellState(dv, each_gate(gate_rate, cell.kinetics(state.v), state.gates))

    def kinetics(self, v: Compartments) -> list[list[Gate]]:
        """Each channel's gates, in the range of compartments where it is present."""
        cell = unwrap(self)

        def of(channel: AbstractChannel) -> list[Gate]:
            local = v[cell._span(channel)]
            speed = jnp.full_like(local, unwrap(cell.speed))
            return [Gate(speed * a, speed * r, n) for a, r, n in channel.gates(local)]

        # Lists, because Diffrax cannot hold the empty tuple that a leak would have.
        return list(map(of, cell.channels))

    def conductances(self, state: CellState) -> list[Compartments]:
        """Each channel's open conductance, in µS."""
        cell = unwrap(self)

        def of(channel: AbstractChannel, gates: Sequence[Array]) -> Array:
            span = cell._span(channel)
            powers = [gate.power for gate in channel.gates(state.v[span])]
            fraction = math.prod(x**n for x, n in zip(gates, powers))
            if gates and cell.shape:
                fraction = padded(jnp.asarray(fraction), span.start, len(state.v) - span.stop)
            return cell._total(channel.conductance) * fraction

        return list(map(of, cell.channels, state.gates))

    def current(self, state: CellState, ion: str | None = None) -> Compartments:
        """The outward current in nA, through all channels or those of one ion."""
        cell = unwrap(self)
        pairs = zip(cell.channels, cell.conductances(state))
        parts = (g * (state.v - cell._spread(x.reversal)) for x, g in pairs if ion in (None, x.ion))
        return sum(parts, jnp.zeros_like(state.v))

    def capacity(self) -> Compartments:
        """In nF."""
        cell = unwrap(self)
        return cell._total(cell.capacitance)

    def relaxation(self, state: CellState) -> CellState:
        return CellState(None, each_gate(lambda gate: gate.rate, self.kinetics(state.v)))

    def implicit(self, h: Any, state: CellState) -> Callable[[CellState], CellState]:
        matrix, mass = self.matrix(h, state, 0.0), self.capacity() / (1e3 * h)
        return lambda x: x._replace(v=matrix.solve(mass * x.v))

    def matrix(self, h: Any, state: CellState, synaptic: Any) -> TreeMatrix:
        """C / h plus all conductances, in µS."""
        cell = unwrap(self)
        shunt = cell.capacity() / (1e3 * h) + sum(cell.conductances(state)) + synaptic
        parents, coupling = cell._tree()
        return TreeMatrix(parents, coupling.astype(shunt.dtype), shunt)

    def _tree(self) -> tuple[Parents, Compartments]:
        if self.morphology is None:
            return (0,), jnp.zeros(())
        return self.morphology.parents, 100 / unwrap(self.resistivity) * self.morphology.bore

    def _span(self, channel: AbstractChannel) -> Any:
        return ... if self.morphology is None else self.morphology.span(channel.conductance)

    def _spread(self, value: Any) -> Any:
        return value if self.morphology is None else self.morphology.spread(value)

    def _total(self, density: Any) -> Compartments:
        area: Any = self.area if self.morphology is None else self.morphology.area
        return jnp.multiply(self._spread(density), area / PATCH)

    def _injected(self, drive: Any) -> Compartments:
        if not isinstance(drive, Mapping):
            require_shape("The drive", drive := 0.0 if drive is None else drive, self.shape)
            if np.shape(drive) == self.shape:
                return drive
            drive = {0: jnp.reshape(drive, ())}
        if not self.shape:
            raise ValueError("A cell without a morphology takes one current, not a dict.")
        total, numbers = jnp.zeros(self.shape), np.arange(*self.shape)
        for site, current in drive.items():
            require_shape(f"The drive into compartment {site}", current, ())
            total += jnp.where(numbers == compartments("A site", site, *self.shape), current, 0)
        return total


def HodgkinHuxley(
    sodium: Any = 120.0, potassium: Any = 36.0, leak: Any = 0.3, **options: Any
) -> Cell:
    """The squid axon of Hodgkin & Huxley (1952), resting at -65 mV: drive in µA/cm², output in mV.

    The conductances are in mS/cm². `options` go to `Cell`; with a morphology, the drive is in nA.

    Example:
        >>> import jaxneuro as jn
        >>> trace = jn.simulate(jn.HodgkinHuxley(), 10.0, duration=0.2, dt=1e-5)
        >>> len(jn.spike_times(trace.ts, trace.ys))
        14
    """
    return Cell(Sodium(sodium), Potassium(potassium), Leak(leak), **options)


def each_gate(function: Callable, kinetics: PyTree, *rest: PyTree) -> PyTree:
    return jax.tree.map(function, kinetics, *rest, is_leaf=lambda x: isinstance(x, Gate))


def gate_rate(gate: Gate, x: Array) -> Array:
    return gate.opening - gate.rate * x


def compartments(name: str, sites: Any, count: int = 1) -> np.ndarray:
    """Checked numbers of compartments. A negative one counts from the end."""
    expected = f"the number of a compartment, from 0 to {count - 1}"
    if np.asarray(sites).dtype.kind not in "iu" or np.ndim(sites) > 1:
        raise ValueError(f"{name} must be {expected}, but is {sites!r}. See Morphology.site.")
    require(name, sites, lambda i: (i >= -count) & (i < count), expected)
    return np.asarray(sites) % count


def _conductance(name: str, value: Any, shape: tuple[int, ...]) -> Parameter:
    require_nonnegative(name, unwrap(value))
    require_shape(name, unwrap(value), shape)
    if isinstance(value, paramax.AbstractUnwrappable):
        return value
    return Bounded(jnp.asarray(value, float), *(Frozen(jnp.asarray(x, float)) for x in (0, np.inf)))


def _by_region(name: str, value: Any, check: Callable, morphology: Morphology | None) -> Any:
    if not isinstance(value, Mapping):
        return check(name, value, () if morphology is None else (len(morphology),))
    if morphology is None or not value:
        raise ValueError(f"{name} is given by region, which needs a morphology and some region.")
    if strange := {*value} - {*morphology.regions, OTHER}:
        raise unknown("region", strange.pop(), morphology.regions)
    left = set() if OTHER in value else {*morphology.regions} - {*value}
    if left and check is not _conductance:
        raise ValueError(f"{name} has no value for {min(left)!r}. Add that region, or 'other'.")
    return {k: check(f"{name} in {k}", x, (len(morphology),)) for k, x in value.items()}


def _checked(channel: Any, morphology: Morphology | None) -> AbstractChannel:
    if not isinstance(channel, AbstractChannel):
        raise ValueError(f"A cell is made of channels such as Sodium(), but got {channel!r}.")
    name = type(channel).__name__
    conductance = _by_region(f"{name}.conductance", channel.conductance, _conductance, morphology)
    reversal = _by_region(f"{name}.reversal", channel.reversal, constant, morphology)
    return eqx.tree_at(lambda x: (x.conductance, x.reversal), channel, (conductance, reversal))
