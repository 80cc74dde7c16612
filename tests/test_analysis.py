"""Virtual experiments, and what ensembles agree on."""

import jax
import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from systems import Leaky, assert_close

import jaxneuro as jn


def linear(v):
    return v


def triangle(spare=0, chemical=(0.5, -0.3, 0.2), junctions=(0.4, 0.7)):
    return jn.GradedCircuit(
        {"front": ["A", "B"], "back": ["C", *range(spare)]},
        jn.Chemical([*"ABC"], [*"BCA"], chemical),
        jn.Electrical([*"AB"], [*"BC"], junctions),
        transfer=linear,
    )


def matrices(circuit):
    return circuit.weights(), jn.unwrap(circuit.electrical).matrix()


@pytest.mark.parametrize(
    "make",
    [triangle, lambda **x: jn.unwrap(triangle(**x)), lambda **x: jn.unwrap(triangle(200, **x))],
    ids=["edges", "dense", "sparse"],
)
def test_a_lesion_is_the_circuit_built_without_its_connections(make):
    cases = [
        (jn.ablate(make(), "A"), make(chemical=(0, -0.3, 0), junctions=(0, 0.7))),
        (jn.cut(make(), "front", "C"), make(chemical=(0.5, 0, 0.2))),
        (jn.cut(make(), "C", "B", electrical=True), make(junctions=(0.4, 0))),
    ]
    for lesioned, built in cases:
        assert_close(matrices(lesioned), matrices(built), 1e-7)


@pytest.mark.parametrize("spare", [0, 200], ids=["dense", "sparse"])
def test_clamp_and_inject_reach_the_steady_state_of_the_algebra(spare):
    circuit = jn.inject(jn.clamp(triangle(spare, junctions=(400, 0.7)), {"A": 5.0}), {"C": 2.0})
    trace = jn.simulate(circuit, {"A": 99.0}, duration=0.3, dt=0.01)
    passive = [[1 + 400 + 0.7, -0.7], [0.3 - 0.7, 1 + 0.7]]
    assert (trace.ys[:, 0] == 5).all()
    assert_close(trace.ys[-1, 1:3], np.linalg.solve(passive, [5 * 400.5, 2]), 1e-4)
    assert_close(circuit.response_matrix()[1:3, 1:3], np.linalg.inv(passive), 1e-5)
    assert not circuit.response_matrix()[0].any()


def test_peak_responses_are_taken_from_the_state_at_rest_in_each_member():
    members = jn.Ensemble.of(triangle(chemical=(w, -0.3, 0.2)) for w in np.linspace(-1, 1, 5))
    held = jn.inject(members, {"B": 7.0})
    peaks = jn.peak_responses(held, "front", current=-2.0)
    assert peaks.shape == (5, 3, 2)
    # These responses do not overshoot, so their peaks are the steady ones.
    assert_close(peaks[3], -2 * members[3].response_matrix()[:, :2], 5e-3)
    assert_close(peaks[4], jn.peak_responses(held[4], "front", current=-2.0), 1e-5)
    assert not jn.peak_responses(jn.ablate(held, "A"), "front", current=-2.0)[:, 1:, 0].any()


def test_a_receptive_field_and_its_planarity():
    circuit = jn.GradedCircuit("ABC", jn.Chemical([*"AB"], "C", [3.0, -1.0]))
    a, b = np.array([0, 5, 10, 40.0]), np.array([-9, 0, 20.0])
    field = jn.receptive_field(circuit, {"A": a, "B": b}, "C", duration=0.5, final=True)
    exact = 3 * np.tanh(a / 10)[:, None] - np.tanh(b.clip(0) / 10)
    assert_close(field.peaks, exact, 1e-4)
    plane = np.c_[np.ones(12), a.repeat(3), np.tile(b, 4)]
    left = np.linalg.lstsq(plane, exact.ravel())[1][0]
    assert field.planarity() == pytest.approx(1 - left / (12 * exact.var()), abs=1e-4)


@pytest.mark.parametrize("weight", [1.0, 3000.0])
def test_the_default_step_suits_the_gain_of_a_loop(weight):
    synapses = jn.Chemical([*"AB"], [*"BA"], [weight, -weight], tau=0.5)
    circuit = jn.GradedCircuit("AB", synapses, tau=0.2, transfer=jn.Sigmoid())
    dt = jn.default_step(circuit)
    coarse, fine = (
        jn.simulate(circuit, {"A": 0.01}, duration=20 * dt, dt=dt / n, save_every=n).ys
        for n in (1, 8)
    )
    assert_close(coarse, fine, 0.05)
    fastest = max(1 / 0.2, np.sqrt(weight / 10 / (0.2 * 0.5)))
    assert 0.1 <= dt * fastest <= 0.25


def hidden(inputs, middle, outputs, **options):
    """Three parallel chains of two cells, from two inputs to one output."""
    first, second = [f"a{i}" for i in range(3)], [f"b{i}" for i in range(3)]
    return jn.GradedCircuit(
        {"in": ["x", "y"], "first": first, "rest": [*second, "z"]},
        jn.Chemical("in", "first", inputs),
        jn.Chemical(first, second, middle),
        jn.Chemical(second, "z", outputs),
        **options,
    )


