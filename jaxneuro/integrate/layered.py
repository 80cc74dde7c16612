"""The layered engine: each layer runs through a chunk of time before the next one starts.

What passes between layers is then one product over the whole chunk, and only what is recurrent is
left inside a loop. It passes at every stage of the solver, so the answer is the scan's.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
from jaxtyping import Array, PyTree

from ..core.system import AbstractSystem, Layers
from . import scan, solvers
from .fused import engine as fused
from .fused.loop import Loop
from .fused.nodes import UnfusableError
from .stepper import Carry, Inputs, Stepper


def layers_of(stepper: Stepper, given: Any) -> Layers | None:
    """The system's layers, if they can run with the solver that the caller gave, or gave none."""
    system = stepper.problem.system
    smooth = not system.defines("noise") and not system.defines("update")
    divisible = given is None or not isinstance(given, solvers.LinearlyImplicit)
    staged = solvers.stage_times(stepper.solver) is not None
    plain = stepper.truncate is None and all(stepper.problem.moving)
    return system.layers() if smooth and divisible and staged and plain else None


def run(
    stepper: Stepper, layers: Layers, solver: Any, samples: int, every: int
) -> tuple[Carry, PyTree]:
    problem, dt, steps = stepper.problem, stepper.problem.state.dt, samples * every
    nodes = solvers.stage_times(stepper.solver) or []
    parts = [_Part(layer.system, solver, layer.lanes, dt) for layer in layers.parts]
    kernels = fused.has_kernels()

    def chunk(carry: Carry, xs: Inputs, zs: Inputs, shape: tuple[int, int]) -> tuple[Carry, PyTree]:
        xs = jax.tree.map(lambda x: x.reshape(math.prod(shape), *x.shape[2:]), xs)
        times = [xs.begin + node * dt for node in nodes]
        drives = [jax.vmap(problem.drive.value)(xs.held, t) for t in times]
        first = carry.y, jax.tree.structure(carry.y).unflatten(carry.residue)
        runs: list[_Run] = []
        for layer, part in zip(layers.parts, parts):
            feed = jax.vmap(layer.feed, axis_size=math.prod(shape))
            fed = [feed([r.stages[i] for r in runs], drive) for i, drive in enumerate(drives)]
            through = part.by_kernel if kernels else part.by_scan
            runs.append(through(tuple(map(layer.take, first)), times, fed))
        y, residue = layers.join([r.last for r in runs])
        sampled = jax.tree.map(lambda x: x[shape[1] - 1 :: shape[1]], [r.states for r in runs])
        ys = jax.vmap(lambda y, z: stepper.observe(Carry(y, []), z))(layers.join(sampled), zs)
        return Carry(y, jax.tree.leaves(residue)), ys

    length = max(scan.chunk_length(steps, problem.state.y), kernels * fused.chunk_length(steps))
    return scan.rollout(stepper, chunk, samples, every, length)


class _Run(NamedTuple):
    """One layer's way through a chunk."""

    last: tuple[PyTree, PyTree]
    """Its state and the residue."""
    states: PyTree
    """After each step."""
    stages: list[PyTree]
    """Its states within each step, stage by stage."""


class _Part(eqx.Module):
    """A layer and its solver. It is given the times and its drives, stage by stage."""

    system: AbstractSystem
    solver: Any
    lanes: PyTree
    dt: float = eqx.field(static=True)

    def stepping(self, y: PyTree) -> Callable[[PyTree, PyTree], tuple[PyTree, list[PyTree]]]:
        """From (state, residue) and a step's inputs to the next such pair and the stages."""
        solver = self.system.solver() if self.solver is None else self.solver
        prepared = solvers.prepare(solver, lambda _, y: y, y, self.dt)

        def step(carry: PyTree, inputs: PyTree) -> tuple[PyTree, list[PyTree]]:
            (y, residue), stages = carry, []

            def field(_: Any, y: PyTree) -> PyTree:
                t, drive = (x[len(stages)] for x in inputs)
                stages.append(y)
                rates = self.system.vector_field(t, y, drive)
                return jax.tree.map(lambda rate, x: rate.astype(x.dtype), rates, y)

            new = solvers.advance(solver, prepared, field, y, jax.tree.leaves(residue), self.dt)
            return tuple(map(jax.tree.structure(y).unflatten, new)), stages

        return step

    def by_scan(self, first: PyTree, times: list[Array], drives: list[PyTree]) -> _Run:
        step = scan.recomputed(self.stepping(first[0]))

        def recorded(carry: PyTree, inputs: PyTree) -> tuple[PyTree, PyTree]:
            carry, stages = step(carry, inputs)
            return carry, (carry[0], stages)

        last, (states, stages) = jax.lax.scan(recorded, first, (times, drives))
        return _Run(last, states, stages)

    def by_kernel(self, first: PyTree, times: list[Array], drives: list[PyTree]) -> _Run:
        if self.lanes is not None:
            return self._unit_by_unit(first, times, drives)
        step, inputs = self.stepping(first[0]), (times, drives)
        # A kernel can record only what it carries.
        carry = first, [first[0]] * len(times)
        one = jax.tree.map(lambda x: x[0], inputs)
        try:
            loop = Loop(lambda c, x: step(c[0], x), lambda c, _: (c[0][0], c[1]), carry, one)
            loop.translate()
        except UnfusableError:
            return self.by_scan(first, times, drives)
        xs, shape = jax.tree.map(lambda x: x[:, None], inputs), (len(times[0]), 1)
        (last, _), recorded = fused.kernel_chunk(loop, forced=False)(carry, xs, inputs, shape)
        return _Run(last, *recorded)

    def _unit_by_unit(self, first: PyTree, times: list[Array], drives: list[PyTree]) -> _Run:
        """Units that do not interact are members of one kernel."""
        own, shared = eqx.partition(self.system, self.lanes)

        def unit(own: PyTree, first: PyTree, drives: list[PyTree]) -> _Run:
            part = _Part(eqx.combine(own, shared), self.solver, None, self.dt)
            return part.by_kernel(first, times, drives)

        units = jax.tree.map(lambda x: x[..., None], (own, first, drives))
        return jax.tree.map(lambda x: x[..., 0], jax.vmap(unit, -2, -2)(*units))
