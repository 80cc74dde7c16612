"""Checkpoints, with real processes that are killed."""

import os
import random
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxneuro as jn
from jaxneuro.core.files import read_arrays

JOB = Path(__file__).parent / "scripts" / "job.py"


@pytest.fixture(scope="module")
def launch(tmp_path_factory):
    cache = {
        "JAX_COMPILATION_CACHE_DIR": str(tmp_path_factory.mktemp("xla")),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }

    def launch(kind, folder, **settings):
        command = [sys.executable, JOB, kind, folder, folder.with_suffix(".npz")]
        return subprocess.Popen(
            command,
            env=os.environ | cache | settings,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    return launch


def finish(process):
    """The pieces of work that the process still had to do."""
    out, err = process.communicate()
    assert process.returncode == 0, err
    return out.count("tick")


def wait_for_work(process, pieces):
    for _ in range(pieces):
        assert process.stdout.readline() == "tick\n", process.stderr.read()


def assert_same(first, second):
    np.testing.assert_equal(*(dict(np.load(x.with_suffix(".npz"))) for x in (first, second)))


@pytest.mark.parametrize(
    ("kind", "kills"), [("sweep", 11), ("fit", 3), ("evolve", 3), ("learn", 3)]
)
def test_kill_at_random_moments_changes_no_number(kind, kills, launch, tmp_path):
    work, rng, done = finish(launch(kind, tmp_path / "unbroken")), random.Random(0), 0
    for _ in range(kills):
        process = launch(kind, tmp_path / "broken", PAUSE="0.002", HOLD="6")
        wait_for_work(process, pieces := rng.randint(1, 3))
        time.sleep(rng.uniform(0, 0.008))
        process.kill()
        done += pieces + process.stdout.read().count("tick")
        process.communicate()
        assert process.returncode == -signal.SIGKILL
    done += finish(launch(kind, tmp_path / "broken"))
    assert_same(tmp_path / "broken", tmp_path / "unbroken")
    # The interval is one piece of work, and each kill may cost one.
    assert work <= done <= work + kills
    assert not list((tmp_path / "broken").glob(".*.partial"))


def test_signals_save_and_stop_and_a_live_folder_is_refused(launch, tmp_path):
    finish(launch("fit", tmp_path / "unbroken"))
    folder, steps = tmp_path / "stopped", [0]
    for number, code in ((signal.SIGINT, -signal.SIGINT), (signal.SIGTERM, 128 + signal.SIGTERM)):
        process = launch("fit", folder, HOLD="1", EVERY="1000")
        wait_for_work(process, 1)
        with pytest.raises(ValueError, match="in use by a live run"):
            jn.fit(1.0, jnp.square, steps=1, checkpoint=folder)
        process.send_signal(number)
        process.communicate()
        assert process.returncode == code
        steps.append(read_arrays(folder / "progress.safetensors")[1])
    assert steps == [0, 1, 2]
    finish(launch("fit", folder))
    assert_same(folder, tmp_path / "unbroken")


def quadratic(x, goal):
    return jnp.sum((x - goal) ** 2)


@pytest.mark.parametrize(
    ("change", "difference"),
    [
        ({"steps": 6}, "steps was 5 and is now 6"),
        ({"learning_rate": 0.2}, "learning_rate was 0.1 and is now 0.2"),
        ({"goal": 3.0}, "data differs"),
        ({"start": 2.0}, "model was 1.0 and is now 2.0"),
        (
            {"loss": lambda x, goal: 2 * quadratic(x, goal)},
            "the code or the data that it uses differs",
        ),
    ],
)
def test_another_runs_folder_is_refused_with_the_difference(change, difference, tmp_path):
    def run(start=1.0, loss=quadratic, goal=2.0, steps=5, learning_rate=0.1):
        return jn.fit(
            start, loss, goal, steps=steps, learning_rate=learning_rate, checkpoint=tmp_path
        )

    first = run()
    with pytest.raises(ValueError, match=f"made by a different run: {difference}\\."):
        run(**change)
    np.testing.assert_array_equal(run().losses, first.losses)


def test_a_sweeps_folder_knows_its_grid_and_its_data(tmp_path):
    def run(scales=(1.0, 2.0), last=1.0):
        data = np.append(np.ones(5000), last)
        return jn.sweep(
            lambda key, scale: jnp.sum(scale * data), 2, {"scale": scales}, checkpoint=tmp_path
        )

    run()
    with pytest.raises(ValueError, match=r"scale was \[1.0, 2.0\] and is now \[1.0, 3.0\]"):
        run(scales=(1.0, 3.0))
    with pytest.raises(ValueError, match="the data that it uses differs"):
        run(last=2.0)


def test_a_folder_of_other_files_is_left_alone(tmp_path):
    (tmp_path / "thesis.tex").write_text("years of work")
    with pytest.raises(ValueError, match="already holds other files"):
        jn.fit(1.0, jnp.square, steps=1, checkpoint=tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.tex"]


def test_a_traced_fit_cannot_checkpoint(tmp_path):
    with pytest.raises(ValueError, match="Give checkpoint= to sweep"):
        jax.vmap(lambda x: jn.fit(x, jnp.square, steps=1, checkpoint=tmp_path))(jnp.ones(2))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can limit another process")
def test_a_full_disk_and_a_cut_off_file_are_named_and_spare_the_rest(launch, tmp_path):
    folder = tmp_path / "run"
    process = launch("sweep", folder, PAUSE="0.05")
    wait_for_work(process, 16)
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (100, 100))
    assert "Could not write" in process.communicate()[1]
    assert not list(folder.glob(".*.partial"))
    for path in (saved := sorted(folder.glob("*.safetensors"))):
        read_arrays(path)
    damaged = next(path for path in saved if "done" in path.name)
    damaged.write_bytes(damaged.read_bytes()[:-8])
    assert f"{damaged} is cut off" in launch("sweep", folder).communicate()[1]
    damaged.unlink()
    finish(launch("sweep", folder))
    finish(launch("sweep", tmp_path / "unbroken"))
    assert_same(folder, tmp_path / "unbroken")
