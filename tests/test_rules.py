"""Rules: their extraction, their fit along tracks, and the worms that they drive."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import scipy.linalg
from jax.flatten_util import ravel_pytree
from systems import Leaky, Network, assert_close

import jaxneuro as jn

KEY = jax.random.key(0)


def test_worms_that_follow_rules_score_as_an_independent_simulation_did():
    rules = jnp.array([[0.1, 0, 0], [0.1, 0, -12], [0.1, 0, -20], [0.1, 0, 12], [0, 0.2, -20]])
    assay, starts = jn.Assay(0.05, distance=(3.0, 3.0)), np.outer(np.arange(16) / 16, [1, 0, 0])

    def fitness(z):
        loop = jn.ClosedLoop(jn.Rule(z[0], z[1:]), jn.Worm())
        return assay.score(assay.runs(loop, starts, 900, KEY), 900).mean()

    scores = jax.vmap(fitness)(rules)
    np.testing.assert_allclose(scores, [0.179, 0.871, 0.890, 0.045, 0.821], atol=0.003)


def test_a_worm_on_the_peak_has_a_finite_gradient():
    loop = jn.ClosedLoop(jn.LinearNetwork.random(key=KEY), jn.Worm(jn.ConicalField(), radius=4.0))

    def sums(state):
        end = jn.simulate(loop, duration=10, dt=0.1, state=state).state.y.body
        return end.exposure + end.distance

    gradient = ravel_pytree(jax.grad(sums)(loop.start(loop.body.placed([0, 0], 0))))[0]
    assert np.isfinite(gradient).all()
    assert gradient.any()


def test_the_rule_of_a_leaky_cell():
    rule = jn.extract_rule(Leaky(0.3), order=3, at=2.0)
    assert_close((rule.bias, rule.z), (2.0, (-0.3) ** np.arange(4)), 1e-6)
    assert jax.grad(lambda tau: jn.extract_rule(Leaky(tau)).z[2])(0.3) == pytest.approx(0.6)


def test_a_rule_predicts_the_response_to_a_slow_input():
    net = jn.LinearNetwork.random(key=KEY)
    rule, trace = (
        jn.extract_rule(net, order=2),
        jn.simulate(net, lambda t: (t / 10) ** 2, duration=30, dt=0.01),
    )
    assert trace.ys[-1] == pytest.approx(
        float(rule.bias + rule.z @ np.array([9, 0.6, 0.02])), rel=1e-4
    )


class Bistable(Leaky):
    def initial_state(self):
        return jnp.asarray(0.1)

    def vector_field(self, t, state, drive):
        return (state - state**3 + drive) / self.tau


def test_a_nonlinear_rule_is_taken_at_the_state_that_attracts():
    rule = jn.extract_rule(Bistable(1.0), order=1)
    assert_close((rule.bias, rule.z), (1.0, np.array([0.5, -0.25])), 1e-5)


def test_rules_refuse_what_has_none():
    with pytest.raises(ValueError, match="Leaky is unstable"):
        jn.extract_rule(Leaky(-1.0))
    with pytest.raises(ValueError, match="needs one output, but Network has 3"):
        jn.extract_rule(Network.random(3, gain=0.1))


def test_the_kernel_and_the_mismatch_of_each_order():
    net, times = jn.LinearNetwork.random(key=KEY), np.array([0, 0.3, 2, 50])
    a = (jn.unwrap(net.weights) - np.eye(6)) / 0.5
    exact = [np.array([0, 0, 0, 0, 1, -1]) @ scipy.linalg.expm(a * t)[:, 0] * 12 for t in times]
    assert_close(jn.extract_rule(net).impulse_response(times), np.array(exact), 1e-5)
    slope = jax.grad(lambda tau: jn.extract_rule(Leaky(tau)).impulse_response([0.6])[0])(0.3)
    assert slope == pytest.approx(np.exp(-2) / 0.09, rel=1e-4)
    p = 0.3 * 2j * np.pi / 10 * np.linspace(0, 1, 17)
    left = [np.linalg.norm(p**n / (1 + p)) / np.linalg.norm(1 / (1 + p)) for n in (1, 2, 3)]
    np.testing.assert_allclose(jn.extract_rule(Leaky(0.3)).mismatch(10), left, rtol=1e-3)


class Squaring(jn.AbstractSystem):
    """A lag of 0.3 s, a square, and a lag of 0.5 s."""

    def initial_state(self):
        return jnp.zeros(2)

    def vector_field(self, t, state, drive):
        return jnp.stack([(drive - state[0]) / 0.3, (state[0] ** 2 - state[1]) / 0.5])

    def observe(self, t, state, drive):
        return state[1]


def test_volterra_terms_are_the_series_of_the_second_kernel():
    def kernel(s, r):
        return 1 / ((1 + 0.3 * s) * (1 + 0.3 * r) * (1 + 0.5 * (s + r)))

    def term(m, n):
        f = kernel
        for argument in [0] * m + [1] * n:
            f = jax.grad(f, argument)
        return f(0.0, 0.0) / max(m, 1) / max(n, 1)

    rule = jn.extract_rule(Squaring(), at=2.0, quadratic=True)
    assert_close(rule.q, np.array([[term(m, n) for n in range(3)] for m in range(3)]), 1e-5)
    assert_close((rule.bias, rule.z[:2]), (4.0, np.array([4, -4 * 0.8])), 1e-5)


def test_rules_follow_a_nonlinear_system_ever_better():
    def run(system):
        return jn.simulate(system, lambda t: 2 + jnp.sin(t / 4), duration=40, dt=0.02).ys[500:]

    whole = jn.extract_rule(Squaring(), at=np.linspace(0.5, 3.5, 13), quadratic=True)
    rules = jn.extract_rule(Squaring(), at=2.0), whole.truncated(2, quadratic=False), whole
    errors = [float(abs(run(rule) - run(Squaring())).max()) for rule in rules]
    assert errors[0] > 0.9
    assert errors[0] > 10 * errors[1] > 20 * errors[2]


def test_a_rhythm_and_an_unstable_operating_point_are_refused():
    with pytest.raises(ValueError, match=r"TanhNetwork depends on the time.*Use fit_rule"):
        jn.extract_rule(jn.TanhNetwork.random(key=KEY))
    with pytest.raises(ValueError, match=r"Leaky is unstable at input 0\.5"):
        jn.extract_rule(Leaky(-1.0), at=[0.5, 1.0])
    with pytest.raises(ValueError, match="from each of at to the next must be positive"):
        jn.extract_rule(Leaky(1.0), at=[1.0, 0.5])


class Weathervane(jn.AbstractSystem):
    """Sweeps its head, and shortens a sweep only while the concentration falls."""

    def initial_state(self):
        return jnp.zeros(())

    def rest(self, drive):
        return jnp.asarray(drive)

    def vector_field(self, t, state, drive):
        return (drive - state) / 0.4

    def observe(self, t, state, drive):
        fall = jnp.maximum(state - drive, 0) / 0.4
        return 0.6 * jnp.sin(1.5 * t) + 150 * fall * jnp.cos(1.5 * t - 0.6)


def test_a_rule_fitted_along_tracks_steers_as_its_rectifying_source_does():
    loop, assay = (
        jn.ClosedLoop(Weathervane(), jn.Worm(jn.ConicalField(0.3))),
        jn.Assay(0.1, "chemotaxis_index", (3.0, 4.0)),
    )
    rule, explained = jn.fit_rule(loop, assay, period=2 * np.pi / 1.5, slopes=7, key=KEY)
    loops, unseen = (loop, jn.ClosedLoop(rule, loop.body)), jn.draws(16, jax.random.key(1))
    runs = [assay.runs(x, unseen, 420, KEY, every=4.2) for x in loops]
    source, ruled = (assay.score(x, 420).mean() for x in runs)
    assert explained > 0.95
    assert ruled > 0.9 * source > 0.3


def test_a_worm_that_circles_the_peak_turns_toward_it():
    angles = np.outer([0.1, -0.2], np.arange(30))  # to the left, and twice as fast to the right
    bearing, turning = jn.turning_by_bearing(
        2 * np.stack([np.cos(angles), np.sin(angles)], -1), 4.0
    )
    assert_close(np.degrees(bearing[np.nonzero(turning)[0]]), np.array([-105, 105]), 1e-6)
    assert_close(turning[np.nonzero(turning)[0]], np.array([-0.05, 0.025]), 1e-4)


def test_whitening_descends_a_narrow_valley_in_any_direction():
    turn = np.linalg.qr(np.random.default_rng(0).normal(size=(8, 8)))[0]
    scales = np.geomspace(1, 100, 8)

    def loss(x, probe):
        return (probe @ (scales * (turn @ (x - 1)))) ** 2

    def miss(optimiser):
        rate, trials = (
            optax.cosine_decay_schedule(0.1, 300),
            jn.Drawn(lambda key: jax.random.normal(key, (8, 8))),
        )
        fit = jn.fit(
            jnp.zeros(8),
            lambda x, probe, key: loss(x, probe),
            steps=300,
            learning_rate=rate,
            optimiser=optimiser,
            trials=trials,
            key=KEY,
        )
        return jnp.abs(fit.model - 1).max()

    assert miss(jn.whitened) < 0.01 < 0.1 < miss(optax.adam)


def test_the_default_training_teaches_a_worm_and_keeps_the_best_start():
    network = jn.LinearNetwork.random(key=KEY)
    lost = jn.ClosedLoop(jn.LinearNetwork.random(tau=1e-3, key=KEY), jn.Worm())
    result = jn.fit_behaviour([lost, jn.ClosedLoop(network, jn.Worm())], jn.Assay(0.25), key=KEY)
    test = jn.Assay(0.25, distance=(3.0, 3.0))
    assert result.ok
    assert test.score(test.runs(result.model, jn.draws(16, KEY), 900, KEY), 900).mean() > 0.85
