"""Conductance-based cells and their solver, against closed forms and other solvers."""

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.integrate
from hypothesis import given, settings, strategies as st
from jax.flatten_util import ravel_pytree
from systems import assert_close, relative_error

import jaxneuro as jn
from jaxneuro.core import trees
from jaxneuro.experiments.cells import rallpack, squid
from jaxneuro.training.plasticity import Tally

KEY = jax.random.key(0)
DT = 2.5e-5


def small_cell(**options):
    shape = jn.Morphology.tree(
        [-1, 0, 0], [100, 150, 80], [3, 1.5, 1], ["trunk", "tuft", "tuft"], soma=20, spacing=50
    )
    sodium = jn.Sodium({"soma": 120.0, "trunk": 40.0})
    potassium = jn.Potassium({"soma": 36.0, "other": 5.0})
    return jn.Cell(sodium, potassium, jn.Leak(), morphology=shape, **options)


def small_network(**options):
    return jn.Network(
        {"tree": (small_cell(), 2), "patch": jn.HodgkinHuxley(area=2e3)},
        jn.Synapses("tree_0", "patch", 0.01, jn.SpikeTriggered(0.003, 0.0005, **options)),
        jn.Synapses("patch", "tree[-1]", 0.004, jn.GradedRelease(), -80.0),
        jn.Electrical("tree_0[2]", "tree_1", 0.02),
    )


def spiking_network():
    cells = jn.Izhikevich(3, bias=1.5)
    return jn.SpikingNetwork(cells, 0.1 * np.eye(3, k=1), inputs=np.ones((2, 3)), poisson=False)


def shipped_cells():
    """One of every class that cells add to the saved format."""
    network, spiking = small_network(delay=4 * DT, dt=DT), spiking_network()
    counts = spiking.spike_counts(spiking.initial_state(), "inputs")
    return {
        "conductances": (network, network.initial_state(), jn.HeartOscillator()),
        "spiking": (spiking, spiking.initial_state(), jn.IntegrateAndFire()),
        "samples": (jn.SpikingSample(*jnp.ones(2)), jn.Bursts(*jnp.ones(6))),
        "memory": Tally(counts, (), jnp.ones((2, 3), bool)),
    }


def test_cells_load_without_a_template_and_go_on_exactly(tmp_path):
    models, cell = shipped_cells(), jn.HodgkinHuxley()
    delayed = jn.Synapses("a", "b", 1.0, jn.SpikeTriggered(delay=0.001, dt=DT))
    pair = jn.Network({"a": cell, "b": cell}, delayed)

    def run(system, steps, state=None):
        return jn.simulate(system, {"a": 20.0}, duration=steps * DT, dt=DT, state=state)

    jn.save(tmp_path / "all", (models, pair, half := run(pair, 80)))
    loaded, again, trace = jn.load(tmp_path / "all")
    assert eqx.tree_equal(loaded, models, typematch=False)
    whole = run(pair, 160).ys
    assert half.ys[:, 1].max() < -64 < 0 < whole[:, 1].max()  # the spike is in the delay line
    assert_close(run(again, 80, trace.state).ys, whole[80:], 1e-5)


def test_hodgkin_huxley_fires_as_the_table_says():
    for current, count, first, interval in squid.TABLE:
        trace = jn.simulate(jn.HodgkinHuxley(), current, duration=0.2, dt=1e-5)
        times = 1e3 * jn.spike_times(trace.ts, trace.ys)
        assert (len(times), times[0]) == (count, pytest.approx(first, rel=5e-4))
        assert count == 2 or times[-1] - times[-2] == pytest.approx(interval, rel=5e-4)


def test_strong_hyperpolarisation_is_stable_where_heun_diverges():
    trace = jn.simulate(jn.HodgkinHuxley(), -20.0, duration=0.1, dt=DT)
    assert trace.ys[-1] == pytest.approx(-54.387 - 20 / 0.3, abs=0.01)
    assert all(0 <= x <= 1 for x in jax.tree.leaves(trace.state.y.gates))
    with pytest.raises(jn.DivergenceError):
        jn.simulate(jn.HodgkinHuxley(), -20.0, duration=0.1, dt=DT, solver=diffrax.Heun())


@pytest.mark.parametrize(
    ("channel", "v", "limit"), [(jn.Sodium, -40, 1e3), (jn.Potassium, -55, 100)]
)
def test_rates_and_their_gradients_are_right_at_the_removable_singularities(channel, v, limit):
    offsets = np.array([0, 1e-4, -1e-2, 4.9, 5.1, -5.1])
    alpha = jax.vmap(jax.value_and_grad(lambda v: channel().gates(v)[0].opening))(v + offsets)
    x = np.where(offsets, offsets, 1e-5) / 10
    exact = x / -np.expm1(-x)
    np.testing.assert_allclose(alpha[0], limit * exact, rtol=3e-6)
    np.testing.assert_allclose(alpha[1], limit / 10 * exact * (1 + x - exact) / x, rtol=1e-5)


