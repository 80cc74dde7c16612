"""Figures. Each function draws on the Matplotlib axes that it is given, and returns them."""

from .circuits import boxes, spread, wiring
from .panels import BLUE, GREY, ORANGE, figure, members, training_curves
from .responses import surface, traces
from .worms import animation, dish, kernel, phase_rule, tracks, turning

__all__ = [
    "BLUE",
    "GREY",
    "ORANGE",
    "animation",
    "boxes",
    "dish",
    "figure",
    "kernel",
    "members",
    "phase_rule",
    "spread",
    "surface",
    "traces",
    "tracks",
    "training_curves",
    "turning",
    "wiring",
]
