"""Pirouettes (Pierce-Shimomura et al. 1999) and the weathervane (Iino & Yoshida 2009).

The constants are from Dahlberg & Izquierdo's re-implementation, and not from the papers. Its random
curving is redrawn every 12 s and interpolated. Ours is `Jitter` of the same variance and power.
"""

import dataclasses
import itertools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr
from jaxtyping import PRNGKeyArray
from matplotlib.figure import Figure

from ... import plot
from ...io.runs import Claim
from ...models.worms.assay import Assay
from ...models.worms.fields import DiffusingSpots, GaussianField, PlanarField
from ...models.worms.loop import ClosedLoop
from ...models.worms.navigator import Navigator
from ...models.worms.worm import Jitter, Worm
from ...training.behaviour import draws
from ..experiment import Experiment


@dataclasses.dataclass(frozen=True)
class Settings:
    worms: int = 200
    duration: float = 1200.0
    dt: float = 0.6


STRATEGIES = {"neither": [0, 0], "pirouettes": [1, 0], "weathervane": [0, 1], "both": [1, 1]}
SPOTS = [xy for xy in itertools.product([-3, -1, 1, 3], repeat=2) if abs(xy[0] * xy[1]) < 9]
RADIUS, SPEED = 4.5, 0.012


def worm(field: Any) -> Worm:
    curving = Jitter(np.radians(32.3) * 10 * SPEED * (2 / 3) ** 0.5, tau=9.0)
    plate = {"radius": RADIUS, "goals": SPOTS, "reach": 0.798}
    return Worm(field, speed=SPEED, turning_noise=curving, pirouettes=0.0, sideways=True, **plate)


def member(key: PRNGKeyArray, s: Settings) -> dict[str, Any]:
    usual = np.array([140.0, 0.0266])
    points = draws(s.worms, key)

    def scores(field: Any, assay: Assay, strategies: list[list[int]]) -> tuple[Any, Any]:
        def one(gains: Any) -> tuple[Any, Any]:
            runs = assay.runs(
                ClosedLoop(Navigator(*gains), worm(field)), points, s.duration, key, 6.0
            )
            return assay.score(runs, s.duration).mean(), runs.ys.body[:4, :, :2]

        return jax.vmap(one)(jnp.asarray(usual * strategies))

    grid = DiffusingSpots(SPOTS)
    preference, tracks = scores(
        grid, Assay(s.dt, "preference", (0.0, 0.0)), list(STRATEGIES.values())
    )
    alone = [STRATEGIES["neither"], STRATEGIES["pirouettes"]]
    radial = scores(GaussianField(), Assay(s.dt, distance=(2.0, 2.0)), alone)[0]
    planar = scores(PlanarField((0.2, 0.0), 1.0), Assay(s.dt, distance=(0.0, 0.0)), alone)[0]
    return {
        "model": ClosedLoop(Navigator(), worm(grid)),
        "preference": preference,
        "radial_gain": radial[1] - radial[0],
        "planar_gain": planar[1] - planar[0],
        "tracks": tracks,
    }


def claims(results: xr.Dataset, s: Settings) -> list[Claim]:
    def gains(statement: str, gain: xr.DataArray) -> Claim:
        return Claim(f"{statement}, in every seed (the mean gain)", gain.mean(), (gain > 0).all())

    neither, pirouettes, weathervane, both = (
        results["preference"].sel(strategy=x, drop=True) for x in STRATEGIES
    )
    better = xr.where(pirouettes > weathervane, pirouettes, weathervane)
    return [
        gains(
            "Pirouettes alone raise the mean concentration in a radial gradient",
            results["radial_gain"],
        ),
        gains("They do so in a planar gradient", results["planar_gain"]),
        gains(
            f"On the grid, they raise the index from chance, {neither.mean().item():.2f}",
            pirouettes - neither,
        ),
        gains("So does the weathervane alone", weathervane - neither),
        gains("Both together do better than either", both - better),
    ]


def figures(results: xr.Dataset, s: Settings) -> dict[str, Figure]:
    tracks, panels = plot.figure(
        "Four worms of each strategy on a grid of salt spots", 1, 4, (12.5, 4)
    )
    for axes, name in zip(panels, STRATEGIES):
        own = results["tracks"].sel(strategy=name)[0]
        plot.tracks(axes, own, DiffusingSpots(SPOTS), RADIUS, scale=name == "both").set_title(name)
        axes.label_outer()
    scores, axes = plot.figure(f"The grid assay: {s.worms} worms for each point", size=(6, 4))
    axes.plot(list(STRATEGIES), results["preference"].T, "o", color=plot.BLUE, alpha=0.6)
    axes.set(xlabel="strategy", ylabel="(time near a spot - time away) / all")
    return {"tracks": tracks, "preference": scores}


EXPERIMENT = Experiment(
    "Pirouettes and the weathervane each climb a gradient, and do best together",
    Settings(),
    quick={"worms": 8, "duration": 120.0},
    seeds=4,
    source="Pierce-Shimomura et al. (1999); Iino & Yoshida (2009), second-hand",
    member=member,
    dims={"preference": "strategy", "tracks": ("strategy", "worm", "sample", "axis")},
    coords=lambda _: {"strategy": list(STRATEGIES)},
    claims=claims,
    figures=figures,
)
