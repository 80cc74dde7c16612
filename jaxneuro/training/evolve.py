"""`evolve`: lower a loss without gradients."""

import abc
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from ..core.arrays import firm, floats_as_arrays
from ..core.checks import is_concrete, require_count, require_positive
from ..core.tracing import reported
from .checkpoints import Folder
from .fit import FitResult, Model, warn_of_trouble
from .loops import long_loop
from .objective import Objective

Vector = Float[Array, " parameters"]
Evaluate = Callable[[Float[Array, "candidates parameters"]], Float[Array, " candidates"]]


class AbstractSearch(eqx.Module):
    """A way of lowering a loss from its values alone. A diverging candidate's loss is infinite."""

    @abc.abstractmethod
    def init(self, x: Vector) -> PyTree: ...

    @abc.abstractmethod
    def step(
        self, x: Vector, memory: PyTree, evaluate: Evaluate, elapsed: Array, key: PRNGKeyArray
    ) -> tuple[Vector, PyTree, Float[Array, ""]]:
        """The next point and memory, and the loss at `x`. `elapsed` runs from 0 to 1."""


class EvolutionStrategy(AbstractSearch):
    """Adam on a gradient that is estimated from the ranks of `pairs` opposite perturbations.

    The learning rate decays to zero along a cosine.
    """

    pairs: int = eqx.field(static=True, default=32)
    sigma: Any = 0.1
    learning_rate: Any = 0.05

    def __check_init__(self) -> None:
        require_count("pairs", self.pairs)
        require_positive("sigma", self.sigma)
        require_positive("learning_rate", self.learning_rate)

    def init(self, x: Vector) -> optax.OptState:
        return optax.scale_by_adam().init(x)

    def step(
        self,
        x: Vector,
        memory: optax.OptState,
        evaluate: Evaluate,
        elapsed: Array,
        key: PRNGKeyArray,
    ) -> tuple[Vector, optax.OptState, Float[Array, ""]]:
        noise = self.sigma * jax.random.normal(key, (self.pairs, len(x)), x.dtype)
        losses = evaluate(jnp.vstack([x, x + noise, x - noise]))
        up, down = jnp.searchsorted(jnp.sort(losses), losses[1:]).reshape(2, -1)  # ties rank alike
        uphill, memory = optax.scale_by_adam().update((up - down) @ noise, memory)
        rate = self.learning_rate * (1 + jnp.cos(jnp.pi * elapsed)) / 2
        return x - rate * jnp.asarray(uphill), memory, losses[0]


class Annealing(AbstractSearch):
    """Metropolis steps, as the temperature falls geometrically from `hot` to `cold`.

    Temperatures are in the units of the loss. The size of a step starts at `sigma`, and adapts so
    that about a quarter are accepted.
    """

    hot: Any = 0.1
    cold: Any = 1e-5
    sigma: Any = 0.1

    def __check_init__(self) -> None:
        for name in ("hot", "cold", "sigma"):
            require_positive(name, getattr(self, name))

    def init(self, x: Vector) -> Float[Array, ""]:
        return jnp.asarray(self.sigma, x.dtype)

    def step(
        self, x: Vector, memory: Array, evaluate: Evaluate, elapsed: Array, key: PRNGKeyArray
    ) -> tuple[Vector, Array, Float[Array, ""]]:
        move_key, accept_key = jax.random.split(key)
        proposal = x + memory * jax.random.normal(move_key, x.shape, x.dtype)
        here, there = evaluate(jnp.stack([x, proposal]))
        temperature = self.hot * (self.cold / self.hot) ** elapsed
        accepted = there < here + temperature * jax.random.exponential(accept_key)
        # On a plateau every step is accepted, and the size would grow without end.
        size = jnp.minimum(memory * jnp.exp(0.1 * (accepted - 0.25)), 100 * self.sigma)
        return jnp.where(accepted, proposal, x), size, here


def evolve(
    model: Model,
    loss: Callable[..., Any],
    *args: Any,
    steps: int,
    key: PRNGKeyArray,
    search: AbstractSearch | None = None,
    trials: PyTree = None,
    noisy: bool = False,
    checkpoint: Folder = None,
    progress: bool = True,
) -> FitResult[Model]:
    """Lower `loss(model, *args)` as `fit` does and under the same constraints, without gradients.

    `key` drives the `search`, by default an `EvolutionStrategy`. A `noisy` loss gets a new `key=`
    for every step and trial, which all candidates of that step share. A candidate with any
    diverging trial ranks last.
    """
    require_count("steps", steps)
    objective, params = Objective.of(model, loss, args, trials)
    search = floats_as_arrays(EvolutionStrategy() if search is None else search)
    start, unravel = ravel_pytree(params)

    def step(
        i: Array, job: tuple[Objective, AbstractSearch, PRNGKeyArray], old: _Progress
    ) -> _Progress:
        objective, search, key = job
        search_key, loss_key = jax.random.split(jax.random.fold_in(key, i))

        def value(x: Vector) -> Array:
            mean = objective.each(lambda f: f, unravel(x), loss_key if noisy else None).mean()
            return jnp.where(jnp.isfinite(mean), mean, jnp.inf)

        x, memory, here = search.step(old.x, old.memory, jax.vmap(value), i / steps, search_key)
        x = ravel_pytree(objective.within_bounds(unravel(x)))[0].astype(start.dtype)
        sound = jnp.where(jnp.isfinite(here), old.x, old.sound)
        return _Progress(x, sound, memory, old.losses.at[i].set(here))

    inputs = {"model": model, "data": (args, trials), "search": search, "key": key}
    first = firm(_Progress(start, start, search.init(start), jnp.full(steps, jnp.nan)))
    end = long_loop(
        step, steps, (objective, search, key), first, "evolve", inputs, checkpoint, progress
    )
    ok, no = reported(jnp.isfinite(end.losses).any()), jnp.array(False)
    if is_concrete(ok):
        warn_of_trouble(end.losses, ok, no, no)
    return FitResult(objective.model(unravel(end.sound)), end.losses, ok, no, jnp.int32(0))


class _Progress(NamedTuple):
    x: Vector
    sound: Vector
    """The last point whose loss was found to be finite."""
    memory: PyTree
    losses: Float[Array, " steps"]
