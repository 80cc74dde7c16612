"""`evolve`."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from systems import Leaky

import jaxneuro as jn

KEY = jax.random.key(0)
searches = pytest.mark.parametrize(
    "search", [jn.EvolutionStrategy(), jn.Annealing()], ids=lambda s: type(s).__name__
)


@searches
def test_it_descends_to_the_constrained_minimum(search):
    start = jn.constrain(
        [1.0, 1.0, 1.0, 1.0, 1.0], sign=1, fixed=[0, 0, 1, 0, 0], tie=[None, None, None, "a", "a"]
    )
    goal = jnp.array([2.0, -1.0, 5.0, 2.0, 4.0])
    x = jn.unwrap(
        jn.evolve(start, jn.squared_error, goal, steps=3000, key=KEY, search=search).model
    )
    np.testing.assert_allclose(x, [2, 0, 1, 3, 3], atol=0.05)
    assert (x[1] >= 0, x[2], x[3]) == (True, 1, x[4])


@searches
def test_nan_ranks_last(search):
    def loss(x):
        return jnp.where(x < 1, jnp.nan, x)  # the slope leads over the cliff

    result = jn.evolve(2.0, loss, steps=2000, key=KEY, search=search)
    assert result.ok
    assert 1 <= result.model < 1.2


def test_a_search_that_never_finds_a_finite_loss_says_so():
    with pytest.warns(RuntimeWarning, match="diverged"):
        assert not jn.evolve(1.0, lambda x: x * jnp.nan, steps=3, key=KEY).ok


def test_it_sweeps_with_trials_and_a_noisy_loss():
    def loss(system, level, key):
        final = jn.simulate(system, level, duration=1, dt=0.05).ys[-1]
        return (final - level * (1 - np.exp(-2)) + 0.01 * jax.random.normal(key)) ** 2

    def member(key):
        result = jn.evolve(
            Leaky(jn.Positive(2.0)),
            loss,
            steps=200,
            key=key,
            trials=jnp.array([1.0, 2.0]),
            noisy=True,
        )
        return jn.unwrap(result.model.tau)

    np.testing.assert_allclose(jn.sweep(member, 3).result, 0.5, rtol=0.03)
