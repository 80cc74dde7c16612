"""The claims and figures that several experiments make of their free runs."""

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from ... import plot
from ...io.runs import Claim
from ...training.learn import LEARNED


def typical(results: xr.Dataset) -> xr.Dataset:
    """The median seed."""
    return results.sortby("error").isel(seed=results.sizes["seed"] // 2)


def mostly_learned(claim: str, results: xr.Dataset) -> Claim:
    share = (results["error"] < LEARNED).mean()
    return Claim(f"{claim} (the share of seeds within {LEARNED:.0%})", share, share > 0.5)


def outputs_and_errors(title: str, results: xr.Dataset, axis: str) -> dict[str, Figure]:
    names, rows = results[axis].values, -(-results.sizes[axis] // 3)
    made, _ = plot.figure(f"{title}: the median seed's free run", rows, 3, (10, 0.6 + 2.2 * rows))
    for panel, name in zip(made.axes, names):
        one = typical(results.sel({axis: name}))
        time = np.linspace(0, one["period"].item(), one["output"].size)
        plot.outputs(panel, time, one["wanted"], one["output"], name)
    for panel in made.axes[len(names) :]:
        panel.remove()
    return {"outputs": plot.legend_below(made), "errors": errors(title, results["error"])}


def errors(title: str, values: xr.DataArray) -> Figure:
    made, panel = plot.figure(f"{title}: each seed's free run, and the median", size=(8, 4))
    plot.conditions(panel, values, "RMS error over the target's SD", LEARNED).set_yscale("log")
    return made


def training_and_test(title: str, one: xr.Dataset, end: float, span: float) -> Figure:
    """One member's output over its target, as training starts, as it ends, and at the last."""
    made, panels = plot.figure(title, 3, 1, (9, 6.5), sharey=True)
    windows = {
        "start of training": 0,
        "learning stops at the dashed line": end - span / 2,
        "end of the free run": one["time"].values[-1] - span,
    }
    for panel, (name, begin) in zip(panels, windows.items()):
        part = one.sel(time=slice(begin, begin + span))
        plot.outputs(panel, part["time"], part["target"], part["output"], name)
    panels[1].axvline(end, color=plot.ORANGE, linestyle="--")
    return plot.legend_below(made)
