"""Figures. Each function draws on the Matplotlib axes that it is given, and returns them.

The two animations take theirs as `axes=`. Nothing here changes Matplotlib's settings.
"""

from .cells import morphology, raster, voltages
from .circuits import boxes, spread, wiring
from .networks import conditions, outputs, state_space, stick_animation, stick_figure, twins
from .panels import (
    BLUE,
    COLOURS,
    DIVERGING,
    GREY,
    ORANGE,
    SEQUENTIAL,
    figure,
    legend_below,
    members,
    training_curves,
)
from .responses import surface, traces
from .worms import animation, dish, kernel, phase_rule, tracks, turning

__all__ = [
    "BLUE",
    "COLOURS",
    "DIVERGING",
    "GREY",
    "ORANGE",
    "SEQUENTIAL",
    "animation",
    "boxes",
    "conditions",
    "dish",
    "figure",
    "kernel",
    "legend_below",
    "members",
    "morphology",
    "outputs",
    "phase_rule",
    "raster",
    "spread",
    "state_space",
    "stick_animation",
    "stick_figure",
    "surface",
    "traces",
    "tracks",
    "training_curves",
    "turning",
    "twins",
    "voltages",
    "wiring",
]
