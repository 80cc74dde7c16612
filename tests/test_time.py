"""The clock and the stimuli."""

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, strategies as st
from systems import Delayed, Echo, Leaky, Noisy, assert_close

import jaxneuro as jn

ADAPTIVE = {"stepsize_controller": diffrax.PIDController(rtol=1e-6, atol=1e-8)}


def pulse_response(ts, start, stop, tau):
    return np.exp(-np.maximum(ts - stop, 0) / tau) - np.exp(-np.maximum(ts - start, 0) / tau)


def test_the_documented_first_run():
    trace = jn.simulate(Leaky(jnp.asarray(0.01)), jn.Pulse(0.1, 0.6, 2.0), duration=1.0, dt=1e-3)
    np.testing.assert_allclose(trace.ts, np.arange(1, 1001) * 1e-3)
    assert_close(trace.ys, 2 * pulse_response(trace.ts, 0.1, 0.6, 0.01), 1e-3)
    assert trace.ok
    assert trace.state.time == 1.0


@pytest.mark.parametrize(
    "options", [ADAPTIVE, {"solver": diffrax.Tsit5()}], ids=["adaptive", "fixed"]
)
def test_no_solver_misses_a_brief_pulse(options):
    def peak(amplitude):
        pulse = jn.Pulse(500, 505, amplitude)
        return jn.simulate(Leaky(10.0), pulse, duration=1000, dt=5, **options).ys.max()

    np.testing.assert_allclose(jax.value_and_grad(peak)(1.0), [0.39347, 0.39347], rtol=1e-4)


@pytest.mark.parametrize(
    ("solver", "order"),
    [
        (diffrax.Euler(), 1),
        (diffrax.Heun(), 2),
        (diffrax.Bosh3(), 3),
        (diffrax.Tsit5(), 5),
        (diffrax.ImplicitEuler(), 1),
        (diffrax.Kvaerno3(), 3),
    ],
    ids=lambda x: type(x).__name__,
)
def test_solvers_keep_their_order_across_an_edge(solver, order):
    def error(dt):
        trace = jn.simulate(Leaky(1.0), jn.Pulse(1, 2), duration=3, dt=dt, solver=solver)
        return np.abs(trace.ys - pulse_response(trace.ts, 1, 2, 1.0)).max()

    with jax.enable_x64():
        assert np.log2(error(1 / 8) / error(1 / 16)) > order - 0.25


def test_an_edge_off_the_grid_costs_only_second_order():
    with jax.enable_x64():
        trace = jn.simulate(Leaky(1.0), jn.Pulse(1.0033, 2.0071), duration=3, dt=0.01)
        assert_close(trace.ys, pulse_response(trace.ts, 1.0033, 2.0071, 1.0), 0.01**2)


@given(st.floats(0, 0.5), st.floats(0, 0.5), st.floats(-0.05, 0))
def test_a_pulse_delivers_exactly_its_area(start, width, origin):
    trace = jn.simulate(
        Echo(1.0), jn.Pulse(start, start + width), duration=1.1, dt=0.01, start=origin
    )
    assert trace.ys.sum() * 0.01 == pytest.approx(width, abs=1e-6)


@pytest.mark.parametrize("options", [{}, ADAPTIVE], ids=["fixed", "adaptive"])
@pytest.mark.parametrize("start", [0.2, 0.2037])
def test_gradient_with_respect_to_an_edge(start, options):
    def final(start):
        return jn.simulate(Leaky(0.5), jn.Pulse(start, 2.0), duration=1, dt=1e-3, **options).ys[-1]

    assert jax.grad(final)(start) == pytest.approx(-2 * np.exp(-(1 - start) / 0.5), rel=3e-3)


