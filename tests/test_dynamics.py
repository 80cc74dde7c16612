"""Fixed points, Lyapunov spectra, principal components and cycles, against known answers."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, strategies as st
from systems import Leaky

import jaxneuro as jn

KEY = jax.random.key(0)


class Lorenz(jn.AbstractSystem):
    def initial_state(self):
        return {"x": 1.0, "yz": jnp.array([1.0, 20.0])}

    def vector_field(self, t, state, drive):
        x, (y, z) = state["x"], state["yz"]
        return {"x": 10 * (y - x), "yz": jnp.stack([x * (28 - z) - y, x * y - 8 / 3 * z])}


class Fold(jn.AbstractSystem):
    """Two fixed points under a negative drive, and their ghost under a positive one."""

    def initial_state(self):
        return jnp.zeros(2)

    def vector_field(self, t, state, drive):
        return jnp.stack([drive + (state[0] - 1) ** 2, -1e4 * (state[1] + 65)])


def test_lorenzs_three_points_and_their_eigenvalues():
    states = jn.simulate(Lorenz(), duration=20, dt=0.01, save_every=20).ys
    points = jn.fixed_points(Lorenz(), states)
    order = np.argsort(points.states["x"])
    np.testing.assert_allclose(points.states["x"][order], [-(72**0.5), 0, 72**0.5], atol=1e-4)
    assert (points.fixed.all(), points.unstable[order].tolist()) == (True, [2, 1, 2])
    root = 1201**0.5
    np.testing.assert_allclose(
        points.eigenvalues[order[1]], [(root - 11) / 2, -8 / 3, -(root + 11) / 2], 1e-4
    )


def test_a_stiff_fold_has_two_fixed_points_or_one_slow_one():
    starts = np.random.default_rng(0).normal([1, -65], 2, (12, 2))
    pair, ghost = (jn.fixed_points(Fold(), starts, drive) for drive in (-1.0, 0.1))
    assert (len(pair.speed), pair.fixed.all()) == (2, True)
    np.testing.assert_allclose(pair.states[pair.attracts], [[0, -65]], atol=1e-4)
    assert ghost.fixed.tolist() == [False]
    np.testing.assert_allclose([ghost.speed[0], ghost.states[0, 0]], [0.1, 1], 0.01)


def test_stability_includes_the_feedback():
    net = jn.RateNetwork(jnp.zeros((2, 2)), 2 * jnp.eye(2), jnp.eye(2), start=jnp.zeros(2))
    points = jn.fixed_points(net, np.random.default_rng(0).normal(0, 1.2, (60, 2)))
    assert np.bincount(points.unstable[points.fixed]).tolist() == [4, 4, 1]
    assert points.eigenvalues.real.max() == pytest.approx((2 - 1) / 0.01)
    with pytest.raises(ValueError, match=r"stack of states of shape \(2,\)"):
        jn.fixed_points(net, np.zeros(2))


def test_lorenzs_spectrum_is_the_published_one():
    spectrum = jn.lyapunov(Lorenz(), duration=600, dt=0.005, count=3)
    np.testing.assert_allclose(spectrum.exponents, [0.906, 0, -14.572], atol=0.05)
    assert float(spectrum.dimension) == pytest.approx(2.062, abs=0.005)
    assert float(spectrum.entropy) == pytest.approx(0.906, abs=0.05)


def test_a_silent_networks_exponents_are_its_eigenvalues_under_vmap():
    def both(key):
        net = jn.RateNetwork.random(8, density=1.0, gain=0.5, key=key)
        return jn.lyapunov(net, duration=10, dt=1e-3, count=8).exponents, net.matrix()

    for exponents, matrix in zip(*jax.vmap(both)(jax.random.split(KEY))):
        steps = np.abs(0.9 + 0.1 * np.linalg.eigvals(matrix))
        np.testing.assert_allclose(exponents, np.sort(np.log(steps))[::-1] / 1e-3, atol=0.5)


def test_components_are_those_of_the_singular_value_decomposition():
    random = np.random.default_rng(0)
    samples = 100 + random.normal(size=(300, 3)) @ random.normal(size=(3, 7))
    _, sizes, axes = np.linalg.svd(samples - samples.mean(0))
    found = jn.principal_components(samples.reshape(10, 30, 7), 3)
    np.testing.assert_allclose(found.variance, sizes[:3] ** 2 / 299, 1e-4)
    np.testing.assert_allclose(np.abs(axes[:3] @ found.axes), np.eye(3), atol=1e-4)
    np.testing.assert_allclose(found.restore(found.project(samples)), samples, 1e-5)
    assert float(found.explained.sum()) == pytest.approx(1, abs=1e-5)


def test_principal_components_of_few_samples_of_many_units():
    samples = 5 + np.random.default_rng(0).normal(size=(6, 50_000)) * np.arange(1, 7)[:, None]
    _, sizes, axes = np.linalg.svd(samples - samples.mean(0), full_matrices=False)
    found = jn.principal_components(samples, 4)
    np.testing.assert_allclose(found.variance, sizes[:4] ** 2 / 5, 1e-4)
    np.testing.assert_allclose(np.abs(axes[:4] @ found.axes), np.eye(4), atol=1e-4)
    assert float(found.total) == pytest.approx(samples.var(0, ddof=1).sum(), rel=1e-4)


@given(st.integers(20, 60), st.floats(1.5, 6))
def test_one_cycle_is_found_beside_a_strong_harmonic(period, cycles):
    phase = 2 * np.pi * np.arange(period * cycles) / period
    assert jn.one_cycle(np.c_[np.sin(phase), np.cos(2 * phase) + 9]).shape == (period, 2)


def test_phase_is_aligned_once_for_all_cycles():
    phase = 2 * np.pi * np.arange(500)[:, None] / 50
    cycle, shifted, drifting = np.sin(phase[:50]), np.sin(phase + phase[7]), np.sin(1.04 * phase)
    assert jn.relative_error(shifted, jn.in_phase(cycle, shifted)) < 1e-5
    assert jn.correlation(drifting, jn.in_phase(cycle, drifting)) == pytest.approx(
        np.sinc(0.4), 0.02
    )
    with pytest.raises(ValueError, match="does not repeat"):
        jn.one_cycle(cycle[:40])


def test_exponents_may_be_measured_without_a_warm_up():
    spectrum = jn.lyapunov(Leaky(0.5), duration=1.0, dt=0.01, warm_up=0.0)
    np.testing.assert_allclose(spectrum.exponents, [-2.0], rtol=1e-3)
