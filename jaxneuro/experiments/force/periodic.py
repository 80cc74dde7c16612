"""The periodic task that several experiments share, and how its results are told."""

from typing import Any

import jax.numpy as jnp
import numpy as np
import xarray as xr
from jaxtyping import Float
from matplotlib.figure import Figure

from ... import plot
from ...analysis.cycles import in_phase, relative_error
from ...integrate.simulate import simulate
from ...io.runs import Claim
from ...training.learn import LEARNED, LearnResult

DT = 1e-3
"""A tenth of the units' time constant, as in the authors' scripts."""
CLOSE = LEARNED
"""The largest error of a free run that counts as the target."""
DIMS = {"output": "phase", "wanted": "phase"}
SHOWN = 300


def phases(period: float) -> Float[np.ndarray, "steps 1"]:
    steps = round(period / DT)
    return 2 * np.pi * np.arange(1, steps + 1)[:, None] / steps


def sum_of_four(phase: Float[np.ndarray, "*steps"]) -> Float[np.ndarray, "*steps"]:
    """The target in the authors' scripts."""
    return 1.3 / 1.5 * np.sin(phase[..., None] * [1, 2, 3, 4]) @ [1, 1 / 2, 1 / 6, 1 / 3]


FOUR_SINES = sum_of_four(phases(1.2))


def tested(result: LearnResult, cycle: Any, cycles: int) -> dict[str, Any]:
    """The error of the last of some free cycles, after aligning its phase, and that cycle."""
    duration = cycles * len(cycle) * DT
    free = simulate(result.model, duration=duration, dt=DT, state=result.state)
    wanted = in_phase(cycle, output := free.ys[-len(cycle) :])
    shown = np.linspace(0, len(cycle) - 1, SHOWN).round().astype(int)
    return {
        "model": result.model,
        "error": relative_error(output, wanted),
        "reported_error": result.error,
        "readout_norm": jnp.linalg.norm(result.model.readout),
        "period": len(cycle) * DT,
        "output": output[shown, 0],
        "wanted": wanted[shown, 0],
    }


def typical(results: xr.Dataset, by: str = "error") -> xr.Dataset:
    """The median seed."""
    return results.sortby(by).isel(seed=results.sizes["seed"] // 2)


def mostly_learned(claim: str, results: xr.Dataset) -> Claim:
    share = (results["error"] < CLOSE).mean()
    return Claim(f"{claim} (the share of seeds within {CLOSE:.0%})", share, share > 0.5)


def outputs_and_errors(title: str, results: xr.Dataset, axis: str) -> dict[str, Figure]:
    names, rows = results[axis].values, -(-results.sizes[axis] // 3)
    made, _ = plot.figure(f"{title}: the median seed's free run", rows, 3, (10, 0.6 + 2.2 * rows))
    for panel, name in zip(made.axes, names):
        one = typical(results.sel({axis: name}))
        time = np.linspace(0, one["period"].item(), SHOWN)
        plot.outputs(panel, time, one["wanted"], one["output"], name)
    for panel in made.axes[len(names) :]:
        panel.remove()
    return {"outputs": plot.legend_below(made), "errors": errors(title, results["error"])}


def errors(title: str, values: xr.DataArray) -> Figure:
    made, panel = plot.figure(title, size=(8, 4))
    plot.conditions(panel, values, "RMS error over the target's SD", CLOSE).set_yscale("log")
    return made
