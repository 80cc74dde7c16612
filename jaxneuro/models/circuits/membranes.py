"""The equations of a graded circuit, on plain arrays."""

from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from ...core.connectivity import Dense, Sparse
from ...core.matrices import conjugate_gradients, inverse
from ...core.system import AbstractSystem, Time
from ...integrate.solvers import LinearlyImplicit

Cells = Float[Array, " cells"]


class CircuitState(NamedTuple):
    v: Cells
    s: Float[Array, "taus cells"]
    """Synaptic activation: one for each time constant and presynaptic cell."""


class Membranes(AbstractSystem):
    """A whole `GradedCircuit`, or one layer of it. What it does not have is `None`."""

    tau: Cells
    resistance: Cells
    clamped: tuple[Bool[Array, " cells"], Cells] | None
    transfer: Callable[[Cells], Cells]
    synapse_tau: Float[Array, " taus"]
    reversal: Float[Array, " receptors"] | None
    chemical: Dense | Sparse | None
    electrical: Dense | Sparse | None

    def initial_state(self) -> CircuitState:
        v = jnp.zeros(len(self.tau))
        return CircuitState(self.voltage(v), jnp.zeros((len(self.synapse_tau), len(v))))

    def voltage(self, v: Cells) -> Cells:
        return v if self.clamped is None else jnp.where(*self.clamped, v)

    def vector_field(self, t: Time, state: CircuitState, drive: Cells) -> CircuitState:
        v, current = self.voltage(state.v), drive
        if self.chemical is not None:
            currents, *conductances = self.synaptic(state.s)
            current += currents
            if self.reversal is not None:
                current += sum(g * (e - v) for g, e in zip(conductances, self.reversal))
        if self.electrical is not None:
            current += self.electrical(v)
        dv = (self.voltage(self.resistance * current) - state.v) / self.tau
        return CircuitState(dv, (self.transfer(v) - state.s) / self.synapse_tau[:, None])

    def synaptic(self, s: Float[Array, "taus cells"]) -> Float[Array, "currents cells"]:
        """The current into each cell, and then its conductance at each reversal potential."""
        assert self.chemical is not None
        return self.chemical(s.ravel()).reshape(-1, len(self.tau))

    def driving_forces(self) -> Float[Array, " currents"]:
        """What turns each row of `synaptic` into a current, at rest."""
        return jnp.append(1.0, jnp.zeros(0) if self.reversal is None else self.reversal)

    def fastest_rate(self) -> Float[Array, ""]:
        """A bound, per second, on how fast the time constants and the feedback loops can act."""
        side = jnp.geomspace(1e-3, 200, 64)
        grid = jnp.concatenate([-side[::-1], side])
        activation = jax.vmap(lambda v: self.transfer(jnp.full(len(self.tau), v)))(grid)
        slope = jnp.abs(jnp.diff(activation, axis=0) / jnp.diff(grid)[:, None]).max(0)
        unsigned = eqx.tree_at(lambda m: m.chemical, self, jax.tree.map(jnp.abs, self.chemical))

        def around(v: Cells, _: None) -> tuple[Cells, Array]:
            synaptic = unsigned.synaptic(slope * v / self.synapse_tau[:, None])
            v = (jnp.abs(self.driving_forces())[:, None] * synaptic).sum(0)
            v *= self.resistance / self.tau
            return v / jnp.maximum(v.max(), 1e-30), jnp.log(v.max())

        # Power iteration gives the squared frequency of the fastest loop, or zero without loops.
        growth = jax.lax.scan(around, jnp.ones_like(slope), None, 32)[1].mean()
        return jnp.maximum(1 / jnp.append(self.tau, self.synapse_tau).min(), jnp.exp(growth / 2))

    def solver(self) -> LinearlyImplicit:
        return LinearlyImplicit(self)

    def resolvent(self, h: Any) -> "_Resolvent":
        """For the part that can be stiff: leaks, gap junctions and synaptic conductances."""
        gain, leak = self.tau / (h * self.resistance), (self.tau + h) / (h * self.resistance)
        junctions = self._free_junctions()
        if junctions is None:
            solve = jax.tree_util.Partial(jnp.multiply, gain / leak)
        elif isinstance(junctions, Dense):
            solve = Dense(gain[:, None] * inverse(jnp.diag(leak) - junctions.weights))
        else:
            solve = jax.tree_util.Partial(_solve_sparse, junctions, gain, leak)
        shunted = None if self.reversal is None else self
        return _Resolvent(solve, 1 / (1 + h / self.synapse_tau[:, None]), shunted, leak)

    def _free_junctions(self) -> Dense | Sparse | None:
        """A junction to a clamped cell is only a leak."""
        junctions = self.electrical
        if junctions is None or self.clamped is None:
            return junctions
        free = ~self.clamped[0]
        if isinstance(junctions, Dense):
            return Dense(junctions.weights * free * free[:, None])
        weight = junctions.weight * free[junctions.source] * free[junctions.target]
        return eqx.tree_at(lambda j: j.weight, junctions, weight)


class _Resolvent(eqx.Module):
    voltages: Callable[[Cells], Cells]
    synapses: Float[Array, "taus 1"]
    shunted: Membranes | None
    leak: Cells

    def __call__(self, x: CircuitState, at: CircuitState) -> CircuitState:
        v = x.v
        if self.shunted is not None:
            # A factor of its own, because it changes from stage to stage.
            v /= 1 + jnp.maximum(self.shunted.synaptic(at.s)[1:].sum(0), 0) / self.leak
        return CircuitState(self.voltages(v), self.synapses * x.s)


def _solve_sparse(junctions: Sparse, gain: Array, leak: Array, x: Array) -> Array:
    own = jnp.where(junctions.source == junctions.target, junctions.weight, 0)
    diagonal = leak - jax.ops.segment_sum(own, junctions.target, len(x))
    return conjugate_gradients(lambda v: leak * v - junctions(v), gain * x, lambda v: v / diagonal)
