"""Interneurons as the article measures and draws them: by peak synaptic potentials."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from jaxtyping import Array, Bool, Float
from matplotlib.axes import Axes

from ... import plot
from ...analysis.probes import peak_responses
from ...models.circuits.circuit import GradedCircuit
from .reflex import CURRENT, MOTOR, OFF, ON, SENSORY, Settings, bend

SIZEABLE = 0.25
"""A connection counts if it is above this share of its interneuron's largest input or output."""
_EXCITORS, _INHIBITORS = [0, 1, 4, 5], [2, 3, 6, 7]


def timing(s: Settings) -> dict[str, Any]:
    return {"width": OFF - ON, "duration": 2 * (OFF - ON), "dt": s.dt}


def potentials(model: GradedCircuit, s: Settings, prefix: str = "") -> dict[str, Array]:
    """The peak potentials in mV that each left interneuron gets and gives, for a standard pulse."""
    left, probe = model.names("inter")[::2], {"current": CURRENT, **timing(s)}
    peaks = peak_responses(model, [*SENSORY, *left], [*left, *MOTOR], **probe)
    return {f"{prefix}inputs": peaks[: len(left), :4], f"{prefix}outputs": peaks[-8:, 4:].T}


def dims(*prefixes: str) -> dict[str, tuple[str, str]]:
    sides = {"inputs": "sensory", "outputs": "motor"}
    return {p + side: (f"{p}inter", cells) for p in prefixes for side, cells in sides.items()}


def coords(s: Settings) -> dict[str, Any]:
    return {"sensory": SENSORY, "motor": MOTOR}


def sizeable(peaks: Any) -> Bool[np.ndarray, "..."]:
    size = np.abs(np.asarray(peaks))
    return size > SIZEABLE * size.max(-1, keepdims=True)


def conflicting(outputs: Any) -> Bool[np.ndarray, "..."]:
    """Whether an interneuron pushes the excitor and the inhibitor of some quadrant the same way."""
    signs = np.sign(np.asarray(outputs)) * sizeable(outputs)
    return (signs[..., _EXCITORS] * signs[..., _INHIBITORS] > 0).any(-1)


def direction(outputs: Any) -> Float[np.ndarray, "..."]:
    """The bend that outputs are most like, in degrees: 0 is dorsal, 90 lateral and 180 ventral."""
    dorsal, left = (np.asarray(outputs) @ bend(angle) for angle in (0, 90))
    return np.degrees(np.arctan2(np.abs(left), dorsal))


def diagrams(
    panels: Sequence[Axes], member: xr.Dataset, cells: dict[str, int], prefix: str = ""
) -> None:
    """The article's Fig. 5: one diagram for each of these interneurons, by title and number."""
    inputs, outputs = (member[prefix + side].values for side in ("inputs", "outputs"))
    largest = np.repeat([np.abs(inputs).max(), np.abs(outputs).max()], [2, 4])
    for axes, (title, cell) in zip(panels, cells.items()):
        values = np.append(inputs[cell], outputs[cell][_INHIBITORS + _EXCITORS]).reshape(6, 2)
        rows = ["from PD", "from PV", "to DI", "to VI", "to DE", "to VE"]
        plot.boxes(axes, values, rows, ["L", "R"], largest)
        axes.hlines([1.5, 3.5], -0.6, 1.6, color="white")
        axes.set_title(title, fontsize=9)
        axes.label_outer()
    for axes in panels[len(cells) :]:
        axes.set_axis_off()


KEY = "Area is the peak potential, on one scale for inputs and one for outputs; open boxes excite"
