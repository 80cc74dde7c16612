"""FORCE learning of four sines by a chaotic network (Sussillo & Abbott 2009, Figs 2D and 3)."""

import dataclasses
from typing import Any

import jax.numpy as jnp
import numpy as np
import xarray as xr
from jaxtyping import PRNGKeyArray
from matplotlib.figure import Figure

from ... import plot
from ...analysis.components import principal_components
from ...analysis.cycles import relative_error
from ...core.clock import count_steps
from ...integrate.simulate import simulate
from ...io.runs import Claim
from ...models.networks.rate import RateNetwork
from ...models.wrappers import Watched
from ...training.force import force
from ...training.learn import LEARNED
from ..experiment import Experiment
from .periodic import sum_of_four
from .reports import training_and_test, typical


@dataclasses.dataclass(frozen=True)
class Settings:
    units: int = 1000
    density: float = 0.1
    gain: float = 1.5
    tau: float = 0.01
    dt: float = 1e-3
    alpha: float = 1.0
    training_duration: float = 14.4
    test_duration: float = 14.4


def coords(s: Settings) -> dict[str, Any]:
    """The times of training and then the test, and the authors' target, whose period is 120 tau."""
    steps = count_steps("training_duration", s.training_duration, s.dt) + count_steps(
        "test_duration", s.test_duration, s.dt
    )
    time = s.dt * np.arange(1, steps + 1)
    return {"time": time, "target": ("time", sum_of_four(time * np.pi / (60 * s.tau)))}


def member(key: PRNGKeyArray, s: Settings) -> dict[str, Any]:
    taught, tested = np.split(coords(s)["target"][1][:, None], [round(s.training_duration / s.dt)])
    net = RateNetwork.random(s.units, density=s.density, gain=s.gain, tau=s.tau, key=key)
    result = force(net, taught, dt=s.dt, alpha=s.alpha)
    free = simulate(result.model, duration=s.test_duration, dt=s.dt, state=result.state)
    watched, readout = Watched(result.model, RateNetwork.rates), jnp.asarray(result.model.readout)
    rates = simulate(watched, duration=1200 * s.dt, dt=s.dt, state=result.state).ys
    eight = principal_components(rates, min(8, s.units))
    return {
        "model": result.model,
        "error": jnp.abs(free.ys - tested).mean(),
        "training_error": jnp.abs(result.ys - taught).mean(),
        "readout_norm": jnp.linalg.norm(readout),
        "components_error": relative_error(
            eight.restore(eight.project(rates)) @ readout, rates @ readout
        ),
        "output": jnp.append(result.ys, free.ys),
    }


def claims(results: xr.Dataset, s: Settings) -> list[Claim]:
    median = results["error"].where(results["ok"], np.inf).median()
    rebuilt = results["components_error"].median()
    return [
        Claim(
            "The free run's mean absolute error is under 0.05 (the median over seeds)",
            median,
            median < 0.05,
        ),
        Claim(
            f"Eight principal components give the output to within {LEARNED:.0%} (the median)",
            rebuilt,
            rebuilt < LEARNED,
        ),
    ]


def figures(results: xr.Dataset, s: Settings) -> dict[str, Figure]:
    one = typical(results)
    title = f"FORCE learning of four sines: seed {one['seed'].item()}, the median"
    output = training_and_test(title, one, s.training_duration, 240 * s.tau)
    errors, panel = plot.figure("FORCE: error of the free run", size=(6, 4))
    plot.members(panel, results["seed"], results["error"], "mean absolute error (a.u.)", 0.05)
    return {"output": output, "errors": errors}


EXPERIMENT = Experiment(
    "FORCE learning teaches a chaotic network to generate four sines",
    Settings(),
    quick={"units": 200, "training_duration": 2.4, "test_duration": 1.2},
    seeds=8,
    source="Sussillo & Abbott (2009), Figs 2D and 3",
    member=member,
    dims={"output": "time"},
    coords=coords,
    claims=claims,
    figures=figures,
)
