"""One contract for every shipped system, and each model against outside truth."""

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg
from jax.flatten_util import ravel_pytree
from systems import assert_close, relative_error
from test_circuits import declared

import jaxneuro as jn
from jaxneuro.experiments.leech import reflex as leech

KEY = jax.random.key(0)


def rate_network():
    net = jn.RateNetwork.random(30, density=0.5, gain=0.9, inputs=1, key=KEY)
    return eqx.tree_at(lambda n: n.readout, net, jnp.full((30, 1), 0.05))


def colliculus():
    field = jn.Colliculus(excitation=jn.Positive(4.0), spacing=0.25)
    return field, field.stimulus([5.0, 1.0]), 5e-4


# A model, its drive, and a step.
SHIPPED = {
    "circuit": lambda: (leech.circuit(KEY, leech.Settings(pairs=2)), {"PD_L": 0.5}, 1e-3),
    "conductances": lambda: (declared(), {"S_L": 9.0}, 1e-3),
    "rate": lambda: (rate_network(), 0.5, 1e-3),
    "linear": lambda: (jn.LinearNetwork.random(key=KEY), 0.5, 0.05),
    "worm": lambda: (jn.ClosedLoop(jn.LinearNetwork.random(key=KEY), jn.Worm()), 0.0, 0.05),
    "tanh": lambda: (jn.TanhNetwork.random(4, key=KEY), 0.5, 0.02),
    "klinotaxis": lambda: (jn.Klinotaxis.random(spread=0.2, key=KEY), 0.002, 0.005),
}
CLASSICS = {
    "threshold": lambda: (jn.ThresholdNetwork([[0.5, 1.0], [-1.0, 0.2]], 0.1), 1.0, 5e-4),
    "shunting": lambda: (
        jn.Shunting(3, feedback=jn.Positive(1.0), power=2, half=0.3),
        np.array([0.5, 1.0, 0.2]),
        2e-4,
    ),
    "ganglia": lambda: (jn.BasalGanglia(2, dopamine=jn.Positive(0.2)), np.array([0.4, 0.6]), 1e-3),
    "colliculus": colliculus,
    "hopfield": lambda: (jn.ContinuousHopfield.storing([[1, -1, 1], [1, 1, -1]], 2.0), 0.1, 5e-4),
}


@pytest.fixture(params=[*SHIPPED, *(pytest.param(x, marks=pytest.mark.smoke) for x in CLASSICS)])
def case(request):
    return (SHIPPED | CLASSICS)[request.param]()


def test_contract_plain_diffeqsolve_agrees(case):
    system, drive, dt = case
    trace = jn.simulate(system, drive, duration=100 * dt, dt=dt)

    def field(t, y, drive):
        rates = system.vector_field(t, y, drive)
        return jax.tree.map(lambda x, rate: 0 * x if rate is None else rate, y, rates)

    plain = diffrax.diffeqsolve(
        diffrax.ODETerm(field), system.solver(), 0, 100 * dt, dt, system.initial_state(), drive
    )
    assert relative_error(trace.state.y, plain.ys) < 1e-4
    controller = diffrax.PIDController(rtol=1e-6, atol=1e-8)
    adaptive = jn.simulate(system, drive, duration=100 * dt, dt=dt, stepsize_controller=controller)
    assert relative_error(trace.ys, adaptive.ys) < (
        0.05 if isinstance(system, jn.RateNetwork) else 0.005
    )


def test_contract_float32_gradients_agree_with_float64_and_finite_differences(case):
    system, drive, dt = case
    params, rest = jn.partition(system)
    x, unravel = ravel_pytree(params)

    def loss(params, rest):
        model = eqx.combine(params, rest)
        state = jax.tree.map(
            lambda y: y.astype(jax.tree.leaves(params)[0].dtype), jn.unwrap(model).initial_state()
        )
        ys = jn.simulate(model, drive, duration=200 * dt, dt=dt, state=state).ys
        return jnp.mean(jnp.sin(jax.tree.leaves(ys)[0]))

    single = jax.grad(loss)(params, rest)
    with jax.enable_x64():
        wide, rest, direction = jax.tree.map(
            lambda a: a.astype(float) if eqx.is_inexact_array(a) else a,
            (params, rest, unravel(jax.random.normal(KEY, x.shape, x.dtype))),
        )
        double = jax.grad(loss)(wide, rest)
        up, down = (
            loss(jax.tree.map(lambda p, d, h=h: p + h * d, wide, direction), rest)
            for h in (1e-7, -1e-7)
        )
        assert ravel_pytree(double)[0] @ ravel_pytree(direction)[0] == pytest.approx(
            float(up - down) / 2e-7, rel=1e-4
        )
    assert relative_error(single, double) < 1e-3


