"""Constraints, and `fit`."""

import warnings

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from hypothesis import given, strategies as st
from systems import Growth, Leaky, Network, assert_close

import jaxneuro as jn


def distance(model, goal):
    return sum(jnp.sum((x - goal) ** 2) for x in jax.tree.leaves(model))


@given(st.integers(0, 2**31), st.sampled_from([-5.0, 5.0]), st.integers(1, 3))
def test_constraints_survive_adamw_exactly(seed, goal, steps):
    rng = np.random.default_rng(seed)
    sign, value = rng.integers(-1, 2, 12), rng.uniform(0.1, 1, 12).astype(np.float32)
    value, fixed, mask = np.where(sign, sign, 1) * value, rng.random(12) < 0.3, rng.random(12) < 0.7
    model = {
        "w": jn.constrain(value, sign=sign, fixed=fixed, mask=mask.astype(float), upper=1.5),
        "tied": jn.constrain(value[:4], tie=["a", "b", "a", None]),
        "masked": jn.Masked(jnp.asarray(value), mask.astype(float)),
        "frozen": jn.Frozen(jnp.asarray(value)),
    }
    fitted = jn.unwrap(jn.fit(model, distance, goal, steps=steps, optimiser=ADAMW).model)
    np.testing.assert_array_equal(fitted["frozen"], value)
    np.testing.assert_array_equal(fitted["w"][fixed & mask], value[fixed & mask])
    assert not fitted["w"][~mask].any()
    assert not fitted["masked"][~mask].any()
    assert (fitted["w"] * sign >= 0).all()
    assert (fitted["w"] <= 1.5).all()
    assert (fitted["w"] != value)[mask & ~fixed].all()
    assert fitted["tied"][0] == fitted["tied"][2] != fitted["tied"][1]


ADAMW = optax.adamw(0.7, weight_decay=0.5)


def test_a_circuits_constraints_survive_training():
    circuit = jn.GradedCircuit(
        "ABC",
        jn.Chemical("A", ["B", "C"], ([1.0, 2.0], 0.5), tau=(0.01, 0.1), sign=1, tie="pair"),
        jn.Chemical("B", "C", 0.3, fixed=True),
        jn.Electrical("B", "C", 0.1),
    )

    def loss(circuit):
        return jn.simulate(circuit, {"A": 10.0}, duration=0.1, dt=0.01).ys[:, 1:].sum()

    fitted = jn.fit(circuit, loss, steps=10, optimiser=ADAMW).model
    expected = np.zeros((2, 3, 3), np.float32)
    expected[0, 1, 2] = 0.3
    np.testing.assert_array_equal(fitted.weights(), expected)
    assert eqx.tree_equal(fitted.tau, circuit.tau)
    assert jn.unwrap(fitted.electrical.weight) >= 0


def test_transforms_round_trip_over_twelve_decades():
    values = np.logspace(-6, 6, 25)
    for wrapped in (jn.Positive(values), jn.constrain(values, sign=1)):
        np.testing.assert_allclose(jn.unwrap(wrapped), values, rtol=2e-6)


def test_a_value_can_start_on_a_bound_and_return_from_one():
    pressed = jn.fit(
        jn.constrain(0.0, lower=0, upper=0.7), distance, 5.0, steps=100, learning_rate=0.1
    ).model
    assert jn.unwrap(pressed) == np.float32(0.7)
    assert jn.unwrap(
        jn.fit(pressed, distance, 0.5, steps=1, learning_rate=0.1).model
    ) == pytest.approx(0.6, abs=1e-5)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: jn.Positive(0.0), "must be positive"),
        (lambda: jn.constrain([1.0, 2.0], fixed=True, tie="x"), "tied as 'x' cannot be equal"),
        (lambda: jn.constrain(1.0, lower=2, upper=1), "lower must be at most upper"),
        (lambda: jn.constrain([1.0, 2.0], mask=[0.5, 1]), "mask must be true or false"),
        (lambda: jn.constrain([1.0, 2.0], sign=[1, 1, 1]), r"sign has shape \(3,\)"),
        (lambda: jn.fit(jn.Frozen(jnp.ones(2)), distance, 0.0, steps=1), "nothing to fit"),
        (lambda: jn.fit(jnp.ones(2), jnp.square, steps=1), "must return a scalar"),
        (lambda: jn.fit(jnp.ones(2), jnp.sum, steps=0), "steps must be a whole number"),
        (lambda: jn.fit(jnp.ones(2), jnp.sum, steps=1, learning_rate=-1), "learning_rate must be"),
        (
            lambda: jn.fit(jnp.ones(2), distance, steps=1, trials=(np.ones(2), np.ones(3))),
            "one row for each trial",
        ),
        (
            lambda: jn.squared_error(jnp.ones((3, 1)), np.ones(3)),
            r"shape \(3, 1\), but the target \(3,\)",
        ),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def response(system):
    return jn.simulate(system, jn.Pulse(0.1, 0.5), duration=1, dt=0.01).ys


