"""Systems as users would write them."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxneuro as jn
from jaxneuro.core.platforms import JAX_VERSION

needs_mosaic = pytest.mark.skipif(JAX_VERSION < (0, 11), reason="the GPU kernels need JAX 0.11")


class Leaky(jn.AbstractSystem):
    tau: jax.Array

    def initial_state(self):
        return jnp.zeros(())

    def vector_field(self, t, state, drive):
        return (drive - state) / self.tau


class Echo(Leaky):
    """Records its input."""

    def observe(self, t, state, drive):
        return drive


class Network(jn.AbstractSystem):
    weights: jax.Array

    @classmethod
    def random(cls, units, gain=1.0, seed=0):
        return cls(gain / units**0.5 * jax.random.normal(jax.random.key(seed), (units, units)))

    def initial_state(self):
        return jnp.linspace(-1, 1, len(self.weights))

    def vector_field(self, t, state, drive):
        return self.weights @ jnp.tanh(state) - state + drive


class Growth(Leaky):
    """dy/dt = y^2 / tau from 1, which is infinite at t = tau."""

    def initial_state(self):
        return jnp.ones(())

    def vector_field(self, t, state, drive):
        return state**2 / self.tau


class Noisy(Leaky):
    """An Ornstein-Uhlenbeck process of variance 0.5^2 tau / 2."""

    def noise(self, t, state, drive):
        return 0.5


class Delayed(jn.AbstractSystem):
    """dy/dt = -gain y(t - 1), from a history of 1."""

    gain: jax.Array
    dt: float = eqx.field(static=True)

    def initial_state(self):
        return {"y": jnp.ones(()), "line": jn.DelayLine(1.0, delay=1.0, dt=self.dt)}

    def vector_field(self, t, state, drive):
        return {"y": -self.gain * state["line"].read(), "line": None}

    def update(self, t, state, drive, dt, key):
        return {"y": state["y"], "line": state["line"].push(state["y"], dt)}

    def observe(self, t, state, drive):
        return state["y"]


class Spiking(Leaky):
    def initial_state(self):
        return jnp.zeros(()), jnp.int32(0)

    def vector_field(self, t, state, drive):
        return (drive - state[0]) / self.tau, None

    def update(self, t, state, drive, dt, key):
        v, count = state
        return jnp.where(v >= 1, 0, v), count + (v >= 1)


def assert_close(actual, expected, tolerance):
    """Every array agrees to within `tolerance` of the largest expected value in it."""
    actual, expected = (
        jax.tree.leaves(eqx.filter(x, eqx.is_array_like)) for x in (actual, expected)
    )
    assert len(actual) == len(expected) > 0
    for a, e in zip(actual, expected):
        assert np.isfinite(e).all()
        np.testing.assert_allclose(a, e, rtol=0, atol=tolerance * np.abs(e).max(initial=0))


def relative_error(actual, expected):
    actual, expected = (
        np.concatenate([np.ravel(x) for x in jax.tree.leaves(t)]) for t in (actual, expected)
    )
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)
