"""`learn`: apply an online rule while a system runs."""

import dataclasses
import warnings
from typing import Any, Generic, TypeVar

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray, PyTree, Real

from ..core.arrays import floats_as_arrays
from ..core.checks import is_concrete, require_count, require_fraction, require_positive
from ..core.mapping import AbstractMapping
from ..core.printing import Words, fields, readable
from ..core.system import AbstractSystem
from ..integrate.problem import Problem
from ..integrate.simulate import conclude
from ..integrate.trace import State
from . import online
from .checkpoints import Folder
from .lessons import Lesson
from .loops import long_loop
from .rules import AbstractRule
from .samples import learn_samples, lesson_of

System = TypeVar("System", bound=AbstractSystem | AbstractMapping)

LEARNED = 0.2
"""The largest `LearnResult.error` of a run that has learned."""


class LearnResult(eqx.Module, Generic[System]):
    model: System
    ts: Real[Array | np.ndarray, " samples"]
    ys: PyTree
    """The output after each step, before that step's update."""
    state: State
    """Pass it to `simulate` for the free run, or to `learn` to go on learning."""
    ok: Bool[Array, ""]
    """Whether the run stayed finite."""
    error: Float[Array, ""] | None
    """The RMS error over the target's SD, when the last part is run again with learning off."""

    @property
    def learned(self) -> Bool[Array, ""]:
        return self.ok if self.error is None else self.ok & (self.error < LEARNED)

    __repr__ = readable

    def _shown(self) -> dict[str, Any]:
        return fields(self) | {"state": Words("State(...)"), "learned": self.learned}