def trace_error(system, target):
    return jn.squared_error(response(system), target)


def test_a_time_constant_is_recovered_through_blanks():
    target = np.array(response(Leaky(0.2)))
    target[::3] = np.nan
    result = jn.fit(Leaky(jn.Positive(0.05)), trace_error, target, steps=300, learning_rate=0.05)
    assert jn.unwrap(result.model.tau) == pytest.approx(0.2, rel=1e-3)
    assert result.ok
    assert not result.exploded


def test_blanks_change_neither_loss_nor_gradient():
    x, target = jnp.array([1.0, 2.0, 3.0]), np.array([0.5, np.nan, 4.0])
    assert_close(
        jax.value_and_grad(jn.squared_error)(x, target), (0.625, np.array([0.5, 0, -1])), 1e-7
    )


def test_fit_equals_a_plain_optax_loop():
    target, adam, model = response(Leaky(0.2)), optax.adam(0.01), Leaky(jnp.asarray(0.1))
    result, state = jn.fit(model, trace_error, target, steps=20, optimiser=adam), adam.init(model)
    for _ in range(20):
        updates, state = adam.update(jax.grad(trace_error)(model, target), state)
        model = optax.apply_updates(model, updates)
    assert_close(result.model, model, 1e-5)


def test_new_values_compile_nothing(compilations):
    def run(value):
        jn.fit(Leaky(value), trace_error, np.full(100, value), steps=50, learning_rate=value / 100)

    run(0.1)
    compilations.clear()
    run(0.3)
    assert not compilations


def final_growth(system, start=1.0):
    return (jn.simulate(system, duration=1, dt=0.01, state=start).ys[-1] - 1.5) ** 2


CLIPPED = optax.chain(optax.clip_by_global_norm(1.0), optax.sgd(0.1))


def test_a_diverging_member_is_flagged_and_harms_no_other():
    def train(tau):
        return jn.fit(Growth(tau), final_growth, steps=20, optimiser=CLIPPED)

    batch = jax.vmap(train)(jnp.array([2.0, 0.5, 4.0]))
    assert batch.ok.tolist() == [True, False, True]
    assert_close(batch.model.tau, np.array([train(2.0).model.tau, 0.5, train(4.0).model.tau]), 1e-6)


def test_a_diverging_trial_is_masked_before_the_sum():
    def train(starts):
        return jn.fit(
            Growth(2.0), final_growth, steps=20, optimiser=CLIPPED, trials=jnp.array(starts)
        )

    with pytest.warns(RuntimeWarning, match="left out of a step 20 times"):
        masked = train([1.0, 50.0, 0.8])
    assert masked.ok
    assert_close(masked.model, train([1.0, 0.8]).model, 1e-6)


def test_a_fit_that_diverges_keeps_its_last_finite_model():
    with pytest.warns(RuntimeWarning, match="fit diverged: .* at step 3"):
        result = jn.fit(jnp.asarray(2.5), jnp.sqrt, steps=10, learning_rate=1.0)
    assert not result.ok
    assert jnp.sqrt(result.model) == result.losses[2]