def test_the_solver_is_of_second_order_and_runs_in_plain_diffrax():
    with jax.enable_x64():
        cell = small_cell()
        start, unravel = ravel_pytree(cell.initial_state())
        field = jax.jit(lambda t, y: ravel_pytree(cell.vector_field(t, unravel(y), 0.5))[0])
        exact = scipy.integrate.solve_ivp(field, (0, 0.004), start, "LSODA", rtol=1e-10, atol=1e-10)
        assert exact.y[0].max() > 0

        @jax.jit
        def error(dt):
            term = diffrax.ODETerm(cell.vector_field)
            end = diffrax.diffeqsolve(term, cell.solver(), 0, 0.004, dt, unravel(start), 0.5)
            return jnp.abs(end.ys.v[0] - unravel(exact.y[:, -1]).v).max()

        assert np.log2(error(1e-5) / error(5e-6)) == pytest.approx(2, abs=0.1)


def test_a_users_channel_in_a_region_holds_the_current_that_its_area_implies():
    class Slow(jn.AbstractChannel):
        def gates(self, v):
            return [jn.Gate.relaxing(jax.nn.sigmoid((v + 65) / 10), 0.1, power=2)]

    shape = jn.Morphology.tree([-1, 0], [30, 70], [2, 1], ["near", "far"], soma=10, spacing=7)
    cell = jn.Cell(Slow({"far": 4.0}, -75.0), morphology=shape)
    state = cell.initial_state()
    assert cell.current(state).sum() == pytest.approx(4 * 0.25 * 10 * np.pi * 70 * 1e-5, rel=1e-5)
    assert state.gates[0][0].shape == (11,)


@settings(max_examples=3)
@given(st.integers(0, 2**31), st.integers(2, 150), st.sampled_from([0.03, 0.3, 1.0]))
def test_random_trees_are_solved_as_lapack_solves_them(seed, size, branching):
    rng, nodes = np.random.default_rng(seed), np.arange(size)
    above = np.where(rng.random(size) < branching, rng.random(size) * nodes, nodes - 1).astype(int)
    parents = (0, *above[1:].tolist())
    # Float32 cannot even hold the diagonal of such a matrix.
    coupling, shunt, b = 10 ** rng.uniform(-2, 8, size), *rng.uniform(0.5, 2, (2, size))
    links = np.zeros((size, size))
    links[nodes[1:], above[1:]] = links[above[1:], nodes[1:]] = coupling[1:]
    inverse = np.linalg.inv(np.diag(shunt + links.sum(0)) - links)

    def total(shunt):
        x = trees.TreeMatrix(parents, jnp.asarray(coupling), shunt).solve(jnp.asarray(b))
        return x.sum(), x

    gradient, x = jax.jit(jax.grad(total, has_aux=True))(shunt)
    assert_close(x, inverse @ b, 1e-5)
    assert_close(gradient, -inverse.sum(0) * (inverse @ b), 1e-5)


