"""The palette, and the figures and panels that everything else is drawn on."""

import io
from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.animation import FuncAnimation
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import offset_copy

# From Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, YELLOW, SKY = "#0072B2", "#D55E00", "#009E73", "#E69F00", "#56B4E9"
COLOURS = BLUE, ORANGE, GREEN, YELLOW, SKY, "#000000"
"""For categories, in this order."""
GREY = "#999999"
"""For data and targets behind a fit, and for guides."""
SEQUENTIAL, DIVERGING = "cividis", "RdBu_r"
"""The colour maps for sizes, and for signed values."""
BACKDROP = LinearSegmentedColormap.from_list("backdrop", ["white", SKY])


class _Figure(Figure):
    """A notebook shows it as a cell's last value, which a plain one needs pyplot for."""

    def _repr_png_(self) -> bytes:
        self.savefig(picture := io.BytesIO(), format="png", dpi=100)
        return picture.getvalue()


class _Animation(FuncAnimation):
    def _repr_html_(self) -> str:
        return self.to_jshtml()


def figure(
    title: str, rows: int = 1, columns: int = 1, size: tuple[float, float] = (9, 4), **options: Any
) -> tuple[Figure, Any]:
    """A figure and its axes, which draw in the palette. `options` go to `Figure.subplots`.

    It is made without pyplot, so that no window or global state is involved.
    """
    made = _Figure(figsize=size, layout="constrained")
    made.suptitle(title, parse_math=False)
    axes = made.subplots(rows, columns, **options)
    for panel in made.axes:
        panel.spines[["top", "right"]].set_visible(False)
        panel.set_prop_cycle(color=COLOURS)
    return made, axes


def animated(axes: Axes, draw: Callable, frames: Any, interval: float) -> FuncAnimation:
    """An animation of the axes' figure, which plays as a cell's last value in a notebook."""
    made: Any = axes.figure.figure  # the whole, if the axes are in a subfigure
    made.draw_without_rendering()
    made.set_layout_engine("none")  # laying out each frame would take most of the time
    return _Animation(made, draw, frames, interval=interval)


def colour_bar(axes: Axes, image: ScalarMappable, label: str) -> None:
    """It follows axes of a fixed aspect, which Matplotlib's own would push to the right."""
    bar = axes.inset_axes((1.04, 0.1, 0.04, 0.8))
    axes.figure.colorbar(image, cax=bar, label=label)


def legend(axes: Axes, beside: bool = False, **options: Any) -> None:
    """Outside the axes, where it hides no data: under their label, or else beside them."""
    options |= {"frameon": False, "fontsize": "small"}
    if beside:
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1), **options)
        return
    labels, made = axes.get_legend_handles_labels()[1], axes.figure.figure
    room = 1.15 * axes.get_position().width * made.get_figwidth()  # the layout will widen them
    columns = max(1, int(room / (0.5 + 0.06 * max(map(len, labels)))))
    under = offset_copy(axes.transAxes, made, y=-0.45)
    options |= {"ncols": columns, "bbox_transform": under}
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, 0), **options)


def criterion_line(axes: Axes, level: float) -> None:
    """The level that a claim asks for, named in the margin."""
    axes.axhline(level, color=ORANGE, linestyle="--")
    place = axes.get_yaxis_transform()
    axes.text(1.01, level, f"criterion,\n{level:g}", transform=place, va="center", size="small")


def legend_below(made: Figure) -> Figure:
    """One legend for all panels, from the first one's labels."""
    entries = made.axes[0].get_legend_handles_labels()
    made.legend(*entries, loc="outside lower center", ncols=len(entries[0]), frameon=False)
    return made


def training_curves(axes: Axes, curves: Any, label: str, log: bool = True) -> Axes:
    """One line for each member, against the optimiser's step."""
    style: dict[str, Any] = {"linewidth": 0.8, "alpha": 0.6} if np.ndim(curves) > 1 else {}
    axes.plot(np.asarray(curves).T, color=BLUE, **style)
    axes.set(xlabel="training step", ylabel=label, yscale="log" if log else "linear")
    return axes


def members(axes: Axes, seeds: Any, values: Any, label: str, criterion: float) -> Axes:
    """One point for each seed, beside the level that a claim asks for."""
    axes.plot(seeds, values, "o", color=BLUE)
    criterion_line(axes, criterion)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.set(
        xlabel="seed", ylabel=label, ylim=(0, 1.15 * np.nanmax([*np.asarray(values), criterion]))
    )
    return axes
