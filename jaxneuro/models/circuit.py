"""Circuits of named, non-spiking cells."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from ..core.checks import require_shape
from ..core.connectivity import Connections, Dense, Sparse, cell_names, find_cells, linear_map
from ..core.constraints import Parameter, positive_constant, unwrap
from ..core.matrices import inverse
from ..core.system import AbstractSystem, Time
from ..integrate.solvers import LinearlyImplicit
from .synapses import Chemical, Electrical, chemical_edges, electrical_edges
from .transfer import Rectifying


class CircuitState(NamedTuple):
    v: Float[Array, " cells"]
    s: Float[Array, "taus cells"]
    """Synaptic activation: one for each time constant and presynaptic cell."""


class GradedCircuit(AbstractSystem):
    """Passive cells joined by graded chemical synapses and gap junctions.

        tau_i dV_i/dt = -V_i + R_i (sum_j g_ij (V_j - V_i) + sum_jk w_ijk S_jk + drive_i)
        tau_k dS_jk/dt = -S_jk + transfer(V_j)

    These are the equations of Lockery, Fang & Sejnowski (NIPS 2), with V measured from rest.
    Units are s, mV, nA, uS and MOhm. The drive is a current for each cell, or a dict from cell
    names to currents. The output is every cell's voltage.

    `tau` and `resistance` are one value or one for each cell. They are frozen, unless given as
    `Positive(...)`. The circuit's own solver is stable however strong the gap junctions are.

    Example:
        >>> import jaxneuro as jn
        >>> circuit = jn.GradedCircuit(["A", "B"], jn.Electrical("A", "B", 1.0))
        >>> trace = jn.simulate(circuit, {"A": 3.0}, duration=0.5, dt=1e-3)
        >>> [round(v, 3) for v in trace.ys[-1].tolist()]
        [2.0, 1.0]
    """

    cells: tuple[str, ...] = eqx.field(static=True)
    tau: Parameter
    resistance: Parameter
    synapse_tau: Parameter
    chemical: Connections
    electrical: Connections
    transfer: Callable[[Array], Array]
    coupled: bool = eqx.field(static=True)

    def __init__(
        self,
        cells: Iterable[object],
        *synapses: Chemical | Electrical,
        tau: Any = 0.02,
        resistance: Any = 1.0,
        transfer: Callable[[Array], Array] | None = None,
    ) -> None:
        if not all(isinstance(group, Chemical | Electrical) for group in synapses):
            raise ValueError(
                "Give each group of synapses as its own Chemical or Electrical argument."
            )
        self.cells = cell_names(cells)
        self.tau = positive_constant("tau", tau, (len(self.cells),))
        self.resistance = positive_constant("resistance", resistance, (len(self.cells),))
        taus, self.chemical = chemical_edges(
            self.cells, [g for g in synapses if isinstance(g, Chemical)]
        )
        self.synapse_tau = positive_constant("tau", np.array(taus), (len(taus),))
        self.electrical = electrical_edges(
            self.cells, [g for g in synapses if isinstance(g, Electrical)]
        )
        self.coupled = len(self.electrical.source) > 0
        self.transfer = Rectifying() if transfer is None else transfer

    def index(self, names: Any) -> Int[np.ndarray, "..."]:
        """The column of a cell, or of each of several, in the output."""
        return find_cells(self.cells, names)

    def initial_state(self) -> CircuitState:
        cells = len(self.cells)
        return CircuitState(jnp.zeros(cells), jnp.zeros((len(unwrap(self.synapse_tau)), cells)))

    def vector_field(self, t: Time, state: CircuitState, drive: Any) -> CircuitState:
        v, s = state
        current = self._currents(drive) + linear_map(self.chemical)(s.ravel())
        if self.coupled:
            current += linear_map(self.electrical)(v)
        dv = (unwrap(self.resistance) * current - v) / unwrap(self.tau)
        return CircuitState(dv, (self.transfer(v) - s) / unwrap(self.synapse_tau)[:, None])

    def observe(self, t: Time, state: CircuitState, drive: Any) -> Float[Array, " cells"]:
        return state.v

    def solver(self) -> LinearlyImplicit:
        return LinearlyImplicit(_Passive(self))

    def weights(self) -> Float[Array, "taus pre post"]:
        """The chemical weights, for each of the time constants in `synapse_tau`."""
        return linear_map(self.chemical).matrix().reshape(-1, len(self.cells), len(self.cells))

    def response_matrix(self) -> Float[Array, "recorded stimulated"]:
        """The steady voltage of each cell per unit of a small current into each, in MOhm."""
        rest = jnp.zeros(len(self.cells))
        slope = jax.jvp(self.transfer, (rest,), (rest + 1,))[1]
        coupling = self.weights().sum(0).T * slope + linear_map(self.electrical).matrix()
        return inverse(jnp.diag(rest + 1 / unwrap(self.resistance)) - coupling)

    def _currents(self, drive: Any) -> Float[Array, "..."]:
        if not isinstance(drive, Mapping):
            require_shape("The drive", drive, (len(self.cells),))
            return jnp.asarray(0.0 if drive is None else drive)
        for name, current in drive.items():
            require_shape(f"The drive of {name}", current, ())
        return (
            jnp.zeros(len(self.cells))
            .at[self.index(list(drive))]
            .add(jnp.array(list(drive.values())))
        )


class _Passive(eqx.Module):
    """A circuit's leaks and gap junctions: the part of it that can be stiff."""

    circuit: GradedCircuit

    def resolvent(self, h: Any) -> "_Resolvent":
        circuit = unwrap(self.circuit)
        tau, resistance = (
            jnp.broadcast_to(unwrap(x), len(circuit.cells))
            for x in (circuit.tau, circuit.resistance)
        )
        gain, leak = tau / (h * resistance), (tau + h) / (h * resistance)
        junctions = linear_map(circuit.electrical)
        if not circuit.coupled:
            solve = jax.tree_util.Partial(jnp.multiply, gain / leak)
        elif isinstance(junctions, Dense):
            solve = Dense(gain[:, None] * inverse(jnp.diag(leak) - junctions.weights))
        else:
            solve = jax.tree_util.Partial(_solve_sparse, junctions, gain, leak)
        return _Resolvent(solve, 1 / (1 + h / unwrap(circuit.synapse_tau)[:, None]))


class _Resolvent(eqx.Module):
    voltages: Callable[[Array], Array]
    synapses: Float[Array, "taus 1"]

    def __call__(self, x: CircuitState) -> CircuitState:
        return CircuitState(self.voltages(x.v), self.synapses * x.s)


def _solve_sparse(junctions: Sparse, gain: Array, leak: Array, x: Array) -> Array:
    own = jnp.where(junctions.source == junctions.target, junctions.weight, 0)
    diagonal = leak - jax.ops.segment_sum(own, junctions.target, len(x))
    # Conjugate gradients squares its residual, which would underflow as a circuit comes to rest.
    size = jax.lax.stop_gradient(jnp.abs(x).max()) + 1e-30
    solution, _ = jax.scipy.sparse.linalg.cg(
        lambda v: leak * v - junctions(v), gain * x / size, tol=1e-6, M=lambda v: v / diagonal
    )
    return size * solution
