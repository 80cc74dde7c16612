"""The jobs, as a user runs them."""

import json
import os
import signal
import subprocess
import sys
import time

import jax
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import jaxneuro as jn
from jaxneuro import experiments
from jaxneuro.experiments.leech import reflex as leech

COMMAND = [sys.executable, "-m", "jaxneuro"]


def jaxneuro(*args, cwd=None):
    return subprocess.run([*COMMAND, *map(str, args)], capture_output=True, text=True, cwd=cwd)


def succeed(*args, cwd=None):
    done = jaxneuro(*args, cwd=cwd)
    assert done.returncode == 0, done.stderr
    return done.stdout


def refused(*args):
    done = jaxneuro(*args)
    assert done.returncode != 0
    assert "Traceback" not in done.stderr
    return done.stderr


def contents(folder):
    return {
        path: path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file() and not path.name.startswith(".")
    }


def test_list_names_every_experiment():
    listing = succeed("list")
    assert all(name in listing for name in ("leech", "chemotaxis", "force", "synthetic"))


# worm-atlas needs data, so test_atlas.py runs it.
def test_the_leech_fits_under_the_five_constraints(tmp_path):
    assert "synthetic" in succeed("run", "leech", "--seeds", 2, cwd=tmp_path)
    run = experiments.Run(tmp_path / "runs" / "leech")
    circuit, start = run.model(1), leech.circuit(jax.random.key(1), leech.Settings())
    # Measured again at a quarter of the step, which the fit cannot have exploited.
    fine = leech.Settings(dt=0.0025)
    target = leech.synthetic_targets(fine)
    assert (
        np.sqrt(np.mean((leech.responses(circuit, fine) - target) ** 2))
        < 0.03 * np.abs(target).max()
    )
    assert all(member["error"] < 0.03 for member in run.summary["members"])
    weights, mirror = np.asarray(circuit.weights()), np.arange(52) ^ 1
    assert (weights[:, :4] >= 0).all()
    assert isinstance(circuit.transfer, jn.Rectifying)
    np.testing.assert_array_equal(weights, weights[:, mirror][:, :, mirror])
    assert not weights[:, 4:44, :44].any()
    np.testing.assert_array_equal(weights[:, 44:], start.weights()[:, 44:])
    np.testing.assert_array_equal(*(jn.unwrap(c).electrical.matrix() for c in (circuit, start)))


def test_the_synthetic_targets_have_the_articles_signs():
    peak = dict(
        zip(leech.PATTERNS, np.sign(leech.synthetic_targets(leech.Settings())[:, 55]).tolist())
    )
    # DE, DI, VE and VI, each left and then right.
    assert peak["PD_L+PD_R"] == [1, 1, -1, -1, -1, -1, 1, 1]
    assert peak["PV_L+PV_R"] == [-1, -1, 1, 1, 1, 1, -1, -1]
    assert peak["PD_L+PV_L"] == [1, -1, -1, 1, 1, -1, -1, 1]


@pytest.mark.parametrize("seeds", [4, pytest.param(32, marks=pytest.mark.slow)])
def test_worms_learn_chemotaxis(seeds, tmp_path):
    members = pd.DataFrame(
        experiments.run("chemotaxis", seeds=seeds, out=tmp_path).summary["members"]
    )
    assert (members.fitness >= 0.85).mean() >= 0.9
    assert members.fitness_before.median() < 0.3
    assert (members.bias * members.z1 < 0).all()
    assert "z0" in members


@pytest.mark.slow
def test_force_learns_four_sines(tmp_path):
    assert experiments.run("force", seeds=32, out=tmp_path).results.error.median() < 0.05


def cached_programs():
    """The compilation cache's entries, less those that only move an array to the device."""
    names = os.listdir(os.path.join(os.environ["XDG_CACHE_HOME"], "jaxneuro"))
    return {name for name in names if not name.startswith("jit_stage")}


def test_a_killed_command_resumes_and_no_result_is_overwritten(tmp_path):
    command = ["run", "leech", "--quick", "--set", "steps=1500", "--checkpoint-every", 0.2]
    assert "Results are in" in succeed(*command, "--out", tmp_path / "unbroken")
    cached = cached_programs()
    for number in (signal.SIGINT, signal.SIGKILL):
        process = subprocess.Popen(
            [*COMMAND, *map(str, command)], cwd=tmp_path, stderr=subprocess.PIPE, text=True
        )
        began = time.time()
        while not any(
            path.stat().st_mtime > began
            for path in tmp_path.glob("runs/leech/checkpoints/*running*rs")
        ):
            assert process.poll() is None
            time.sleep(0.02)
        process.send_signal(number)
        assert "Traceback" not in process.communicate()[1]
        assert process.returncode != 0
    folder = tmp_path / "runs" / "leech"
    assert "steps was 1500 and is now 30" in refused("run", "leech", "--quick", "--out", folder)
    succeed(*command, cwd=tmp_path)
    xr.testing.assert_identical(
        *(experiments.Run(x).results for x in (folder, tmp_path / "unbroken"))
    )
    assert cached == cached_programs() != set()
    before = contents(folder)
    succeed(*command, "--out", folder)
    assert "seeds was 2 and is now 3" in refused(*command, "--seeds", 3, "--out", folder)
    assert contents(folder) == before


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["run", "leach"], "Did you mean 'leech'"),
        (["run", "leech", "--set", "tau=-1"], "tau must be positive"),
        (["run", "leech", "--set", "dt=0.3"], "not a multiple of dt"),
        (["run", "force", "--set", "unit=5"], "Did you mean 'units'"),
        (
            ["fit", "--wiring", "absent.csv", "--responses", "absent.csv"],
            "No such file or directory: absent.csv",
        ),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(args, message, tmp_path):
    error = refused(*args, "--out", tmp_path / "out")
    assert message in error
    assert error.count("\n") == 1
    assert not (tmp_path / "out").exists()


