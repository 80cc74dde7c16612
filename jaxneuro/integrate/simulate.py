"""`simulate`: check the arguments, choose an engine, and report failure."""

import sys
from typing import Any, Literal, NamedTuple

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, PRNGKeyArray, PyTree

from ..core.arrays import array_module
from ..core.checks import is_concrete, require_count, unknown
from ..core.clock import count_steps
from ..core.constraints import unwrap
from ..core.platforms import default_platform
from ..core.system import AbstractSystem
from ..core.tracing import reported
from . import adaptive, layered, scan
from .fused import engine as fused
from .fused.nodes import UnfusableError
from .problem import Problem
from .stepper import Carry, Stepper
from .trace import DivergenceError, State, Trace

Engine = Literal["auto", "scan", "adaptive", "fused", "layered"]
Solver = diffrax.AbstractSolver[Any]
Controller = diffrax.AbstractStepSizeController[Any, Any]


def simulate(
    system: AbstractSystem,
    drive: Any = None,
    *,
    duration: float,
    dt: float,
    solver: Solver | None = None,
    stepsize_controller: Controller | None = None,
    save_every: int = 1,
    state: Any = None,
    start: Any = None,
    key: PRNGKeyArray | None = None,
    engine: Engine = "auto",
    truncate: float | None = None,
) -> Trace:
    """Integrate a system. It is compiled, and works under `jit`, `vmap`, `grad` and `jvp`.

    Args:
        system: the equations, for one trial.
        drive: a stimulus, a constant, a smooth function of time, or a dict or tuple of these.
            Without one the drive is zero.
        duration: seconds; a multiple of `save_every * dt`.
        dt: the step in seconds. With a controller it only spaces the samples.
        solver: a Diffrax solver. The default is the system's own, or Tsit5 with a controller.
        stepsize_controller: a Diffrax controller, for adaptive steps.
        save_every: steps between samples.
        state: an earlier `trace.state`, to go on exactly from there, or a plain state.
        start: the absolute time at which to start. The default is the state's, or zero.
        key: drives noise and random events.
        engine: overrides the choice that `choose_engine` reports.
        truncate: seconds after which the gradient is cut, again and again. The values stay the
            same. Chaotic systems need it.

    Raises:
        ValueError: for bad input.
        DivergenceError: if the run fails outside `jit` and `vmap`. Inside, `trace.ok` is false.
    """
    steps = count_steps("duration", duration, dt)
    require_count("save_every", save_every)
    if steps % save_every:
        raise ValueError(f"save_every={save_every} must divide the run's {steps} steps.")
    controller = _check_engine(engine, solver, stepsize_controller)
    if controller is not None and truncate is not None:
        raise ValueError("truncate needs fixed steps. Leave out stepsize_controller.")
    window = None if truncate is None else count_steps("truncate", truncate, dt)
    problem = Problem.pose(system, drive, steps, dt, state, start, key)
    samples, every = steps // int(save_every), int(save_every)
    ys, final, ok = _run(problem, solver, controller, samples, every, engine, window)
    return conclude(problem, ys, final, ok, samples, every)


def conclude(
    problem: Problem, ys: PyTree, final: State, ok: Array, samples: int, every: int
) -> Trace:
    """The trace of a run, or its error if the failure is concrete."""
    counts = array_module(ok).arange(1, samples + 1)
    ts = problem.state.time + counts * (every * problem.state.dt)
    if is_concrete(ok) and not ok:
        raise _failure(problem, ts, ys)
    return Trace(ts, ys, final, ok if is_concrete(ok) else reported(ok))


class Choice(NamedTuple):
    engine: str
    reason: str


def choose_engine(
    system: AbstractSystem,
    drive: Any = None,
    *,
    dt: float,
    members: int = 1,
    platform: str | None = None,
    solver: Solver | None = None,
    stepsize_controller: Controller | None = None,
    key: PRNGKeyArray | None = None,
) -> Choice:
    """The engine that `simulate` uses under `vmap`s over this many members in all, and why.

    `platform` is "cpu", "cuda" or "tpu". The default is the one that JAX is running on.
    """
    if _check_engine("auto", solver, stepsize_controller) is not None:
        return Choice("adaptive", "a step-size controller was given")
    problem = Problem.pose(system, drive, count_steps("dt", dt, dt), dt, None, None, key)

    def attempt(problem: Problem) -> Choice:
        stepper = Stepper(problem.resolve(), solver)
        if layered.layers_of(stepper, solver) is not None:
            return Choice("layered", "the system is a chain of layers, and the step is fixed")
        try:
            fused.fuse(stepper, platform or default_platform(), members, forced=False)
        except UnfusableError as reason:
            return Choice("scan", str(reason))
        return Choice("fused", "the system is small, and the step is fixed")

    return eqx.filter_eval_shape(attempt, problem)


