"""An optimiser for losses that are steep in a few directions, and flat in those that matter."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float, PyTree

from ..core.matrices import eigh


class _Memory(NamedTuple):
    mean: Float[Array, " parameters"]
    recent: Float[Array, "memory parameters"]


def whitened(
    learning_rate: Any, *, memory: int = 64, momentum: float = 0.7, damping: float = 1e-5
) -> optax.GradientTransformationExtraArgs:
    """Adam with a whole matrix: the step is F^(-1/2) times the mean gradient.

    F is the mean outer product of the last `memory` gradients of single trials, as `fit` passes
    them with `trials=`. They show how behaviour depends on the parameters, so a step changes it
    about equally in every direction. No trial counts for more than twice the median, as one that
    passes near a point of no return has a gradient that is huge and means nothing. The cost is
    linear in the count of parameters.
    """

    def init(params: PyTree) -> _Memory:
        x = ravel_pytree(params)[0]
        return _Memory(jnp.zeros_like(x), jnp.zeros((memory, len(x)), x.dtype))

    def update(
        updates: PyTree, state: Any, params: PyTree = None, *, trials: PyTree = None, **_: Any
    ) -> tuple[PyTree, _Memory]:
        mean, unravel = ravel_pytree(updates)
        each = mean[None] if trials is None else jax.vmap(lambda g: ravel_pytree(g)[0])(trials)
        largest = jnp.abs(each).max(1)  # so that no square overflows
        sizes = largest * jnp.linalg.norm(
            each / jnp.where(largest > 0, largest, 1)[:, None], axis=1
        )
        typical = jnp.nan_to_num(jnp.nanmedian(jnp.where(sizes > 0, sizes, jnp.nan)), nan=1.0)
        each /= jnp.maximum(typical, sizes / 2)[:, None]
        mean = momentum * state.mean + (1 - momentum) * each.mean(0)
        recent = jnp.vstack([each, state.recent])[:memory]
        rows = recent / jnp.sqrt(jnp.maximum(jnp.any(recent != 0, 1).sum(), 1))
        # F = rows.T @ rows has the eigenvalues of this smaller matrix.
        powers, modes = eigh(rows @ rows.T)
        powers = jnp.abs(powers) + damping * powers[-1] + 1e-20
        step = modes @ (modes.T @ (rows @ mean) / powers**1.5) @ rows
        return unravel(step), _Memory(mean, recent)

    scaled = optax.scale_by_learning_rate(learning_rate)
    return optax.chain(optax.GradientTransformationExtraArgs(init, update), scaled)  # pyright: ignore[reportArgumentType]
