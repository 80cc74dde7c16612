"""`fit`: lower a loss by gradient."""

import warnings
from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from ..core.arrays import all_finite, firm, floats_as_arrays
from ..core.checks import is_concrete, require_count, require_nonnegative
from ..core.printing import fields, readable
from ..core.tracing import reported
from .checkpoints import Folder
from .loops import long_loop
from .objective import Objective

Model = TypeVar("Model")
Optimiser = optax.GradientTransformation | Callable[[Any], optax.GradientTransformation]

EXPLOSION = 1e6
"""A gradient has exploded if a parameter times its gradient is this many times the loss."""


class FitResult(eqx.Module, Generic[Model]):
    model: Model
    """After `fit`'s last step. From `evolve`, or if it diverged, the last with a finite loss."""
    losses: Float[Array, " steps"]
    """Before each step. Not finite where the fit had diverged."""
    ok: Bool[Array, ""]
    """False if the fit diverged."""
    exploded: Bool[Array, ""]
    """Whether the gradient grew too large to mean anything, as it does in a chaotic system."""
    dropped: Int[Array, ""]
    """How often a diverging trial was left out of a step."""

    __repr__ = readable

    def _shown(self) -> dict[str, Any]:
        return fields(self) | {"losses[-1]": np.asarray(self.losses)[..., -1]}


def fit(
    model: Model,
    loss: Callable[..., Any],
    *args: Any,
    steps: int,
    learning_rate: Any = 1e-2,
    optimiser: Optimiser = optax.adam,
    trials: PyTree = None,
    key: PRNGKeyArray | None = None,
    checkpoint: Folder = None,
    progress: bool = True,
) -> FitResult[Model]:
    """Lower `loss(model, *args)` over every float in the model that is not frozen.

    Constraints hold exactly after every step. It works under `vmap`, where each member is on its
    own. New values of the model, the `args` and `learning_rate` compile nothing.

    Args:
        model: any pytree. The loss gets it unwrapped.
        loss: returns a scalar.
        *args: passed on to the loss.
        steps: of the optimiser.
        learning_rate: a number or an Optax schedule, if `optimiser` is a function that takes one.
        optimiser: an Optax optimiser, or a function from the learning rate to one.
        trials: a pytree with one row for each trial. The loss is then written for one trial,
            `loss(model, trial, *args)`, and averaged over those that do not diverge.
        key: if given, the loss gets a new `key=` for every step and trial.
        checkpoint: a folder to save progress in. The same call resumes from it.
        progress: whether long fits show a bar.

    Example:
        >>> import jax.numpy as jnp, jaxneuro as jn
        >>> start = jn.constrain(jnp.ones(2), sign=1)
        >>> loss = lambda x: jn.squared_error(x, jnp.array([2.0, -2.0]))
        >>> jn.unwrap(jn.fit(start, loss, steps=300, learning_rate=0.1).model).round(3).tolist()
        [2.0, 0.0]
    """
    require_count("steps", steps)
    if not callable(learning_rate):
        require_nonnegative("learning_rate", learning_rate)
    objective, params = Objective.of(model, loss, args, trials)
    job = _Job(objective, optimiser, floats_as_arrays(learning_rate), key)
    inputs = {"model": model, "data": (args, trials), "learning_rate": learning_rate, "key": key}
    end = long_loop(
        _step, steps, job, _begin(job, params, steps), "fit", inputs, checkpoint, progress
    )
    result = FitResult(
        objective.model(end.params), end.losses, reported(end.ok), end.exploded, end.dropped
    )
    if is_concrete((end.ok, end.losses)):
        warn_of_trouble(end.losses, end.ok, end.exploded, end.dropped)
    return result


def squared_error(prediction: Float[Array, "..."], target: Any) -> Float[Array, ""]:
    """The mean squared error. A NaN in the target is a blank, and reaches no gradient."""
    if jnp.shape(prediction) != np.shape(target):
        raise ValueError(
            f"The prediction has shape {jnp.shape(prediction)}, but the target {np.shape(target)}."
        )
    known = ~jnp.isnan(target)
    error = jnp.where(known, prediction - jnp.where(known, target, 0), 0)
    return jnp.sum(error**2) / jnp.maximum(known.sum(), 1)


