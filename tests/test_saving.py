"""`save` and `load`."""

import json
import subprocess
import sys
from pathlib import Path

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr
from hypothesis import given, strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from systems import Leaky, assert_close
from test_cells import shipped_cells
from test_circuits import declared
from test_layered import chain
from test_survey_learning import shipped_classics

import jaxneuro as jn
from jaxneuro.core import saving
from jaxneuro.core.files import read_arrays, write_arrays
from jaxneuro.models.circuits.responses import ResponseModel

STORED = Path(__file__).parent / "stored"


def shipped():
    """One of every class in the format."""
    key = jax.random.key(0)
    circuit = jn.GradedCircuit(
        ["115", "NA", "=ü"],
        jn.Chemical("115", ["NA", "=ü"], ([1.0, 2.0], 0.5), tau=(0.01, 1.5), sign=1, tie="pair"),
        jn.Electrical("NA", "=ü", 0.2, fixed=True),
        tau=jn.Positive([0.01, 0.02, 0.03]),
    )
    linear = jn.GradedCircuit("AB", jn.Chemical("A", "B", 0.5), transfer=jn.Sigmoid(1.0))
    worm, net = (
        jn.ClosedLoop(jn.LinearNetwork.random(3, key=key), jn.Worm()),
        jn.RateNetwork.random(4, density=0.5, key=key),
    )
    drive = jn.Pulse(0.01, 0.03, 5.0), jn.Samples(np.arange(5.0), 0.01)
    lesioned = jn.clamp(jn.inject(jn.inject(declared(), {"A": 1.0}), {"S_L": 9.0}), {"115": 2.0})
    recorded = jn.RecordedCircuit(lesioned, "out", 0.01, jn.Calcium(), baseline=[1.0, 2.0])
    return {
        "cells": shipped_cells(),
        "circuit": circuit,
        "classics": shipped_classics(),
        "courses": jn.CourseFit(recorded, jnp.ones(2), *jnp.ones(2), jnp.array(True)),
        "ensemble": jn.Ensemble.of([chain()] * 2),
        "loops": [
            jn.ClosedLoop(jn.Klinotaxis.random(spread=0.2, key=key), jn.Worm(jn.ConicalField())),
            jn.ClosedLoop(
                jn.Navigator(), jn.Worm(jn.DiffusingSpots(), sideways=True, pirouettes=0.0)
            ),
        ],
        "worm parts": (
            jn.Worm(jn.PlanarField(), sensor_noise=jn.Jitter(0.1)),
            jn.Wired(linear, {"A": 1.0}, {"B": 2.0}),
            jn.TanhNetwork.random(3, key=key),
            jn.PhaseRule(jnp.ones((3, 1, 3)), jnp.zeros(1), jnp.arange(2.0), *jnp.ones(2)),
            jn.Klinotaxis(np.zeros(22)).initial_state(),
            (jn.Senses(*jnp.ones(2)), jn.Steering(*jnp.ones(2))),
        ),
        "field": jn.ReceptiveField({"A": np.arange(3.0)}, jnp.array([0, 1, 4.0])),
        "worm": worm,
        "learned": jn.force(net, np.ones((4, 1)), dt=1e-3, key=key),
        "responses": ResponseModel(
            linear, jnp.ones(2), jnp.ones(2), jnp.asarray(9.0), jnp.zeros(()), jnp.eye(2)
        ),
        "drive": drive,
        "networks": (
            jn.Rescaled(
                jn.RateNetwork.random(6, density=0.5, plastic=2, taps=3, key=key),
                *jnp.ones((2, 1)),
                ("=z",),
            ),
            jn.AlteredFeedback(net, distortion=jn.Folded(), delay=0.01, dt=0.01),
            jn.LiquidState(net, *jnp.ones((2, 3)), ("a", 2), 0.01),
        ),
        "traces": [jn.simulate(system, duration=0.02, dt=0.01) for system in (circuit, worm)],
        "fitted": jn.fit(jn.constrain(1.0, sign=1), jnp.square, steps=2),
        "rule": jn.extract_rule(worm.controller),
        "parts": (
            jn.DelayLine(0.0, delay=0.02, dt=0.01),
            jn.unwrap(circuit.chemical),
            jn.Sparse(jnp.array([0]), jnp.array([1]), jnp.ones(1), (2, 2)),
        ),
    }


