"""Four interneurons (the article's Fig. 5E), beside a network of dedicated ones (Fig. 5A)."""

from typing import Any

import numpy as np
import xarray as xr
from jax.nn.initializers import normal
from jaxtyping import PRNGKeyArray
from matplotlib.figure import Figure

from ... import plot
from ...analysis.probes import peak
from ...core.names import bilateral
from ...io.runs import Claim
from ...models.circuits.circuit import GradedCircuit
from ...models.circuits.synapses import Chemical
from ..experiment import Experiment
from ..verdicts import highest
from . import bending, physiology, reflex
from .reflex import GOOD_FIT, Settings

DEDICATED = ["dorsal", "ventral", "lateral"]


def dedicated(key: PRNGKeyArray, s: Settings) -> GradedCircuit:
    """Each cell hears only the two P cells of one bend, and can only promote that bend."""
    pattern = [4, 4, 5, 5, 6, 7]
    signs = np.sign(reflex.bend([0, 0, 180, 180, 90, -90]))
    return reflex.ganglion(
        {"inter": bilateral(*DEDICATED)},
        s,
        reflex.inputs(s, mask=reflex.TOUCHED[pattern].T),
        Chemical("inter", "motor", normal(0.03), s.fast_tau, sign=signs),
        *reflex.feedback(s),
        key=key,
    )


def member(key: PRNGKeyArray, s: Settings) -> dict[str, Any]:
    small, fixed = (reflex.trained(start(key, s), s) for start in (reflex.circuit, dedicated))
    return (
        small
        | {"voltage": reflex.responses(small["model"], s), "dedicated_error": fixed["error"]}
        | physiology.potentials(small["model"], s)
        | physiology.potentials(fixed["model"], s, "dedicated_")
    )


def claims(results: xr.Dataset, s: Settings) -> list[Claim]:
    paired = results.isel(pattern=slice(4, None))
    signs = (np.sign(peak(paired[name].values)) for name in ("voltage", "synthetic_target"))
    right = np.equal(*signs).all((1, 2)).mean()
    dorsal, ventral = results["inputs"].values.reshape(-1, 2, 2).sum(-1).T
    specific = np.abs(dorsal - ventral) > 0.5 * (dorsal + ventral)
    # Cells that merely relay one P cell lie at 45 or 135 degrees, and must not count.
    lateral = np.abs(physiology.direction(results["outputs"]).ravel() - 90) < 22.5
    return [
        Claim(
            f"{2 * s.pairs} interneurons give recognisable bends: in most seeds, every motor cell "
            "has the right sign in the dorsal, ventral and lateral bends (the share of seeds)",
            right,
            right > 0.5,
        ),
        Claim(
            "Most of them get over three times as much input from the dorsal P cells as from the "
            "ventral ones, or the reverse (their share)",
            specific.mean(),
            specific.mean() > 0.5,
        ),
        Claim(
            "Most have such inputs, yet outputs within 22.5° of a lateral bend (their share)",
            share := np.mean(specific & lateral),
            share > 0.5,
        ),
        Claim(
            "Dedicated interneurons could also give the reflex: they fit the synthetic targets to "
            "under 3% (the worst seed)",
            worst := highest(results, "dedicated_error"),
            worst < GOOD_FIT,
        ),
    ]


def figures(results: xr.Dataset, s: Settings) -> dict[str, Figure]:
    first = results.isel(seed=0)
    title = f"Dedicated (above) and minimal networks, fitted to synthetic targets\n{physiology.KEY}"
    boxes, (above, below) = plot.figure(title, 2, 8, (10, 6.5))
    physiology.diagrams(above, first, {x: i for i, x in enumerate(DEDICATED)}, "dedicated_")
    seeds = results["seed"].values[:4]
    for seed, panels in zip(seeds, np.array_split(below, len(seeds))):
        cells = {f"seed {seed}, I{i + 1}": i for i in range(s.pairs)}
        physiology.diagrams(panels, results.sel(seed=seed), cells)
    traces = bending.traces(f"{2 * s.pairs} interneurons, seed 0", first["voltage"], s)
    return {"connections": boxes, "traces": traces}


EXPERIMENT = Experiment(
    "Four interneurons, or dedicated ones, suffice for the leech's bends (synthetic targets)",
    Settings(pairs=2, steps=800),
    reflex.QUICK | {"pairs": 2},
    seeds=16,
    source="Lockery & Sejnowski (1993), Figs 5A and 5E",
    member=member,
    dims={"voltage": ("pattern", "time", "motor")} | physiology.dims("", "dedicated_"),
    coords=bending.coords,
    claims=claims,
    figures=figures,
)