@pytest.mark.parametrize("hold", [1, 3])
def test_samples_are_exact_over_a_million_steps(hold):
    values = np.random.default_rng(0).normal(size=1_000_002 // hold).astype(np.float32)
    trace = jn.simulate(Echo(1.0), jn.Samples(values, hold * 1e-4), duration=100.0002, dt=1e-4)
    np.testing.assert_array_equal(trace.ys, np.repeat(values, hold))


@pytest.mark.parametrize("spacing", [1 / 120, 2.5e-3, 1e-3 / 3, 1 / 29.97])
@pytest.mark.parametrize("start", [0.0, 0.0104])
def test_each_step_gets_the_mean_of_its_samples(spacing, start):
    values = np.random.default_rng(0).normal(size=int(1.1 / spacing))
    trace = jn.simulate(Echo(1.0), jn.Samples(values, spacing), duration=1, dt=1e-3, start=start)
    area = np.interp(
        [start, *trace.ts], np.arange(len(values) + 1) * spacing, [0, *values.cumsum() * spacing]
    )
    assert_close(trace.ys, np.diff(area) / 1e-3, 1e-4)


def test_samples_drive_the_adaptive_engine():
    samples = jn.Samples(np.random.default_rng(0).normal(size=20), 0.05)
    fixed = jn.simulate(Leaky(0.1), samples, duration=1, dt=1e-3, solver=diffrax.Tsit5())
    assert_close(
        jn.simulate(Leaky(0.1), samples, duration=1, dt=1e-3, **ADAPTIVE).ys, fixed.ys, 1e-4
    )


def test_a_run_cannot_stray_beyond_its_samples():
    samples = jn.Samples(np.ones(10), 0.1)
    with pytest.raises(ValueError, match="Samples cover 0 to 1 s"):
        jn.simulate(Leaky(1.0), samples, duration=1.1, dt=0.1)
    ok = jax.vmap(lambda t: jn.simulate(Leaky(1.0), samples, duration=0.5, dt=0.1, start=t).ok)
    assert ok(jnp.array([0.0, 0.5, 0.6, -0.1])).tolist() == [True, True, False, False]


def test_stimuli_add_and_nest():
    drive = jn.Pulse(0, 0.2) + jn.Pulse(0.1, np.inf, 2.0) + 0.5 + (lambda t: t)
    assert_close(
        jn.simulate(Echo(1.0), drive, duration=0.3, dt=0.1).ys, np.array([1.6, 3.7, 2.8]), 1e-6
    )
    assert drive(0.15) == pytest.approx(3.65)


@pytest.mark.parametrize("engine", ["scan", "fused"])
def test_a_slow_variable_does_not_freeze(engine):
    def final(tau):
        options = {"duration": 1e4, "dt": 0.025, "save_every": 400_000, "engine": engine}
        return jn.simulate(Leaky(tau), -64.0, state=-65.0, **options).ys[-1]

    value, gradient = jax.value_and_grad(final)(1e4)
    assert value == pytest.approx(-64 - np.exp(-1), abs=1e-4)
    assert gradient == pytest.approx(-np.exp(-1) / 1e4, rel=2e-3)


def test_a_duration_off_the_grid_is_refused_with_the_nearest():
    with pytest.raises(ValueError, match=r"not a multiple of dt=0\.3\. Use 0\.9 or 1\.2"):
        jn.simulate(Leaky(1.0), duration=1.0, dt=0.3)


@pytest.mark.parametrize("options", [{}, ADAPTIVE], ids=["fixed", "adaptive"])
@pytest.mark.parametrize(("scale", "shift"), [(1e-6, 0), (1e6, 0), (1, 1e6), (1, -3.3), (1, 1.7e9)])
def test_scaling_or_shifting_time_changes_nothing(scale, shift, options):
    def run(scale, shift):
        pulse = jn.Pulse(shift + 0.1 * scale, shift + 0.6 * scale)
        return jn.simulate(
            Leaky(0.05 * scale), pulse, duration=scale, dt=1e-3 * scale, start=shift, **options
        )

    moved = run(scale, shift)
    assert_close(moved.ys, run(1, 0).ys, 1e-5)
    assert_close(np.diff(moved.ts), np.full(999, 1e-3 * scale), 1e-3)


@pytest.mark.parametrize(
    "system",
    [Leaky(0.3), Noisy(0.3), Delayed(jnp.asarray(1.0), 0.01)],
    ids=lambda s: type(s).__name__,
)
def test_two_halves_equal_one_whole_exactly(system):
    def run(duration, **options):
        return jn.simulate(system, jn.Pulse(0.505, 2.0), duration=duration, dt=0.01, **options)

    whole, first = run(3.0, key=jax.random.key(0)), run(1.23, key=jax.random.key(0))
    second = run(1.77, state=first.state)
    assert_close(np.append(first.ys, second.ys), whole.ys, 2e-7)
    assert_close(second.ts, whole.ts[123:], 1e-12)
    assert eqx.tree_equal(second.state.clock, whole.state.clock)


def test_a_run_can_go_on_at_another_step_or_under_jit():
    first = jn.simulate(Leaky(1.0), 1.0, duration=0.5, dt=0.01)

    def rest(state):
        return jn.simulate(Leaky(1.0), jn.Pulse(0, 0.75), duration=0.5, dt=0.005, state=state)

    for second in (rest(first.state), jax.jit(rest)(first.state)):
        assert_close(second.ys, pulse_response(np.arange(101, 201) * 0.005, 0, 0.75, 1.0), 1e-4)


def test_a_delay_follows_the_method_of_steps_with_the_right_gradient():
    def final(gain):
        return jn.simulate(Delayed(gain, 0.01), duration=3, dt=0.01).ys[-1]

    g = 0.8
    value, gradient = jax.value_and_grad(final)(jnp.asarray(g))
    assert value == pytest.approx(1 - 3 * g + 2 * g**2 - g**3 / 6, abs=1e-4)
    assert gradient == pytest.approx(-3 + 4 * g - g**2 / 2, abs=1e-4)


def test_delays_refuse_adaptive_steps_and_another_dt():
    with pytest.raises(ValueError, match="defines update, which needs fixed steps"):
        jn.simulate(Delayed(1.0, 0.01), duration=1, dt=0.01, **ADAPTIVE)
    with pytest.raises(ValueError, match=r"made for dt=0\.01"):
        jn.simulate(Delayed(1.0, 0.01), duration=1, dt=0.02)