def warn_of_trouble(losses: Any, ok: Any, exploded: Any, dropped: Any) -> None:
    """Report what went wrong, for one fit or a batch of them."""

    def warn(message: str) -> None:
        warnings.warn(message, RuntimeWarning, stacklevel=4)

    def which(flags: Any) -> str:
        return f" in {int(flags.sum())} of {flags.size} members" if flags.ndim else ""

    if not ok.all():
        step = np.min(np.isfinite(losses).argmin(-1), where=~np.asarray(ok), initial=losses.size)
        warn(
            f"fit diverged{which(~ok)}: the loss or its gradient was not finite at step {step}. "
            "The last finite model is kept. Lower the learning rate or dt, constrain the "
            "parameters, or cut a chaotic gradient with simulate(..., truncate=seconds)."
        )
    if exploded.any():
        warn(
            f"The gradient exploded{which(exploded)} while the loss stayed finite, as it does in "
            "a chaotic system. Truncate it with simulate(..., truncate=seconds)."
        )
    if dropped.any():
        warn(f"Diverging trials were left out of a step {int(dropped.sum())} times.")


class _Job(eqx.Module):
    objective: Objective
    optimiser: Any
    learning_rate: Any
    key: PRNGKeyArray | None

    def transformation(self) -> optax.GradientTransformationExtraArgs:
        optimiser = self.optimiser
        made = optimiser(self.learning_rate) if isinstance(optimiser, Callable) else optimiser
        return optax.with_extra_args_support(made)

    def gradient(self, params: PyTree, step: Array) -> tuple[Array, PyTree, PyTree, Array]:
        """The mean loss and gradient of the trials that did not diverge, each trial's gradient
        (zero if it did), and how many did."""
        key = None if self.key is None else jax.random.fold_in(self.key, step)
        each = self.objective.each(jax.value_and_grad, params, key)
        sound = jax.vmap(all_finite)(each)
        kept = sound | ~sound.any()  # with none left, the failure must show
        each = jax.tree.map(lambda x: jnp.where(kept, x.T, 0).T, each)
        value, gradient = jax.tree.map(lambda x: x.sum(0) / kept.sum(), each)
        return value, gradient, each[1], jnp.sum(~sound, dtype=jnp.int32)


class _Progress(NamedTuple):
    params: PyTree
    previous: PyTree
    optimiser: optax.OptState
    losses: Float[Array, " steps"]
    largest_loss: Float[Array, ""]
    ok: Bool[Array, ""]
    exploded: Bool[Array, ""]
    dropped: Int[Array, ""]


def _begin(job: _Job, params: PyTree, steps: int) -> _Progress:
    losses, no = jnp.full(steps, jnp.nan), jnp.array(False)
    optimiser = job.transformation().init(params)
    begun = _Progress(params, params, optimiser, losses, jnp.zeros(()), ~no, no, jnp.int32(0))
    return firm(begun)


def _step(i: Array, job: _Job, old: _Progress) -> _Progress:
    value, gradient, trials, dropped = job.gradient(old.params, i)
    updates, optimiser = job.transformation().update(
        gradient, old.optimiser, old.params, trials=trials
    )
    params = job.objective.within_bounds(optax.apply_updates(old.params, updates))
    evaluated = old.ok & all_finite((value, gradient))
    ok = evaluated & all_finite(params)
    previous = optax.tree.where(evaluated, old.params, old.previous)
    largest = jnp.fmax(old.largest_loss, jnp.abs(value))
    pairs = zip(jax.tree.leaves(gradient), jax.tree.leaves(old.params))
    sensitivity = jnp.stack([jnp.max(jnp.abs(g * p), initial=0) for g, p in pairs]).max()
    return _Progress(
        optax.tree.where(ok, params, previous),
        previous,
        optimiser,
        old.losses.at[i].set(jnp.where(ok, value, jnp.nan)),
        largest,
        ok,
        old.exploded | old.ok & jnp.isfinite(value) & (sensitivity > 1 + EXPLOSION * largest),
        old.dropped + jnp.where(ok, dropped, 0),
    )
