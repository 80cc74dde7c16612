"""Networks of conductance-based and of spiking cells, their plasticity, and spike measures."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import scipy.linalg
from systems import assert_close
from test_cells import DT, KEY, run, small_cell

import jaxneuro as jn

PASSIVE = jn.Cell(jn.Leak(0.1, -65.0))


def test_a_spike_opens_a_synapse_to_its_peak_after_its_delay_and_only_on_its_target():
    release = jn.SpikeTriggered(0.004, 0.001, delay=0.002, dt=DT)
    # So strong a leak makes the voltage a record of the conductance.
    probe = jn.Cell(jn.Leak(1e3, 0.0), start=0.0)
    net = jn.Network(
        {"pre": jn.HodgkinHuxley(), "post": (probe, 2)},
        jn.Synapses("pre", "post_1", 1.0, release, 1e3),
    )
    trace = jn.simulate(net, {"pre": jn.Pulse(0, 0.001, 20.0)}, duration=0.015, dt=DT)
    (spike,) = jn.spike_times(trace.ts, trace.ys[:, 0], -10.0)
    since = np.maximum(trace.ts - spike - 0.002, 0)
    expected = np.exp(-since / 0.004) - np.exp(-since / 0.001)
    assert_close(trace.ys[:, 2], expected / expected.max(), 0.02)
    assert trace.ys[:, 2].max() == pytest.approx(1, abs=2e-3)
    assert not trace.ys[:, 1].any()


def test_a_graded_synapse_settles_where_the_currents_balance():
    synapse = jn.Synapses("a", "b", 0.3, jn.GradedRelease(-50.0, 5.0, 0.002), -80.0)
    net = jn.Network({"a": PASSIVE, "b": PASSIVE}, synapse)
    g = 0.3 / (1 + np.exp(-1))
    end = jn.simulate(net, {"a": 2.0}, duration=0.2, dt=1e-3).ys[-1]
    assert end == pytest.approx([-45, (0.1 * -65 + g * -80) / (0.1 + g)], abs=1e-3)


@pytest.mark.parametrize("ratio", [10.0, 1e4])
def test_strong_gap_junctions_are_stable_and_right(ratio):
    names = [f"c_{i}" for i in range(6)]
    net = jn.Network({"c": (PASSIVE, 6)}, jn.Electrical(names[:-1], names[1:], 0.1 * ratio))
    trace = jn.simulate(net, {"c_0": 1.0}, duration=0.1, dt=0.0025)
    links = ratio * (np.eye(6, k=1) + np.eye(6, k=-1))
    passive = np.diag(1 + links.sum(0)) - links
    rest = 10 * np.linalg.inv(passive)[0]
    exact = [rest - scipy.linalg.expm(-passive * t / 0.01) @ rest for t in trace.ts[3::12]]
    assert_close(trace.ys[3::12] + 65, np.array(exact), 3e-3)


def test_a_wave_runs_down_a_hundred_compartmental_cells():
    names = np.array([f"cell_{i}" for i in range(100)], object)
    chain = jn.Synapses(names[:-1], names[1:] + "[1]", 0.08, jn.SpikeTriggered(0.001))
    net = jn.Network({"cell": (small_cell(), 100)}, chain)
    trace = jn.simulate(net, {"cell_0": jn.Pulse(0.03, 0.031, 2.0)}, duration=0.15, dt=5e-5)
    times = jn.spike_times(trace.ts[590:], trace.ys[590:], -10.0)
    assert times.shape == (100, 1)
    hops = np.diff(times[5:, 0])
    assert hops == pytest.approx(hops.mean(), rel=0.05)
    assert hops.min() > 0


def test_program_size_does_not_grow_with_the_count_of_cells_or_synapses():
    def lines(cells):
        synapses = jn.Synapses("c", "c", 0.1, jn.SpikeTriggered())
        net = jn.Network({"c": (PASSIVE, cells)}, synapses)
        assert jn.unwrap(net).chemical[0].edges.matrix().sum() == pytest.approx(
            0.1 * cells * (cells - 1), rel=1e-3
        )
        return jax.jit(lambda net: run(net, 1.0).ys).lower(net).as_text().count("\n")

    assert lines(320) <= lines(160)


def test_the_heart_oscillator_alternates_and_needs_its_synapses():
    def spikes(**conductances):
        pair = jn.HeartOscillator(**conductances)
        trace = jn.simulate(pair, duration=120, dt=1e-4, save_every=10)
        return jn.spike_times(trace.ts, trace.ys, -20.0)

    first, second = (jn.bursts(times, 1.0, after=30) for times in spikes())
    period, duty, _, rate = np.mean([first[1:5], second[1:5]], 0)
    assert (period, duty, rate) == pytest.approx((8.6, 0.5, 13), rel=0.03)
    assert jn.burst_phase(first, second) == pytest.approx(0.5, abs=0.02)
    alone = spikes(spiking=0.0, graded=0.0)
    assert np.nanmax(np.diff(alone[:, 100:])) < 0.2
    assert jn.firing_rate(alone, 30, 120) == pytest.approx([7.1, 7.1], rel=0.03)


def test_integrate_and_fire_has_its_closed_form_rate():
    drive = np.array([19.9, 21.0, 30.0, 80.0])
    trace = jn.simulate(jn.IntegrateAndFire(4, refractory=0.002), drive, duration=0.5, dt=1e-5)
    intervals = np.diff(jn.spike_times(trace.ts, trace.ys)[:, :4])
    exact = 0.002 + 0.01 * np.log((drive[1:] - 14) / (drive[1:] - 20))
    np.testing.assert_allclose(intervals[1:], exact[:, None] * np.ones(3), atol=2e-5)
    assert trace.ys.spikes[-1, 0] == 0


def test_izhikevich_cells_follow_the_published_equations_in_their_own_units():
    v, u, times = -60.0, 0.0, []
    for step in range(1, 5001):
        dv, du = (2.5 * (v + 60) * (v + 19.2) - u + 1500) / 250, 0.01 * (-2 * (v + 60) - u)
        v, u = v + 0.04 * dv, u + 0.04 * du
        if v >= 30:
            v, u, times = -65, u + 200, [*times, 4e-5 * step]
    trace = jn.simulate(jn.Izhikevich(), 1.5, duration=0.2, dt=4e-5)
    assert jn.spike_times(trace.ts, trace.ys) == pytest.approx(times, abs=5e-5)


@pytest.mark.parametrize(("cell", "drive"), [(jn.IntegrateAndFire, 30.0), (jn.Izhikevich, 2.0)])
@pytest.mark.parametrize("dt", [1e-4, 1e-5])
def test_the_surrogate_gradient_is_near_the_slope_of_the_rate_at_any_step(cell, drive, dt):
    def count(drive):
        return jn.simulate(cell(3), drive, duration=2, dt=dt).ys.spikes[-1]

    counts, slopes = jax.jvp(count, (drive * jnp.array([0.9, 1, 1.1]),), (jnp.ones(3),))
    slope = (counts[2] - counts[0]) / (0.2 * drive)
    assert slopes[1] == pytest.approx(float(slope), rel=0.2)


def test_fit_teaches_silent_cells_to_fire_at_given_rates():
    def counts(net, key):
        return jn.simulate(net, 100.0, duration=0.2, dt=1e-3, key=key).ys.spikes[-1]

    net = jn.SpikingNetwork(jn.IntegrateAndFire(2), inputs=np.full((50, 2), 0.5))
    assert not counts(net, KEY).any()
    wanted = np.array([10.0, 30.0])
    fitted = jn.fit(
        net,
        lambda x, key: jn.squared_error(counts(x, key), wanted),
        steps=300,
        learning_rate=optax.cosine_decay_schedule(0.01, 300),
        key=KEY,
    )
    mean = jax.vmap(lambda key: counts(fitted.model, key))(jax.random.split(KEY, 20)).mean(0)
    assert mean == pytest.approx(wanted, rel=0.15)


def test_large_networks_deliver_spikes_as_a_dense_product_would():
    weights = np.random.default_rng(0).normal(size=(300, 300))
    cells = jn.IntegrateAndFire(300, start=np.where(np.arange(300) % 23, -70.0, -50.0))

    def current(weights):
        return jn.simulate(jn.SpikingNetwork(cells, weights), duration=DT, dt=DT).state.y.current[0]

    value, pull = jax.vjp(current, jnp.asarray(weights))
    assert_close(value, weights[::23].sum(0), 1e-5)
    assert np.array_equal(pull(jnp.ones(300))[0][:, 7], np.arange(300) % 23 == 0)


def test_poisson_inputs_have_their_rates_and_spread():
    net = jn.SpikingNetwork(jn.IntegrateAndFire(1), inputs=np.zeros((2000, 1)))
    received = jn.simulate(net, 20.0, duration=1, dt=1e-3, key=KEY).state.y.received
    assert (received.mean(), received.var()) == pytest.approx((20, 20), rel=0.1)


def paired(lags, **options):
    """The weights after one input spike at each lag from the cell's only spike, at 50 ms."""
    trains = np.zeros((100, 2 + len(lags)))
    trains[48, 0] = trains[49 + np.array(lags), np.arange(2, 2 + len(lags))] = 1e3
    weights = np.array([400.0, 0.0, *[0.5] * len(lags)])[:, None]
    cell = jn.IntegrateAndFire(1, refractory=1.0)
    net = jn.SpikingNetwork(cell, inputs=weights, poisson=False)
    rule, drive = jn.STDP(1e3, 1e-4, 2e-4, tau_minus=0.03), jn.Samples(trains, 1e-3)
    result = jn.learn(net, rule, drive=drive, duration=0.1, dt=1e-3, **options)
    assert jn.spike_times(result.ts, result.ys)[0] == pytest.approx([0.05])
    return result.model.inputs[1:, 0]


