"""`sweep`: labels, chunks, memory and failure."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from systems import Growth, Leaky, Network, Noisy, assert_close

import jaxneuro as jn


def test_a_grid_is_labelled_and_compiles_once_a_shape():
    traced = []

    def run(key, tau, level, duration):
        traced.append(duration)
        return jn.simulate(Leaky(tau), level, duration=duration, dt=0.01)

    grid = {"tau": [0.5, 1.0, 2.0], "level": [1, 3], "duration": [0.5, 1.0]}
    results = jn.sweep(run, [7, 3], grid, dims={"ys": "time", "ts": "time"})
    assert results.ys.dims == ("seed", "tau", "level", "duration", "time")
    assert results.seed.values.tolist() == [7, 3]
    assert results.ok.all()
    exact = results.level * (1 - np.exp(-results.ts / results.tau))
    assert abs(results.ys - exact).max() < 1e-4
    assert results.ys.sel(duration=0.5).isnull().sum("time").min() == 50
    assert len(traced) < 3 * 2 * 2
    assert results.state.sel(seed=3, tau=2.0, level=1, duration=0.5).item().time == 0.5


def training(key, learning_rate=0.05):
    """A whole run: a teacher of its own, two fits, and a test."""
    teacher = jax.random.uniform(key, minval=0.1, maxval=0.3)

    def response(system):
        return jn.simulate(system, 1.0, duration=0.5, dt=0.01).ys

    def loss(system, key):
        return jn.squared_error(
            response(system), response(Leaky(teacher)) + 1e-3 * jax.random.normal(key, (50,))
        )

    rough = jn.fit(Leaky(jn.Positive(1.0)), loss, steps=100, learning_rate=learning_rate, key=key)
    fine = jn.fit(rough.model, loss, steps=50, learning_rate=learning_rate / 10, key=key)
    return {
        "model": fine.model,
        "teacher": teacher,
        "tau": jn.unwrap(fine.model.tau),
        "fit": {"ok": fine.ok},
    }


def test_whole_training_runs_equal_single_ones_and_give_their_models():
    results = jn.sweep(training, 3, {"learning_rate": [0.05, 0.1]})
    alone = training(jax.random.key(2), 0.05)
    assert_close(results.model.sel(seed=2, learning_rate=0.05).item(), alone["model"], 1e-5)
    assert abs(results.tau / results.teacher - 1).sel(learning_rate=0.1).max() < 0.02


def test_a_batch_of_fits_inside_a_member():
    def member(key):
        goals = jax.random.normal(key, (2, 2))

        def passed(goal):
            return jn.fit(jnp.zeros(2), jn.squared_error, goal, steps=300, learning_rate=0.1).model

        def closed_over(goal):
            return jn.fit(
                jnp.zeros(2), lambda x: jn.squared_error(x, goal), steps=300, learning_rate=0.1
            ).model

        return {
            "goals": goals,
            "passed": jax.vmap(passed, 1, 1)(goals),
            "closed": jax.vmap(closed_over)(goals),
        }

    results = jn.sweep(member, 2)
    assert_close((results.passed.values, results.closed.values), (results.goals.values,) * 2, 1e-4)


def test_draws_depend_on_the_seed_alone():
    def run(key):
        return jn.simulate(Noisy(0.1), duration=0.2, dt=0.01, key=key).ys

    together = jn.sweep(run, 7).result
    assert_close(together.sel(seed=5).values, run(jax.random.key(5)), 1e-6)
    assert_close(
        jn.sweep(run, [6, 2, 5, 0, 1], chunk=2).result.values,
        together.sel(seed=[6, 2, 5, 0, 1]).values,
        1e-6,
    )


def test_one_diverging_member_is_flagged_and_harms_no_other():
    results = jn.sweep(
        lambda key, tau: jn.simulate(Growth(tau), duration=1, dt=0.01).ys[-1],
        1,
        {"tau": [2.0, 0.5, 3.0]},
    )
    assert results.ok.values.tolist() == [[True, False, True]]
    assert_close(results.result.values[0, ::2], np.array([2, 1.5]), 1e-3)


def test_trouble_in_a_fit_is_reported():
    with pytest.warns(RuntimeWarning, match="fit diverged in 1 of 2 members"):
        results = jn.sweep(
            lambda key, x: jn.fit(x, jnp.sqrt, steps=5, learning_rate=1.0), 1, {"x": [2.5, 99.0]}
        )
    assert results.ok.values.tolist() == [[False, True]]


def hungry(key):
    net = Network(jax.random.normal(key, (100, 100)) / 20)
    return jnp.sort(jn.simulate(net, duration=100, dt=0.1).ys, 0)[500].mean()


def test_a_sweep_ten_times_larger_than_memory_runs(monkeypatch):
    from jaxneuro.training.stages import Stages

    run, needs = Stages.run, []

    def watched(stages, inputs, members, *args):
        needs.append(stages.memory(members))
        return run(stages, inputs, members, *args)

    monkeypatch.setattr(Stages, "run", watched)
    roomy = jn.sweep(hungry, 40)
    memory = needs.pop() / 10
    assert_close(jn.sweep(hungry, 40, memory=memory).result.values, roomy.result.values, 1e-3)
    assert memory / 2 < max(needs) <= memory


def test_a_member_too_large_is_refused_at_once():
    with pytest.raises(
        ValueError,
        match=r"One member needs [\d,.]+ MiB, and a device has .* Make the model smaller",
    ):
        jn.sweep(lambda key: jnp.sort(jax.random.normal(key, (2**20, 2**18)))[0], 3)


def test_new_seeds_and_settings_compile_nothing(compilations):
    jn.sweep(training, [0, 1], {"learning_rate": [0.05]})
    compilations.clear()
    jn.sweep(training, [5, 9], {"learning_rate": [0.07]})
    assert not compilations


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((0,), "seeds must be a whole number"),
        (([1, 1],), "must all differ"),
        (([-1],), "seeds must be whole"),
        ((2, {"learning_rate": 0.1}), "must list the values of learning_rate"),
        ((2, {"learning_rate": []}), "at least one"),
        ((2, {"learning_rate": [0.1, -0.1]}), "learning_rate must be zero or more, but is -0.1"),
        ((2, {"learning_rate": [0.1, np.nan]}), "learning_rate must be .*NaN"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        jn.sweep(training, *arguments)


def test_a_failure_is_flagged_even_if_its_flag_is_dropped():
    def fitted(key, x):
        return jn.fit(jn.constrain(x), jnp.sqrt, steps=5, learning_rate=1.0).model

    def early(key, x):
        return jn.simulate(Growth(x / 5), duration=1, dt=0.01).ys[0]

    for member in (fitted, early, lambda key, x: 1 / (x - 2.5)):
        assert jn.sweep(member, 1, {"x": [2.5, 99.0]}).ok.values.tolist() == [[False, True]]


def test_a_fits_losses_run_over_step_unless_that_name_is_taken():
    def fitted(key, steps=3, step=0.25):
        start = jnp.ones(())
        return jn.fit(start, jnp.square, steps=steps, learning_rate=step, optimiser=optax.sgd)

    losses = jn.sweep(fitted, 1).losses
    assert losses.dims == ("seed", "step")
    np.testing.assert_allclose(losses.isel(step=2), [1 / 16])
    both = jn.sweep(lambda key: {"short": fitted(key), "long": fitted(key, 5)}, 1)
    assert dict(both.sizes) == {"seed": 1, "short_step": 3, "long_step": 5}
    assert jn.sweep(fitted, 1, {"step": [0.1, 0.2]}).losses.dims == ("seed", "step", "losses_0")
    assert jn.sweep(fitted, 1, dims={"losses": "epoch"}).losses.dims == ("seed", "epoch")
