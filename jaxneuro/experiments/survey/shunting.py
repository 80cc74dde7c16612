"""Shunting fields (Grossberg 1973, 1980) beside their closed forms."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr
from jaxtyping import Array, PRNGKeyArray
from matplotlib.figure import Figure

from ... import plot
from ...integrate.simulate import simulate
from ...io.runs import Claim
from ...models.classics.networks import Shunting
from ...plot.panels import legend
from ..experiment import Experiment
from ..verdicts import Verdicts

TOTALS = np.array([1.0, 10.0, 100.0])
DECAY = 0.01
"""Of the recurrent fields. All ceilings are 1."""
SIGNALS = {"linear": {}, "square": {"power": 2}, "sigmoid": {"power": 2, "half": 0.1}}


@dataclasses.dataclass(frozen=True)
class Settings:
    cells: int = 12
    duration: float = 40.0


def driven(field: Shunting, drives: Array) -> Array:
    def one(drive: Array) -> Array:
        return simulate(field, drive, duration=0.1, dt=1e-4).state.y

    return jax.vmap(one)(drives)


def member(key: PRNGKeyArray, s: Settings) -> dict[str, Any]:
    pattern = jax.random.uniform(key, (s.cells,), minval=0.1)
    pattern, n = pattern / pattern.sum(), s.cells
    drives, totals, floor = jnp.outer(TOTALS, pattern), TOTALS[:, None], 1 / max(n - 1, 1)
    normalised = driven(Shunting(n), drives)
    contrasted = driven(Shunting(n, floor=floor), drives)
    fields = [Shunting(n, decay=DECAY, feedback=1.0, **signal) for signal in SIGNALS.values()]
    stored = [simulate(x, state=pattern, duration=s.duration, dt=0.005).state.y for x in fields]
    winner = (1 + (1 - 4 * DECAY) ** 0.5) / 2 * jax.nn.one_hot(pattern.argmax(), n)
    kept = stored[2] > 1e-3
    return {
        "model": fields[1],
        "pattern": pattern,
        "normalised": normalised,
        "contrasted": contrasted,
        "stored": jnp.stack(stored),
        "normalisation_error": jnp.abs(normalised - drives / (1 + totals)).max(),
        "contrast_error": jnp.abs(
            contrasted - (1 + floor) * (drives - totals / n) / (1 + totals)
        ).max(),
        "storage_error": jnp.abs(stored[0] - (1 - DECAY) * pattern).max(),
        "winner_error": jnp.abs(stored[1] - winner).max(),
        "survivors": kept.sum(),
        "quenching_gap": pattern.min(where=kept, initial=1) - pattern.max(where=~kept, initial=0),
    }


def claims(results: xr.Dataset, s: Settings) -> list[Claim]:
    v = Verdicts(results)
    forms = {
        "normalisation_error": "Activity is normalised, as B I / (A + S)",
        "contrast_error": "With a floor of B / (n - 1), only contrast with the mean remains",
        "storage_error": "Linear feedback stores the ratios, with a total of B - A",
        "winner_error": "Square feedback leaves the largest alone, at (B + sqrt(B^2 - 4A)) / 2",
    }
    return [
        *(v.at_most(f"{form}, to within 0.0001", name, 1e-4) for name, form in forms.items()),
        v.between("Sigmoid feedback keeps several cells, not all", "survivors", 2, s.cells - 1),
        v.at_least("Those it keeps began above those it quenches", "quenching_gap", 0),
    ]


def figures(results: xr.Dataset, s: Settings) -> dict[str, Figure]:
    one = results.isel(seed=0)
    one = one.isel(cell=np.argsort(one["pattern"].values))
    made, panels = plot.figure("Shunting fields: seed 0", 1, 3, (12, 4))
    for panel, name in zip(panels, ("normalised", "contrasted")):
        panel.plot(one[name].T, "o-", label=[f"total drive {total:g}" for total in TOTALS])
    panels[2].plot(one["stored"].T, "o-", label=[f"{name} feedback" for name in SIGNALS])
    for panel, title in zip(panels, ("Normalisation", "Contrast", "Storage, without drive")):
        panel.plot(one["pattern"], "--", color=plot.GREY, label="the pattern")
        panel.set(title=title, xlabel="cell, by rising input", ylabel="activity (a.u.)")
        legend(panel)
    return {"shunting": made}


EXPERIMENT = Experiment(
    "Shunting fields normalise, enhance contrast and choose a winner",
    Settings(),
    quick={"cells": 6, "duration": 5.0},
    seeds=16,
    source="ours, after Guenther's survey",
    member=member,
    dims={"pattern": "cell", "stored": ["signal", "cell"]}
    | dict.fromkeys(("normalised", "contrasted"), ("total", "cell")),
    coords=lambda _: {"total": TOTALS, "signal": [*SIGNALS]},
    claims=claims,
    figures=figures,
)
