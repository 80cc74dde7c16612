"""Losses for a rhythm, and for a body of one's own."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, strategies as st
from systems import Leaky

import jaxneuro as jn

TS = np.arange(1, 601) / 100


@given(st.floats(0.1, 1.2), st.floats(0, 1), st.floats(0.05, 0.95))
def test_a_rhythm_is_measured_beside_an_offset_a_harmonic_and_a_transient(period, start, lag):
    angle = 2 * np.pi * (TS[:, None] / period - start - np.array([0, lag]))
    ys = [5, 2] * (np.cos(angle) + 0.4 * np.sin(2 * angle)) - 60 + 99 * (TS[:, None] < 1)
    found = jn.rhythm(TS, ys, after=1)
    assert found.period == pytest.approx(period, rel=0.005)
    np.testing.assert_allclose(found.phase, [0, lag], atol=0.005)
    np.testing.assert_allclose(found.amplitude, [5, 2], rtol=0.02)
    error = found.error(period=2 * period, phase=[0.7, lag + 1.2], amplitude=[5, 2])
    assert error == pytest.approx(np.log(2) ** 2 + 4 / 2, abs=0.01)


def test_a_rhythms_gradient_is_right_and_is_finite_at_rest():
    def period(true):
        return jn.rhythm(TS, jnp.sin(2 * jnp.pi * TS[:, None] / true)).period

    def error(ys):
        return jn.rhythm(TS, ys).error(period=1, phase=[0, 0.5], amplitude=1)

    assert jax.grad(period)(0.7) == pytest.approx(1, rel=0.03)
    value, gradient = jax.value_and_grad(error)(jnp.zeros((600, 2)))
    assert np.isfinite(gradient).all()
    assert 100 < value < np.inf
    with pytest.raises(ValueError, match="later than after=6"):
        jn.rhythm(TS, np.zeros((600, 2)), after=6)


class Slider(jn.AbstractBody):
    speed: float
    sight: float

    def initial_state(self):
        return jnp.zeros(())

    def vector_field(self, t, state, drive):
        return self.speed

    def sense(self, t, state):
        return self.sight


def test_a_task_is_its_mean_cost_and_effort_and_trains_only_what_the_body_opens():
    loop = jn.ClosedLoop(Leaky(0.1), Slider(jn.Positive(2.0), 3.0))
    task = jn.Task(0.01, lambda draw: draw[1], lambda sample: sample.body, effort=0.5)
    draw, ts = jnp.array([0, 0.25, 0]), np.arange(1, 101) / 100
    expected = np.mean(0.25 + 2 * ts + 0.5 * (3 - 3 * np.exp(-10 * ts)) ** 2)
    assert task(loop, draw, 1.0) == pytest.approx(expected, rel=1e-3)
    fitted = jn.unwrap(jn.fit(loop, lambda loop: task(loop, draw, 1.0), steps=2).model)
    assert fitted.body.sight == 3
    assert fitted.body.speed < 1.99
    assert fitted.controller.tau > 0.11


def test_a_wrapped_controller_starts_at_rest_in_what_it_senses():
    network = jn.LinearNetwork(jnp.zeros((2, 2)), jnp.zeros(2), 4.0)
    worm = jn.Worm(jn.PlanarField((0.0, 0.0), level=0.5))
    wrapped = jn.Rescaled(network, jnp.zeros(()), jnp.ones(()), ("turning",))
    np.testing.assert_allclose(jn.ClosedLoop(wrapped, worm).initial_state().controller, [2, 0])


def test_a_wrapper_with_a_state_of_its_own_rests_in_that_state():
    network = jn.RateNetwork.random(3, key=jax.random.key(0))
    x, line = jn.AlteredFeedback(network, delay=0.002, dt=0.001).rest(0.0)
    np.testing.assert_array_equal(x, network.initial_state())
    assert line.history.shape == (3, 1)
