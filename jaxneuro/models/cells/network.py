"""Networks of conductance-based cells."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray, PyTree

from ...core.arrays import array_module, floats_as_arrays
from ...core.checks import require_count, require_shape
from ...core.connectivity import linear_map
from ...core.constraints import Joined, Tied, unwrap
from ...core.matrices import conjugate_gradients
from ...core.names import Names, Populations
from ...core.printing import fields
from ...core.system import AbstractSystem, Time
from ...core.trees import TreeMatrix
from ...integrate.solvers import Staggered
from ..circuits.synapses import Declaration, Electrical
from .cell import Cell, CellState, each_gate, gate_rate
from .release import AbstractRelease, Terminal
from .sites import Junctions, Projection, Sites, Synapses, chemical, electrical

Flat = Float[Array, " compartments"]


class Population(eqx.Module):
    """Cells of one form, which share their parameters or have them stacked."""

    cell: Cell
    count: int = eqx.field(static=True)
    stacked: bool = eqx.field(static=True)

    @classmethod
    def of(cls, name: str, given: Any) -> "Population":
        if isinstance(given, Cell):
            return cls(given, 1, False)
        if isinstance(given, Sequence) and len(given) and isinstance(given[0], Cell):
            if len(given) == 2 and not isinstance(given[1], Cell):
                require_count(f"The size of {name!r}", given[1])
                return cls(given[0], int(given[1]), False)
            if all(jax.tree.structure(x) == jax.tree.structure(given[0]) for x in given):
                cell = jax.tree.map(_stack, *floats_as_arrays(given))
                _require_stackable(name, cell)
                return cls(cell, len(given), True)
        raise ValueError(
            f"{name!r} must be a Cell, a pair (Cell, count), or a list of cells that have the same "
            "channels and the same tree of compartments."
        )

    @property
    def shape(self) -> tuple[int, ...]:
        return self.count, *self.cell.shape

    def each(self, function: Callable, *args: PyTree) -> PyTree:
        """`function(cell, *args)` for every cell."""
        axes = (eqx.if_array(0) if self.stacked else None, *[0] * len(args))
        return eqx.filter_vmap(function, in_axes=axes, axis_size=self.count)(self.cell, *args)


class Network(AbstractSystem):
    """Named `Cell`s, joined by `Synapses` and by `Electrical` junctions, in µS.

    A site is the name of a cell or a population, with the number of a compartment in brackets
    unless it is 0. The drive is in nA: a number or one for each cell, which goes into compartment
    0, or a dict by site. The output is in mV. Junctions are solved with the trees by conjugate
    gradients, so they are stable at any strength.

    Args:
        cells: for each name a `Cell`; a pair (cell, count) that shares its parameters; or a list
            of cells of one form. The members of "basket" are "basket_0", "basket_1" and so on.
        *synapses: groups of `Synapses` and `Electrical`.
        record: the sites to output. The default is compartment 0 of every cell.
        key: for conductances that are drawn.

    Example:
        >>> import jaxneuro as jn
        >>> cell = jn.HodgkinHuxley()
        >>> excite = jn.Synapses("a", "b", 0.5, jn.SpikeTriggered(tau=0.002))
        >>> net = jn.Network({"a": cell, "b": (cell, 3)}, excite)
        >>> jn.simulate(net, {"a": 10.0}, duration=0.01, dt=2.5e-5).ys.shape
        (400, 4)
    """

    groups: tuple[Population, ...]
    chemical: tuple[Projection, ...]
    electrical: Junctions | None
    record: Int[Array, " recorded"]
    cells: tuple[str, ...] = eqx.field(static=True)
    populations: Populations = eqx.field(static=True)

    def __init__(
        self,
        cells: Mapping[str, Any],
        *synapses: Synapses | Electrical,
        record: Any = None,
        key: PRNGKeyArray | None = None,
    ) -> None:
        if not isinstance(cells, Mapping) or not cells:
            raise ValueError("cells must be a dict from names to cells, with at least one.")
        if strange := [x for x in synapses if not isinstance(x, Synapses | Electrical)]:
            raise ValueError(f"A Network takes Synapses and Electrical, but got {strange[0]!r}.")
        self.groups = tuple(Population.of(name, given) for name, given in cells.items())
        members = {
            str(name): [f"{name}_{i}" for i in range(group.count)]
            for (name, given), group in zip(cells.items(), self.groups)
            if not isinstance(given, Cell)
        }
        names = Names.of(x for name in map(str, cells) for x in members.get(name, [name]))
        self.cells, self.populations = names.cells, names.grouped(members).populations
        sites = _sites(self.cells, self.populations, self.groups)
        declaration = Declaration(sites, None, key)
        self.chemical = tuple(
            chemical(x, sites, declaration) for x in synapses if isinstance(x, Synapses)
        )
        junctions = [x for x in synapses if isinstance(x, Electrical)]
        self.electrical = electrical(junctions, sites, declaration)
        self.record = jnp.asarray(sites.index(self.cells if record is None else record))

    def index(self, names: Any) -> Int[np.ndarray, "..."]:
        """The positions of cells, which are their columns in the default output."""
        return Names(self.cells, self.populations).index(names)

    def initial_state(self) -> CellState:
        """`v` has an array for each population. `gates` has the cells' and the synapses'."""
        own = [group.each(Cell.initial_state) for group in self.groups]
        v = _flat([x.v for x in own])
        pairs = list(zip(self._releases(), (v[p.sources] for p in self.chemical)))
        gates = [x.gates for x in own], [release.initial(pre) for release, pre in pairs]
        return CellState([x.v for x in own], gates, [x.memory(pre) for x, pre in pairs])

    def vector_field(self, t: Time, state: CellState, drive: Any) -> CellState:
        v = _flat(state.v)
        current = self._injected(drive, v) + self._coupled(v)
        for p, g in zip(self.chemical, self._conductances(state)):
            current += p.spread(g * (unwrap(p.reversal) - v[p.targets]), v)
        own = self._each(Cell.rates, self._states(state), self._split(current))
        synapses = each_gate(gate_rate, self._kinetics(state), state.gates[1])
        return CellState([x.v for x in own], ([x.gates for x in own], synapses), _still(state))

    def update(
        self, t: Time, state: CellState, drive: Any, dt: float, key: PRNGKeyArray | None
    ) -> CellState:
        v, parts = _flat(state.v), (self._releases(), state.gates[1], state.events, self.chemical)
        new = [x.update(gates, memory, v[p.sources], dt) for x, gates, memory, p in zip(*parts)]
        return CellState(state.v, (state.gates[0], [x[0] for x in new]), [x[1] for x in new])

    def observe(self, t: Time, state: CellState, drive: Any) -> Float[Array, " recorded"]:
        return _flat(state.v)[self.record]

    def defines(self, method: str) -> bool:
        if method == "update":
            return any(type(x).update is not AbstractRelease.update for x in self._releases())
        return super().defines(method)

    def solver(self) -> Staggered:
        trees = any(group.cell.shape for group in self.groups)
        return Staggered(self, rolled=trees or self.electrical is not None)

    def relaxation(self, state: CellState) -> CellState:
        own = [x.gates for x in self._each(Cell.relaxation, self._states(state))]
        synapses = each_gate(lambda gate: gate.rate, self._kinetics(state))
        return CellState([None] * len(own), (own, synapses), _still(state))

    def implicit(self, h: Any, state: CellState) -> Callable[[CellState], CellState]:
        v, pairs = _flat(state.v), zip(self.chemical, self._conductances(state))
        synaptic = self._split(sum((p.spread(g, v) for p, g in pairs), jnp.zeros_like(v)))
        trees = self._each(lambda cell, *x: cell.matrix(h, *x), self._states(state), synaptic)
        mass = _flat(self._each(Cell.capacity)) / (1e3 * h)

        def by_tree(method: Callable, x: Flat) -> Flat:
            return _flat(list(map(jax.vmap(method), trees, self._split(x))))

        def solve(b: Flat) -> Flat:
            if self.electrical is None:
                return by_tree(TreeMatrix.solve, b)
            return conjugate_gradients(
                lambda x: by_tree(TreeMatrix.__call__, x) - self._coupled(x),
                b,
                lambda x: by_tree(TreeMatrix.solve, x),
                8 * float(jnp.finfo(b.dtype).eps),
            )

        return lambda x: x._replace(v=self._split(solve(mass * _flat(x.v))))

    def _each(self, function: Callable, *args: Sequence[PyTree]) -> list[PyTree]:
        return [group.each(function, *own) for group, *own in zip(self.groups, *args)]

    def _states(self, state: CellState) -> list[CellState]:
        return list(map(CellState, state.v, state.gates[0]))

    def _split(self, x: Flat) -> list[Array]:
        shapes = [group.shape for group in self.groups]
        parts = jnp.split(x, np.cumsum([math.prod(shape) for shape in shapes])[:-1])
        return list(map(jnp.reshape, parts, shapes))

    def _releases(self) -> list[AbstractRelease]:
        return [p.release for p in self.chemical]

    def _kinetics(self, state: CellState) -> list[PyTree]:
        def terminal(sources: Array) -> Terminal:
            def current(ion: str) -> Array:
                if not any(x.ion == ion for g in self.groups for x in g.cell.channels):
                    raise ValueError(f"A synapse needs {ion}, but no channel has that ion.")
                each = self._each(lambda cell, own: cell.current(own, ion), self._states(state))
                return _flat(each)[sources]

            return Terminal(_flat(state.v)[sources], current)

        parts = zip(self._releases(), state.gates[1], self.chemical)
        return [release.kinetics(gates, terminal(p.sources)) for release, gates, p in parts]

    def _conductances(self, state: CellState) -> list[Array]:
        parts = zip(self._releases(), state.gates[1], self.chemical)
        return [linear_map(p.edges)(release.activation(gates)) for release, gates, p in parts]

    def _coupled(self, v: Flat) -> Any:
        return 0.0 if self.electrical is None else self.electrical(v)

    def _injected(self, drive: Any, like: Flat) -> Flat:
        sites, total = _sites(self.cells, self.populations, self.groups), jnp.zeros_like(like)
        named = drive.items() if isinstance(drive, Mapping) else [(self.cells, drive)]
        for name, current in named:
            where, current = sites.index(name), 0.0 if current is None else current
            require_shape(f"The drive{f' of {name}' * isinstance(name, str)}", current, where.shape)
            total += jnp.zeros(like.shape, jnp.result_type(current, like)).at[where].add(current)
        return total

    def _shown(self) -> dict[str, Any]:
        return fields(self, but=("populations", "record"))


def _sites(cells: tuple[str, ...], populations: Populations, groups: Sequence[Population]) -> Sites:
    sizes = [math.prod(group.cell.shape) for group in groups for _ in range(group.count)]
    return Sites(cells, populations, tuple(sizes))


def _still(state: CellState) -> PyTree:
    return jax.tree.map(lambda _: None, state.events)


def _flat(parts: Sequence[Array]) -> Flat:
    return jnp.concatenate([x.ravel() for x in parts])


def _require_stackable(name: str, stacked: Cell) -> None:
    def is_indexed(x: Any) -> bool:
        return isinstance(x, Tied | Joined)

    if any(map(is_indexed, jax.tree.leaves(stacked, is_leaf=is_indexed))):
        raise ValueError(f"The cells of {name!r} have ties. Give each of them a name of its own.")


def _stack(*leaves: Any) -> Any:
    if not eqx.is_array(leaves[0]):
        if any(x != leaves[0] for x in leaves):
            raise ValueError(f"Cells in a list may differ in floats only, but have {leaves[:3]}.")
        return leaves[0]
    xp = array_module(leaves)
    stacked = xp.stack(xp.broadcast_arrays(*leaves))
    return stacked if isinstance(leaves[0], np.ndarray) else jnp.asarray(stacked)
