"""Learning is best near the edge of chaos (Sussillo & Abbott 2009, Fig. 5)."""

import dataclasses
from typing import Any

import xarray as xr
from jaxtyping import PRNGKeyArray
from matplotlib.figure import Figure

from ... import plot
from ...io.runs import Claim
from ...models.networks.rate import RateNetwork
from ...training.force import force
from ...training.learn import LEARNED
from ..experiment import Experiment
from .periodic import DIMS, DT, FOUR_SINES, tested
from .reports import errors

GAINS = [1.5, 0.5, 0.8, 1.0, 1.25, 1.75, 2.0]


@dataclasses.dataclass(frozen=True)
class Settings:
    units: int = 1000
    density: float = 0.1
    alpha: float = 1.0
    cycles: int = 12
    free_cycles: int = 8


def member(key: PRNGKeyArray, s: Settings, gain: Any) -> dict[str, Any]:
    net = RateNetwork.random(s.units, density=s.density, gain=gain, key=key)
    result = force(net, FOUR_SINES, dt=DT, alpha=s.alpha, repeats=s.cycles)
    return tested(result, FOUR_SINES, s.free_cycles)


def claims(results: xr.Dataset, s: Settings) -> list[Claim]:
    median = results[["error", "readout_norm"]].median("seed").sortby("gain")
    inside = median.sel(gain=slice(0.8, 1.5))
    best = median["gain"].values[median["error"].values.argmin()]
    worst, beyond = inside["error"].max(), median["error"].sel(gain=2.0)
    made = [
        Claim(
            f"From 0.8 to 1.5 it learns, to {LEARNED:.0%} (the worst median)",
            worst,
            worst < LEARNED,
        ),
        Claim("At a gain of 2 it fails (the median error)", beyond, beyond > LEARNED),
        Claim("The error is least in a network that starts chaotic (the gain)", best, best > 1),
    ]
    ratio = inside["readout_norm"][-1] / inside["readout_norm"][0]
    return [*made, Claim("The readout is smaller at 1.5 than at 0.8 (the ratio)", ratio, ratio < 1)]


def figures(results: xr.Dataset, s: Settings) -> dict[str, Figure]:
    results = results.sortby("gain")
    readouts, panel = plot.figure(
        "The readout against the gain: each seed, and the median", size=(7, 4)
    )
    plot.conditions(panel, results["readout_norm"], "length of the readout (a.u.)").set_yscale(
        "log"
    )
    return {
        "errors": errors("FORCE against the gain", results["error"]),
        "readouts": readouts,
    }


EXPERIMENT = Experiment(
    "FORCE learning against the network's gain",
    Settings(),
    quick={"units": 60, "cycles": 2, "free_cycles": 1},
    seeds=6,
    source="Sussillo & Abbott (2009), Fig. 5",
    member=member,
    grid=lambda _: {"gain": GAINS},
    dims=DIMS,
    claims=claims,
    figures=figures,
)