def behaviour(models):
    """What the models do, with their constraints in force."""
    pulse, samples = models["drive"]
    cold = jn.LoopState(models["worm"].body.initial_state(), jnp.zeros(3))
    pushed = jn.fit(
        models["circuit"],
        lambda c: c.weights().sum() + c.electrical.matrix()[1, 2],
        steps=3,
        learning_rate=0.3,
    ).model
    return [
        np.asarray(x).tolist()
        for x in (
            jn.simulate(models["circuit"], {"115": pulse + samples}, duration=0.05, dt=0.01).ys,
            jn.simulate(models["worm"], duration=2, dt=1, state=cold).ys.body[:, :2],
            jn.force(
                models["learned"].model, np.ones((4, 1)), dt=1e-3, state=models["learned"].state
            ).ys,
            models["responses"].predict(),
            pushed.weights(),
            jn.unwrap(pushed).electrical.matrix(),
            *(since_version_2(models) if "courses" in models else ()),
        )
    ]


def since_version_2(models):
    pulse = {"trial": 1, "cell": "S_R", "start": 0, "stop": 1, "amplitude": 9}
    yield models["courses"].model.predict(jn.Trials.of(pulse, {"trial": 1, "time": [0.05, 0.1]}))
    yield jn.simulate(models["ensemble"][1], 5.0, duration=0.02, dt=0.01).ys
    yield models["field"].planarity()
    yield jn.simulate(models["loops"][0], duration=1, dt=0.01).ys.body[-1]
    yield models["rule"].impulse_response([0.5])
    yield models["networks"][0].inner.matrix()
    yield jn.simulate(models["cells"]["conductances"][2], duration=0.002, dt=1e-4).ys[-1]
    yield models["classics"][2].predict([[0.5, 1.0]])


def test_every_shipped_model_round_trips_into_a_fresh_process(tmp_path):
    models = shipped()
    jn.save(tmp_path / "all", models)
    assert eqx.tree_equal(jn.load(tmp_path / "all"), models, typematch=False)
    header = json.dumps(read_arrays(tmp_path / "all")[1])
    assert all(f'"class": "{name}"' in header for name in saving._CLASSES)
    code = "from test_saving import *; print(json.dumps(behaviour(jn.load(sys.argv[1]))))"
    fresh = subprocess.run(
        [sys.executable, "-c", code, tmp_path / "all"],
        cwd=STORED.parent,
        capture_output=True,
        check=True,
    )
    assert json.loads(fresh.stdout) == behaviour(models)


@pytest.mark.parametrize("version", range(1, saving.VERSION + 1))
def test_a_file_of_every_version_still_opens(version):
    expected = json.loads((STORED / f"version-{version}.json").read_text())
    actual = behaviour(jn.load(STORED / f"version-{version}.safetensors"))
    assert_close(list(map(np.array, actual)), list(map(np.array, expected)), 1e-4)


def test_a_worms_run_of_version_1_goes_on():
    old = jn.load(STORED / "version-1.safetensors")
    state = old["traces"][1].state
    later = jn.simulate(old["worm"], duration=0.02, dt=0.01, state=state).state.y.body
    assert later.exposure == pytest.approx(2 * float(state.y.body.exposure), rel=1e-3)
    assert jn.simulate(old["rule"], 1.0, duration=2, dt=0.05).ys[-1] == pytest.approx(
        float(old["rule"].bias + old["rule"].z[0]), rel=1e-4
    )


ARRAYS = arrays(
    st.sampled_from(["?", "i1", "u2", "i4", "u8", "f2", "f4", "f8"]),
    array_shapes(min_dims=0, min_side=0),
)
LEAVES = st.sampled_from(
    [
        np.arange(6.0).reshape(2, 3).T,
        np.arange(8)[::2],
        jnp.float32(2),
        np.float64(0.1),
        jnp.zeros((0, 2)),
        jnp.array([True]),
        jax.random.key(3),
        jax.random.key(3, impl="rbg"),
        None,
        "text",
        3,
        0.5,
        np.inf,
    ]
)


@given(
    st.recursive(
        LEAVES,
        lambda x: st.lists(x) | st.tuples(x, x) | st.dictionaries(st.text("a.0'é", max_size=3), x),
        max_leaves=8,
    )
)
def test_any_tree_round_trips(tmp_path_factory, tree):
    path = tmp_path_factory.getbasetemp() / "tree"
    jn.save(path, tree)
    assert eqx.tree_equal(jn.load(path), tree)


