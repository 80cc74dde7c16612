"""`learn` and `force`."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from systems import assert_close

import jaxneuro as jn

KEY = jax.random.key(0)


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


@pytest.mark.parametrize("alpha", [1e-6, 1e-2, 3.0, 100.0])
def test_rls_predicts_as_ridge_regression_does(alpha):
    net = jn.RateNetwork.random(100, gain=0.9, inputs=2, outputs=2, key=KEY)
    net = eqx.tree_at(lambda n: n.feedback, net, jnp.zeros((2, 100)))
    drive, target = jn.Samples(sines(1000, 2), 1e-3), sines(1000, 2) ** 3
    watcher = eqx.tree_at(
        lambda n: (n.readout, n.feedback), net, (jnp.eye(100), jnp.zeros((100, 100)))
    )
    rates = np.asarray(jn.simulate(watcher, drive, duration=1, dt=1e-3).ys, float)
    ridge = np.linalg.solve(rates.T @ rates + alpha * np.eye(100), rates.T @ target)
    learned = jn.force(net, target, drive, dt=1e-3, alpha=alpha, every=1).model.readout
    assert_close(rates @ learned, rates @ ridge, 1e-3)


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
        ({"alpha": 0.0}, "alpha must be positive"),
        ({"system": jn.GradedCircuit("AB")}, "needs a system with features"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        jn.force(**{"system": NOISY, "target": sines(10), "dt": 1e-3, "key": KEY} | change)
