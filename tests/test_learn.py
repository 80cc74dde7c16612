"""`learn` and `force`."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from systems import assert_close

import jaxneuro as jn

KEY = jax.random.key(0)
pytestmark = pytest.mark.filterwarnings("ignore:.*not learned")


def sines(steps, outputs=1):
    return np.sin(np.arange(1, steps + 1)[:, None] / (20 + 7 * np.arange(outputs)))


def test_three_steps_worked_by_hand():
    net = jn.RateNetwork(
        jnp.array([[0.5]]), jnp.array([[2.0]]), jnp.array([[0.25]]), start=jnp.array([1.0])
    )
    result = jn.force(net, [[1.0], [2.0], [3.0]], dt=1e-3, alpha=2.0, every=1)
    x, w, p, outputs = 1.0, 0.25, 1 / 2.0, []
    z = w * np.tanh(x)
    for target in (1.0, 2.0, 3.0):
        x += 0.1 * (-x + 0.5 * np.tanh(x) + 2.0 * z)
        r = np.tanh(x)
        outputs.append(z := w * r)  # read, and fed back, before the update
        p /= 1 + p * r * r
        w -= (z - target) * p * r
    assert_close((result.ys[:, 0], result.model.readout[0, 0]), (np.array(outputs), w), 1e-6)


def test_force_follows_the_authors_algorithm():
    net, target = jn.RateNetwork.random(60, density=0.3, key=KEY), sines(301)
    plain = jax.tree.map(lambda x: np.asarray(x, float), jn.unwrap(net))
    x, w, p, z, outputs = plain.start, np.zeros(60), np.eye(60), 0.0, []
    for step, (f,) in enumerate(target, 1):
        x = x + 0.1 * (-x + np.tanh(x) @ plain.recurrent + plain.feedback[0] * z)
        r = np.tanh(x)
        outputs.append(z := w @ r)
        if step % 2 == 0:
            k = p @ r
            p, w = p - np.outer(k, k) / (1 + r @ k), w - (z - f) * k / (1 + r @ k)
    result = jn.force(net, target, dt=1e-3)
    assert_close((result.ys[:, 0], result.model.readout[:, 0]), (np.array(outputs), w), 1e-4)


def open_loop(units=100):
    """A network without feedback, its drive, a target, and the rates that the drive gives."""
    net = jn.RateNetwork.random(units, gain=0.9, inputs=2, outputs=2, feedback=0, key=KEY)
    drive = jn.Samples(sines(1000, 2), 1e-3)
    rates = jn.simulate(jn.Watched(net, jn.RateNetwork.rates), drive, duration=1, dt=1e-3).ys
    return net, drive, sines(1000, 2) ** 3, np.asarray(rates, float)


def ridge(rates, target, alpha):
    return np.linalg.solve(rates.T @ rates + alpha * np.eye(rates.shape[1]), rates.T @ target)


@pytest.mark.parametrize("alpha", [1e-6, 1e-2, 3.0, 100.0])
def test_rls_predicts_as_ridge_regression_does(alpha):
    net, drive, target, rates = open_loop()
    learned = jn.force(net, target, drive, dt=1e-3, alpha=alpha, every=1).model.readout
    assert_close(rates @ learned, rates @ ridge(rates, target, alpha), 1e-3)


def test_each_output_learns_only_from_its_own_unmasked_updates_after_the_warm_up():
    net, drive, target, rates = open_loop()
    mask = np.random.default_rng(0).random(target.shape) < 0.5
    blanked = np.where(mask, target, np.nan)
    result = jn.force(net, blanked, drive, dt=1e-3, every=3, mask=mask, warm_up=0.1)
    for column, kept in enumerate(mask.T):
        rows = [row for row in range(2, 1000, 3) if kept[row] and row >= 100]
        expected = ridge(rates[rows], target[rows, column], 1.0)
        assert_close(np.asarray(result.model.readout[:, column]), expected, 1e-3)


def test_forgetting_follows_a_change_as_weighted_least_squares_does():
    net, drive, target, rates = open_loop(30)
    target[500:] *= -1
    weights = 0.98 ** (np.arange(1000)[::-1, None] / 2)
    expected = rates[-50:] @ ridge(rates * weights, target * weights, 1e-3)
    options = {"dt": 1e-3, "alpha": 1e-3, "every": 1}
    forgetful, plain = (jn.force(net, target, drive, forgetting=x, **options) for x in (0.98, 1.0))
    near, far = (np.abs(rates[-50:] @ x.model.readout - expected).max() for x in (forgetful, plain))
    assert near < far / 10
    state = jn.force(net, target, drive, forgetting=0.98, **options | {"alpha": 2.0}).state
    factor, seen = np.asarray(state.learning.memory.factor, float), weights * rates
    prior = np.linalg.eigvalsh(np.linalg.inv(factor.T @ factor) - seen.T @ seen)
    assert 2 / 5 < prior.min() < prior.max() < 2.001


@pytest.mark.parametrize("level", [0.0, 1e-3, 1.0])
def test_with_forgetting_a_million_silent_or_constant_steps_keep_p_bounded(level):
    net = jn.RateNetwork.random(4, gain=0.0, inputs=1, feedback=0, key=KEY)
    options = {"alpha": 2.0, "forgetting": 0.999, "every": 1, "save_every": 1000}
    result = jn.force(net, np.zeros(1000), level, dt=1e-3, repeats=1000, **options)
    assert result.ok
    assert np.linalg.norm(result.state.learning.memory.factor, 2) ** 2 < 5 / 2.0


def test_trials_start_afresh_and_repeats_go_through_the_drive_again():
    net, drive, target, _ = open_loop()
    net = eqx.tree_at(lambda n: n.readout, net, jnp.ones((100, 2)))
    starts, options = jax.random.normal(KEY, (2, 100)), {"trials": [300, 700], "repeats": 2}
    result = jn.learn(net, jn.Delta(0.0), target, drive, dt=1e-3, starts=starts, **options)
    alone = [
        jn.simulate(net, drive, duration=duration, dt=1e-3, start=start, state=x).ys
        for x, start, duration in zip(starts, (0, 0.3), (0.3, 0.7))
    ]
    assert_close(result.ys, jnp.vstack(alone * 2), 1e-5)


@pytest.mark.parametrize("mix", [0.25, 1.0])
def test_a_mix_feeds_back_that_share_of_the_target_across_a_split(mix):
    net, target = jn.RateNetwork.random(30, density=0.3, key=KEY), sines(101)
    matrix, feedback = np.asarray(net.matrix(), float), np.asarray(net.feedback[0], float)
    x, w, fed, seen = np.asarray(net.initial_state(), float), np.zeros(30), 0.0, []
    for (wanted,) in target:
        x = x + 0.1 * (np.tanh(x) @ matrix + feedback * fed - x)
        seen.append(np.tanh(x))
        fed = mix * wanted + (1 - mix) * w @ seen[-1]
        w = ridge(np.array(seen), target[: len(seen), 0], 1.0)
    first = jn.echo_state(net, target[:50], dt=1e-3, mix=mix)
    second = jn.echo_state(first.model, target[50:], dt=1e-3, mix=mix, state=first.state)
    assert_close((np.asarray(second.model.readout[:, 0]), np.asarray(second.state.y)), (w, x), 1e-4)


def test_the_adaptive_rate_follows_its_equation():
    net = jn.RateNetwork.random(5, feedback=0, key=KEY)
    result = jn.learn(net, jn.Delta(1e-9, tau=0.01), np.full(20, 4.0), dt=1e-3)
    assert result.state.learning.memory.item() == pytest.approx(1e-9 * np.exp(2 * 8), rel=0.01)


class Accumulate(jn.AbstractRule):
    def plastic(self, system):
        return system.weights

    def update(self, memory, system, moment):
        return system.weights + moment.interval * moment.drive, memory


def test_a_users_rule_needs_no_target_and_updates_only_within_the_run():
    options = {"duration": 0.099, "dt": 1e-3, "every": 3, "save_every": 11, "key": KEY}
    result = jn.learn(NOISY, Accumulate(), None, 2.0, **options)
    assert_close(result.model.weights, NOISY.weights + 2 * 0.099, 1e-5)
    assert (result.ys.shape, result.error) == ((9, 1), None)


def test_a_run_that_has_not_learned_says_so():
    def train(key, gain):
        return jn.force(jn.RateNetwork.random(200, gain=gain, key=key), 2 * sines(5000), dt=1e-3)

    with pytest.warns(UserWarning, match="2 of 4 runs have not learned"):
        results = jn.sweep(train, 2, {"gain": [1.2, 4.0]})
    assert (results.error.sel(gain=1.2) < 0.05).all()
    with pytest.warns(UserWarning, match="This run has not learned"):
        failed = train(KEY, 4.0)
    assert (failed.ok, failed.learned) == (True, False)


class NoisyNetwork(jn.AbstractSystem):
    """A user's own class, with noise and a delayed feedback."""

    weights: jax.Array
    readout: jax.Array

    def initial_state(self):
        return jnp.linspace(-1, 1, 20), jn.DelayLine(jnp.zeros(1), delay=0.005, dt=1e-3)

    def vector_field(self, t, state, drive):
        x, line = state
        return (
            self.weights @ jnp.tanh(x) + line.read() + self.observe(t, state, drive) + drive - x
        ) / 0.01, None

    def noise(self, t, state, drive):
        return 1.0, None

    def update(self, t, state, drive, dt, key):
        return state[0], state[1].push(self.observe(t, state, drive), dt)

    def features(self, state):
        return jnp.tanh(state[0])

    def observe(self, t, state, drive):
        return self.features(state) @ self.readout


