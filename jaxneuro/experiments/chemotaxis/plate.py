"""Ferrée & Lockery's dish, and the test that their networks and rules all take on it."""

from typing import Any

import jax
import numpy as np
from jaxtyping import Array
from matplotlib.figure import Figure

from ... import plot
from ...core.system import AbstractSystem
from ...models.worms.assay import Assay
from ...models.worms.fields import GaussianField
from ...models.worms.loop import ClosedLoop
from ...models.worms.worm import Worm

RADIUS, HEADINGS, SOLVED = 4.25, 16, 0.85
KEEPS = 0.9
"""The share of its network's fitness that a rule must keep to count."""
TRACK_DIMS = "heading", "sample", "axis"
COORDS = {"heading": np.arange(HEADINGS) * 2 * np.pi / HEADINGS, "axis": ["x", "y"]}


def on_dish(controller: AbstractSystem) -> ClosedLoop:
    return ClosedLoop(controller, Worm(radius=RADIUS))


def test(controller: AbstractSystem, duration: float, dt: float) -> tuple[Array, Array]:
    """The mean concentration and the tracks, from 3 cm at evenly spaced headings."""
    assay = Assay(dt, distance=(3.0, 3.0))
    starts = np.outer(np.arange(HEADINGS) / HEADINGS, [1, 0, 0])
    runs = assay.runs(on_dish(controller), starts, duration, jax.random.key(0), every=2.0)
    return assay.score(runs, duration).mean(), runs.ys.body[..., :2]


def keeping(rules: Any, networks: Any) -> float:
    """The share of these networks whose rules keep enough of their fitness."""
    return np.sum(np.asarray(rules / networks) >= KEEPS) / max(len(networks), 1)


def dishes(title: str, tracks: dict[str, Any], rows: int = 1) -> Figure:
    columns = -(-len(tracks) // rows)
    side = min(3.2, 11 / columns)
    size = max(7, 2 + side * columns), 1.3 + (side + 0.4) * rows
    figure, grid = plot.figure(title, rows, columns, size, squeeze=False)
    for number, (axes, (name, own)) in enumerate(zip(grid.flat, tracks.items()), 1):
        plot.tracks(axes, own, GaussianField(), RADIUS, scale=number % columns == 0)
        axes.set_title(name.replace(": ", ":\n"), fontsize=10)
        axes.label_outer()
    return figure
