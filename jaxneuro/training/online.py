"""What `learn` does with a system: steps, updates in blocks, and a test with learning off."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PyTree

from ..core.arrays import all_finite, replaced, shapes_of
from ..core.memory import require_memory
from ..integrate.problem import Problem
from ..integrate.products import fast_products
from ..integrate.stepper import Carry, Inputs, Stepper
from ..integrate.trace import State
from ..models.networks.feedback import Clamped
from .lessons import Lesson, Row, stored
from .rules import AbstractRule, Moment


class Learning(NamedTuple):
    """What `State.learning` keeps between runs."""

    memory: PyTree
    fed_back: Float[Array, "features outputs"] | None
    steps: Int[ArrayLike, ""]
    """The state's count of steps when learning stopped."""
    phase: Int[Array, ""]
    """The steps taken by then since the last update."""
    clamp: tuple[Array, Array] | None


class Plan(eqx.Module):
    """What is known before anything is traced, and so stays shared in a sweep."""

    rule: AbstractRule
    lesson: Lesson
    mix: Any
    starts: PyTree
    lead: Int[Array | np.ndarray | np.integer, ""]
    """How many steps of the first update interval an earlier run has taken."""
    every: int = eqx.field(static=True)
    save_every: int = eqx.field(static=True)

    @property
    def span(self) -> int:
        """The steps in a block."""
        return self.every * self.rule.block_size()

    @property
    def blocks(self) -> int:
        return -(-(self.lesson.steps + self.every - 1) // self.span)


class Run(NamedTuple):
    """What goes from step to step."""

    carry: Carry
    fed_back: Float[Array, "features outputs"] | None
    """The readout with which the latest output was read, if the system has one."""
    clamp: tuple[Array, Array] | None
    """The latest target, and its share in the feedback."""


class Progress(NamedTuple):
    run: Run
    weights: PyTree
    memory: PyTree
    ys: PyTree
    late: Run
    """Where the test is to start."""


class Job(eqx.Module):
    plan: Plan
    stepper: Stepper
    origin: PyTree
    """The state that trials start from, unless the plan has their own."""
    tested: Int[ArrayLike, ""]
    """The block with which the test starts."""

    def system(self, weights: PyTree) -> Any:
        return eqx.tree_at(self.plan.rule.plastic, self.stepper.problem.system, weights)

    def inputs(self, step: Int[Array, ""]) -> tuple[Inputs, Row]:
        """Each pass has the same times and drive, and noise of its own."""
        row, fresh = self.plan.lesson.row(step), self.stepper.inputs(step)
        return self.stepper.inputs(row.number)._replace(white=fresh.white, key=fresh.key), row

    def step(self, run: Run, weights: PyTree, inputs: Inputs, row: Row) -> Run:
        system = self.system(weights)
        readout = getattr(system, "readout", None)
        if row.trial is not None:
            run = _where(row.trial >= 0, self._reset(run, readout, row.trial), run)
        if readout is not None:
            system = eqx.tree_at(lambda s: s.readout, system, run.fed_back)
        system, clamp = (system, None) if run.clamp is None else self._clamped(system, run, row)
        stepper = eqx.tree_at(lambda s: s.problem.system, self.stepper, system)
        return Run(stepper.step(run.carry, inputs), readout, clamp)

    def _clamped(self, system: Any, run: Run, row: Row) -> tuple[Clamped, PyTree]:
        new = row.target, self.plan.mix * row.known
        clamp = jax.tree.map(lambda x, old: jnp.full_like(old, x), new, run.clamp)
        return Clamped(system, *run.clamp), clamp  # pyright: ignore

    def _reset(self, run: Run, readout: Any, trial: Int[Array, ""]) -> Run:
        y, starts = self.origin, self.plan.starts
        y = y if starts is None else jax.tree.map(lambda x: jnp.asarray(x)[trial % len(x)], starts)
        residue, clamp = jax.tree.map(jnp.zeros_like, (run.carry.residue, run.clamp))
        return Run(Carry(y, residue), readout, clamp)

    def moment(self, run: Run, weights: PyTree, inputs: Inputs, row: Row, slot: Any = 0) -> Moment:
        problem = self.stepper.problem
        y, drive = run.carry.y, problem.drive.value(inputs.held, inputs.end)
        output = jax.tree.map(jnp.asarray, self.system(weights).observe(inputs.end, y, drive))
        interval = self.plan.every * problem.state.dt
        return Moment(y, drive, output, row.target, row.taught, jnp.asarray(slot), interval)

    def update(self, weights: PyTree, memory: PyTree, moment: Moment) -> tuple[PyTree, PyTree]:
        def updated(weights: PyTree, memory: PyTree) -> tuple[PyTree, PyTree]:
            new, memory = self.plan.rule.update(memory, self.system(weights), moment)
            return jax.tree.map(lambda x, old: x.astype(old.dtype), new, weights), memory

        return self.only_if(moment.mask.any(), fast_products(updated), weights, memory)

    def only_if(self, needed: Bool[Array, ""], change: Any, *old: PyTree) -> tuple[PyTree, ...]:
        """Where a lesson has gaps, a branch saves their work. Otherwise it would only cost time."""
        if self.plan.lesson.has_gaps:
            return jax.lax.cond(needed, change, lambda *same: same, *old)
        return change(*old) if self.plan.rule.heeds_mask else _where(needed, change(*old), old)


def _where(condition: Bool[Array, ""], new: PyTree, old: PyTree) -> PyTree:
    def chosen(new: Array, old: Array) -> Array:
        return old if new is old else jnp.where(condition, new, old).astype(old.dtype)

    return jax.tree.map(chosen, new, old)


@eqx.filter_jit
@jax.default_matmul_precision("highest")
def begin(
    plan: Plan, problem: Problem, solver: Any, restart: bool
) -> tuple[tuple[Stepper, PyTree, Array], Progress]:
    """The rest of the `Job`, and where it starts. With `restart`, so do all trials."""
    earlier, rule, lesson = problem.state.learning, plan.rule, plan.lesson
    problem = replaced(lambda p: p.state.learning, problem, None)
    stepper = Stepper(problem.resolve(), solver)
    state, system, dtype = stepper.problem.state, stepper.problem.system, stepper.problem.dtype
    if plan.starts is not None:
        lesson.require_starts(plan.starts, state.y)
    origin = None if lesson.firsts is None else state.y if restart else system.initial_state()
    job = Job(plan, stepper, origin, _tested(plan))
    weights = jax.tree.map(lambda x: x.astype(dtype), rule.plastic(system))
    system = job.system(weights)
    run = Run(stepper.first, getattr(system, "readout", None), None)
    moment = job.moment(run, weights, *job.inputs(jnp.int32(0)))
    if moment.target is not None:
        _require_width(rule.prediction(system, moment), lesson.target)
        unclamped = jnp.zeros(moment.target.shape, dtype)
        run = run._replace(clamp=None if plan.mix is None else (unclamped, unclamped))
    memory = rule.init(system, moment)
    require_memory(
        f"{type(rule).__name__}, with its correlation matrices and their working copies,",
        3 * sum(x.nbytes for x in jax.tree.leaves(memory)),
        "A matrix grows as the square of its inputs: use fewer taps, or a lower density.",
    )
    if earlier is not None:
        memory, run = _resumed(earlier, state, memory, run)
    ys = lesson.blank_trace(moment.output, plan.save_every)
    return (stepper, origin, jnp.asarray(job.tested)), Progress(run, weights, memory, ys, run)


def _require_width(prediction: Any, target: Any) -> None:
    if np.shape(target)[1:] != shapes_of(prediction):
        raise ValueError(
            f"target must have shape (steps, {np.size(prediction)}), but has {np.shape(target)}."
        )


def _tested(plan: Plan) -> Any:
    """The block in which the last tenth of what is taught begins, or with a mix the last half.

    A clamp keeps a network so near an unstable orbit that it needs that long to leave.
    """
    untested = 0.9 if plan.mix is None else 0.5
    step = int(untested * plan.lesson.steps)
    if plan.lesson.has_gaps:
        count = jnp.cumsum(plan.lesson.taught())
        step = jnp.argmax(count > untested * count[-1])
    return (step + plan.lead) // plan.span


def _resumed(earlier: Learning, state: State, memory: PyTree, run: Run) -> tuple[PyTree, Run]:
    if shapes_of((earlier.memory, earlier.fed_back)) != shapes_of((memory, run.fed_back)):
        raise ValueError("state holds another rule's memory. Pass state.y to start afresh.")
    clamp = earlier.clamp if shapes_of(earlier.clamp) == shapes_of(run.clamp) else run.clamp
    unbroken = Run(run.carry, earlier.fed_back, clamp)
    return earlier.memory, _where(jnp.equal(earlier.steps, state.steps), unbroken, run)


@eqx.filter_jit
def block(number: Array, job: Job, old: Progress) -> Progress:
    """One block of updates. Steps that fall before or after the run change nothing."""
    plan, steps = job.plan, job.plan.lesson.steps
    numbers = (number * plan.span + np.arange(plan.span) - plan.lead).astype(jnp.int32)
    inside = (numbers >= 0) & (numbers < steps)
    inputs, rows = jax.vmap(job.inputs)(jnp.clip(numbers, 0, steps - 1))
    rows = rows.only(inside)

    def interval(state: PyTree, xs: PyTree) -> tuple[PyTree, PyTree]:
        (run, weights, memory), (slot, each) = state, xs

        def step(run: Run, x: PyTree) -> tuple[Run, PyTree]:
            run = _where(x[0], job.step(run, weights, *x[1:]), run)
            return run, job.moment(run, weights, *x[1:]).output

        run, ys = jax.lax.scan(fast_products(step), run, each, unroll=min(plan.every, 2))
        (_, last, row), y = jax.tree.map(lambda x: x[-1], (each, ys))
        moment = job.moment(run, weights, last, row, slot)._replace(output=y)
        return (run, *job.update(weights, memory, moment)), ys

    xs = jax.tree.map(lambda x: x.reshape(-1, plan.every, *x.shape[1:]), (inside, inputs, rows))
    (run, weights, memory), ys = jax.lax.scan(interval, old[:3], (jnp.arange(len(xs[0])), xs))
    (memory,) = job.only_if(xs[2].taught[:, -1].any(), lambda m: (plan.rule.settle(m),), memory)
    places = plan.lesson.trace_places(numbers, inside, plan.save_every)
    late = _where(jnp.equal(number, job.tested), old.run, old.late)
    return Progress(run, weights, memory, stored(old.ys, places, ys), late)


@eqx.filter_jit
@jax.default_matmul_precision("highest")
def end(job: Job, last: Progress) -> tuple[State, Bool[Array, ""], Float[Array, ""] | None]:
    """The final state, whether all stayed finite, and the error with learning off."""
    plan, problem, run = job.plan, job.stepper.problem, last.run
    state = problem.ended(*run.carry, plan.lesson.steps)
    phase = jnp.add(plan.lead, plan.lesson.steps) % plan.every
    learning = Learning(last.memory, run.fed_back, state.steps, phase, run.clamp)
    state = replaced(lambda s: s.learning, state, learning)
    finite = all_finite(last.weights)
    error = None if plan.lesson.target is None else _test(job, last)
    return state, problem.stayed_finite(run.carry.y) & finite, error


def _test(job: Job, last: Progress) -> Float[Array, ""]:
    """Go through the last part again with the final weights, unclamped and learning nothing."""
    plan, system = job.plan, job.system(last.weights)

    def step(number: Array, state: PyTree) -> PyTree:
        (run, total, count), x = state, job.inputs(number.astype(jnp.int32))
        run = job.step(run, last.weights, *x)
        moment = job.moment(run, last.weights, *x)
        error = plan.rule.prediction(system, moment) - moment.target
        mask = jnp.broadcast_to(moment.mask, error.shape)
        return run, total + jnp.sum(error**2, where=mask), count + mask.sum(dtype=count.dtype)

    run = Run(last.late.carry, getattr(system, "readout", None), None)
    first, zero = jnp.maximum(job.tested * plan.span - plan.lead, 0), jnp.zeros((), float)
    steps = jnp.asarray(plan.lesson.steps, first.dtype)
    _, total, count = jax.lax.fori_loop(first, steps, fast_products(step), (run, zero, zero))
    return jnp.sqrt(total / count) / plan.lesson.spread()
