"""What `learn` does with a mapping: one update for each row of an array."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int, PRNGKeyArray, PyTree

from ..core.arrays import floats_as_arrays, shapes_of
from ..core.checks import is_concrete, require_count
from ..core.clock import Instant
from ..core.constraints import unwrap
from ..core.mapping import AbstractMapping, Batch, Sample, as_samples, require_rows
from ..core.tracing import reported
from ..integrate.products import fast_products
from ..integrate.trace import DivergenceError, State, Trace, starting_state
from .checkpoints import Folder
from .lessons import Lesson, Row, stored
from .loops import long_loop
from .rules import AbstractRule, AbstractSampleRule, Moment


def learn_samples(
    model: AbstractMapping,
    rule: AbstractRule,
    lesson: Lesson,
    samples: Batch,
    save_every: int,
    state: State | None,
    key: PRNGKeyArray | None,
    checkpoint: Folder,
    progress: bool,
) -> tuple[Any, Trace]:
    """The trained model, and its answers. A sample counts as a step of one second."""
    if state is not None and not isinstance(state, State):
        raise ValueError(f"state must be an earlier result's state, but is {type(state).__name__}.")
    state = starting_state(state, None, 1.0, key)
    if isinstance(rule, AbstractSampleRule):
        rule, model = rule.prepared(model, lesson)
    job, first = _begin(*floats_as_arrays((model, rule)), samples, lesson, state, save_every)
    inputs = {"model": model, "rule": rule, "target": lesson, "drive": samples, "state": state}
    blocks = -(-lesson.steps // rule.block_size())
    last = long_loop(_block, blocks, job, first, "learn", inputs, checkpoint, progress)
    model, ok = eqx.tree_at(rule.plastic, model, last.weights), _sound(job, last)
    if is_concrete(ok) and not ok:
        raise DivergenceError(
            f"{type(rule).__name__} drove the weights of {type(model).__name__} to infinity. "
            "Lower its rate, or scale the samples to a size near 1."
        )
    if isinstance(rule, AbstractSampleRule):
        model, whole = rule.finished(model)
        ok &= whole
    counts = np.arange(save_every, lesson.steps + 1, save_every)
    steps = state.steps + lesson.steps
    final = State(None, None, Instant.at(0.0, 1.0).after(steps), steps, state.key, last.memory, 1.0)
    return model, Trace(state.steps + counts, last.ys, final, reported(ok))


def lesson_of(
    model: AbstractMapping, target: Any, drive: Any, mask: Any, repeats: int, timing: dict[str, Any]
) -> tuple[Lesson, Batch]:
    """What to teach, checked. `timing` has the arguments that only systems take."""
    name = type(model).__name__
    if given := [argument for argument, value in timing.items() if value is not None]:
        raise ValueError(f"{name} learns from samples and has no time. Leave out {given[0]}.")
    if drive is None:
        raise ValueError(f"{name} needs its samples as drive=, an array with one in each row.")
    samples = model.checked(drive)
    require_count("repeats", repeats)
    if target is not None:
        target = as_samples("target", target) if mask is None else target
        require_rows("target", target, len(samples))
    return Lesson.of(target, mask, float(len(samples)), 1.0, None, repeats, 0.0), samples


class _Job(eqx.Module):
    model: AbstractMapping
    rule: AbstractRule
    samples: Batch
    lesson: Lesson
    order: Int[Array, " steps"] | None
    save_every: int = eqx.field(static=True)

    def moment(self, model: AbstractMapping, sample: Sample, row: Row, slot: Any) -> Moment:
        """The sample stands for the state too, so that rules find its `features`."""
        output = jax.tree.map(jnp.asarray, model(sample))
        return Moment(sample, sample, output, row.target, row.taught, jnp.asarray(slot), 1.0)


class _Progress(NamedTuple):
    weights: PyTree
    memory: PyTree
    ys: PyTree


@eqx.filter_jit
@jax.default_matmul_precision("highest")
def _begin(
    model: AbstractMapping,
    rule: AbstractRule,
    samples: Batch,
    lesson: Lesson,
    state: State,
    save_every: int,
) -> tuple[_Job, _Progress]:
    job = _Job(unwrap(model), rule, samples, lesson, _shuffled(lesson, state), save_every)
    moment = job.moment(job.model, samples[0], lesson.row(jnp.int32(0)), 0)
    if moment.target is not None and moment.target.size != jnp.size(moment.output):
        raise ValueError(
            f"target must have shape (samples, {jnp.size(moment.output)}), "
            f"but has ({lesson.rows}, {moment.target.size})."
        )
    memory = rule.init(job.model, moment)
    if state.learning is not None:
        if shapes_of(state.learning) != shapes_of(memory):
            raise ValueError("state holds another rule's memory. Leave it out to start afresh.")
        memory = state.learning
    ys = lesson.blank_trace(moment.output, save_every)
    return job, _Progress(rule.plastic(job.model), memory, ys)


def _shuffled(lesson: Lesson, state: State) -> Int[Array, " steps"] | None:
    """Each pass's steps in an order of their own, if the run has a key."""
    if (key := state.key) is None:
        return None

    def one_pass(first: Array) -> Array:
        own = jax.random.fold_in(key, state.steps + first)
        return first + jax.random.permutation(own, lesson.rows)

    return jax.vmap(one_pass)(jnp.arange(0, lesson.steps, lesson.rows)).ravel()


def _block(number: Array, job: _Job, old: _Progress) -> _Progress:
    """One block of updates. Those that fall after the last sample change nothing."""
    rule, total, slots = job.rule, job.lesson.steps, jnp.arange(job.rule.block_size())
    steps = number * len(slots) + slots
    inside, steps = steps < total, jnp.minimum(steps, total - 1)
    steps = steps if job.order is None else job.order[steps]
    rows = jax.vmap(job.lesson.row)(steps).only(inside)

    def step(before: PyTree, x: PyTree) -> tuple[PyTree, PyTree]:
        model = eqx.tree_at(rule.plastic, job.model, before[0])
        moment = job.moment(model, *x)

        def kept(new: Array, old: Array) -> Array:
            new = new if rule.heeds_mask else jnp.where(moment.mask.any(), new, old)
            return new.astype(old.dtype)

        return jax.tree.map(kept, rule.update(before[1], model, moment), before), moment.output

    xs = job.samples[rows.number], rows, slots
    (weights, memory), ys = jax.lax.scan(fast_products(step), old[:2], xs)
    ys = stored(old.ys, job.lesson.trace_places(steps, inside, job.save_every), ys)
    return _Progress(weights, rule.settle(memory), ys)


@eqx.filter_jit
def _sound(job: _Job, last: _Progress) -> Bool[Array, ""]:
    """Traced samples could not be refused, so those out of range are flagged here."""
    finite = [jnp.isfinite(x).all() for x in jax.tree.leaves(last.weights)]
    return jnp.array([*finite, job.model.accepts(job.samples).all()]).all()
