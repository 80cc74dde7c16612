"""`simulate`: check the arguments, choose an engine, and report failure."""

from typing import Any, Literal, NamedTuple

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, PRNGKeyArray, PyTree

from ..core.checks import is_concrete, require_count, unknown
from ..core.clock import count_steps
from ..core.system import AbstractSystem
from . import adaptive, scan
from .fused import engine as fused
from .fused.primitive import choose_backend
from .fused.scalars import UnfusableError
from .problem import Problem
from .stepper import Stepper
from .trace import DivergenceError, State, Trace

Engine = Literal["auto", "scan", "adaptive", "fused"]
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
    ys, final, ok, sound = _run(problem, solver, controller, samples, every, engine, window)
    if is_concrete(ok):
        ts = problem.state.time + np.arange(1, samples + 1) * (every * problem.state.dt)
        if not ok:
            raise _failure(problem, ts, ys, int(sound), adaptive=controller is not None)
    else:
        ts = problem.state.time + jnp.arange(1, samples + 1) * (every * problem.state.dt)
    return Trace(ts, ys, final, ok)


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

    def attempt(problem: Problem) -> None:
        loop = fused.fuse(Stepper(problem.resolve(), solver))
        choose_backend(loop, platform or fused.platform(), members, forced=False)

    try:
        eqx.filter_eval_shape(attempt, problem)
    except UnfusableError as reason:
        return Choice("scan", str(reason))
    return Choice("fused", "the system is small, and the step is fixed")


def _check_engine(engine: str, solver: Any, controller: Any) -> Controller | None:
    """The controller, if the run is adaptive."""
    if engine not in Engine.__args__:
        raise unknown("engine", engine, Engine.__args__)
    if solver is not None and not isinstance(solver, diffrax.AbstractSolver):
        raise ValueError(f"solver must be a Diffrax solver such as diffrax.Heun(), not {solver!r}.")
    if controller is None or isinstance(controller, diffrax.ConstantStepSize):
        if engine == "adaptive":
            raise ValueError("engine='adaptive' needs a stepsize_controller, such as a PIDController.")
        return None
    if not isinstance(controller, diffrax.AbstractAdaptiveStepSizeController):
        raise ValueError("stepsize_controller must be adaptive, such as diffrax.PIDController.")
    if engine in ("scan", "fused"):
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
) -> tuple[PyTree, State, Array, Int[Array, ""]]:
    """The samples, the final state, success, and the steps known to have gone well."""
    steps = samples * every
    # Otherwise float32 products would use TF32 on a GPU and bfloat16 on a TPU.
    with jax.default_matmul_precision("highest"):
        problem = problem.resolve()
        if controller is not None:
            y, ys, solved = adaptive.run(problem, solver, controller, samples, every)
            residue = [jnp.zeros_like(x) for x in problem.state.residue]
            return ys, problem.ended(y, residue, steps), solved & problem.finite(y, ys), jnp.int32(0)
        progress, ys = _fixed_steps(Stepper(problem, solver, truncate), samples, every, engine)
    return ys, problem.ended(*progress.carry, steps), progress.finite_steps == steps, progress.finite_steps


def _fixed_steps(stepper: Stepper, samples: int, every: int, engine: Engine) -> tuple[scan.Progress, PyTree]:
    if engine != "scan":
        try:
            loop = fused.fuse(stepper)
        except UnfusableError as reason:
            if engine == "fused":
                raise ValueError(f"engine='fused' cannot run this: {reason}. Use engine='auto'.") from None
        else:
            return fused.run(stepper, loop, samples, every, forced=engine == "fused")
    return scan.run(stepper, samples, every)


def _failure(problem: Problem, ts: np.ndarray, ys: PyTree, sound: int, adaptive: bool) -> DivergenceError:
    after = problem.state.time + sound * problem.state.dt
    when = f"soon after t = {after:g} s"
    if is_concrete((ts, ys)):
        finite = [np.isfinite(y).reshape(len(ts), -1).all(1) for y in jax.tree.leaves(ys)]
        bad = np.flatnonzero(~np.all(finite, axis=0))
        when = f"by t = {ts[bad[0]]:g} s" if len(bad) else when
    remedy = "looser tolerances or an implicit solver" if adaptive else f"a dt below {problem.state.dt:g} or an implicit solver"
    return DivergenceError(
        f"{type(problem.system).__name__} diverged {when}. Check that its time constants are "
        f"positive and its parameters finite; if so, try {remedy}, such as diffrax.Kvaerno3()."
    )