def test_stdp_has_its_window_and_learns_nothing_from_a_warm_up():
    lags = [-30, -5, 0, 10]
    window = np.array([0.1 * np.exp(-1.5), 0.1 * np.exp(-0.25), 0, -0.2 * np.exp(-1 / 3)])
    assert paired(lags) == pytest.approx([0, *(0.5 + window)], abs=1e-5)
    assert paired(lags, warm_up=0.03) == pytest.approx([0, 0.5, *(0.5 + window[1:])], abs=1e-5)


def test_scaling_brings_cells_to_their_target_and_keeps_their_ratios():
    weights = np.random.default_rng(0).uniform(0, 4, (100, 1)) * [0.8, 2.0]
    weights[0] = -1
    net = jn.SpikingNetwork(jn.IntegrateAndFire(2), inputs=weights)
    options = {"duration": 30, "dt": 5e-4, "every": 10, "save_every": 1000, "key": KEY}
    result = jn.learn(net, jn.SynapticScaling(10.0, tau=5.0), drive=15.0, **options)
    assert (result.ys.spikes[-1] - result.ys.spikes[-41]) / 20 == pytest.approx([10, 10], rel=0.1)
    factors = np.asarray(result.model.inputs / weights)
    assert factors[0].tolist() == [1, 1]
    np.testing.assert_allclose(factors[2:], factors[1:-1], rtol=1e-4)