def test_an_exploding_gradient_is_noticed_and_truncation_cures_it():
    def loss(net, truncate):
        return jnp.mean(jn.simulate(net, duration=150, dt=0.1, truncate=truncate).ys ** 2)

    chaotic = Network.random(200, gain=3.0)
    with pytest.warns(RuntimeWarning, match="gradient exploded.*truncate="):
        assert jn.fit(chaotic, loss, None, steps=1).exploded
    with warnings.catch_warnings(action="error"):
        losses = jn.fit(chaotic, lambda net: loss(net, 3.0), steps=10, learning_rate=3e-3).losses
    assert losses[-1] < 0.8 * losses[0]


def test_every_step_and_trial_gets_its_own_key():
    def loss(x, _, key):
        return 0 * x + jax.random.normal(key)

    losses = jn.fit(0.0, loss, steps=2000, trials=jnp.arange(4), key=jax.random.key(0)).losses
    assert losses.std() == pytest.approx(0.5, rel=0.05)


def test_stepping_in_coordinates_undoes_bad_scaling():
    def coordinates(x):
        return jnp.array([1e3 * (x[0] + x[1]), x[2] * x[1]])

    def loss(x):
        return jnp.sum((coordinates(x) - 2) ** 2)

    optimiser = jn.in_coordinates(coordinates, optax.sgd(0.1))
    losses = jn.fit(jnp.array([-1.0, 1.0, 1.0]), loss, steps=10, optimiser=optimiser).losses
    np.testing.assert_allclose(losses, 5 * 0.64 ** np.arange(10), rtol=0.01)


def test_long_work_shows_a_bar(capfd):
    def slow(x):
        return jax.lax.fori_loop(0, 20_000, lambda _, x: jnp.sin(x), x).sum()

    steps = 8
    while "fit:" not in capfd.readouterr().err:
        assert steps < 10**6
        jn.fit(jnp.ones(8), slow, steps=(steps := steps * 4))


def test_functions_are_known_by_what_they_compute(compilations):
    """A notebook changes a variable that a function reads, or makes an equal function anew."""
    goal = {}

    def loss(x):
        return jnp.sum((x - goal["number"] - goal["array"]) ** 2)

    def drive(t):
        return goal["number"] + goal["array"][0] + 0 * t

    def member(key):
        return jn.fit(0.0, loss, steps=1).losses[0] ** 0.5 / 3

    def results(loss, drive, member):
        return [
            jn.fit(0.0, loss, steps=1, optimiser=optax.sgd(0.1)).losses[0] ** 0.5 / 3,
            jn.simulate(Leaky(0.1), drive, duration=2, dt=0.1).ys[-1],
            jn.sweep(member, 1).result.item(),
        ]

    for number, array in ((1.0, 1.0), (2.0, 1.0), (2.0, 5.0)):
        goal.update(number=number, array=np.full(9, array, np.float32))
        assert_close(results(loss, drive, member), [number + array] * 3, 1e-5)
    compilations.clear()
    results(lambda x: loss(x), lambda t: drive(t), lambda key: member(key))
    assert not compilations


@pytest.mark.parametrize("kind", ["jvp", "vjp"])
def test_custom_derivatives_are_known_by_what_they_compute(kind, compilations):
    def first_step(slope):
        if kind == "jvp":
            same = jax.custom_jvp(lambda x: x)
            same.defjvp(lambda x, t: (same(*x), slope * t[0]))
        else:
            same = jax.custom_vjp(lambda x: x)
            same.defvjp(lambda x: (x, None), lambda _, bar: (slope * bar,))
        options = {"steps": 2, "optimiser": optax.sgd(0.1)}
        return jn.fit(1.0, lambda x: jax.nn.relu(same(x)), **options).losses[1]

    assert [first_step(2.0), first_step(3.0)] == pytest.approx([0.8, 0.7])
    compilations.clear()
    assert first_step(2.0) == pytest.approx(0.8)
    assert not compilations


def test_starting_at_the_minimum_is_no_explosion():
    assert not jn.fit(1.0, distance, 1.0 + 2e-7, steps=1).exploded