@pytest.mark.parametrize(
    "parent",
    [lambda i: i - 1, lambda i: (i - 1) // 2, lambda i: 0, lambda i: (i - 1) // 2 * 2],
    ids=["cable", "binary", "star", "comb"],
)
def test_the_solve_takes_linear_work_and_logarithmic_depth(parent):
    levels = trees._plan((0, *map(parent, range(1, 30_000))))
    assert sum(level.chains.size + len(level.kept) for level in levels) < 4 * 30_000
    assert len(levels) <= 2 * np.log2(30_000)


def test_a_cable_follows_cable_theory_without_ringing():
    trace = jn.simulate(rallpack.cells()["cable"], 0.1, duration=0.25, dt=5e-5)
    assert rallpack.error(trace.ys, exact := rallpack.closed_form(trace.ts, 1000, 1)) < 1e-4
    assert exact[-1] == pytest.approx([101.935, 43.096], abs=1e-3)
    assert np.all(np.diff(trace.ys[:500, 0]) > 0)


def test_a_tree_is_its_equivalent_cylinder_and_is_reciprocal():
    tree = rallpack.cells()["tree"]
    run = jax.vmap(lambda x: jn.simulate(tree, {0: x, -1: 0.1 - x}, duration=0.05, dt=5e-5).ys)
    at_root, at_tip = np.asarray(run(jnp.array([0.1, 0.0])))
    exact = rallpack.closed_form(5e-5 * np.arange(1, 1001), 320, 16)
    assert rallpack.error(at_root, exact) < 2e-4
    assert rallpack.error(at_tip[:, :1], exact[:, 1:]) < 2e-4


def patches():
    spikes = jn.Synapses("a_0", "a_1", 0.5, jn.SpikeTriggered(0.003, 0.0005))
    return jn.Network({"a": (jn.HodgkinHuxley(), 3)}, spikes, jn.Electrical("a_1", "a_2", 0.5))


GRADIENTS = {
    "point": (jn.HodgkinHuxley, 10.0, 0.03),
    "cable": (lambda: jn.HodgkinHuxley(morphology=jn.Morphology.cable(1000, 1, 1000)), 0.1, 0.05),
    "patches": (patches, {"a_0": 20.0}, 0.008),
    "trees": (small_network, {"tree_0": 0.5}, 0.008),
}


@pytest.mark.parametrize(
    "name", ["point", "cable", "patches", pytest.param("trees", marks=pytest.mark.slow)]
)
def test_float32_gradients_agree_with_finite_differences_in_float64(name):
    make, drive, duration = GRADIENTS[name]

    def loss(params, rest):
        return jn.simulate(eqx.combine(params, rest), drive, duration=duration, dt=DT).ys.mean()

    compiled = jax.jit(jax.grad(loss)).lower(*jn.partition(make())).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 100e6
    single = ravel_pytree(compiled(*jn.partition(make())))[0]
    with jax.enable_x64():
        params, rest = jn.partition(make())
        x, unravel = ravel_pytree(params)
        value = jax.jit(lambda x: loss(unravel(x), rest))
        slopes = np.array([(value(x + h) - value(x - h)) / 2e-6 for h in 1e-6 * np.diag(x)])
        assert np.all(slopes != 0)
        assert relative_error(single * x, slopes) < 5e-3


def test_conductances_are_fitted_like_any_parameter():
    def trace(cell):
        return jn.simulate(cell, 20.0, duration=0.005, dt=5e-5).ys

    start = jn.HodgkinHuxley(jn.Positive(80.0), jn.Positive(50.0), jn.Frozen(jnp.array(0.3)))
    target = trace(jn.HodgkinHuxley())
    result = jn.fit(
        start, lambda x: jn.squared_error(trace(x), target), steps=600, learning_rate=0.03
    )
    found = [x.conductance for x in jn.unwrap(result.model).channels]
    assert found == pytest.approx([120, 36, 0.3], rel=0.01)


def test_batches_of_cells_get_a_kernel_and_everything_lowers_for_a_gpu():
    def mean(system, drive, engine="auto"):
        ys = jn.simulate(system, drive, duration=0.003, dt=DT, engine=engine).ys
        return jax.tree.leaves(ys)[0].mean()

    fused, scan = (
        jax.vmap(jax.grad(lambda x, e=e: mean(jn.HodgkinHuxley(), x, e)))(jnp.array([3.0, 20.0]))
        for e in ("fused", "scan")
    )
    assert_close(fused, scan, 1e-4)
    large = jn.SpikingNetwork(jn.IntegrateAndFire(300), np.ones((300, 300)))
    for system in (small_cell(), patches(), large):
        traced = jax.jit(jax.grad(lambda x, system=system: mean(system, x))).trace(1.0)
        assert "stablehlo.while" in traced.lower(lowering_platforms=("cuda",)).as_text()


def test_a_cell_is_a_controller_in_a_closed_loop():
    class Electrode(jn.AbstractBody):
        """It feeds back a current that clamps the voltage."""

        def initial_state(self):
            return jnp.zeros(())

        def sense(self, t, state):
            return state

        def vector_field(self, t, state, drive):
            return 20 * (-75 - drive)

    loop = jn.ClosedLoop(jn.Cell(jn.Leak()), Electrode())
    assert jn.simulate(loop, duration=0.5, dt=1e-4).state.y.body == pytest.approx(
        0.3 * (-75 + 54.387), rel=1e-4
    )


def run(system, drive):
    return jn.simulate(system, drive, duration=DT, dt=DT)


CABLE = jn.Morphology.cable(100, 1, 5)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: jn.HodgkinHuxley(-1.0), "Sodium.conductance must be zero or more"),
        (lambda: jn.HodgkinHuxley(capacitance=0), "capacitance must be positive"),
        (lambda: jn.Cell([jn.Leak()]), "made of channels"),
        (lambda: jn.Cell(jn.Leak({"soma": 1.0})), "needs a morphology"),
        (lambda: jn.Cell(jn.Leak({"dendrit": 1.0}), morphology=CABLE), "Did you mean 'dendrite'"),
        (lambda: jn.Cell(jn.Leak(np.ones(4)), morphology=CABLE), r"has shape \(4,\)"),
        (lambda: small_cell(capacitance={"soma": 1.0}), "no value for 'trunk'"),
        (lambda: jn.Cell(morphology=CABLE, record=[5]), "from 0 to 4, but is 5"),
        (lambda: run(jn.Cell(morphology=CABLE), {7: 1.0}), "from 0 to 4, but is 7"),
        (lambda: run(jn.Cell(morphology=CABLE), {"soma": 1.0}), "number of a compartment"),
        (lambda: run(jn.HodgkinHuxley(), np.ones(3)), r"drive has shape \(3,\)"),
        (lambda: jn.Morphology.tree([-1, 1], 10, 1), "an earlier branch, but is 1"),
        (lambda: jn.Morphology.tree([-1], 10, 0), "diameters must be positive"),
        (lambda: jn.Morphology.cable(1e3, 1, 10**9), "the most is 200,000"),
    ],
)
def test_bad_cells_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()
