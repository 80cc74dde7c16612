"""Rate networks' architectures, and the ways to train them."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, strategies as st
from systems import assert_close
from test_learn import ridge, sines

import jaxneuro as jn

KEY = jax.random.key(0)
pytestmark = pytest.mark.filterwarnings("ignore:.*not learned")


def states(system, drive=None, **options):
    return np.asarray(jn.simulate(jn.Watched(system), drive, dt=1e-3, **options).ys, float)


@given(st.integers(0, 99), st.sampled_from([0.0, 0.1, 0.5, 1.0]))
def test_a_fan_in_is_its_matrix(seed, density):
    random = np.random.default_rng(seed)
    matrix, x = (
        random.normal(size=(6, 6)) * (random.random((6, 6)) < density),
        random.normal(size=6),
    )
    fan = jn.FanIn.of(matrix)
    np.testing.assert_allclose(fan.matrix(), matrix, atol=1e-6)
    np.testing.assert_allclose(fan(jnp.asarray(x)), x @ matrix, atol=1e-5)


@pytest.mark.parametrize("density", [0.1, 0.83])
def test_a_sparse_network_has_the_gain_as_its_radius_and_runs_as_its_matrix_does(density):
    net = jn.RateNetwork.random(300, density=density, gain=1.3, sparse=True, key=KEY)
    matrix = np.asarray(net.matrix())
    assert set((matrix != 0).sum(0)) == {round(300 * density)}
    assert (matrix != 0).mean(1).std() < 1.3 * (density * (1 - density) / 300) ** 0.5
    assert np.abs(np.linalg.eigvals(matrix)).max() == pytest.approx(1.3, rel=0.1)
    dense = eqx.tree_at(lambda n: n.recurrent, net, matrix)
    assert_close(states(net, duration=0.1), states(dense, duration=0.1), 1e-4)


def test_a_sweep_over_density_makes_the_networks_that_single_calls_do():
    def column(key, density):
        return {"weights": jn.RateNetwork.random(701, density=density, key=key).matrix()[:, 0]}

    swept = jn.sweep(column, 1, {"density": [0.01, 0.5]}).weights.values[0]
    np.testing.assert_allclose(swept, [column(KEY, x)["weights"] for x in (0.01, 0.5)], atol=1e-6)


def by_hand(net, target, own_error):
    """Textbook RLS for the readout and each plastic unit, on every second step."""
    fixed = np.asarray(net.matrix() - net.plastic.matrix(), float)
    sources, first = np.asarray(net.plastic.source).T, net.plastic.first
    taps = np.arange(len(fixed)) if net.taps is None else np.asarray(net.taps)
    x, w = np.asarray(net.initial_state(), float), np.asarray(net.readout, float)
    learned, p = np.array(net.plastic.matrix(), float), {}

    def gain(name, r):
        k = p.setdefault(name, np.eye(len(r))) @ r
        p[name] -= np.outer(k, k) / (1 + r @ k)
        return k / (1 + r @ k)

    for step, wanted in enumerate(target):
        x = x + 0.1 * (np.tanh(x) @ (fixed + learned) - x)
        r = np.tanh(x)
        if step % 2:
            error = (r[first : first + len(sources)] if own_error else r[taps] @ w) - wanted
            w = w if own_error else w - np.outer(gain("readout", r[taps]), error)
            for i, source in enumerate(sources):
                learned[source, first + i] -= gain(i, r[source]) * error[i % len(error)]
    return w, learned


@pytest.mark.parametrize("kind", ["recurrent", "feedback network", "own rates"])
def test_each_plastic_unit_has_its_own_rls(kind):
    options = {"density": 0.4, "outputs": 2, "feedback": 0, "key": KEY}
    net, target = jn.RateNetwork.random(20, plastic=7, **options), sines(61, 2)
    if kind == "feedback network":
        generator = jn.RateNetwork.random(20, sparse=True, taps=9, **options)
        net = generator.with_feedback_network(4, sampling=0.3, key=KEY)
    if kind == "own rates":
        target = 0.5 * sines(61, 7)
        model = jn.learn(net, jn.OwnRates(jn.RLS()), target, dt=1e-3, every=2).model
    else:
        model = jn.force(net, target, dt=1e-3).model
    readout, learned = by_hand(net, target, kind == "own rates")
    np.testing.assert_allclose(model.readout, readout, atol=2e-5)
    np.testing.assert_allclose(model.plastic.matrix(), learned, atol=2e-5)


def test_altered_feedback_is_late_and_distorted():
    one = jn.RateNetwork(*jnp.array([[[0.0]], [[2.0]], [[0.5]]]), start=jnp.array([1.0]))
    late = jn.AlteredFeedback(one, distortion=jn.Folded(), delay=0.003, dt=1e-3)
    x, zs = 1.0, [0.0] * 4
    for _ in range(20):
        x += 0.1 * (2 * 1.3 * np.tanh(np.sin(np.pi * (zs[-4] + zs[-3]) / 2)) - x)
        zs.append(0.5 * np.tanh(x))
    np.testing.assert_allclose(jn.simulate(late, duration=0.02, dt=1e-3).ys[:, 0], zs[4:], 1e-5)


def test_noise_has_the_stated_size():
    net = jn.RateNetwork.random(200, gain=0.0, feedback=0, noise=0.3, key=KEY)
    euler = (1 - 0.1 / 2) ** -0.5
    assert states(net, duration=1, key=KEY)[100:].std() == pytest.approx(0.3 / 2**0.5 * euler, 0.02)


def test_a_full_force_student_makes_the_target_and_the_teachers_currents_without_feedback():
    teacher, cycle = jn.RateNetwork.random(100, density=1.0, outputs=2, key=KEY), np.arange(1, 201)
    cycle = 1.5 * np.sin(np.outer(cycle, [1, 2]) * np.pi / 100)
    first = jn.full_force(teacher, cycle, dt=1e-3, repeats=20)
    result = jn.full_force(
        teacher, cycle, dt=1e-3, repeats=20, student=first.model, state=first.state
    )
    x = states(result.model, duration=1.0, state=result.state)[-200:]
    assert result.model.feedback is None
    assert jn.relative_error(np.tanh(x) @ result.model.readout, cycle) < 0.05
    taught = np.tanh(x) @ teacher.matrix() + cycle @ teacher.feedback
    assert jn.relative_error(np.tanh(x) @ result.model.matrix(), taught) < 0.05


def test_innate_training_makes_noisy_trials_coincide():
    options = {"density": 0.2, "gain": 2.0, "inputs": 1, "feedback": 0, "noise": 0.03}
    net, pulse = jn.RateNetwork.random(150, plastic=100, key=KEY, **options), jn.Pulse(0, 0.05, 9.0)
    tamed = jn.innate(net, pulse, duration=0.5, dt=1e-3, warm_up=0.05, repeats=15, key=KEY).model

    def apart(net):
        ends = [states(net, pulse, duration=0.5, key=jax.random.key(seed))[-1] for seed in range(6)]
        return np.tanh(ends).std(0).mean()

    assert apart(tamed) < apart(net) / 3


def test_backprop_through_time_trains_a_sparse_network():
    net, target = jn.RateNetwork.random(40, density=0.25, sparse=True, key=KEY), sines(150)

    def loss(net):
        return jn.squared_error(jn.simulate(net, duration=0.15, dt=1e-3).ys, target)

    result = jn.fit(net, loss, steps=150, learning_rate=0.01)
    assert result.losses[-1] < 0.02 * result.losses[0]
    assert np.array_equal(result.model.matrix() != 0, net.matrix() != 0)
    assert not np.allclose(result.model.matrix(), net.matrix())


def test_a_liquids_readout_is_the_ridge_regression_on_its_final_rates():
    random = np.random.default_rng(0)
    sequences = [random.normal(size=(n, 2)) + 5 for n in random.choice([6, 9], 12)]
    labels = list("cab") * 4
    liquid = jn.liquid_state(sequences, labels, dt=0.01, units=20, alpha=1e-3, key=KEY)
    watched = jn.Watched(liquid.network, jn.RateNetwork.rates)
    runs = (
        jn.simulate(watched, liquid.drive(x), duration=len(x) / 100, dt=0.01) for x in sequences
    )
    rates = np.array([run.ys[-1] for run in runs], float)
    expected = rates @ ridge(rates, np.eye(3)[[2, 0, 1] * 4], 1e-3)
    assert_close(np.asarray(liquid.scores(sequences)), expected, 1e-3)
    assert liquid.predict(sequences).tolist() == labels
    with pytest.raises(ValueError, match="must have 2 channels"):
        liquid.predict([np.ones((4, 3))])


@pytest.mark.parametrize(
    "train",
    [
        lambda key: jn.force(jn.RateNetwork.random(32, key=key), sines(9), dt=1e-3, forgetting=0.9),
        lambda key: jn.force(jn.RateNetwork.random(32, plastic=8, key=key), sines(9), dt=1e-3),
    ],
)
def test_a_batch_of_learners_lowers_for_cuda_at_full_precision(train):
    traced = jax.jit(jax.vmap(lambda key: train(key).ys)).trace(jax.random.split(KEY, 3))
    dots = [
        x
        for x in traced.lower(lowering_platforms=("cuda",)).as_text().split("\n")
        if "dot_gen" in x
    ]
    assert dots
    assert all("HIGHEST" in dot for dot in dots)
