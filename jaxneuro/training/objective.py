"""A loss with its model, data and trials, as `fit` and `evolve` both take it."""

from collections.abc import Callable
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from ..core.arrays import firm, floats_as_arrays, shapes_of
from ..core.constraints import partition, project, unwrap


class Drawn(eqx.Module):
    """Trials that are drawn anew for each step, by a function of a key."""

    draw: Callable[[PRNGKeyArray], PyTree] = eqx.field(static=True)


class Objective(eqx.Module):
    """A function of the trainable part of a model."""

    loss: Callable[..., Any]
    rest: PyTree
    args: tuple[Any, ...]
    trials: PyTree

    @classmethod
    def of(cls, model: PyTree, loss: Callable, args: tuple, trials: PyTree) -> tuple[Self, PyTree]:
        """The objective, and the parameters at which it starts."""
        example = (
            jax.eval_shape(trials.draw, jax.random.key(0)) if isinstance(trials, Drawn) else trials
        )
        rows = {np.shape(x)[:1] for x in jax.tree.leaves(example)}
        if trials is not None and (len(rows) != 1 or rows & {(), (0,)}):
            shapes = shapes_of(example)
            raise ValueError(
                f"trials must all have one row for each trial, but have shapes {shapes}."
            )
        params, rest = partition(model)
        if not jax.tree.leaves(params):
            raise ValueError(
                "The model has nothing to fit: all of its floats are frozen, or are a body's. "
                "Give those to fit as constrain(value) or Positive(value)."
            )
        return cls(loss, rest, floats_as_arrays(args), trials), firm(params)

    def model(self, params: PyTree) -> PyTree:
        return eqx.combine(params, self.rest)

    def within_bounds(self, params: PyTree) -> PyTree:
        return partition(project(self.model(params)))[0]

    def each(self, transform: Callable, params: PyTree, key: PRNGKeyArray | None) -> PyTree:
        """`transform(loss)(params)`, with a leading axis of trials."""

        @transform
        def one(
            params: PyTree, trial: tuple[PyTree, ...], key: PRNGKeyArray | None
        ) -> Float[Array, ""]:
            keyed = {} if key is None else {"key": key}
            value = self.loss(unwrap(self.model(params)), *trial, *self.args, **keyed)
            if jnp.shape(value):
                raise ValueError(
                    f"loss must return a scalar, but returned shape {jnp.shape(value)}."
                )
            return value

        if self.trials is None:
            return jax.tree.map(lambda x: x[None], one(params, (), key))
        trials = self.trials
        if isinstance(trials, Drawn):
            if key is None:
                raise ValueError("Drawn trials need key= in fit, or noisy=True in evolve.")
            key, own = jax.random.split(key)
            trials = trials.draw(own)
        keys = None if key is None else jax.random.split(key, len(jax.tree.leaves(trials)[0]))
        return jax.vmap(one, (None, 0, 0))(params, (trials,), keys)
