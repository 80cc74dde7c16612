"""Averaging, competition and a lesion in a neural field on the collicular map."""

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
from ...models.classics.colliculus import Colliculus, from_map, to_map
from ...plot.panels import legend
from ..experiment import Experiment
from ..verdicts import Verdicts

SEPARATIONS = np.linspace(0, 3.0, 13)
"""Between two targets' sites, in mm."""
NEAR, FAR = 3, 10
OFFSETS = np.array([[0.5, 0], [-0.5, 0], [0, 0.5], [0, -0.5]])
"""Of targets from a lesion, in mm."""


@dataclasses.dataclass(frozen=True)
class Settings:
    spacing: float = 0.125
    duration: float = 0.3
    weaker: float = 0.9
    """The second target's strength."""


def member(key: PRNGKeyArray, s: Settings) -> dict[str, Any]:
    field = Colliculus(spacing=s.spacing)
    low, high = jnp.array([[2.0, -0.3], [3.2, 0.3]])
    site = jax.random.uniform(key, (2,), minval=low, maxval=high)

    def saccade(field: Colliculus, places: Array) -> tuple[Array, Array]:
        drive = field.stimulus(from_map(places), np.array([1, s.weaker])[: len(places)])
        every = round(s.duration / 0.002)
        trace = simulate(field, drive, duration=s.duration, dt=0.002, save_every=every)
        return trace.ys[0], field.rates(trace.state.y)

    each = jax.vmap(saccade, (None, 0))
    paired, hills = each(field, site + SEPARATIONS[:, None, None] * np.array([[0, 0.5], [0, -0.5]]))
    places = site + OFFSETS[:, None]
    intact, damaged = each(field, places)[0], each(field.lesioned(from_map(site)), places)
    targets, moved = from_map(places[:, 0]), to_map(damaged[0]) - to_map(intact)
    landing = to_map(paired)[:, 1] - site[1]
    return {
        "model": field,
        "error": jnp.max(
            jnp.linalg.norm(intact - targets, axis=1) / jnp.linalg.norm(targets, axis=1)
        ),
        "landing": landing,
        "near": landing[NEAR] / (SEPARATIONS[NEAR] / 2),
        "far": landing[FAR] / (SEPARATIONS[FAR] / 2),
        "pushed": jnp.sum(moved * OFFSETS / 0.5, 1),
        "hills": hills[np.array([NEAR, FAR])],
        "saccades": jnp.stack([intact, damaged[0]]),
        "lesion": from_map(site),
    }


def claims(results: xr.Dataset, s: Settings) -> list[Claim]:
    v, scale = Verdicts(results), "0 is midway, and 1 the stronger"
    return [
        v.at_most("A saccade to one target errs by under 5% of its amplitude", "error", 0.05),
        v.between(
            f"Targets {SEPARATIONS[NEAR]:g} mm apart are averaged: {scale}", "near", -0.3, 0.3
        ),
        v.between(f"Targets {SEPARATIONS[FAR]:g} mm apart compete: {scale}", "far", 0.9, 1.1),
        v.at_least("A lesion pushes saccades away from its site, in mm", "pushed", 0.1),
    ]


def figures(results: xr.Dataset, s: Settings) -> dict[str, Figure]:
    title = "The superior colliculus; crosses on the map are the targets"
    made, grid = plot.figure(title, 2, 2, (9, 7.5))
    panels = grid.ravel()
    one, (u, v) = results.isel(seed=0), Colliculus(spacing=s.spacing).axes()
    for panel, rates, apart in zip(panels, one["hills"], SEPARATIONS[[NEAR, FAR]]):
        panel.pcolormesh(u, v, rates.T, cmap=plot.SEQUENTIAL, vmin=0, vmax=1)
        places = np.asarray(to_map(one["lesion"].values)) + np.outer([1, -1], [0, apart / 2])
        panel.plot(*places.T, "x", color=plot.ORANGE)
        panel.set(title=f"Rates, targets {apart:g} mm apart", xlabel="u (mm)", ylabel="v (mm)")
    made.colorbar(panels[1].collections[0], ax=panels[1], label="rate (share of the most)")
    halves = np.outer(SEPARATIONS, [0.5, -0.5])
    panels[2].plot(SEPARATIONS, halves, "--", color=plot.GREY)[0].set_label("the targets")
    panels[2].plot(SEPARATIONS, results["landing"].T, "o-", color=plot.BLUE, markersize=3)
    panels[2].set(title="Two targets", xlabel="separation (mm)", ylabel="landing, from midway (mm)")
    for points, label, colour in zip(
        one["saccades"], ("intact", "lesioned"), (plot.GREY, plot.BLUE)
    ):
        panels[3].plot(*points.T, "o", color=colour, label=label)
    panels[3].plot(*one["lesion"], "X", color=plot.ORANGE, label="the lesion's site")
    panels[3].set(title="Saccades: seed 0", xlabel="horizontal (deg)", ylabel="vertical (deg)")
    legend(panels[2])
    legend(panels[3])
    return {"saccades": made}


EXPERIMENT = Experiment(
    "On the collicular map near targets average, far ones compete, and a lesion shifts saccades",
    Settings(),
    quick={"spacing": 0.25, "duration": 0.1},
    seeds=8,
    source="ours, after Guenther's survey",
    member=member,
    dims={"landing": "separation", "pushed": "target", "hills": ["pair", "u", "v"]}
    | {"saccades": ["condition", "target", "axis"], "lesion": "axis"},
    coords=lambda _: {"separation": SEPARATIONS},
    claims=claims,
    figures=figures,
)