class Pair(eqx.Module):
    first: jax.Array
    second: jax.Array


class Swapped(eqx.Module):
    second: jax.Array
    first: jax.Array


def test_arrays_are_matched_by_name(tmp_path):
    jn.save(tmp_path / "pair", Pair(jnp.ones(2), jnp.zeros(2)))
    assert set(read_arrays(tmp_path / "pair")[0]) == {"model.first", "model.second"}
    assert jn.load(tmp_path / "pair", like=Swapped(jnp.zeros(2), jnp.zeros(2))).first.all()


def test_a_users_classes_and_functions_come_from_like(tmp_path):
    def make(seed):
        return (
            Leaky(jn.Positive(1.0 + seed)),
            eqx.nn.MLP(2, 1, 3, 1, key=jax.random.key(seed)),
            jn.GradedCircuit("AB", transfer=jnp.sin),
        )

    jn.save(tmp_path / "own", make(0))
    assert eqx.tree_equal(jn.load(tmp_path / "own", like=make(1)), make(0))
    with pytest.raises(
        ValueError, match=r"model\.0 is a Leaky, which is not jaxneuro's\. Pass like="
    ):
        jn.load(tmp_path / "own")
    with pytest.raises(
        ValueError, match=r"model\.0\.tau\.log has shape \(\), but in `like` \(2,\)"
    ):
        jn.load(tmp_path / "own", like=(Leaky(jn.Positive([1, 1])), *make(0)[1:]))


def test_floats_in_a_users_node_come_from_the_file_if_it_has_them(tmp_path):
    def adding(number):
        return jax.tree_util.Partial(jnp.add, number)

    jn.save(tmp_path / "new", adding(0.5))
    assert jn.load(tmp_path / "new", like=adding(0.7))(1) == 1.5
    write_arrays(
        tmp_path / "old", {}, {"version": 2, "model": {"foreign": "Partial", "leaves": {}}}
    )
    assert jn.load(tmp_path / "old", like=adding(2.0))(1) == 3


@pytest.mark.parametrize(
    ("part", "message"),
    [
        (np.array(["A"]), "an array of type str"),
        (jnp.ones(1, jnp.float8_e4m3fn), "an array of type float8"),
        (xr.Dataset({"error": 0.5}), "a Dataset"),
    ],
)
def test_what_could_not_be_loaded_is_not_saved(part, message, tmp_path):
    with pytest.raises(ValueError, match=f"Cannot save model.part, {message}"):
        jn.save(tmp_path / "never", {"part": part})


def test_a_file_that_has_lost_the_place_of_an_array_is_refused(tmp_path):
    jn.save(tmp_path / "pair", [np.ones(2), np.zeros(2)])
    whole = (tmp_path / "pair").read_bytes()
    (tmp_path / "pair").write_bytes(whole.replace(rb"model.1\"", rb"model.0\""))
    with pytest.raises(ValueError, match=r"its array model\.1 has no place"):
        jn.load(tmp_path / "pair")


@given(st.dictionaries(st.text() | st.integers(), st.floats() | st.text().map(np.str_)), ARRAYS)
def test_any_plain_values_and_any_bits_round_trip(tmp_path_factory, plain, array):
    jn.save(path := tmp_path_factory.getbasetemp() / "bits", (plain, array.T))
    values, again = jn.load(path)
    np.testing.assert_equal(values, plain)
    assert (again.dtype, again.shape) == (array.dtype, array.T.shape)
    assert again.tobytes() == array.T.tobytes()


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ({"version": saving.VERSION + 1}, f"format version {saving.VERSION + 1}.*Upgrade jaxneuro"),
        ({"version": 1, "model": {"class": "subprocess.Popen", "fields": {}}}, "does not know"),
        ({"version": 1, "model": {"class": "Positive", "fields": {"unwrap": 1}}}, "has the fields"),
        ({"version": 1, "model": {"array": "absent"}}, "not a whole saved model"),
        ([], "not a whole saved model"),
    ],
)
def test_strange_files_are_refused(header, message, tmp_path):
    write_arrays(tmp_path / "strange", {}, header)
    with pytest.raises(ValueError, match=message):
        jn.load(tmp_path / "strange")


def test_a_cut_off_file_is_refused(tmp_path):
    (tmp_path / "cut").write_bytes((STORED / "version-1.safetensors").read_bytes()[:-1])
    with pytest.raises(ValueError, match="cut is cut off"):
        jn.load(tmp_path / "cut")
