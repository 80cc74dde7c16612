"""Figures of cells: voltage traces, rasters and morphologies."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from ..core.checks import require_shape
from ..models.cells.morphology import Morphology
from .panels import BLUE, COLOURS, SEQUENTIAL, colour_bar, legend


def voltages(axes: Axes, ts: Any, ys: Any, labels: Sequence[str] = (), **style: Any) -> Axes:
    """One line for each column of `ys`. Runs of under a second are shown in ms."""
    scale, unit = (1e3, "ms") if np.max(ts) < 1 else (1, "s")
    for i, v in enumerate(np.reshape(ys, (len(ts), -1)).T):
        own = {"color": COLOURS[i % len(COLOURS)], "linewidth": 0.9}
        axes.plot(scale * np.asarray(ts), v, label=[*labels[i:], None][0], **own | style)
    axes.set(xlabel=f"time ({unit})", ylabel="voltage (mV)")
    if labels:
        legend(axes, beside=True)
    return axes


def raster(axes: Axes, times: Any, **style: Any) -> Axes:
    """A tick for each spike, from `spike_times`, with one row for each cell."""
    times = np.atleast_2d(times)
    cell, spike = np.nonzero(~np.isnan(times))
    style = {"color": BLUE, "linewidth": 0.8} | style
    # One line with breaks is drawn many times as fast as a collection.
    heights = cell[:, None] + np.array([-0.4, 0.4, np.nan])
    axes.plot(np.repeat(times[cell, spike], 3), heights.ravel(), solid_capstyle="butt", **style)
    axes.set(xlabel="time (s)", ylabel="cell", ylim=(-0.6, len(times) - 0.4))
    axes.locator_params(axis="y", integer=True)
    return axes


def morphology(
    axes: Axes,
    shape: Morphology,
    values: Any = None,
    label: str = "value",
    limits: tuple[float, float] | None = None,
    scale: bool = True,
) -> Axes:
    """The cell seen along z, coloured by region, or by a value for each compartment.

    `limits` are the values at the ends of the colour map, and `scale` adds its bar.
    """
    xy, radius = np.asarray(shape.position)[:, :2], np.asarray(shape.radius)
    segments = np.stack([xy[list(shape.parents)], xy], 1)
    widths = np.clip(1.5 * np.sqrt(radius), 0.5, 6)
    widths[0] = min(3 * np.sqrt(radius[0]), 10)
    segments[0, 1] += 1e-3  # so that the root is drawn, as a dot
    lines = LineCollection(list(segments[::-1]), linewidths=widths[::-1], capstyle="round")
    if values is None:
        colours = np.resize(COLOURS, len(shape.regions))
        lines.set_color(colours[np.argmax(shape.shares, 0)][::-1].tolist())
        for region, colour in zip(shape.regions, colours):
            axes.plot([], [], color=colour, label=region)
        legend(axes, beside=True)
    else:
        require_shape("values", values, (len(shape),))
        lines.set(array=np.broadcast_to(values, len(shape))[::-1], cmap=SEQUENTIAL)
        lines.set_clim(*limits or ())
        if scale:
            colour_bar(axes, lines, label)
    axes.add_collection(lines)
    axes.set(aspect="equal", xlabel="x (µm)", ylabel="y (µm)")
    axes.autoscale()
    return axes