NOISY = NoisyNetwork(0.2 * jax.random.normal(KEY, (20, 20)), jnp.full((20, 1), 0.01))


def test_learning_at_zero_gain_equals_a_free_run():
    learned = jn.learn(NOISY, jn.Delta(0.0), sines(100), jn.Pulse(0.02, 0.05), dt=1e-3, key=KEY)
    free = jn.simulate(NOISY, jn.Pulse(0.02, 0.05), duration=0.1, dt=1e-3, key=KEY)
    assert_close((learned.ts, learned.ys, learned.state.y), (free.ts, free.ys, free.state.y), 1e-5)


@pytest.mark.parametrize("split", [100, 101])
def test_two_halves_equal_one_whole_with_noise_delays_and_learning(split, tmp_path):
    target, drive = sines(201), jn.Pulse(0.05, 0.15)
    whole = jn.force(NOISY, target, drive, dt=1e-3, key=KEY)
    first = jn.force(NOISY, target[:split], drive, dt=1e-3, key=KEY)
    jn.save(tmp_path / "state", first.state)
    second = jn.force(
        first.model, target[split:], drive, dt=1e-3, state=jn.load(tmp_path / "state")
    )
    assert_close((np.vstack([first.ys, second.ys]), second.model), (whole.ys, whole.model), 1e-5)


