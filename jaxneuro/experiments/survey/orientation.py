"""Orientation columns from nine bars on a retina of 19 fibres (von der Malsburg 1973)."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr
from jaxtyping import Array, PRNGKeyArray
from matplotlib.figure import Figure

from ... import plot
from ...io.runs import Claim
from ...models.classics.maps import CorticalMap, hexagon
from ...plot.panels import legend
from ...training.competitive import Malsburg
from ...training.learn import learn
from ..experiment import Experiment
from ..verdicts import Verdicts

ANGLES = np.radians(5 + 20 * np.arange(9))
_ACROSS = np.abs(np.c_[-np.sin(ANGLES), np.cos(ANGLES)] @ hexagon(2).T)
BARS = (_ACROSS.argsort().argsort() < 7).astype(float)
"""Each lights the seven fibres nearest to a line through the centre."""


@dataclasses.dataclass(frozen=True)
class Settings:
    radius: int = 7
    passes: int = 100
    rate: float = 0.05


def measured(responses: Array, radius: int) -> dict[str, Array]:
    """A peak is a run of neighbouring angles that a cell answers."""
    answers = responses > 0.01
    peaks = jnp.maximum(jnp.sum(answers & ~jnp.roll(answers, 1, 0), 0), 2 * answers.all(0))
    preferred, places = jnp.angle(np.exp(2j * ANGLES) @ responses), hexagon(radius)
    first, second = np.nonzero(abs(np.linalg.norm(places[:, None] - places, axis=-1) - 1) < 0.01)
    apart = jnp.degrees(jnp.arccos(jnp.cos(preferred[first] - preferred[second]))) / 2
    return {
        "tuned": jnp.mean(peaks == 1),
        "several": jnp.mean(peaks > 1),
        "difference": jnp.mean(apart, where=(peaks[first] > 0) & (peaks[second] > 0)),
        "preferred": jnp.where(peaks > 0, jnp.degrees(preferred) / 2 % 180, -1),
        "covered": answers.any(1).sum(),
    }


def member(key: PRNGKeyArray, s: Settings) -> dict[str, Any]:
    keys = jax.random.split(key)
    naive = CorticalMap(19, 1 / 7, s.radius, key=keys[0])
    options: dict[str, Any] = {"repeats": s.passes, "save_every": 9 * s.passes, "key": keys[1]}
    trained = learn(naive, Malsburg(s.rate), drive=BARS, **options).model
    stages = (measured(sheet.predict(BARS), s.radius) for sheet in (naive, trained))
    return {"model": trained} | jax.tree.map(lambda *x: jnp.stack(x), *stages)


def claims(results: xr.Dataset, s: Settings) -> list[Claim]:
    v, before, after = Verdicts(results), results.isel(stage=0), results.isel(stage=1)
    gain, closer = after["tuned"] - before["tuned"], before["difference"] - after["difference"]
    return [
        v.at_least("The share of cells with one tuning peak rises", gain, 1e-6),
        v.at_least("It rises by 0.1 or more in every seed", gain, 0.1),
        v.at_most("The share with several ends under 0.05", after["several"], 0.05),
        v.at_most("Neighbours differ by under 30 degrees; chance is 45", after["difference"], 30),
        v.at_least("Learning brings neighbours closer, in degrees", closer, 0),
        v.at_least("All nine bars are answered", after["covered"], 9),
    ]


def figures(results: xr.Dataset, s: Settings) -> dict[str, Figure]:
    made, (*sheets, shares) = plot.figure(
        "An orientation map, learned from synthetic bars", 1, 3, (12, 4)
    )
    for panel, stage in zip(sheets, results["stage"].values):
        preferred = results["preferred"].sel(stage=stage).values[0]
        shown = {
            "cmap": "twilight",
            "vmin": 0,
            "vmax": 180,
            "marker": "h",
            "s": 10_000 / s.radius**2,
        }
        panel.scatter(*hexagon(s.radius)[preferred >= 0].T, c=preferred[preferred >= 0], **shown)
        panel.set(title=f"Seed 0 {stage}; silent cells are blank", aspect="equal")
        panel.set_axis_off()
    made.colorbar(sheets[1].collections[0], ax=sheets, label="preferred angle (degrees)")
    for name, label, colour in ("tuned", "one", plot.BLUE), ("several", "several", plot.ORANGE):
        lines = shares.plot(results["stage"], results[name].T, "o-", color=colour, alpha=0.6)
        lines[0].set_label(label)
    shares.set(
        title="Tuning peaks, in each seed",
        xlabel="stage of learning",
        ylabel="share of cells",
        ylim=(0, 1),
    )
    legend(shares)
    return {"map": made}


EXPERIMENT = Experiment(
    "Orientation tuning emerges in von der Malsburg's recurrent sheet, and neighbours agree",
    Settings(),
    quick={"radius": 3, "passes": 10},
    seeds=8,
    source="ours, after Guenther's survey",
    member=member,
    dims=dict.fromkeys(("tuned", "several", "difference", "covered"), "stage")
    | {"preferred": ["stage", "cell"]},
    coords=lambda _: {"stage": ["before", "after"]},
    claims=claims,
    figures=figures,
)
