"""The bundled connectomes, the atlas of responses, and the experiment that joins them."""

import collections
import json
import sys

import h5py
import matplotlib.image
import numpy as np
import pandas as pd
import pytest

from jaxneuro import experiments
from jaxneuro.experiments import atlas
from jaxneuro.io import connectome, read_atlas, read_responses, read_wiring, write_table
from jaxneuro.io.atlas import find_atlas
from jaxneuro.io.connectomes import among
from jaxneuro.models.circuits.responses import Responses
from jaxneuro.training.controls import shuffled, split


# Counts and total weights between neurons, as the package cect gives them. Its gap junctions go
# both ways, and include some from a cell to itself, which carry no current and which we drop.
@pytest.mark.parametrize(
    ("name", "cells", "chemical", "electrical", "to_itself"),
    [
        ("cook2019", 473, (3709, 20965), (2196, 11523), (14, 35)),
        ("varshney2011", 281, (2194, 6394), (1031, 1777), (3, 3)),
        ("white1986", 309, (2266, 6509), (1132, 1916), (6, 14)),
    ],
)
def test_the_connectomes_have_their_published_totals(name, cells, chemical, electrical, to_itself):
    whole = connectome(name)
    wiring = among(whole, [*connectome(name, neurons_only=True).cells, "CANL", "CANR"])
    synapses, junctions = wiring.weight[~wiring.electrical], wiring.weight[wiring.electrical]
    assert len(whole.cells) == cells
    assert (len(synapses), synapses.sum()) == chemical
    assert (2 * len(junctions) + to_itself[0], 2 * junctions.sum() + to_itself[1]) == electrical


def test_the_experiments_wiring_is_the_reference_cut(data):
    _, wiring, responses = atlas.load(atlas.Settings(data=str(data)))
    np.testing.assert_equal(vars(wiring), vars(read_wiring(data / "worm_atlas" / "wiring.csv")))
    assert len(responses.response) == 18663


def test_the_published_atlas_holds_the_reference_table(data):
    if (path := find_atlas()).suffix != ".h5":
        pytest.skip("funatlas.h5 is neither installed nor in JAXNEURO_DATA")
    table = pd.DataFrame(vars(read_responses(data / "worm_atlas" / "responses.csv")))
    whole = pd.DataFrame(vars(read_atlas(path)))
    both = table.merge(whole, on=["stimulated", "recorded", "trials"])
    assert len(both) == len(table) == pytest.approx(0.8 * len(whole), rel=0.01)
    np.testing.assert_allclose(both.response_x, both.response_y, atol=1e-5)


def write_atlas(path, names, response, trials):
    with h5py.File(path, "w") as file:
        file["neuron_ids"], file["wt/dFF"], file["wt/occ1"] = np.array(names, "S"), response, trials
    return path


def test_the_atlas_is_read_as_recorded_by_stimulated(tmp_path):
    response, trials = np.arange(16.0).reshape(4, 4), 1 + np.arange(16).reshape(4, 4)
    response[0, 2], trials[2, 1] = np.nan, 0
    path = write_atlas(tmp_path / "a.h5", ["AVAL", "AVAR", "RID", "AWCON"], response, trials)
    assert list(zip(*vars(read_atlas(path)).values())) == [
        ("AVAL", "AVAR", 4, 5),
        ("AVAL", "RID", 8, 9),
        ("AVAR", "AVAL", 1, 2),
        ("RID", "AVAR", 6, 7),
    ]
    with pytest.raises(ValueError, match="names 3 neurons"):
        read_atlas(write_atlas(path, ["AVAL", "AVAR", "RID"], response, trials))
    path.write_bytes(path.read_bytes()[:1000])
    with pytest.raises(ValueError, match=r"not a whole funatlas\.h5"):
        read_atlas(path)


