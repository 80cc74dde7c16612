"""Train a closed loop for what it does."""

from collections.abc import Callable, Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from ..core.checks import require_count, require_positive, require_shape
from ..core.constraints import unwrap
from .evolve import AbstractSearch, evolve
from .fit import FitResult, Optimiser, fit
from .objective import Drawn
from .whitening import whitened

Draw = Float[Array, "3"]


def draws(count: int, key: PRNGKeyArray) -> Float[Array, "count 3"]:
    """Random points that cover the unit cube evenly. The first coordinate is evenly spaced."""
    strides = np.array([1 / count, 0.7548776662, 0.5698402910])
    return (jax.random.uniform(key, (3,)) + np.arange(count)[:, None] * strides % 1) % 1


def fit_behaviour(
    model: PyTree,
    loss: Callable[..., Any],
    *,
    key: PRNGKeyArray,
    horizons: Sequence[float] = (100.0, 300.0),
    steps: int | Sequence[int] = (300, 150),
    pairs: int = 4,
    learning_rate: float = 0.03,
    optimiser: Optimiser = whitened,
    search: AbstractSearch | None = None,
) -> FitResult[Any]:
    """Lower `loss(model, draw, duration, key)` over a growing horizon, from new starts each step.

    Args:
        model: a closed loop; or a list of them, of which the first horizon trains all, and the
            others the one that then does best over the last horizon.
        loss: of one run, such as an `Assay`. `draw` is three numbers from 0 to 1 to place it by.
        horizons: the durations of the runs, in seconds, for one stage after another. Short runs
            give gradients that mean something, and long ones reward what lasts.
        steps: one count for all stages, or one for each.
        key: for the starts and for noise.
        pairs: of runs in each step, whose draws differ by a half in the first number. A pair that
            diverges is left out.
        learning_rate: of the first stage. It falls within a stage, and halves between them.
        optimiser: as for `fit`.
        search: an `EvolutionStrategy` or `Annealing`, in place of gradients.
    """
    require_count("pairs", pairs)
    require_count("The number of horizons", len(horizons))
    require_positive("horizons", horizons)
    require_shape("steps", steps, (len(horizons),))
    counts = np.broadcast_to(steps, len(horizons)).tolist()

    def stage(model: PyTree, number: int, key: PRNGKeyArray) -> FitResult[Any]:
        def trial(model: PyTree, draw: Draw, key: PRNGKeyArray) -> Array:
            # What merely favours one heading cancels between opposite ones.
            pair = jnp.stack([draw.at[0].set((draw[0] + half) / 2) for half in (0, 1)])
            return jax.vmap(lambda draw: loss(model, draw, horizons[number], key))(pair).mean()

        drawn = Drawn(lambda key: draws(pairs, key))
        given: dict[str, Any] = {"steps": counts[number], "trials": drawn, "key": key}
        if search is not None:
            return evolve(model, trial, search=search, noisy=True, **given)
        rate = optax.cosine_decay_schedule(learning_rate / 2**number, counts[number], 0.1)
        return fit(model, trial, learning_rate=rate, optimiser=optimiser, **given)

    def rating(model: PyTree) -> Array:
        runs = jax.vmap(lambda draw, key: loss(unwrap(model), draw, horizons[-1], key))
        return runs(draws(2 * pairs, key), jax.random.split(key, 2 * pairs)).mean()

    keys, results = jax.random.split(key, len(horizons)), []
    if isinstance(model, list):
        starts = jax.tree.map(lambda *x: jnp.stack(x), *model)
        each = eqx.filter_vmap(lambda m, k: stage(m, 0, k))(
            starts, jax.random.split(keys[0], len(model))
        )
        best = jnp.nan_to_num(eqx.filter_vmap(rating)(each.model), nan=jnp.inf).argmin()
        results.append(jax.tree.map(lambda x: x[best], each))
    for number in range(len(results), len(horizons)):
        results.append(stage(results[-1].model if results else model, number, keys[number]))
    return FitResult(
        results[-1].model,
        jnp.concatenate([r.losses for r in results]),
        jnp.stack([r.ok for r in results]).all(),
        jnp.stack([r.exploded for r in results]).any(),
        jnp.stack([r.dropped for r in results]).sum(),
    )