def fit_and_predict(wiring, responses, tmp_path, *options):
    """Predictions of a fifth of the responses, from a fit to the rest."""
    unseen = np.random.default_rng(0).random(len(responses)) < 0.2
    responses[~unseen].to_csv(tmp_path / "seen.csv", index=False)
    responses[unseen].to_csv(tmp_path / "unseen.csv", index=False)
    assert "validation" in succeed(
        "fit",
        "--wiring",
        wiring,
        "--responses",
        tmp_path / "seen.csv",
        "--out",
        tmp_path / "fit",
        *options,
    )
    succeed(
        "predict",
        tmp_path / "fit",
        "--pairs",
        tmp_path / "unseen.csv",
        "--out",
        tmp_path / "predicted.csv",
    )
    predicted, truth = (
        pd.read_csv(tmp_path / "predicted.csv"),
        responses[unseen].reset_index(drop=True),
    )
    assert list(predicted) == ["stimulated", "recorded", "prediction", "spread"]
    assert predicted.iloc[:, :2].equals(truth.iloc[:, :2])
    return predicted, truth


def test_a_synthetic_teacher_is_predicted_in_any_units_and_constraints_hold(tmp_path):
    rng, cells = np.random.default_rng(0), 24
    pre, post = np.nonzero((rng.random((cells, cells)) < 0.15) & ~np.eye(cells, dtype=bool))
    size, sign = rng.integers(1, 9, len(pre)), rng.choice([1, -1], len(pre), p=[0.7, 0.3])
    wiring = pd.DataFrame(
        {
            "pre": pre,
            "post": post,
            "type": "chemical",
            "weight": size,
            "sign": "",
            "fixed": 0,
            "tie": "",
        }
    )
    wiring.loc[:9, "sign"], wiring.loc[10, "fixed"], wiring.loc[11:12, "tie"] = "+", 1, "pair"
    wiring.to_csv(tmp_path / "wiring.csv", index=False)
    coupling = np.zeros((cells, cells))
    coupling[post, pre] = 0.04 * size * sign * rng.lognormal(0, 0.3, len(pre))
    steady = np.linalg.inv(np.eye(cells) - coupling) * np.outer(*rng.lognormal(0, 0.2, (2, cells)))
    recorded, stimulated = np.nonzero(~np.eye(cells, dtype=bool))
    responses = pd.DataFrame(
        {
            "stimulated": stimulated,
            "recorded": recorded,
            "response": 1e-9 * steady[recorded, stimulated],
        }
    )
    predicted, truth = fit_and_predict(tmp_path / "wiring.csv", responses, tmp_path, "--seeds", 3)
    assert predicted.prediction.corr(truth.response) > 0.7
    assert 0.5 < predicted.prediction.std() / truth.response.std() < 1.5
    assert (predicted.spread > 0).all()
    weight = experiments.Run(tmp_path / "fit").results.weight.values
    assert (weight[:, :10] >= 0).all()
    assert (weight[:, 10] == size[10]).all()
    assert (weight[:, 11] == weight[:, 12]).all()
    assert "already exists" in refused(
        "predict",
        tmp_path / "fit",
        "--pairs",
        tmp_path / "unseen.csv",
        "--out",
        tmp_path / "seen.csv",
    )
    assert "responses differs" in refused(
        "fit",
        "--wiring",
        tmp_path / "wiring.csv",
        "--responses",
        tmp_path / "unseen.csv",
        "--out",
        tmp_path / "fit",
        "--seeds",
        3,
    )
    assert (
        json.loads((tmp_path / "fit" / "summary.json").read_text())["members"][0]["shrinkage"] < 1
    )


@pytest.mark.slow
@pytest.mark.parametrize("seeds", [1, 5])
def test_the_real_connectome_predicts_unseen_responses(seeds, data, tmp_path):
    atlas = data / "worm_atlas"
    predicted, truth = fit_and_predict(
        atlas / "wiring.csv", pd.read_csv(atlas / "responses.csv"), tmp_path, "--seeds", seeds
    )
    assert predicted.prediction[truth.trials >= 4].corr(truth.response) >= 0.36


def test_a_wiring_of_unknown_sizes_fits_responses_of_the_opposite_sign(tmp_path):
    cells = np.arange(10)
    chain = {"pre": cells[:-1], "post": cells[1:], "type": "electrical", "weight": 0}
    pd.DataFrame(chain).to_csv(tmp_path / "wiring.csv", index=False)
    a, b = np.indices((10, 10)).reshape(2, -1)
    responses = {"stimulated": a, "recorded": b, "response": -(0.5 ** abs(a - b))}
    pd.DataFrame(responses).to_csv(tmp_path / "responses.csv", index=False)
    tables = tmp_path / "wiring.csv", tmp_path / "responses.csv"
    run = experiments.fit_responses(*tables, out=tmp_path / "fit", seeds=1)
    assert run.summary["members"][0]["validation_circuit"] > 0.9
