"""Optimising in coordinates that matter to the task, and not in raw weights."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float, PyTree

Coordinates = Callable[[PyTree], Float[Array, " coordinates"]]


def move_to(
    params: PyTree, coordinates: Coordinates, goal: Float[Array, " coordinates"], iterations: int
) -> PyTree:
    """Nearby parameters that have these coordinates, by damped Gauss-Newton steps."""
    start, unravel = ravel_pytree(params)

    def newton(_: Any, x: Array) -> Array:
        change = _inverse_jacobian(coordinates, unravel, x) @ (goal - coordinates(unravel(x)))
        return x + change / jnp.maximum(1, 3 * jnp.linalg.norm(change))

    return unravel(jax.lax.fori_loop(0, iterations, newton, start))


def in_coordinates(
    coordinates: Coordinates, inner: optax.GradientTransformation
) -> optax.GradientTransformation:
    """An optimiser that lets `inner` step in `coordinates(params)`, and moves the params to match.

    It suits a loss that depends on many parameters mainly through a few badly scaled functions of
    them. The coordinates should each be of order one.
    """

    def update(
        updates: PyTree, state: optax.OptState, params: PyTree = None
    ) -> tuple[PyTree, optax.OptState]:
        x, unravel = ravel_pytree(params)
        here = coordinates(params)
        pulled = ravel_pytree(updates)[0] @ _inverse_jacobian(coordinates, unravel, x)
        change, state = inner.update(pulled, state, here)
        goal = here + jnp.asarray(change)
        return optax.tree.sub(move_to(params, coordinates, goal, 3), params), state

    return optax.GradientTransformation(lambda params: inner.init(coordinates(params)), update)


def _inverse_jacobian(
    coordinates: Coordinates, unravel: Callable, x: Array
) -> Float[Array, "params coordinates"]:
    return jnp.linalg.pinv(jax.jacrev(lambda x: coordinates(unravel(x)))(x))
