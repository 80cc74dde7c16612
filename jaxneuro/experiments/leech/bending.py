"""The basic model: 40 interneurons, fitted by backprop through time."""

from typing import Any

import jax.numpy as jnp
import numpy as np
import xarray as xr
from jaxtyping import PRNGKeyArray
from matplotlib.figure import Figure

from ... import plot
from ...io.runs import Claim
from ...models.circuits.trials import Trials
from ...models.circuits.wiring import Wiring
from ..experiment import Experiment
from ..verdicts import highest
from . import physiology, reflex
from .reflex import GOOD_FIT, MOTOR, PATTERNS, Settings


def member(key: PRNGKeyArray, s: Settings) -> dict[str, Any]:
    result = reflex.train(reflex.circuit(key, s), s)
    return {
        "model": result.model,
        "error": jnp.sqrt(reflex.loss(result.model, s)),
        "errors": jnp.sqrt(result.losses),
        "voltage": reflex.responses(result.model, s),
    } | physiology.potentials(result.model, s)


def coords(s: Settings) -> dict[str, Any]:
    target = (("pattern", "time", "motor"), reflex.synthetic_targets(s))
    own = {"pattern": PATTERNS, "time": reflex.times(s), "synthetic_target": target}
    return own | physiology.coords(s)


def fitted(results: xr.Dataset) -> Claim:
    return Claim(
        "Every seed fits the synthetic targets to under 3% of their peak, RMS (the worst seed)",
        worst := highest(results, "error"),
        worst < GOOD_FIT,
    )


def conflicts(results: xr.Dataset) -> Claim:
    return Claim(
        "Fitted to the synthetic targets, some interneurons push a quadrant's excitor and "
        "inhibitor the same way (their share)",
        share := physiology.conflicting(results["outputs"]).mean(),
        share > 0,
    )


def traces(title: str, voltage: Any, s: Settings) -> Figure:
    """A circuit's motor responses to all eight patterns, over the synthetic targets."""
    times, targets = reflex.times(s), reflex.synthetic_targets(s).reshape(-1, len(MOTOR))
    labels = np.array(PATTERNS)
    trials = Trials.of(
        {"trial": labels, "cell": "P", "start": reflex.ON, "stop": reflex.OFF, "amplitude": 1},
        {"trial": labels.repeat(len(times)), "time": np.tile(times, len(labels))}
        | dict(zip(MOTOR, targets.T)),
    )
    title = f"{title}: the fit (blue) over synthetic targets (grey); bars are stimuli"
    figure, grid = plot.figure(title, 8, 8, (12, 9), sharex=True, sharey=True)
    plot.traces(grid, trials, np.asarray(voltage), "mV")
    return figure


def figures(results: xr.Dataset, s: Settings) -> dict[str, Figure]:
    first = results.isel(seed=0)
    training, (left, right) = plot.figure(
        "Fitting the local bending circuit to synthetic targets", 1, 2
    )
    plot.training_curves(left, results["errors"], "RMS error / peak")
    plot.members(right, results["seed"], results["error"], "final RMS error / peak", GOOD_FIT)
    title = f"Left interneurons fitted to synthetic targets, seed 0\n{physiology.KEY}"
    boxes, panels = plot.figure(title, 2, 10, (11, 6.5))
    physiology.diagrams(panels.ravel(), first, {f"I{i + 1}": i for i in range(s.pairs)})
    wiring, axes = plot.figure("The circuit fitted to synthetic targets, seed 0", size=(11, 6))
    plot.wiring(axes, Wiring.of(first["model"].item()))
    responses = traces("Local bending, seed 0", first["voltage"], s)
    return {"traces": responses, "training": training, "connections": boxes, "wiring": wiring}


EXPERIMENT = Experiment(
    "Backprop through time fits the leech's local bending circuit to synthetic targets",
    Settings(),
    reflex.QUICK,
    seeds=4,
    source="Lockery & Sejnowski (1993)",
    member=member,
    dims={"errors": "step", "voltage": ("pattern", "time", "motor")} | physiology.dims(""),
    coords=coords,
    claims=lambda results, _: [fitted(results), conflicts(results)],
    figures=figures,
)
