"""Every experiment at its quick size, and the findings of the full ones."""

from pathlib import Path

import equinox as eqx
import jax
import matplotlib.image
import pytest
import xarray as xr

from jaxneuro import experiments


@pytest.fixture
def hasty_compiler():
    """A quick run is nearly all compilation."""
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)


@pytest.mark.smoke
@pytest.mark.usefixtures("hasty_compiler")
@pytest.mark.parametrize("name", [name for name in experiments.EXPERIMENTS if name != "worm-atlas"])
def test_a_quick_run_writes_a_whole_folder(name, tmp_path, request):
    if "data" in vars(experiments.EXPERIMENTS[name].settings):
        request.getfixturevalue("data")
    run = experiments.run(name, quick=True, seeds=2, out=tmp_path)
    assert [(member["seed"], member["ok"]) for member in run.summary["members"]] == [
        (0, True),
        (1, True),
    ]
    assert run.summary["versions"]["jax"] == jax.__version__
    assert all(claim.keys() == {"claim", "value", "holds"} for claim in run.summary["claims"])
    assert xr.load_dataset(tmp_path / "results.nc").sizes["seed"] == 2
    assert isinstance(run.model(1), eqx.Module)
    drawn = [matplotlib.image.imread(path).std() > 0.03 for path in tmp_path.glob("*.png")]
    assert set(drawn) == {True}
    assert not (tmp_path / "checkpoints").exists()


def documented_claims():
    """For each experiment in docs/claims.md, whether each of its claims holds."""
    found = {}
    for line in (Path(__file__).parent.parent / "docs/claims.md").read_text("utf-8").splitlines():
        if line.endswith(("| yes |", "| **no** |")):
            if (heading := line.split("|")[1]).strip():
                verdicts = found[heading.split("`")[1]] = []
            verdicts.append(line.endswith("| yes |"))
    return found


def test_every_experiment_has_its_claims_documented():
    assert list(documented_claims()) == list(experiments.EXPERIMENTS)


@pytest.mark.slow
@pytest.mark.parametrize("name", experiments.EXPERIMENTS)
def test_the_documented_verdicts_are_those_of_a_full_run(name, tmp_path, request):
    if "data" in vars(experiments.EXPERIMENTS[name].settings):
        request.getfixturevalue("data")
    claims = experiments.run(name, out=tmp_path).summary["claims"]
    assert [claim["holds"] for claim in claims] == documented_claims()[name]
