"""full-FORCE beside FORCE, on the oscillation of DePasquale et al. (2018)."""

import dataclasses
from typing import Any

import jax.numpy as jnp
import numpy as np
import xarray as xr
from jaxtyping import PRNGKeyArray
from matplotlib.figure import Figure

from ... import plot
from ...core.constraints import unwrap
from ...core.stimuli import Samples
from ...integrate.simulate import simulate
from ...io.runs import Claim
from ...models.networks.rate import RateNetwork
from ...training.force import force, full_force
from ..experiment import Experiment
from ..verdicts import highest, lowest
from .periodic import DT
from .reports import typical

_S = np.arange(1, 2001)[:, None] / 2000
CYCLE = np.sin(2 * np.pi * np.where(_S <= 0.5, 6 * _S**2 + 3 * _S, -6 * _S**2 + 15 * _S - 3))
PULSE = Samples(np.arange(40)[:, None] < 1, 0.05)
SCHEMES = {"full-FORCE": full_force, "FORCE": force}


@dataclasses.dataclass(frozen=True)
class Settings:
    units: int = 300
    gain: float = 1.5
    trials: int = 100
    test_trials: int = 20


def member(key: PRNGKeyArray, s: Settings, scheme: str) -> dict[str, Any]:
    net = RateNetwork.random(s.units, density=1.0, gain=s.gain, inputs=1, key=key)
    result = SCHEMES[scheme](net, CYCLE, PULSE, dt=DT, repeats=s.trials, save_every=len(CYCLE))
    pulses = Samples(np.tile(unwrap(PULSE.values), (s.test_trials, 1)), PULSE.dt)
    wanted = np.tile(CYCLE, (s.test_trials, 1))
    output = simulate(
        result.model, pulses, duration=len(wanted) * DT, dt=DT, state=result.state.y
    ).ys
    error = jnp.sum((output - wanted) ** 2) / np.sum(wanted**2)
    return {"model": result.model, "error": error, "output": output[-len(CYCLE) :, 0]}


def claims(results: xr.Dataset, s: Settings) -> list[Claim]:
    full, plain = (results["error"].sel(scheme=name) for name in SCHEMES)
    worst, best = highest(results, full), lowest(results, plain)
    return [
        Claim("full-FORCE leaves under 1% of the target's power (its worst)", worst, worst < 0.01),
        Claim("FORCE does worse with as many units, in every seed (its best)", best, best > worst),
    ]


def figures(results: xr.Dataset, s: Settings) -> dict[str, Figure]:
    output, panels = plot.figure("The median seed's last test trial", 2, 1, (9, 5))
    for panel, name in zip(panels, SCHEMES):
        plot.outputs(panel, 2 * _S, CYCLE, typical(results.sel(scheme=name))["output"], name)
    scores, panel = plot.figure(
        f"Test error with {s.units} units: each seed, and the median", size=(6, 4)
    )
    plot.conditions(panel, results["error"], "squared error over the target's power", 0.01)
    panel.set_yscale("log")
    return {"output": plot.legend_below(output), "errors": scores}


EXPERIMENT = Experiment(
    "full-FORCE trains all recurrent weights, and needs fewer units than FORCE",
    Settings(),
    quick={"units": 40, "trials": 2, "test_trials": 1},
    seeds=5,
    source="DePasquale et al. (2018), their code",
    member=member,
    grid=lambda _: {"scheme": SCHEMES},
    dims={"output": "time"},
    claims=claims,
    figures=figures,
)
