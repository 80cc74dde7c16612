"""Every experiment at its quick size, and the findings of the full ones."""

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


FINDINGS = {
    "leech-perceptron": ["2A", "2B", "2C", "Every seed", "nearly planar", "saturation", "6C", "6D"],
    "leech-ensemble": ["Every seed", "different network", "most motor cells", "the same way"],
    "leech-subpopulations": ["Every seed", "ventral bending"],
    "leech-minimal": ["recognisable", "three times", "Dedicated"],
    "leech-lesions": ["Every seed", "measurable", "guard against loss"],
    "leech-plasticity": ["all inputs", "outputs alone", "cannot"],
    "chemotaxis-rules": ["Order 0", "Order 1", "Order 2", "Dropping", "strategy A", "strategy B"],
    "chemotaxis-nonlinear": ["Gradients", "without the head", "phase-dependent", "Volterra"],
    "klinotaxis": ["0.015", "reverses", "exact windows", "published rate", "phase-dependent"],
    "pirouettes": ["radial", "planar", "from chance", "weathervane alone", "Both"],
    "force": ["under 0.05", "Eight"],
    "force-chaos": ["dies", "goes on", "gain of 1.5", "gain of 2", "Lyapunov"],
    "force-gated": ["start and stop", "nudge", "kick", "Shuffling"],
    "force-targets": ["triangle", "square", "four", "noisy", "sixteen", "fast", "small", "tracks"],
    "force-gain": ["fails", "starts chaotic", "smaller"],
    "force-vs-echo-state": ["0.1 or less", "0.3 or more"],
    "force-architectures": ["1A): four", "6A): one", "6B): one", "6C): one", "rate: one", "nearly"],
    "force-memory": ["five patterns", "Four bits", "16 attractors", "Saddles"],
    "full-force": ["under 1%", "does worse"],
    "innate-training": ["trials part", "coincide", "times the delay", "untrained"],
    "force-locomotion": ["walk", "of the run", "median channel"],
    "liquid-state": ["90%", "scrambled", "unconnected"],
    "force-forecast": ["1, the median error is below", "10, the median error is below"],
    "teacher": ["identifiable", "within 10%", "design hides", "suggested"],
    "hodgkin-huxley": ["spike counts", "0.5%", "sets in", "jumps"],
    "rallpack": ["Rallpack 1", "Rallpack 2", "Rallpack 3", "as it comes"],
    "fit-cell": ["Passive", "recovers"],
    "heartbeat": ["8.6 s", "alternate", "tonically", "Tuning"],
    "stdp": ["split", "holds every", "weak input"],
    "spiking-force": ["frequency", "amplitude"],
}


@pytest.mark.slow
@pytest.mark.parametrize("name", FINDINGS)
def test_the_documented_findings_hold(name, tmp_path, request):
    if "data" in vars(experiments.EXPERIMENTS[name].settings):
        request.getfixturevalue("data")
    claims = experiments.run(name, out=tmp_path).summary["claims"]
    for words in FINDINGS[name]:
        assert [claim["holds"] for claim in claims if words in claim["claim"]] == [True], words