def test_contract_split_runs_batches_and_saved_states(case, tmp_path):
    system, drive, dt = case

    def run(system, steps, state=None):
        return jn.simulate(system, drive, duration=steps * dt, dt=dt, state=state)

    whole = jax.tree.leaves(run(system, 100).ys)[0]
    jn.save(tmp_path / "half", (system, run(system, 50).state))
    loaded, state = jn.load(tmp_path / "half")
    assert eqx.tree_equal(loaded, system)
    assert_close(jax.tree.leaves(run(loaded, 50, state).ys)[0], whole[50:], 1e-6)
    batch = eqx.filter_jit(eqx.filter_vmap(run))(
        jax.tree.map(lambda x: jnp.stack([x, x]), system), 100
    )
    assert_close(jax.tree.leaves(batch.ys)[0][1], whole, 1e-5)


def test_a_synapse_drives_only_its_target_with_a_fast_and_a_slow_part():
    synapse = jn.Chemical("115", "212", (2.0, -0.5), tau=(0.01, 0.5))
    circuit = jn.GradedCircuit([115, 212, "NA"], synapse, tau=0.02, resistance=20.0)
    start = circuit.initial_state()._replace(v=jnp.array([10.0, 0, 0]))
    trace = jn.simulate(circuit, {"115": 0.5}, duration=1, dt=2e-4, state=start)

    def two_lags(a, b):
        return 1 - (a * np.exp(-trace.ts / a) - b * np.exp(-trace.ts / b)) / (a - b)

    expected = 20 * np.tanh(1) * (2 * two_lags(0.01, 0.02) - 0.5 * two_lags(0.5, 0.02))
    assert_close(trace.ys[:, circuit.index("212")], expected, 1e-4)
    assert not trace.ys[:, 2].any()


@pytest.mark.parametrize("cells", [2, 400], ids=["dense", "sparse"])
@pytest.mark.parametrize("conductance", [10.0, 1e3])
def test_strong_gap_junctions_are_stable_and_right(cells, conductance):
    names = np.arange(cells)
    circuit = jn.GradedCircuit(names, jn.Electrical(names[:-1], names[1:], conductance), tau=0.02)
    assert isinstance(jn.unwrap(circuit).electrical, jn.Dense if cells == 2 else jn.Sparse)
    trace = jn.simulate(circuit, {"0": 1.0}, duration=0.2, dt=0.005)
    links = conductance * (np.eye(cells, k=1) + np.eye(cells, k=-1))
    passive = np.diag(1 + links.sum(0)) - links
    rest = np.linalg.inv(passive)[0]
    exact = [rest - scipy.linalg.expm(-passive * t / 0.02) @ rest for t in trace.ts[3::12]]
    assert_close(trace.ys[3::12], np.array(exact), 3e-3)


def test_the_circuits_solver_is_of_second_order():
    circuit = jn.GradedCircuit(
        "AB",
        jn.Chemical(["A", "B"], ["B", "A"], [9.0, -9.0]),
        jn.Electrical("A", "B", 2.0),
        transfer=jn.Sigmoid(),
    )
    coarse, middle, fine = (
        jn.simulate(circuit, {"A": 10.0}, duration=0.032, dt=dt).ys[-1] for dt in (4e-3, 2e-3, 1e-3)
    )
    assert np.log2(
        jnp.linalg.norm(coarse - middle) / jnp.linalg.norm(middle - fine)
    ) == pytest.approx(2, abs=0.25)


def test_the_response_matrix_is_the_steady_state_of_the_simulation():
    circuit = jn.GradedCircuit(
        "ABC",
        jn.Chemical(["A", "B"], ["B", "C"], [0.4, -0.3]),
        jn.Electrical("A", "C", 0.05),
        resistance=[10.0, 20.0, 5.0],
        transfer=jn.Sigmoid(),
    )
    final = jax.vmap(lambda drive: jn.simulate(circuit, drive, duration=1, dt=0.005).ys[-1])
    assert_close(final(1e-3 * jnp.eye(3)).T / 1e-3, circuit.response_matrix(), 1e-4)


