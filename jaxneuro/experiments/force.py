"""FORCE learning of four sines by a chaotic network (Sussillo & Abbott 2009, Fig. 2D)."""

import dataclasses
from typing import Any

import jax.numpy as jnp
import numpy as np
import xarray as xr
from jaxtyping import PRNGKeyArray
from matplotlib.figure import Figure

from .. import plot
from ..core.clock import count_steps
from ..integrate.simulate import simulate
from ..io.runs import Claim
from ..models.rate import RateNetwork
from ..training.learn import force
from .experiment import Experiment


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
    sines = np.sin(np.outer(time * np.pi / (60 * s.tau), [1, 2, 3, 4]))
    return {"time": time, "target": ("time", 1.3 / 1.5 * sines @ [1, 1 / 2, 1 / 6, 1 / 3])}


def member(key: PRNGKeyArray, s: Settings) -> dict[str, Any]:
    taught, tested = np.split(coords(s)["target"][1][:, None], [round(s.training_duration / s.dt)])
    net = RateNetwork.random(s.units, density=s.density, gain=s.gain, tau=s.tau, key=key)
    result = force(net, taught, dt=s.dt, alpha=s.alpha)
    free = simulate(result.model, duration=s.test_duration, dt=s.dt, state=result.state)
    return {
        "model": result.model,
        "ok": result.ok & free.ok,
        "error": jnp.abs(free.ys - tested).mean(),
        "training_error": jnp.abs(result.ys - taught).mean(),
        "readout_norm": jnp.linalg.norm(jnp.asarray(result.model.readout)),
        "output": jnp.append(result.ys, free.ys),
    }


def claims(results: xr.Dataset, s: Settings) -> list[Claim]:
    median = results["error"].where(results["ok"], np.inf).median()
    return [
        Claim(
            "The free run's mean absolute error is under 0.05 (the median over seeds)",
            median,
            median < 0.05,
        )
    ]


def figures(results: xr.Dataset, s: Settings) -> dict[str, Figure]:
    typical = results.sortby("error").isel(seed=results.sizes["seed"] // 2)
    end, span = s.training_duration, 240 * s.tau
    output, panels = plot.figure(
        f"FORCE learning of four sines: seed {typical['seed'].item()}, the median",
        3,
        1,
        (9, 6.5),
        sharey=True,
    )
    windows = {
        "start of training": 0,
        "learning stops at the dashed line": end - span / 2,
        "end of the free run": end + s.test_duration - span,
    }
    for panel, (title, begin) in zip(panels, windows.items()):
        part = typical.sel(time=slice(begin, begin + span))
        panel.plot(part["time"], part["target"], color=plot.GREY, linewidth=3, label="target")
        panel.plot(part["time"], part["output"], color=plot.BLUE, linewidth=1, label="output")
        panel.set(title=title, xlabel="time (s)", ylabel="z")
    panels[1].axvline(end, color=plot.ORANGE, linestyle="--")
    output.legend(
        *panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False
    )
    errors, panel = plot.figure("FORCE: error of the free run", size=(6, 4))
    plot.members(panel, results["seed"], results["error"], "mean absolute error", 0.05)
    return {"output": output, "errors": errors}


EXPERIMENT = Experiment(
    "FORCE learning teaches a chaotic network to generate four sines",
    Settings(),
    quick={"units": 200, "training_duration": 2.4, "test_duration": 1.2},
    seeds=8,
    member=member,
    dims={"output": "time"},
    coords=coords,
    claims=claims,
    figures=figures,
)