def chains(rows, **options):
    return jn.Ensemble.of(hidden(w[:2], w[2], w[3], **options) for w in rows)


@settings(max_examples=5)
@given(st.integers(0, 99))
def test_one_network_under_other_labels_is_found_to_be_one(seed):
    rng = np.random.default_rng(seed)
    truth, starts = rng.normal(size=(4, 3)), chains(rng.normal(size=(6, 4, 3)))
    relabelled = [truth[:, rng.permutation(3)] for _ in range(5)] + [truth[:, [1, 2, 0]], truth]
    solutions = jn.compare(chains(relabelled), starts, known=["in", "z"])
    assert solutions.interchangeable == [["a0", "a1", "a2"], ["b0", "b1", "b2"]]
    assert {*solutions.connections().verdict} == {"pinned"}
    assert solutions.distances().max() == 0
    assert not solutions.clusters().any()
    assert (
        jn.compare(chains(relabelled), starts, known=["in", "z", "first"]).distances().max() > 0.1
    )


def test_cells_with_constants_of_their_own_are_not_interchangeable():
    members = chains(np.ones((2, 4, 3)), tau={"b0": 0.5})
    found = jn.compare(members, members, known=["in", "z"]).interchangeable
    assert found == [["a1", "a2"], ["b1", "b2"]]


def test_verdicts_and_clusters():
    rng = np.random.default_rng(0)
    starts = rng.normal(size=(30, 6)) * [3, 3, 3, 3, 0.01, 0] + [0, 0, 0, 0, 0, 2]
    two_kinds = np.where(np.arange(30) % 3, 9, -9)
    fitted = np.c_[[4] * 30, [0] * 30, rng.uniform(2, 5, 30), two_kinds, starts[:, 4:]]

    def fan(rows):
        fixed = np.arange(6) == 5
        return jn.Ensemble.of(
            jn.GradedCircuit("ABCDEFG", jn.Chemical("G", [*"ABCDEF"], w, fixed=fixed)) for w in rows
        )

    solutions = jn.compare(fan(fitted), fan(starts), known=None)
    table = solutions.connections()
    # The fifth has hardly any spread, but no less than it started with.
    assert table.verdict.tolist() == ["pinned", "pinned", "sign", "open", "open", "fixed"]
    assert table.sign_agreement[3] == pytest.approx(2 / 3)
    assert solutions.clusters().tolist() == (two_kinds < 0).tolist()
    assert not jn.compare(fan(starts), fan(starts), known=None).clusters().any()


def test_the_next_experiment_is_where_the_members_differ():
    members = jn.Ensemble.of(
        jn.GradedCircuit("ABCD", jn.Chemical([*"AB"], [*"CD"], [9.0, w])) for w in (-1.0, 1.0)
    )
    ranked = jn.next_experiment(members, [{"A": 50.0}, {"B": 50.0}], width=2.0, duration=2.0)
    assert (ranked.stimulus[0], ranked.recorded[0]) == ({"B": 50.0}, "D")
    assert ranked.disagreement[0] == pytest.approx(1, abs=0.01)
    assert not ranked.disagreement[1:].any()


def opposed():
    return jn.Ensemble.of(jn.GradedCircuit("AB", jn.Chemical(*ends, 1.0)) for ends in ("AB", "BA"))


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda: jn.ablate(triangle(), "frnot"), "Did you mean 'front'"),
        (lambda: jn.cut(triangle(), "B", "A"), "no chemical connection from 'B' to 'A'"),
        (lambda: jn.cut(jn.Ensemble.of([triangle()] * 2), "B", "A"), "no chemical connection"),
        (lambda: jn.clamp(triangle(), {"A": np.nan}), "voltage of A must be finite"),
        (lambda: jn.ablate([triangle()], "A"), r"got a list. Gather several with Ensemble\.of"),
        (lambda: jn.Ensemble.of([triangle(), triangle(1)]), "differ in their cells"),
        (lambda: jn.compare(opposed(), opposed(), known=None), "the same connections"),
        (lambda: jn.receptive_field(triangle(), {"A": [1]}, "C"), "two or more levels"),
        (lambda: jax.jit(lambda: jn.peak_responses(triangle(), current=1.0))(), "dt must be given"),
    ],
)
def test_bad_experiments_are_named(act, message):
    with pytest.raises(ValueError, match=message):
        act()


def test_members_keep_their_own_python_floats():
    members = jn.Ensemble.of(Leaky(tau) for tau in (0.5, 2.0))
    reached = members.map(lambda leaky: jn.simulate(leaky, 1.0, duration=1.0, dt=0.01).ys[-1])
    np.testing.assert_allclose(reached, 1 - np.exp([-2.0, -0.5]), rtol=1e-4)
    with pytest.raises(ValueError, match="differ in arrays and floats only, but have 'a' and 'b'"):
        jn.Ensemble.of([(np.ones(2), "a"), (np.ones(2), "b")])