def test_program_size_does_not_depend_on_the_edge_count():
    def lines(edges):
        pre, post = np.random.default_rng(0).integers(2000, size=(2, edges))
        circuit = jn.GradedCircuit(
            range(2000), jn.Chemical(pre, post, 0.1), jn.Electrical(pre, post, 0.1)
        )
        run = jax.jit(lambda circuit: jn.simulate(circuit, duration=0.1, dt=0.01).ys)
        return run.lower(circuit).as_text().count("\n")

    assert lines(100) == lines(10_000)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (
            lambda: jn.GradedCircuit(["AVAL", "AVAR"], jn.Chemical("AVAL", "avar", 1.0)),
            "Unknown cell 'avar'. Did you mean 'AVAR'",
        ),
        (lambda: jn.GradedCircuit("AB", jn.Chemical("A", 1, 1.0)), "Unknown cell '1'"),
        (lambda: jn.GradedCircuit("ABA"), "'A' appears more than once"),
        (lambda: jn.GradedCircuit("AB", tau=-0.01), "tau must be positive"),
        (lambda: jn.GradedCircuit("AB", tau=[1, 2, 3]), r"tau has shape \(3,\)"),
        (
            lambda: jn.GradedCircuit("AB", jn.Chemical("A", "B", 1.0, tau=-1)),
            "tau must be positive",
        ),
        (lambda: jn.GradedCircuit("AB", jn.Chemical("A", "B", 1.0, tau=(1, 2))), "tuple of 2"),
        (lambda: jn.GradedCircuit("AB", jn.Chemical("A", "B", -1.0, sign=1)), "within its sign"),
        (
            lambda: jn.GradedCircuit("AB", jn.Chemical("A", ["A", "B"], [1, 2, 3])),
            "do not broadcast",
        ),
        (
            lambda: jn.GradedCircuit("AB", jn.Electrical("A", "B", -1.0)),
            "conductance must be zero or more",
        ),
        (
            lambda: jn.simulate(jn.GradedCircuit("AB"), {"C": 1.0}, duration=1, dt=0.1),
            "Unknown cell 'C'",
        ),
        (
            lambda: jn.simulate(jn.GradedCircuit("AB"), np.ones(3), duration=1, dt=0.1),
            r"drive has shape \(3,\)",
        ),
        (
            lambda: jn.Edges([0, 2], [0, 1], jnp.ones(2), (2, 2)),
            "source must be from 0 to 1, but is 2",
        ),
        (lambda: jn.RateNetwork.random(10, tau=-1, key=KEY), "tau must be positive"),
        (lambda: jn.RateNetwork.random(10, density=2, key=KEY), "density must be above 0"),
    ],
)
def test_bad_models_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_a_random_network_has_the_papers_statistics():
    net = jn.unwrap(jn.RateNetwork.random(1000, density=0.1, gain=1.5, outputs=1, key=KEY))
    assert np.mean(net.matrix() != 0) == pytest.approx(0.1, rel=0.02)
    assert np.std(net.matrix()) * 1000**0.5 == pytest.approx(1.5, rel=0.02)
    assert np.std(net.feedback) == pytest.approx(3**-0.5, rel=0.05)


def test_no_batched_lapack_call_is_made_on_a_cpu():
    """Two at once deadlock JAX's thread pool on two cores."""

    def both(conductance, key):
        circuit = jn.GradedCircuit("AB", jn.Electrical("A", "B", conductance))
        trace = jn.simulate(circuit, 1.0, duration=0.1, dt=0.01)
        rule = jn.extract_rule(jn.LinearNetwork.random(key=key))
        return circuit.response_matrix().sum() + trace.ys.sum() + rule.z.sum()

    batch = jax.jit(jax.vmap(jax.value_and_grad(both)))
    text = batch.lower(jnp.ones(7), jax.random.split(KEY, 7)).as_text()
    calls = [line for line in text.splitlines() if "@lapack" in line]
    assert calls
    assert not any("tensor<7x" in call for call in calls)
