"""Figures of a circuit's connections."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch, Rectangle

from ..core.graphs import depths, hops
from ..core.names import find_cells
from ..models.circuits.wiring import Wiring
from .panels import BLUE, GREY, ORANGE, SKY, legend

_MAX_ARROWS, _MAX_LINES, _MAX_NAMES = 150, 5000, 80
_VERDICTS = {"pinned": BLUE, "sign": SKY, "open": ORANGE}


def boxes(
    axes: Axes,
    values: Float[Any, "rows columns"],
    rows: Sequence[str],
    columns: Sequence[str],
    largest: Any = None,
) -> Axes:
    """Boxes whose area is a connection's strength: open if it excites, and filled if it inhibits.

    `largest` is the strength that fills a place, for the whole diagram or for each row.
    """
    values = np.asarray(values)
    largest = np.abs(values).max() if largest is None else np.reshape(largest, (-1, 1))
    sides = 0.9 * np.sqrt(np.abs(values) / np.maximum(largest, 1e-30))
    for (y, x), side in np.ndenumerate(sides):
        colour, corner = "white" if values[y, x] > 0 else "black", (x - side / 2, y - side / 2)
        axes.add_patch(Rectangle(corner, side, side, fc=colour, ec="black", linewidth=0.4))
    axes.set_yticks(range(len(rows)), rows, parse_math=False, fontsize=8)
    axes.set_xticks(range(len(columns)), columns, parse_math=False, fontsize=8)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    limits = {"xlim": (-0.6, len(columns) - 0.4), "ylim": (len(rows) - 0.4, -0.6)}
    axes.set(facecolor="0.72", aspect="equal", **limits)
    return axes


def wiring(axes: Axes, wiring: Wiring, inputs: Sequence[str] | None = None) -> Axes:
    """Cells in rows, by layer and then by their distance from the `inputs`.

    The default inputs are the cells that nothing reaches. A line's width is its weight, and only
    the 5,000 strongest are drawn.
    """
    count, gap = len(wiring.cells), wiring.electrical
    pre, post = find_cells(wiring.cells, [wiring.pre, wiring.post])
    source, target = np.append(pre, post[gap]), np.append(post, pre[gap])
    unreached = np.setdiff1d(np.arange(count), target)
    first = unreached if inputs is None else find_cells(wiring.cells, inputs)
    distance = hops(source, target, count, first if len(first) else np.zeros(1, int))
    order = depths(source, target, count, most=5) * count + distance
    place = _in_rows(np.unique(order, return_inverse=True)[1])
    effect = wiring.weight * np.where(wiring.reversal <= 0, -1, 1)
    kind = np.where(gap, 2, ~np.isnan(wiring.reversal))
    largest = np.array([np.abs(effect[kind == k]).max(initial=1e-30) for k in range(3)])
    width = np.abs(effect) / largest[kind]
    colour = np.where(gap, GREY, np.where(effect > 0, ORANGE, BLUE))
    rows = np.argsort(width)[-_MAX_LINES:]
    if len(rows) > _MAX_ARROWS:
        lines = np.stack([place[pre[rows]], place[post[rows]]], 1)
        style = {"colors": colour[rows], "linewidths": 0.1 + 1.5 * width[rows], "alpha": 0.5}
        axes.add_collection(LineCollection(list(lines), **style))
    else:
        drawn: Counter[tuple[Any, ...]] = Counter()
        for row in rows[width[rows] > 0]:
            ends, route = place[[pre[row], post[row]]], (pre[row], post[row], gap[row])
            _arrow(axes, ends, gap[row], drawn[route], color=colour[row], lw=0.5 + 2.5 * width[row])
            drawn[route] += 1
    _nodes(axes, wiring.cells, place)
    kinds = {"excitatory": ORANGE, "inhibitory": BLUE, "gap junction": GREY}
    handles = [Line2D([], [], color=c, label=label) for label, c in kinds.items() if c in colour]
    axes.legend(
        handles=handles, frameon=False, ncols=3, loc="upper center", bbox_to_anchor=(0.5, 0)
    )
    axes.set(xlim=(-0.05, 1.05), ylim=(place[:, 1].min() - 0.4, 0.4))
    axes.set_axis_off()
    return axes


def spread(
    axes: Axes, weights: Float[Any, "members rows"], connections: Any, unit: str = "wiring's units"
) -> Axes:
    """Each member's weights, by the verdicts of `Solutions.connections`, unless fixed."""
    free = connections[connections["verdict"] != "fixed"].sort_values(["type", "mean"])
    weights, x = np.asarray(weights)[:, free.index], np.arange(len(free))
    for rank, (verdict, colour) in enumerate(_VERDICTS.items()):
        own = (free["verdict"] == verdict).to_numpy()
        points = np.tile(x[own], len(weights)), weights[:, own].ravel()
        size, label = 14 if weights.size < 2000 else 2, f"{verdict} ({own.sum()})"
        axes.scatter(*points, size, colour, alpha=0.8, lw=0, label=label, zorder=1 - rank / 10)
    if len(free) <= _MAX_NAMES:
        link = np.where(
            free["type"] == "electrical", " \N{LEFT RIGHT ARROW} ", " \N{RIGHTWARDS ARROW} "
        )
        names = (free["pre"] + link + free["post"]).tolist()
        axes.set_xticks(x, names, rotation=90, fontsize=8, parse_math=False)
    axes.axhline(0, color=GREY, linewidth=0.8)
    axes.set(xlabel="connection", ylabel=f"each member's weight ({unit})")
    legend(axes, beside=True, markerscale=2)
    return axes


def _in_rows(depth: np.ndarray) -> Float[np.ndarray, "cells 2"]:
    order, sizes = np.argsort(depth, kind="stable"), np.bincount(depth)
    rank = np.argsort(order) - (np.cumsum(sizes) - sizes)[depth]
    return np.stack([(rank + 0.5) / sizes[depth], -depth], 1)


def _nodes(axes: Axes, names: Sequence[str], place: Float[np.ndarray, "cells 2"]) -> None:
    """Names in circles; in boxes, where circles would crowd; or dots, for too many to name."""
    row = (-place[:, 1]).astype(int)
    crowded = np.bincount(row)[row] > 14
    roomy = len(names) <= 30 and not crowded.any()
    size = 500 if roomy else np.clip(4000 / len(names), 2, 50)
    axes.scatter(*place.T, s=size, c="white", edgecolors="black", linewidths=0.7, zorder=3)
    box = None if roomy else {"fc": "white", "lw": 0.5, "pad": 1.5}
    style: dict[str, Any] = {"ha": "center", "va": "center", "bbox": box, "parse_math": False}
    for name, (x, y), upright in zip(names if len(names) <= _MAX_NAMES else (), place, crowded):
        axes.text(x, y, name, rotation=90 * upright, size=7 if upright else 8, zorder=4, **style)


def _arrow(
    axes: Axes, ends: Float[np.ndarray, "2 2"], gap: Any, earlier: int, **style: Any
) -> None:
    """It goes outside the `earlier` connections between the same cells. An autapse is a ring."""
    start, end = ends
    if np.array_equal(start, end):
        axes.scatter(*start, s=(30 + 9 * earlier) ** 2, facecolors="none", **style)
        return
    style |= {"arrowstyle": "-" if gap else "-|>", "mutation_scale": 12, "shrinkA": 12}
    bend = f"arc3,rad={(-0.15 if gap else 0.2) * (1 + 0.7 * earlier)}"
    axes.add_patch(FancyArrowPatch(start, end, connectionstyle=bend, shrinkB=12, **style))