def test_slow_scaling_is_not_lost_to_rounding():
    net = jn.SpikingNetwork(jn.IntegrateAndFire(1), inputs=np.ones((1, 1)), poisson=False)
    rule = jn.SynapticScaling(10.0, tau=5e3, sensing=1.0)
    grown = jn.learn(net, rule, duration=5, dt=1e-4).model.inputs.item()
    assert np.log(grown) == pytest.approx((4 + np.exp(-5)) / 5e3, rel=0.02)


def test_spike_times_are_interpolated_and_differentiable():
    ts = np.arange(1, 1001) * 1e-3

    def times(delay, **options):
        return jn.spike_times(
            ts, jnp.sin(2 * np.pi * np.array([3, 5]) * (ts[:, None] - delay)), **options
        )

    exact = 0.0105 + np.array([[0, 1 / 3, 2 / 3, np.nan, np.nan], np.arange(5) / 5])
    np.testing.assert_allclose(times(0.0105), exact, atol=1e-6)
    slope = jax.grad(lambda x: jnp.nansum(times(x, most=6)))(0.0105)
    assert slope == pytest.approx(8, rel=1e-3)
    assert jn.firing_rate(exact, np.array([0, 0.5]), np.array([0.5, 1])).tolist() == [
        [4, 2],
        [6, 4],
    ]


