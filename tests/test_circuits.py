"""Declaring circuits, and the wiring table."""

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import scipy.integrate
from hypothesis import given, settings, strategies as st
from jax.nn.initializers import normal, uniform
from systems import assert_close

import jaxneuro as jn
from jaxneuro.io import read_wiring, write_wiring

KEY = jax.random.key(0)
CELLS = {"in": jn.bilateral("S"), "mid": [*jn.bilateral("A"), "115"], "out": jn.bilateral("M")}


def declared():
    return jn.GradedCircuit(
        CELLS,
        jn.Chemical("in", "mid", uniform(2), (0.01, jn.Positive(0.2)), sign=1, upper=2.5),
        jn.Chemical("mid", "out", normal(1), lower=-1.5, mask=[[1, 0], [0, 1], [1, 1]]),
        jn.Chemical("M_L", "A_R", 0.3, reversal=-15.0, fixed=True),
        jn.Electrical("mid", "mid", 0.2, upper=0.5),
        tau={"mid": jn.Positive([0.03, 0.03, 0.04]), "M_L": 0.05},
        mirror=("_L", "_R"),
        key=KEY,
    )


def test_populations_masks_and_the_mirror_give_these_connections():
    circuit = declared()
    wiring = jn.Wiring.of(circuit)
    pairs = {
        gap: {*zip(wiring.pre[wiring.electrical == gap], wiring.post[wiring.electrical == gap])}
        for gap in (False, True)
    }
    assert pairs[False] == {(s, m) for s in CELLS["in"] for m in CELLS["mid"]} | {
        *[("A_L", "M_L"), ("A_R", "M_R"), ("115", "M_L"), ("115", "M_R")],
        *[("M_L", "A_R"), ("M_R", "A_L")],
    }
    assert pairs[True] == {("A_L", "A_R"), ("A_L", "115"), ("A_R", "115")}
    assert len(wiring.pre) == 12 + 4 + 2 + 3
    assert_close(jn.unwrap(circuit.tau), np.array([2, 2, 3, 3, 4, 5, 5]) / 100, 1e-6)
    assert circuit.names(["A", "115", "out"]) == ["A_L", "A_R", "115", "M_L", "M_R"]


@pytest.mark.parametrize("push", [1, -1])
def test_constraints_and_symmetry_survive_adamw(push):
    def loss(c):
        uneven = jnp.arange(1.0, 8)
        parts = c.weights() * uneven, -c.electrical.matrix().diagonal(), c.tau * uneven
        return push * sum(x.sum() for x in (*parts, c.synapse_tau))

    start = declared()
    end = jn.fit(start, loss, steps=60, learning_rate=0.1, optimiser=optax.adamw).model
    image, wiring = [1, 0, 3, 2, 4, 6, 5], jn.Wiring.of(end)
    weights, tau = np.asarray(end.weights()), np.asarray(jn.unwrap(end.tau))
    np.testing.assert_array_equal(weights, weights[:, image][:, :, image])
    np.testing.assert_array_equal(tau, tau[image])
    assert (tau != jn.unwrap(start.tau)).tolist() == [False] * 2 + [True] * 3 + [False] * 2
    assert (jn.unwrap(end.synapse_tau) != jn.unwrap(start.synapse_tau)).tolist() == [False, True]
    assert {*wiring.weight[np.isin(wiring.pre, CELLS["in"])]} == {0 if push > 0 else 2.5}
    assert {*wiring.weight[wiring.electrical]} == {0 if push > 0 else 0.5}
    assert {*wiring.weight[wiring.fixed]} == {0.3}
    assert (wiring.weight.min() == -1.5) == (push > 0)


@pytest.mark.parametrize("suffix", ["csv", "tsv", "xlsx"])
def test_a_circuit_goes_through_the_wiring_table_whole(suffix, tmp_path):
    write_wiring(tmp_path / f"wiring.{suffix}", circuit := jn.cut(declared(), "S_L", "115"))
    back = read_wiring(tmp_path / f"wiring.{suffix}").circuit()

    def rows(circuit):
        w = jn.Wiring.of(circuit)
        ends = [sorted(e) if gap else e for *e, gap in zip(w.pre, w.post, w.electrical)]
        names = [str((e, tau)) for e, tau in zip(ends, w.tau)]
        shared = [sorted(n for n, x in zip(names, w.tie) if x == label != "") for label in w.tie]
        return sorted(map(str, zip(names, w.weight, *w.bounds(), w.fixed, w.reversal, shared)))

    assert rows(back) == rows(circuit)
    if suffix == "csv":
        assert ",+," in (tmp_path / "wiring.csv").read_text()


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("chemical,-1,,,,-20", "weight '-1' is negative, which a conductance"),
        ("chemical,1,+,,,-20", "sign '\\+' contradicts the reversal"),
        ("chemical,1,,0.5,,", "weight '1' is not within lower and upper"),
        ("chemical,1,,,0,", "tau '0' must be above zero"),
        ("electrical,1,,,0.1,", "tau '0.1' is not possible for a gap junction"),
    ],
)
def test_impossible_rows_are_named(row, message, tmp_path):
    (tmp_path / "w.csv").write_text(f"pre,post,type,weight,sign,upper,tau,reversal\nA,B,{row}")
    with pytest.raises(ValueError, match=f"w.csv, row 2: {message}"):
        read_wiring(tmp_path / "w.csv")