def _check_engine(engine: str, solver: Any, controller: Any) -> Controller | None:
    """The controller, if the run is adaptive."""
    if engine not in Engine.__args__:
        raise unknown("engine", engine, Engine.__args__)
    if solver is not None and not isinstance(solver, diffrax.AbstractSolver):
        raise ValueError(f"solver must be a Diffrax solver such as diffrax.Heun(), not {solver!r}.")
    if controller is None or isinstance(controller, diffrax.ConstantStepSize):
        if engine == "adaptive":
            raise ValueError(
                "engine='adaptive' needs a stepsize_controller, such as a PIDController."
            )
        return None
    if not isinstance(controller, diffrax.AbstractAdaptiveStepSizeController):
        raise ValueError("stepsize_controller must be adaptive, such as diffrax.PIDController.")
    if engine not in ("auto", "adaptive"):
        raise ValueError(f"engine={engine!r} takes fixed steps. Leave out stepsize_controller.")
    return controller


@eqx.filter_jit
def _run(
    problem: Problem,
    solver: Solver | None,
    controller: Controller | None,
    samples: int,
    every: int,
    engine: Engine,
    truncate: int | None,
) -> tuple[PyTree, State, Bool[Array, ""]]:
    # Otherwise float32 products would use TF32 on a GPU and bfloat16 on a TPU.
    with jax.default_matmul_precision("highest"):
        problem = problem.resolve()
        if controller is None:
            stepper = Stepper(problem, solver, truncate)
            ((y, residue), ys), solved = _fixed_steps(stepper, solver, samples, every, engine), True
        else:
            y, ys, solved = adaptive.run(problem, solver, controller, samples, every)
            residue = [jnp.zeros_like(x) for x in problem.state.residue]
    return ys, problem.ended(y, residue, samples * every), problem.stayed_finite(y, ys) & solved


def _fixed_steps(
    stepper: Stepper, solver: Solver | None, samples: int, every: int, engine: Engine
) -> tuple[Carry, PyTree]:
    if engine == "scan":
        return scan.run(stepper, samples, every)
    forced = engine == "fused"
    if not forced and (layers := layered.layers_of(stepper, solver)) is not None:
        return layered.run(stepper, layers, solver, samples, every)
    if engine == "layered":
        raise ValueError(
            "engine='layered' needs a system with layers and no noise, events or truncate, and "
            "its own solver or an explicit one. Use 'auto'."
        )
    try:
        # Enclosing vmaps are applied later, so the count of members is settled on lowering.
        loop = fused.fuse(stepper, default_platform(), sys.maxsize, forced)
    except UnfusableError as reason:
        if forced:
            raise ValueError(f"engine='fused' cannot run this: {reason}. Use 'auto'.") from None
        return scan.run(stepper, samples, every)
    return fused.run(stepper, loop, samples, every, forced)


def _failure(problem: Problem, ts: Any, ys: PyTree) -> DivergenceError:
    sound = np.ones(len(ts), bool)
    for y in filter(is_concrete, jax.tree.leaves(ys)):
        sound &= np.isfinite(y).reshape(len(ts), -1).all(1)
    when = f" by t = {ts[-1 if sound.all() else sound.argmin()]:g} s" if is_concrete(ts) else ""
    layered = unwrap(problem.system).layers() is not None
    by_hand = " Connections put in by hand, outside its layers, need engine='scan'." * layered
    return DivergenceError(
        f"{type(problem.system).__name__} diverged{when}. Check that its time constants are "
        f"positive and its parameters finite. If they are, try a dt below {problem.state.dt:g}, "
        f"or an implicit solver such as diffrax.Kvaerno3().{by_hand}"
    )
