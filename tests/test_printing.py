"""What models and results show as a cell's last value."""

import json
from pathlib import Path

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from systems import Leaky

import jaxneuro as jn
from jaxneuro import experiments, io
from jaxneuro.core.printing import readable

KEY = jax.random.key(0)


def circuit(weight=1.5):
    return jn.GradedCircuit(
        {"in": ["A", "B"], "out": ["M"]}, jn.Chemical("in", "out", weight, sign=1), tau=0.03
    )


def ensemble(*weights):
    return jn.Ensemble.of(map(circuit, weights))


def cable():
    shape = jn.Morphology.cable(1000, 1, 500)
    return jn.Cell(jn.Sodium(jn.Positive(90.0)), jn.Leak(), morphology=shape)


def course_fit():
    stimuli = {"trial": [1], "cell": "A", "start": 0.0, "stop": 0.1, "amplitude": 1.0}
    time = np.linspace(0, 0.2, 50)
    trials = jn.Trials.of(
        stimuli, {"trial": np.ones(50, int), "time": time, "M": np.sin(20 * time)}
    )
    return jn.fit_courses(circuit(), trials, dt=0.002, steps=40)


def learned():
    return jn.force(jn.RateNetwork.random(100, key=KEY), np.sin(np.c_[:600] / 30), dt=1e-3)


SHOWN = {
    "circuit": (circuit, ["['A', 'B', 'M']", "['in', 'out']", "tau=Frozen(0.03)", "[1.5, 1.5]"]),
    "connectome": (lambda: io.connectome().circuit(), ["and 469 more", "Edges(count="]),
    "wiring": (lambda: jn.Wiring.of(circuit()), ["{'chemical': 2, 'electrical': 0}"]),
    "network": (lambda: jn.RateNetwork.random(50, key=KEY), ["float32[50, 1] in [0, 0]"]),
    "cell": (cable, ["compartments=500", "conductance=Positive(90)", "reversal=Frozen(50)"]),
    "loop": (
        lambda: jn.ClosedLoop(jn.LinearNetwork.random(key=KEY), jn.Worm()),
        ["controller=LinearNetwork(", "speed=Frozen(0.022)"],
    ),
    "own system": (lambda: Leaky(jnp.asarray(0.25)), ["Leaky(tau=0.25)"]),
    "mapping": (lambda: jn.FuzzyART(2, 0.75), ["vigilance=0.75", "count=0"]),
    "rule": (lambda: jn.Rule(0.5, [1.0, -2.0]), ["bias=0.5, z=[1, -2]"]),
    "trace": (
        lambda: jn.simulate(Leaky(0.01), 2.0, duration=1.0, dt=1e-3),
        ["ts=float64[1000] in [0.001, 1]", ", 2],", "ok=True"],
    ),
    "state": (
        lambda: jn.simulate(Leaky(0.01), 2.0, duration=1.0, dt=1e-3).state,
        ["State(time=1, y=2)"],
    ),
    "fit": (
        lambda: jn.fit(Leaky(3.0), lambda x: x.tau, steps=101, learning_rate=0.01),
        ["losses[-1]=2,", "ok=True"],
    ),
    "learn": (learned, ["model=RateNetwork(", "learned=", "error=0."]),
    "course fit": (course_fit, ["recorded=['M']", "errors=float32[40] in [", "step_error="]),
    "ensemble": (lambda: ensemble(1.0, 2.0, 3.0), ["members=3", "Bounded([1, 1])"]),
    "solutions": (
        lambda: jn.compare(ensemble(2.0, 2.01), ensemble(1.0, 9.0), known=["in"]),
        ["members=2", "verdicts={'pinned': 2}"],
    ),
    "fixed points": (
        lambda: jn.fixed_points(Leaky(0.01), np.ones(3), 2.0),
        ["states=[2]", "attracts=[True]"],
    ),
}


@pytest.mark.parametrize("name", SHOWN)
def test_it_fits_on_a_screen_and_gives_its_values(name):
    make, wanted = SHOWN[name]
    text = repr(make())
    assert [part for part in wanted if part not in text] == [], text
    assert len(lines := text.splitlines()) <= 25
    assert max(map(len, lines)) <= 100


def test_every_class_that_can_be_saved_prints():
    stored = jn.load(Path(__file__).parent / "stored" / "version-2.safetensors")
    text = "".join(map(readable, jax.tree.leaves(stored, lambda x: isinstance(x, eqx.Module))))
    assert "SpikingNetwork(" in text
    assert not [word for word in ("Array(", "array(", " at 0x") if word in text]


def test_functions_print_by_name():
    assert (
        repr(Leaky([jnp.tanh, jax.nn.relu, circuit, Leaky]))
        == "Leaky(tau=[tanh, relu, circuit, Leaky])"
    )


def test_values_that_are_not_finite_are_counted():
    values = np.append(np.arange(8.0), [np.nan, np.inf])
    assert repr(Leaky(values)) == "Leaky(tau=float64[10] in [0, 7] with 2 not finite)"


def test_a_model_prints_while_it_is_traced_and_adds_nothing_to_the_program():
    seen = []
    arrays, rest = eqx.partition(cable(), eqx.is_array)
    program = jax.make_jaxpr(lambda x: seen.append(repr(eqx.combine(x, rest))))(arrays)
    assert "area=f32[500]" in seen[0]
    assert "Positive(log=" in seen[0]  # and not the logarithm, passed off as the value
    assert not program.eqns


def test_parts_and_stacks_of_models_print():
    gradient = eqx.filter_grad(lambda c: c.weights().sum())(circuit())
    assert "Bounded([1, 1])" in repr(gradient)
    assert all("GradedCircuit(" in repr(half) for half in jn.partition(circuit()))
    assert "count=2, weight=Bounded(float32[3, 2] in [1, 3])" in repr(ensemble(1, 2, 3).stacked)


def test_a_sweep_names_the_class_of_its_models():
    results = jn.sweep(lambda key: {"model": Leaky(jax.random.uniform(key))}, 3)
    for dataset in (results, results.sel(seed=[0, 2])):
        assert "Leaky" in repr(dataset)
        assert "Leaky" in dataset._repr_html_()
    assert ".item()" in repr(results.model.sel(seed=1))


def test_a_run_lists_its_claims(tmp_path):
    claims = [
        {"claim": "It is small", "value": 0.0123456, "holds": True},
        {"claim": "It is finite", "value": None, "holds": False},
    ]
    summary = {"about": "A test", "members": [{"ok": True}, {"ok": False}], "claims": claims}
    (tmp_path / "summary.json").write_text(json.dumps(summary))
    assert repr(experiments.Run(tmp_path)).splitlines() == [
        "A test",
        f"{tmp_path}: 1 of 2 members ok",
        "  Holds: It is small: 0.01235",
        "  DOES NOT HOLD: It is finite: None",
    ]
