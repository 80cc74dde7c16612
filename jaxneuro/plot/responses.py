"""Figures of what a circuit does."""

from typing import Any

import numpy as np
from jaxtyping import Float
from matplotlib.colors import CenteredNorm

from ..analysis.probes import ReceptiveField
from ..models.circuits.trials import Trials
from .panels import BLUE, DIVERGING, GREY, ORANGE


def traces(
    grid: Any, trials: Trials, fitted: Float[Any, "*members rows recorded"], unit: str = "a.u."
) -> Any:
    """Predictions over the recordings, for as many cells (down) and trials (across) as fit.

    `grid` is an array of axes. One axes, or one row of them, shows the first cell. Bars mark the
    stimuli.
    """
    panels, most = np.atleast_2d(grid), (len(trials.recorded), len(trials.labels))
    if np.greater(panels.shape, most).any():
        raise ValueError(
            f"grid has {panels.shape} axes, but there are only {most} cells and trials. Make it "
            "smaller, and with squeeze=False if it is one column."
        )
    fitted = np.reshape(fitted, (-1, *trials.values.shape))
    for (cell, trial), axes in np.ndenumerate(panels):
        rows = np.flatnonzero(trials.trial == trial)
        rows, pulses = rows[np.argsort(trials.time[rows])], trials.pulses
        time, own = trials.time[rows], pulses.trial == trial
        axes.plot(time, trials.values[rows, cell], ".-", color=GREY, linewidth=2.5, markersize=3)
        axes.plot(time, fitted[:, rows, cell].T, color=BLUE, linewidth=0.8)
        bars = np.clip([pulses.start[own], pulses.stop[own]], time[0], time[-1])
        height, below = np.zeros(own.sum()), axes.get_xaxis_transform()
        axes.hlines(height, *bars, transform=below, color=ORANGE, linewidth=4)
        label = trials.recorded[cell] + (f" ({unit})" if unit else "")
        panels[cell, 0].set_ylabel(label, parse_math=False)
        panels[0, trial].set_title(trials.labels[trial], fontsize=10, parse_math=False)
        panels[-1, trial].set_xlabel("time (s)")
    return grid


def surface(axes: Any, field: ReceptiveField, label: str = "peak (mV)", unit: str = "nA") -> Any:
    """A receptive field of two inputs, on axes made with `projection="3d"`."""
    if len(field.currents) != 2 or np.ndim(field.peaks) != 2:
        raise ValueError(
            f"A surface shows one cell's field of two inputs, but the peaks have shape "
            f"{np.shape(field.peaks)}."
        )
    grid = np.meshgrid(*field.currents.values(), indexing="ij")
    style = {"cmap": DIVERGING, "norm": CenteredNorm(), "edgecolor": "0.3", "linewidth": 0.2}
    axes.plot_surface(*grid, np.asarray(field.peaks), **style)
    for name, set_label in zip(field.currents, (axes.set_xlabel, axes.set_ylabel)):
        set_label(f"{name} ({unit})" if unit else name, labelpad=8, parse_math=False)
    axes.set_zlabel(label, labelpad=8, parse_math=False)
    axes.view_init(elev=35, azim=-65)
    axes.set_box_aspect(None, zoom=0.8)
    axes.locator_params(nbins=4)
    return axes
