"""The panels that experiments share."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

# From Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE, ORANGE, GREY = "#0072B2", "#D55E00", "#999999"


def figure(
    title: str, rows: int = 1, columns: int = 1, size: tuple[float, float] = (9, 4), **options: Any
) -> tuple[Figure, Any]:
    """A figure and its axes, made without pyplot so that no window or global state is involved."""
    made = Figure(figsize=size, layout="constrained")
    made.suptitle(title, parse_math=False)
    axes = made.subplots(rows, columns, **options)
    for panel in made.axes:
        panel.spines[["top", "right"]].set_visible(False)
    return made, axes


def legend_below(made: Figure) -> Figure:
    """One legend for all panels, from the first one's labels."""
    entries = made.axes[0].get_legend_handles_labels()
    made.legend(*entries, loc="outside lower center", ncols=len(entries[0]), frameon=False)
    return made


def training_curves(axes: Axes, curves: Any, label: str, log: bool = True) -> Axes:
    """One line for each member, against the optimiser's step."""
    axes.plot(np.asarray(curves).T, color=BLUE, linewidth=0.8, alpha=0.6)
    axes.set(xlabel="step", ylabel=label, yscale="log" if log else "linear")
    return axes


def members(axes: Axes, seeds: Any, values: Any, label: str, criterion: float) -> Axes:
    """One point for each seed, beside the level that a claim asks for."""
    axes.plot(seeds, values, "o", color=BLUE)
    axes.axhline(criterion, color=ORANGE, linestyle="--", label=f"criterion, {criterion:g}")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.set(
        xlabel="seed", ylabel=label, ylim=(0, 1.15 * np.nanmax([*np.asarray(values), criterion]))
    )
    axes.legend(frameon=False)
    return axes