def test_a_diverging_learner_is_flagged():
    def learn(rate):
        return jn.learn(NOISY, jn.Delta(rate), sines(100), dt=1e-3, key=KEY)

    batch = jax.vmap(learn)(jnp.array([0.01, 1e3]))
    assert batch.ok.tolist() == [True, False]
    assert_close(batch.ys[0], learn(0.01).ys, 1e-5)
    with pytest.raises(jn.DivergenceError):
        learn(1e3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"target": np.ones((1, 10))}, r"target must have shape \(steps, 1\), but has \(1, 10\)"),
        ({"target": np.full((10, 1), np.nan)}, "target must be finite"),
        ({"duration": 0.02}, "target has 10 rows, but duration=0.02 is 20 steps"),
        ({"drive": jn.Samples(np.ones(5), 1e-3)}, "Samples cover 0 to 0.005 s"),
        ({"target": [1, np.nan, 1], "mask": [0, 1, 1]}, r"unless mask=.*NaN at index \[1, 0\]"),
        ({"mask": np.ones(9)}, r"mask must have shape \(10,\)"),
        ({"mask": np.arange(10) % 2 == 0}, "leave none of the updates"),
        ({"warm_up": 0.01}, "leave none of the updates"),
        ({"trials": [4, 5]}, "9 steps in all, but the run has 10"),
        ({"trials": 2, "starts": np.ones((3, 20))}, "starts must stack 2 states"),
        ({"forgetting": 1.01}, "forgetting must be from 0.5 to 1"),
        ({"mix": 0.5}, "mix needs a system with fed"),
        ({"alpha": 0.0}, "alpha must be positive"),
        ({"system": jn.GradedCircuit("AB")}, "needs a system with features"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        jn.force(**{"system": NOISY, "target": sines(10), "dt": 1e-3, "key": KEY} | change)


def test_a_correlation_matrix_beyond_memory_is_refused_before_it_is_made():
    net = jn.RateNetwork.random(1_000_000, density=1e-6, sparse=True, key=KEY)
    with pytest.raises(ValueError, match=r"correlation matrices.* would need 11,1\d\d.\d GiB"):
        jn.force(net, sines(10), dt=1e-3)
    with pytest.raises(ValueError, match="Use sparse=True"):
        jn.RateNetwork.random(1_000_000, sparse=False, key=KEY)