def test_bursts_are_measured_over_whole_cycles():
    times = np.append(np.add.outer(2.0 * np.arange(6), 0.1 * np.arange(5)).ravel()[2:-2], np.nan)
    found, shifted = (jn.bursts(x, 0.5) for x in (times, times + 0.5))
    assert found[:5] == pytest.approx((4, 2, 0.2, 5, 10), rel=1e-5)
    assert jn.burst_phase(found, shifted) == pytest.approx(0.25, abs=1e-5)
    assert np.isnan(jn.bursts(np.arange(9.0), 2.0).period)
    silent = jn.spike_times(np.arange(3.0), -np.ones((3, 2)))
    assert jn.bursts(silent, 1.0).cycles.tolist() == jn.firing_rate(silent, 0, 1).tolist() == [0, 0]


def network(*synapses, **cells):
    return jn.Network({"a": PASSIVE, "b": (small_cell(), 2)} | cells, *synapses)


def synapses(pre="a", post="b", conductance=1.0, release=None):
    return network(jn.Synapses(pre, post, conductance, release or jn.GradedRelease()))


def driven(rule=None, drive=1.0, **options):
    net = jn.SpikingNetwork(jn.IntegrateAndFire(1), inputs=np.ones((1, 1)))
    return jn.learn(net, rule or jn.STDP(1.0), drive=drive, duration=DT, dt=DT, **options)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: synapses(post="b_2"), "Unknown cell 'b_2'"),
        (lambda: synapses(post="b[8]"), r"no b\[8\]: its compartments end at 7"),
        (lambda: synapses(conductance=-1.0), "zero or more"),
        (lambda: run(synapses(release=jn.CalciumRelease()), 0.0), "needs calcium"),
        (lambda: run(network(), {"c": 1.0}), "Unknown cell 'c'"),
        (lambda: network(c=[PASSIVE, jn.HodgkinHuxley()]), "same channels"),
        (lambda: network(jn.Chemical("a", "b", 1.0)), "takes Synapses and Electrical"),
        (lambda: jn.SpikeTriggered(0.001, 0.002), "shorter than tau"),
        (lambda: jn.SpikeTriggered(delay=0.001), "give the run's dt"),
        (lambda: jn.HeartOscillator(CaL=1.0), "Unknown conductance 'CaL'"),
        (lambda: jn.IntegrateAndFire(reset=-50.0), "threshold - reset must be positive"),
        (lambda: jn.SpikingNetwork(jn.Izhikevich(2), np.ones((3, 2))), r"shape \(2, 2\)"),
        (driven, "Poisson inputs need key"),
        (lambda: driven(jn.STDP(0.5), key=KEY), "inputs must be at most upper"),
        (lambda: driven(jn.STDP(1.0, weights="recurrent")), "with recurrent weights"),
        (lambda: jn.spike_times(np.arange(3.0), np.ones((2, 3))), "one row for each"),
    ],
)
def test_bad_networks_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()