@pytest.mark.parametrize("conductance", [2.0, 3000.0])
def test_conductances_agree_with_a_stiff_reference_solver(conductance):
    circuit = jn.GradedCircuit(
        "ABC",
        jn.Chemical("A", ["B", "B", "C"], [conductance, 1, -4], reversal=[-15, 50, np.nan]),
        jn.Electrical("B", "C", 5.0),
    )

    def field(t, y):
        a, b, c, s = y
        into_b = s * (conductance * (-15 - b) + 50 - b) + 5 * (c - b)
        return (
            np.array([8 - a, into_b - b, 5 * (b - c) - 4 * s - c, 2 * (np.tanh(a / 10) - s)]) * 50
        )

    trace = jn.simulate(circuit, {"A": 8.0}, duration=0.2, dt=0.002)
    exact = (
        scipy.integrate.solve_ivp(
            field, (0, 0.2), np.zeros(4), "Radau", trace.ts.clip(0, 0.2), rtol=1e-8, atol=1e-9
        )
        .y[:3]
        .T
    )
    assert_close(trace.ys[12:], exact[12:], 0.01)
    assert trace.ys.min() > -18  # the step in which the synapse opens overshoots a little
    heun = jax.jit(lambda: jn.simulate(circuit, 8.0, duration=0.2, dt=0.002, solver=diffrax.Heun()))
    assert heun().ok == (conductance < 10)


@settings(max_examples=10)
@given(st.floats(-20, 40), st.floats(0.5, 20))
def test_the_logistic_is_a_sigmoid_less_its_resting_value(half, width):
    v = np.array([-300, -5, -1e-3, 0, 1e-3, 3, 30, 300])
    exact = 2 * (scipy.special.expit((v - half) / width) - scipy.special.expit(-half / width))
    found = jn.Logistic(half, width, 2.0)(jnp.asarray(v))
    np.testing.assert_allclose(found, exact, rtol=1e-4, atol=2e-7)
    assert found[3] == 0


def test_a_bounded_time_constant_stops_at_its_bound():
    end = jn.fit(jn.Positive(0.1, lower=0.02), lambda x: x, steps=50, learning_rate=0.5).model
    assert jn.unwrap(end) == pytest.approx(0.02)


def mirrored(*synapses, **options):
    return jn.GradedCircuit(CELLS, *synapses, mirror=("_L", "_R"), **options)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: mirrored(jn.Chemical("mdi", "out", 1.0)), "Did you mean 'mid'"),
        (lambda: mirrored(jn.Chemical("in", "out", normal(1))), "give key="),
        (lambda: mirrored(jn.Chemical("in", "out", 1.0, mask=[1, 0])), "has a masked mirror image"),
        (lambda: mirrored(*[jn.Chemical("S_L", "M_L", 1.0)] * 2), "S_L to M_L is declared twice"),
        (lambda: mirrored(jn.Chemical("S", "115", [[1], [2]], fixed=True)), "S_L to 115.*be equal"),
        (lambda: mirrored(jn.Chemical("in", "mid", np.ones((3, 2)))), "do not broadcast"),
        (lambda: mirrored(jn.Chemical("S", "M", 1.0, sign=1, reversal=-5)), "contradicts reversal"),
        (lambda: mirrored(tau={"S": [0.1, 0.2]}), "tau differs between S_L and S_R"),
        (lambda: mirrored(transfer=jn.Logistic(np.ones(3))), r"has shape \(3,\)"),
        (lambda: jn.GradedCircuit("AB", mirror=("L", "R")), "paired by .* there are none"),
        (lambda: jn.GradedCircuit("AB", mirror=True), "must be two suffixes"),
        (lambda: jn.GradedCircuit({"A": ["A", "B"]}), "both a population and a cell"),
    ],
)
def test_bad_declarations_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()
