"""Figures. Each function draws on the Matplotlib axes that it is given, and returns them."""

from .circuits import boxes, spread, wiring
from .panels import BLUE, GREY, ORANGE, figure, members, tracks, training_curves, weights
from .responses import surface, traces

__all__ = [
    "BLUE",
    "GREY",
    "ORANGE",
    "boxes",
    "figure",
    "members",
    "spread",
    "surface",
    "traces",
    "tracks",
    "training_curves",
    "weights",
    "wiring",
]