def learn(
    system: System,
    rule: AbstractRule,
    target: Any = None,
    drive: Any = None,
    *,
    dt: float | None = None,
    duration: float | None = None,
    every: int = 1,
    mask: Any = None,
    warm_up: float = 0.0,
    trials: Any = None,
    starts: PyTree = None,
    repeats: int = 1,
    mix: Any = None,
    save_every: int = 1,
    solver: diffrax.AbstractSolver[Any] | None = None,
    state: Any = None,
    start: Any = None,
    key: PRNGKeyArray | None = None,
    checkpoint: Folder = None,
    progress: bool = True,
) -> LearnResult[System]:
    """Run a system, and let a rule change its weights on the way.

    Each step advances the state and reads the output. Every `every`th step then updates the
    weights. The next step is fed back the output as it was read, before the update. A run that
    has not learned its target warns.

    An `AbstractMapping` has no time, and takes no `dt`. Its `drive` is an array with a sample in
    each row, and each sample is a step. With a `key`, each repeat takes the samples in a new random
    order; `ys` keeps the order of the rows. The result has no `error`.

    Args:
        target: one row for each step, which is the output wanted at that step's end.
        duration: seconds, for a rule that needs no target.
        mask: false for the steps, or the steps and outputs, at which nothing is learned. The
            target may be NaN there.
        warm_up: seconds without learning, at the start of the run or of each trial.
        trials: how many equal trials the steps make, or each one's count of steps. A trial resets
            the state, to the system's initial one or a plain `state`. Time and the drive run on.
        starts: a stack of states, one for each trial to start from.
        repeats: how many times to go through the target and the drive.
        mix: the target's share in what is fed back, from 0 (FORCE) to 1 (echo state).

    `checkpoint` is as for `fit`, and the other arguments as for `simulate`.
    """
    require_count("every", every)
    require_count("save_every", save_every)
    if isinstance(system, AbstractMapping):
        timing = {"dt": dt, "duration": duration, "trials": trials, "starts": starts, "mix": mix}
        timing |= {"solver": solver, "start": start, "every": every - 1 or None}
        timing |= {"warm_up": warm_up or None}
        lesson, samples = lesson_of(system, target, drive, mask, repeats, timing)
        _require_suited(system, rule, lesson, mix, save_every)
        rest = int(save_every), state, key, checkpoint, progress
        model, trace = learn_samples(system, rule, lesson, samples, *rest)
        return LearnResult(model, trace.ts, trace.ys, trace.state, trace.ok, None)
    if dt is None:
        raise ValueError(f"learn needs dt, the step in seconds, for a {type(system).__name__}.")
    require_positive("dt", dt)
    lesson = Lesson.of(target, mask, duration, dt, trials, repeats, warm_up)
    problem = Problem.pose(system, drive, lesson.rows, dt, state, start, key)
    _require_suited(system, rule, lesson, mix, save_every)
    rule, mix, starts = floats_as_arrays((rule, mix, starts))
    lead = _lead(problem.state, every)
    plan = online.Plan(rule, lesson, mix, starts, lead, int(every), int(save_every))
    _require_updates(plan)
    rest, first = online.begin(plan, problem, solver, not isinstance(state, State))
    job = online.Job(plan, *rest)
    inputs = {
        "model": system,
        "rule": rule,
        "target": lesson.target,
        "drive": problem.drive,
        "dt": dt,
        "state": problem.state,
        "mask, trials and mix": (lesson.mask, lesson.firsts, starts, mix),
    }
    last = long_loop(online.block, plan.blocks, job, first, "learn", inputs, checkpoint, progress)
    final, ok, error = online.end(job, last)
    trace = conclude(problem, last.ys, final, ok, lesson.steps // save_every, save_every)
    if error is not None and is_concrete(error):
        warn_unless_learned(np.asarray(error))
    model = eqx.tree_at(rule.plastic, system, last.weights)
    return LearnResult(model, trace.ts, trace.ys, trace.state, trace.ok, error)


def warn_unless_learned(errors: np.ndarray) -> None:
    if (failed := ~(errors < LEARNED)).any():
        who = f"{failed.sum()} of {failed.size} runs have" if failed.size > 1 else "This run has"
        warnings.warn(
            f"{who} not learned the target: with learning off, the error is up to "
            f"{errors[failed].max():.2g} times the target's SD. Try longer training, more units, "
            "another gain, or a target of amplitude near 1.",
            stacklevel=3,
        )


def _require_suited(
    system: Any, rule: AbstractRule, lesson: Lesson, mix: Any, save_every: int
) -> None:
    if lesson.steps % save_every:
        raise ValueError(f"save_every={save_every} must divide the run's {lesson.steps} steps.")
    if not isinstance(rule, AbstractRule):
        raise ValueError(f"rule must be a rule such as jn.RLS(), but is {rule!r}.")
    name, plastic = type(rule).__name__, rule.plastic(system)
    plain = eqx.is_array if isinstance(system, AbstractMapping) else eqx.is_inexact_array
    if not all(map(plain, plastic if isinstance(plastic, tuple) else (plastic,))):
        raise ValueError(f"{name} changes plain arrays, and would break their constraints.")
    if lesson.target is None and (rule.supervised or mix is not None):
        raise ValueError(f"{name if mix is None else 'mix'} needs a target.")
    if mix is not None:
        require_fraction("mix", mix)
        if not hasattr(system, "fed"):
            raise ValueError(
                f"mix needs a system with fed(t, state, drive, output), which this "
                f"{type(system).__name__} lacks."
            )


def _require_updates(plan: online.Plan) -> None:
    if plan.lesson.has_gaps and is_concrete((plan.lesson.mask, plan.lead)):
        with jax.ensure_compile_time_eval():
            lesson = dataclasses.replace(plan.lesson, target=None)
            taught = np.asarray(eqx.filter_jit(Lesson.taught)(lesson))
        if not taught[plan.every - 1 - int(np.asarray(plan.lead)) :: plan.every].any():
            raise ValueError(
                f"mask and warm_up leave none of the updates, which come every {plan.every} steps."
            )


def _lead(state: State, every: int) -> Any:
    """A run that goes straight on from another keeps the rhythm of its updates."""
    if (earlier := state.learning) is None:
        return np.int32(0)
    return jnp.where(earlier.steps == state.steps, earlier.phase % every, 0).astype(jnp.int32)
