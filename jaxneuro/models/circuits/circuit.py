"""Circuits of named, non-spiking cells."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from ...core.checks import require_shape
from ...core.connectivity import Connections, Dense, linear_map, suits_a_matrix
from ...core.constraints import Parameter, constant, positive_constant, unwrap
from ...core.matrices import inverse
from ...core.names import Mirror, Names, Populations
from ...core.printing import fields
from ...core.system import AbstractSystem, Layers, Time
from ...integrate.solvers import LinearlyImplicit
from ..transfer import Logistic, Rectifying, as_pytree
from .layers import Layout, find_layout, layers_of
from .membranes import Cells, CircuitState, Membranes
from .synapses import Chemical, Declaration, Electrical, edges

TAU, RESISTANCE = 0.02, 1.0
_DYNAMICS = "vector_field", "solver"
"""A subclass that changes one of these is more than its layers."""


class GradedCircuit(AbstractSystem):
    """Passive cells joined by graded chemical synapses and gap junctions.

        tau_i dV_i/dt = -V_i + R_i (sum_j g_ij (V_j - V_i) + sum_jk w_ijk S_jk + bias_i + drive_i)
        tau_k dS_jk/dt = -S_jk + transfer(V_j)

    These are the equations of Lockery, Fang & Sejnowski (NIPS 2), with V measured from rest. A
    synapse with a reversal potential E gives w S (E - V_i) in place of w S. Units are s, mV, nA,
    uS and MOhm. The drive is a current for each cell, or a dict from names to currents. The
    output is every cell's voltage. The circuit's own solver is stable however strong its gap
    junctions and conductances are.

    Args:
        cells: their names, or a dict from the name of each population to its cells' names.
        *synapses: groups of `Chemical` and `Electrical` connections.
        tau, resistance, bias: one value, one for each cell, or a dict of these by name. They are
            frozen, unless given in a wrapper such as `Positive(...)`.
        transfer: any function from one cell's voltage to its synapses' activation.
        mirror: the suffixes of left and right cells, or a dict from left to right cells. Every
            connection and constant then equals its mirror image, which is added if it is missing.
        key: for weights that are drawn.

    Example:
        >>> import jaxneuro as jn
        >>> circuit = jn.GradedCircuit(["A", "B"], jn.Electrical("A", "B", 1.0))
        >>> trace = jn.simulate(circuit, {"A": 3.0}, duration=0.5, dt=1e-3)
        >>> [round(v, 3) for v in trace.ys[-1].tolist()]
        [2.0, 1.0]
    """

    cells: tuple[str, ...] = eqx.field(static=True)
    populations: Populations = eqx.field(static=True)
    tau: Parameter
    resistance: Parameter
    bias: Parameter | None
    clamped: tuple[Bool[Array, " cells"], Parameter] | None
    """Which cells are held at a voltage, and at what. See `clamp`."""
    synapse_tau: Parameter
    reversal: Parameter | None
    chemical: Connections
    """From each (time constant, cell) to each cell's current, and then to its conductances."""
    electrical: Connections
    transfer: Callable[[Array], Array]
    coupled: bool = eqx.field(static=True)
    layout: Layout = eqx.field(static=True)

    def __init__(
        self,
        cells: Iterable[object] | Mapping[str, Iterable[object]],
        *synapses: Chemical | Electrical,
        tau: Any = TAU,
        resistance: Any = RESISTANCE,
        bias: Any = None,
        transfer: Callable[[Array], Array] | None = None,
        mirror: Mirror | None = None,
        key: PRNGKeyArray | None = None,
    ) -> None:
        if not all(isinstance(group, Chemical | Electrical) for group in synapses):
            raise ValueError(
                "Give each group of synapses as its own Chemical or Electrical argument."
            )
        names = Names.of(cells)
        names, image = (names, None) if mirror is None else names.mirrored(mirror)
        self.cells, self.populations, count = names.cells, names.populations, len(names.cells)
        self.tau = names.per_cell("tau", tau, positive_constant, image, TAU)
        self.resistance = names.per_cell(
            "resistance", resistance, positive_constant, image, RESISTANCE
        )
        self.bias = None if bias is None else names.per_cell("bias", bias, constant, image, 0.0)
        _is_shared(transfer := Rectifying() if transfer is None else transfer, count)
        self.clamped, self.transfer = None, as_pytree(transfer)
        declaration = Declaration(names, image, key)
        self.synapse_tau, self.reversal, chemical = declaration.chemical(
            [group for group in synapses if isinstance(group, Chemical)]
        )
        electrical = declaration.electrical([g for g in synapses if isinstance(g, Electrical)])
        receptors = 0 if self.reversal is None else len(unwrap(self.reversal))
        shape = len(unwrap(self.synapse_tau)) * count, (1 + receptors) * count
        self.chemical = edges(chemical, shape)
        self.electrical = edges(electrical, (count, count), diffusive=True)
        self.coupled = len(electrical.source) > 0
        layered = not receptors and suits_a_matrix(shape, len(chemical.source))
        self.layout = find_layout(count, chemical, electrical) if layered else ()

    def index(self, names: Any) -> Int[np.ndarray, "..."]:
        """The column of a cell in the output, or the columns of several or of a population."""
        return Names(self.cells, self.populations).index(names)

    def names(self, names: Any = None) -> list[str]:
        """The cells that some cells' and populations' names stand for. By default, all."""
        return (
            list(self.cells) if names is None else [self.cells[i] for i in self.index(names).flat]
        )

    def initial_state(self) -> CircuitState:
        return self.membranes().initial_state()

    def vector_field(self, t: Time, state: CircuitState, drive: Any) -> CircuitState:
        return self.membranes().vector_field(t, state, self._input(drive))

    def observe(self, t: Time, state: CircuitState, drive: Any) -> Cells:
        return self.membranes().voltage(state.v)

    def solver(self) -> LinearlyImplicit:
        return self.membranes().solver()

    def layers(self) -> Layers | None:
        whole = self.membranes()
        divisible = isinstance(self.transfer, Logistic) or isinstance(whole.transfer, _Each)
        own = all(getattr(type(self), m) is getattr(GradedCircuit, m) for m in _DYNAMICS)
        if self.layout and divisible and own and isinstance(whole.chemical, Dense):
            return layers_of(whole, self.layout, self._input)
        return None

    def membranes(self) -> Membranes:
        """The equations, with the constraints resolved and every constant given for each cell."""
        c, count = unwrap(self), len(self.cells)

        def each(constants: Any) -> Any:
            return jax.tree.map(lambda x: jnp.broadcast_to(x, count), constants)

        if isinstance(c.transfer, Logistic):
            transfer = each(c.transfer)
        else:
            transfer = _Each(c.transfer) if _is_shared(c.transfer, count) else c.transfer
        return Membranes(
            each(c.tau),
            each(c.resistance),
            each(c.clamped),
            transfer,
            unwrap(c.synapse_tau),
            None if c.reversal is None else unwrap(c.reversal),
            linear_map(c.chemical),
            linear_map(c.electrical) if c.coupled else None,
        )

    def weights(self) -> Float[Array, "taus pre post"]:
        """The chemical weights, for each of the time constants in `synapse_tau`."""
        return self._by_receptor().sum(2)

    def response_matrix(self) -> Float[Array, "recorded stimulated"]:
        """The steady voltage of each cell per unit of a small current into each, in MOhm.

        It is taken about V = 0, so the circuit must rest there.
        """
        m, rest = self.membranes(), jnp.zeros(len(self.cells))
        slope = jax.jvp(m.transfer, (rest,), (rest + 1,))[1]
        chemical = (self._by_receptor() * m.driving_forces()[:, None]).sum((0, 2))
        coupling = chemical.T * slope + linear_map(self.electrical).matrix()
        if m.clamped is None:
            return inverse(jnp.diag(1 / m.resistance) - coupling)
        free = jnp.outer(~m.clamped[0], ~m.clamped[0])
        return inverse(jnp.diag(1 / m.resistance) - coupling * free) * free

    def _by_receptor(self) -> Float[Array, "taus pre receptors post"]:
        matrix, count = linear_map(self.chemical).matrix(), len(self.cells)
        return matrix.reshape(len(matrix) // count, count, matrix.shape[1] // count, count)

    def holding(self) -> Cells:
        """The steady current into each cell."""
        return self.currents(None if self.bias is None else unwrap(self.bias))

    def _input(self, drive: Any) -> Cells:
        return self.currents(drive) if self.bias is None else self.currents(drive) + self.holding()

    def currents(self, drive: Any) -> Cells:
        """The value of a drive as a current for each cell."""
        currents = jnp.zeros(len(self.cells))
        if not isinstance(drive, Mapping):
            require_shape("The drive", drive, currents.shape)
            return currents + jnp.asarray(0.0 if drive is None else drive)
        where, each = [np.zeros(0, int)], [jnp.zeros(0)]
        for name, current in drive.items():
            require_shape(f"The drive of {name}", current, (cells := self.index(name)).shape)
            where.append(cells.ravel())
            each.append(jnp.broadcast_to(current, cells.size))
        return currents.at[np.concatenate(where)].add(jnp.concatenate(each))

    def _shown(self) -> dict[str, Any]:
        populations = [name for name, _ in self.populations] or None
        return fields(self, but=("coupled", "layout")) | {"populations": populations}


class _Each(eqx.Module):
    """A transfer function that all cells share, applied so that it cannot couple them."""

    function: Callable[[Array], Array]

    def __call__(self, v: Cells) -> Cells:
        return jax.vmap(self.function)(v)


def _is_shared(transfer: Any, cells: int) -> bool:
    """Whether the transfer function is the same for all cells, or has constants for each."""
    if not callable(transfer):
        raise ValueError(f"transfer must be a function of the voltage, but is {transfer!r}.")
    activation = jax.eval_shape(lambda: unwrap(transfer)(jnp.zeros(())))
    require_shape("The transfer function's value", activation, (cells,))
    return not activation.shape