def test_data_is_taken_from_the_setting_the_package_and_then_the_environment(tmp_path, monkeypatch):
    files = ["mine/funatlas.h5", "wormneuroatlas/data/funatlas.h5", "env/worm_atlas/responses.csv"]
    for name in files:
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).touch()
    (tmp_path / "wormneuroatlas" / "__init__.py").write_text("raise SystemExit('imported')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("JAXNEURO_DATA", str(tmp_path / "env"))
    assert find_atlas(str(tmp_path / "mine")) == tmp_path / files[0]
    assert find_atlas() == tmp_path / files[1]
    with pytest.raises(ValueError, match=r"Found no atlas at .*mistyped"):
        find_atlas(str(tmp_path / "mistyped"))
    monkeypatch.setitem(sys.modules, "wormneuroatlas", None)
    assert find_atlas() == tmp_path / files[2]
    monkeypatch.delenv("JAXNEURO_DATA")
    with pytest.raises(ValueError, match=r"package wormneuroatlas .*jaxneuro\[atlas\]"):
        experiments.run("worm-atlas", out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_folds_hold_out_each_pair_once_and_keep_repeats_together():
    pair = np.append(np.arange(101), np.arange(10))
    responses = Responses(pair // 10, pair % 10, np.zeros(111), np.ones(111))
    splits = [split(responses, 4, seed) for seed in range(8)]
    for partition in (splits[:4], splits[4:]):
        assert sorted(np.concatenate([held_out for _, held_out in partition])) == [*range(111)]
        assert len({len(training) for training, _ in partition}) == 1
    assert all({*pair[training]}.isdisjoint(pair[held_out]) for training, held_out in splits)
    assert {*splits[0][1]} != {*splits[4][1]}
    with pytest.raises(ValueError, match="folds must be 2 or more"):
        split(responses, 1, 0)


def test_a_shuffle_keeps_every_cells_degrees_and_little_else():
    def edges(w):
        ends = zip(w.electrical, zip(w.pre, w.post))
        return {frozenset(pair) if gap else pair for gap, pair in ends}

    def degrees(w):
        gap = w.electrical
        ends = zip(w.pre[~gap], w.weight[~gap]), w.post[~gap], [*w.pre[gap], *w.post[gap]]
        return [collections.Counter(x) for x in ends]

    real = connectome(neurons_only=True)
    real = among(real, real.cells, autapses=False)
    control = shuffled(real, 0)
    assert degrees(control) == degrees(real)
    assert len(edges(control)) == len(real.pre)
    assert not (control.pre == control.post).any()
    assert len(edges(control) & edges(real)) < 0.2 * len(real.pre)


@pytest.fixture(scope="module")
def synthetic_run(tmp_path_factory):
    """A quick run on a synthetic atlas, made by a linear circuit with the real wiring."""
    folder, rng = tmp_path_factory.mktemp("atlas"), np.random.default_rng(0)
    whole = connectome(neurons_only=True)
    wiring = among(whole, [cell for cell in whole.cells if cell.startswith(("AI", "AV"))][:30])
    circuit = wiring.circuit(wiring.weight / np.where(wiring.electrical, 20, 200))
    response = np.asarray(circuit.response_matrix()) * rng.lognormal(0, 0.2, (30, 30))
    path = write_atlas(folder / "funatlas.h5", wiring.cells, response, rng.integers(1, 9, (30, 30)))
    return path, experiments.run("worm-atlas", {"data": folder}, quick=True, out=folder / "run")


def test_a_quick_run_finds_the_wiring_that_made_synthetic_responses(synthetic_run, tmp_path):
    path, run = synthetic_run
    summary, results = run.summary, run.results
    assert [(member["seed"], member["ok"]) for member in summary["members"]] == [(0, 1), (1, 1)]
    assert (results.correlation_circuit > results.shuffled_correlation_circuit + 0.2).all()
    assert all(claim["holds"] for claim in summary["claims"])
    for name in ("prediction", "shuffled_prediction"):
        assert (results[name].count("seed") == 1).all()
        assert results[name].isnull().equals(results.prediction_circuit.isnull())
    assert summary["settings"]["source"] == "funatlas.h5, wild type"
    assert path.parent.name not in json.dumps(summary) + (run.folder / "run.json").read_text()
    pictures = [matplotlib.image.imread(path) for path in run.folder.glob("*.png")]
    assert [picture.std() > 0.05 for picture in pictures] == [True, True]
    assert not (run.folder / "checkpoints").exists()
    model = run.model(1)
    where = model.circuit.index(results.recorded), model.circuit.index(results.stimulated)
    held_out = results.prediction[1].notnull().values
    np.testing.assert_allclose(
        np.asarray(model.predict())[where][held_out], results.prediction[1][held_out], atol=1e-6
    )
    write_table(tmp_path / "pairs.csv", {"stimulated": ["AVAL"], "recorded": ["AVAR"]})
    experiments.predict_responses(run.folder, tmp_path / "pairs.csv", out=tmp_path / "out.csv")
    assert pd.read_csv(tmp_path / "out.csv").spread.item() > 0


def test_claims_fail_when_the_shuffle_wins_a_fold(synthetic_run):
    results = synthetic_run[1].results
    results["shuffled_correlation"][1] = results.correlation[1] + 0.01
    results["correlation_circuit"] = 0 * results.correlation_circuit
    assert [bool(claim.holds) for claim in atlas.claims(results)] == [False, False, True, False]


def test_held_out_responses_cannot_change_their_predictions(synthetic_run, tmp_path):
    path, run = synthetic_run
    responses, before = read_atlas(path), run.results.sel(seed=0)
    spoiled = np.where(before.prediction.notnull(), -100 * responses.response, responses.response)
    write_table(tmp_path / "responses.csv", vars(responses) | {"response": spoiled})
    options = {"settings": {"data": tmp_path / "responses.csv"}, "quick": True}
    after = experiments.run("worm-atlas", **options, seeds=1, out=tmp_path / "run").results
    for name in ("prediction", "shuffled_prediction"):
        np.testing.assert_array_equal(after[name][0], before[name])
    assert after.correlation < 0
    with pytest.raises(ValueError, match="data differs"):
        experiments.run("worm-atlas", **options, out=run.folder)


@pytest.mark.slow
def test_the_real_wiring_beats_shuffles_on_real_responses(data, tmp_path):
    run = experiments.run("worm-atlas", {"data": data}, out=tmp_path)
    for name in ("correlation", "correlation_circuit", "correlation_best_measured"):
        assert run.results[name].mean() > run.results[f"shuffled_{name}"].mean() + 0.03
