"""`learn`: apply an online rule while a system runs. `force` is `learn` with least squares."""

from typing import Any, Generic, NamedTuple, Protocol, TypeVar, cast

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray, PyTree

from ..core.checks import require_count, require_finite, require_positive
from ..core.constraints import floats_as_arrays
from ..core.system import AbstractSystem
from ..integrate.problem import Problem
from ..integrate.products import fast_products
from ..integrate.simulate import conclude
from ..integrate.stepper import Carry, Stepper
from ..integrate.trace import State
from .checkpoints import Folder
from .loops import long_loop
from .rules import RLS, AbstractRule

System = TypeVar("System", bound=AbstractSystem)


class Readable(Protocol):
    """A system whose output is `features(state) @ readout`."""

    readout: Float[Array, "features outputs"]

    def features(self, state: PyTree) -> Float[Array, " features"]: ...


class LearnResult(eqx.Module, Generic[System]):
    model: System
    ts: Float[Array | np.ndarray, " steps"]
    ys: Float[Array, "steps outputs"]
    """The output after each step, before that step's update."""
    state: State
    """Pass it to `simulate` for the free run, or to `learn` to go on learning."""
    ok: Bool[Array, ""]


def learn(
    system: System,
    rule: AbstractRule,
    target: Any,
    drive: Any = None,
    *,
    dt: float,
    every: int = 1,
    solver: diffrax.AbstractSolver[Any] | None = None,
    state: Any = None,
    start: Any = None,
    key: PRNGKeyArray | None = None,
    checkpoint: Folder = None,
    progress: bool = True,
) -> LearnResult[System]:
    """Run a system for one step for each row of `target`, training its readout on the way.

    The system needs an array `readout` and a method `features(state)`, such that its output is
    `features(state) @ readout`. Each step advances the state, reads the output, and on every
    `every`th step updates the readout. The next step is fed back the output as it was read,
    before the update. `checkpoint` is as for `fit`, and the other arguments as for `simulate`.
    """
    require_positive("dt", dt)
    require_count("every", every)
    readout: Any = getattr(system, "readout", None)
    if not eqx.is_inexact_array(readout) or not hasattr(system, "features"):
        raise ValueError(
            f"learn needs a system with features(state) and a plain array `readout`, "
            f"which this {type(system).__name__} lacks."
        )
    target = target if eqx.is_array(target) else np.asarray(target)
    if target.shape[1:] != np.shape(readout)[1:] or not target.size:
        raise ValueError(
            f"target must have shape (steps, {np.shape(readout)[1]}), but has {target.shape}."
        )
    require_finite("target", target)
    problem = Problem.pose(system, drive, len(target), dt, state, start, key)
    job, first = _begin(problem, floats_as_arrays(rule), target, solver, every)
    blocks = -(-(len(target) + every - 1) // (every * rule.block))
    inputs = {
        "model": system,
        "rule": rule,
        "target": target,
        "drive": problem.drive,
        "dt": dt,
        "state": problem.state,
    }
    last = long_loop(_block, blocks, job, first, "learn", inputs, checkpoint, progress)
    final, ok = _end(job, last)
    trace = conclude(problem, last.ys, final, ok, len(target), 1)
    model = eqx.tree_at(lambda s: s.readout, system, last.weights)
    return LearnResult(model, trace.ts, trace.ys, trace.state, trace.ok)


def force(
    system: System,
    target: Any,
    drive: Any = None,
    *,
    dt: float,
    alpha: Any = 1.0,
    every: int = 2,
    **options: Any,
) -> LearnResult[System]:
    """FORCE learning, as in Sussillo & Abbott (2009): recursive least squares every second step.

    `target` has shape (steps, outputs). `options` go to `learn`.

    Example:
        >>> import jax, jax.numpy as jnp, jaxneuro as jn
        >>> net = jn.RateNetwork.random(300, key=jax.random.key(0))
        >>> target = jnp.sin(jnp.arange(3000) / 30)[:, None]
        >>> result = jn.force(net, target, dt=1e-3)
        >>> jn.simulate(result.model, duration=1.0, dt=1e-3, state=result.state).ys.shape
        (1000, 1)
    """
    return learn(system, RLS(alpha), target, drive, dt=dt, every=every, **options)


class Learning(NamedTuple):
    """What `State.learning` keeps between runs."""

    memory: PyTree
    fed_back: Float[Array, "features outputs"]
    steps: Int[ArrayLike, ""]
    """The state's count of steps when learning stopped."""
    phase: Int[Array, ""]
    """The steps taken by then since the last update."""


class _Job(eqx.Module):
    stepper: Stepper
    rule: AbstractRule
    target: Float[Array, "steps outputs"]
    lead: Int[Array, ""]
    """How many steps of the first update interval an earlier run has taken."""
    every: int = eqx.field(static=True)

    def with_readout(self, weights: Array) -> Stepper:
        return eqx.tree_at(lambda s: s.problem.system.readout, self.stepper, weights)


class _Progress(NamedTuple):
    carry: Carry
    weights: Float[Array, "features outputs"]
    fed_back: Float[Array, "features outputs"]
    """The weights with which the latest output was read."""
    memory: PyTree
    ys: Float[Array, "steps outputs"]


@eqx.filter_jit
def _begin(
    problem: Problem, rule: AbstractRule, target: Array, solver: Any, every: int
) -> tuple[_Job, _Progress]:
    with jax.default_matmul_precision("highest"):
        stepper = Stepper(problem.resolve(), solver)
    state, system = stepper.problem.state, cast(Readable, stepper.problem.system)
    weights = system.readout.astype(stepper.problem.dtype)
    memory, fed_back, lead = rule.init(weights), weights, jnp.int32(0)
    if state.learning is not None:
        if jax.tree.map(jnp.shape, state.learning.memory) != jax.tree.map(jnp.shape, memory):
            raise ValueError("state holds another rule's memory. Pass state.y to start afresh.")
        memory, unbroken = state.learning.memory, state.learning.steps == state.steps
        fed_back = jnp.where(unbroken, state.learning.fed_back, weights)
        lead = jnp.where(unbroken, state.learning.phase % every, lead)
    stepper = eqx.tree_at(
        lambda s: s.problem.state.learning, stepper, None, is_leaf=lambda x: x is None
    )
    first = _Progress(
        stepper.first, weights, fed_back, memory, jnp.zeros(target.shape, weights.dtype)
    )
    return _Job(stepper, rule, target, lead, every), first


def _block(block: Array, job: _Job, old: _Progress) -> _Progress:
    """One block of updates. Steps that fall before or after the run change nothing."""
    steps, shape = len(job.target), (job.rule.block, job.every)
    numbers = (block * np.prod(shape) + np.arange(np.prod(shape)) - job.lead).astype(jnp.int32)
    inside = (numbers >= 0) & (numbers < steps)
    rows = jnp.clip(numbers, 0, steps - 1)
    xs = jax.vmap(job.stepper.inputs)(rows), inside, job.target[rows]

    def interval(old: _Progress, xs: PyTree) -> tuple[_Progress, Array]:
        def step(state: tuple[Carry, Array], x: PyTree) -> tuple[tuple[Carry, Array], Array]:
            (carry, fed_back), (inputs, inside, _) = state, x
            carry = job.with_readout(fed_back).step(carry, inputs)
            y = job.with_readout(old.weights).observe(carry, inputs)
            return optax.tree.where(inside, (carry, old.weights), state), y

        slot, (_, inside, target) = xs
        (carry, fed_back), ys = jax.lax.scan(
            fast_products(step), (old.carry, old.fed_back), xs[1], unroll=min(job.every, 2)
        )
        features = cast(Readable, job.stepper.problem.system).features(carry.y) * inside[-1]
        error = ys[-1] - target[-1]
        change, memory = fast_products(job.rule.update)(old.memory, slot, features, error)
        weights = old.weights + change.astype(old.weights.dtype)
        return _Progress(carry, weights, fed_back, memory, old.ys), ys

    xs = jnp.arange(shape[0]), jax.tree.map(lambda x: x.reshape(*shape, *x.shape[1:]), xs)
    new, ys = jax.lax.scan(interval, old, xs)
    ys = old.ys.at[jnp.where(inside, numbers, steps)].set(ys.reshape(len(numbers), -1), mode="drop")
    return new._replace(memory=job.rule.settle(new.memory), ys=ys)


@eqx.filter_jit
def _end(job: _Job, last: _Progress) -> tuple[State, Bool[Array, ""]]:
    problem, steps = job.stepper.problem, len(job.target)
    state = problem.ended(*last.carry, steps)
    learning = Learning(last.memory, last.fed_back, state.steps, (job.lead + steps) % job.every)
    state = eqx.tree_at(lambda s: s.learning, state, learning, is_leaf=lambda x: x is None)
    return state, problem.finite(last.carry.y) & jnp.isfinite(last.weights).all()
