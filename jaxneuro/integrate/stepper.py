"""One fixed step of a problem: the only place where its equations meet the solver."""

from typing import Any, NamedTuple

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray, PyTree

from ..core.system import Time
from . import solvers
from .problem import Problem, per_leaf


class Carry(NamedTuple):
    y: PyTree
    residue: list[Array]


class Inputs(NamedTuple):
    """All that a step takes from the clock. It depends on no state, so it can be made in bulk."""

    begin: Time
    end: Time
    held: Any
    white: list[Array | None] | None
    key: PRNGKeyArray | None
    cut: Float[Array, ""] | None


class Stepper(eqx.Module):
    problem: Problem
    solver: diffrax.AbstractSolver[Any]
    prepared: Any
    truncate: int | None = eqx.field(static=True)

    def __init__(
        self,
        problem: Problem,
        solver: diffrax.AbstractSolver[Any] | None,
        truncate: int | None = None,
    ) -> None:
        if problem.system.defines("noise") and problem.state.key is None:
            raise ValueError(
                f"{type(problem.system).__name__} has noise, so it needs key=jax.random.key(seed)."
            )
        self.problem, self.truncate = problem, truncate
        self.solver = solvers.one_step(problem.system.solver() if solver is None else solver)
        y, zero = problem.state.y, jnp.int32(0)
        held = problem.drive.hold(problem.grid, problem.state.dt, problem.state.clock, zero)
        field = self._field(y, Inputs(self._time(zero), self._time(zero), held, None, None, None))
        self.prepared = solvers.prepare(self.solver, field, self._moving(y), problem.state.dt)

    @property
    def first(self) -> Carry:
        return Carry(self.problem.state.y, self.problem.state.residue)

    def _time(self, step: Int[Array, ""]) -> Time:
        state = self.problem.state
        return state.clock.after(step).seconds(state.dt).astype(self.problem.dtype)

    def inputs(self, step: Int[Array, ""]) -> Inputs:
        """The inputs of a step, counted from the start of this run."""
        problem, state = self.problem, self.problem.state
        held = problem.drive.hold(problem.grid, state.dt, state.clock, step)
        white, key, begin = None, None, self._time(step)
        if state.key is not None:
            key, noise_key = jax.random.split(jax.random.fold_in(state.key, state.steps + step))
            drive = problem.drive.value(held, begin)
            noisy = per_leaf(problem.system.noise(begin, state.y, drive), state.y, "noise")
            keys = jax.random.split(noise_key, len(noisy))
            white = [
                None if g is None else jax.random.normal(k, x.shape, x.dtype) / state.dt**0.5
                for g, k, x, moves in zip(noisy, keys, jax.tree.leaves(state.y), problem.moving)
                if moves
            ]
        cut = None if self.truncate is None else (step % self.truncate == 0).astype(problem.dtype)
        return Inputs(begin, self._time(step + 1), held, white, key, cut)

    def _moving(self, y: PyTree) -> PyTree:
        """The state with `None` for what the solver does not move."""
        return eqx.filter(y, jax.tree.unflatten(jax.tree.structure(y), self.problem.moving))

    def _field(self, y: PyTree, inputs: Inputs) -> solvers.Field:
        problem = self.problem
        kicks: list[Any] = [None] * sum(problem.moving)
        if inputs.white is not None:
            # Noise is a force that is held over the step, so that it goes through every stage.
            noise = problem.system.noise(
                inputs.begin, y, problem.drive.value(inputs.held, inputs.begin)
            )
            sizes = [g for g, moves in zip(per_leaf(noise, y, "noise"), problem.moving) if moves]
            kicks = [
                None if w is None else (g * w).astype(w.dtype) for g, w in zip(sizes, inputs.white)
            ]

        def field(elapsed: Any, moving: PyTree) -> PyTree:
            leaves, structure = jax.tree.flatten(moving)
            rates = problem.field(inputs.begin + elapsed, leaves, y, inputs.held)
            return structure.unflatten([r if k is None else r + k for r, k in zip(rates, kicks)])

        return field

    def step(self, carry: Carry, inputs: Inputs) -> Carry:
        problem, (y, residue), dt = self.problem, carry, self.problem.state.dt
        if inputs.cut is not None:
            y = jax.tree.map(lambda x: jnp.where(inputs.cut != 0, jax.lax.stop_gradient(x), x), y)
        field, moving = self._field(y, inputs), self._moving(y)
        new, residue = solvers.advance(self.solver, self.prepared, field, moving, residue, dt)
        y = problem.join(new, y)
        if problem.system.defines("update"):
            y = self._update(y, inputs)
            residue = [jnp.where(x == n, r, 0) for x, n, r in zip(problem.split(y), new, residue)]
        return Carry(y, residue)

    def _update(self, y: PyTree, inputs: Inputs) -> PyTree:
        problem = self.problem
        drive = problem.drive.value(inputs.held, inputs.end)
        updated = problem.system.update(inputs.end, y, drive, problem.state.dt, inputs.key)
        leaves = [
            x if new is None or new is x else jnp.broadcast_to(new, x.shape).astype(x.dtype)
            for new, x in zip(per_leaf(updated, y, "update"), jax.tree.leaves(y))
        ]
        return jax.tree.unflatten(jax.tree.structure(y), leaves)

    def observe(self, carry: Carry, inputs: Inputs) -> PyTree:
        """The sample at the end of the step that had these inputs."""
        drive = self.problem.drive.value(inputs.held, inputs.end)
        return jax.tree.map(jnp.asarray, self.problem.system.observe(inputs.end, carry.y, drive))
