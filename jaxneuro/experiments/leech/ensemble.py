"""Hundreds of restarts: different networks, the same behaviour (the article's Fig. 5C)."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr
from jaxtyping import Array, Float, PRNGKeyArray
from matplotlib.figure import Figure

from ... import plot
from ...analysis.ensemble import Ensemble
from ...analysis.probes import pulse_responses
from ...analysis.solutions import Solutions, compare
from ...io.runs import Claim
from ...models.circuits.circuit import GradedCircuit
from ...plot.panels import legend
from ..experiment import Experiment
from . import bending, physiology, reflex
from .reflex import GOOD_FIT, Settings

FAST, SLOW = 0.2, 0.6
"""Limits on `persistence`. Through fast synapses alone it is 0, and through slow ones 0.88."""


def persistence(model: GradedCircuit, s: Settings) -> Float[Array, " inter"]:
    """Each left interneuron's response to its best P cell, 0.2 s after the pulse, over its peak."""
    stimuli, left = [{cell: reflex.CURRENT} for cell in reflex.SENSORY], model.names("inter")[::2]
    courses = pulse_responses(model, stimuli, left, samples=10, **physiology.timing(s))
    best = courses[courses.max(1).argmax(0), :, jnp.arange(len(left))]
    return best[:, 6] / jnp.maximum(best.max(1), 1e-9)


def member(key: PRNGKeyArray, s: Settings) -> dict[str, Any]:
    start = reflex.circuit(key, s)
    results = reflex.trained(start, s)
    model = results["model"]
    measured = physiology.potentials(model, s) | physiology.potentials(start, s, "start_")
    return results | measured | {"persistence": persistence(model, s)}


def solutions(results: xr.Dataset, s: Settings) -> Solutions:
    keys = jax.vmap(jax.random.key)(results["seed"].values)
    starts = Ensemble(jax.jit(jax.vmap(lambda key: reflex.circuit(key, s)))(keys))
    return compare(Ensemble.of(results["model"]), starts, known=["P", "motor"])


def claims(results: xr.Dataset, s: Settings) -> list[Claim]:
    def most(statement: str, side: str, least: int) -> Claim:
        before, after = (
            (physiology.sizeable(results[name]).sum(-1) >= least).mean()
            for name in (f"start_{side}", side)
        )
        return Claim(f"{statement} (their share; {before:.2f} before the fit)", after, after > 0.5)

    kinds = np.bincount(np.digitize(results["persistence"], [FAST, SLOW]).ravel(), minlength=3)
    rarest = kinds.min() / kinds.sum()
    found = [
        bending.fitted(results),
        most("Most interneurons get sizeable input from three or four P cells", "inputs", 3),
        most("Most interneurons act sizeably on most motor cells", "outputs", 5),
        bending.conflicts(results),
        Claim(
            "Fast, mixed and slow interneurons all appear, each as 5% or more (the rarest)",
            rarest,
            rarest >= 0.05,
        ),
    ]
    if results.sizes["seed"] > 1:
        nearest = _nearest(solutions(results, s)).min()
        statement = (
            "Every restart ends in a different network, even with its interneurons matched (the "
            "least distance between two, as a share of their size)"
        )
        found.insert(1, Claim(statement, nearest, nearest > 0.1))
    return found


def _nearest(solutions: Solutions) -> np.ndarray:
    return np.sort(solutions.distances(), 1)[:, 1]


def figures(results: xr.Dataset, s: Settings) -> dict[str, Figure]:
    title = f"The first interneurons of two restarts, fitted to synthetic targets\n{physiology.KEY}"
    boxes, rows = plot.figure(title, 2, 8, (10, 6.5))
    for seed, panels in zip(results["seed"].values, rows):
        cells = {f"seed {seed}, I{i + 1}": i for i in range(s.pairs)}
        physiology.diagrams(panels, results.sel(seed=seed), cells)
    title = "Restarts fitted to synthetic targets"
    overview, (errors, fanning, timing) = plot.figure(title, 1, 3, (12, 4))
    plot.members(errors, results["seed"], results["error"], "RMS error / peak", GOOD_FIT)
    sides = {"start_inputs": ("before", plot.GREY), "inputs": ("after the fit", plot.BLUE)}
    counts = [physiology.sizeable(results[name]).sum(-1).ravel() for name in sides]
    labels, colours = zip(*sides.values())
    fanning.hist(counts, np.arange(0.5, 5), label=labels, color=colours)
    fanning.set(xlabel="P cells with sizeable input", ylabel="interneurons", xticks=range(1, 5))
    legend(fanning)
    timing.hist(results["persistence"].values.ravel(), 30, color=plot.BLUE)
    timing.vlines([FAST, SLOW], *timing.get_ylim(), color=plot.ORANGE, linestyle="--")
    timing.set(
        xlabel="response 0.2 s after the pulse / peak\n(fast | mixed | slow)", ylabel="interneurons"
    )
    made = {"connections": boxes, "overview": overview}
    if results.sizes["seed"] > 1:
        title = "Weights fitted to synthetic targets, with interneurons matched across restarts"
        made["spread"], axes = plot.figure(title, size=(11, 4.5))
        plot.spread(axes, (matched := solutions(results, s)).weights, matched.connections(), "nA")
    return made


EXPERIMENT = Experiment(
    "Many different leech circuits give the same bends (synthetic targets)",
    Settings(),
    reflex.QUICK,
    seeds=200,
    source="Lockery & Sejnowski (1993), Fig. 5C; Lockery, Fang & Sejnowski (NIPS 2)",
    member=member,
    dims={"persistence": "inter"} | physiology.dims("", "start_"),
    coords=physiology.coords,
    claims=claims,
    figures=figures,
)
