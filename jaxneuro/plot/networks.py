"""Figures of rate networks and what they have learned."""

from typing import Any

import numpy as np
from matplotlib.animation import FuncAnimation
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from ..analysis.components import Components
from ..analysis.fixed import FixedPoints
from ..models.skeleton import Skeleton
from .panels import BLUE, GREY, ORANGE, animated, criterion_line, figure, legend


def outputs(
    axes: Axes, time: Any, target: Any, output: Any, title: str = "", unit: str = "a.u."
) -> Axes:
    """An output over its target. Several channels are stacked, with the first on top."""
    target, output = (np.reshape(np.asarray(x), (len(time), -1)) for x in (target, output))
    shift = (
        -1.25 * np.nanmax(np.nanmax(target, 0) - np.nanmin(target, 0)) * np.arange(len(target.T))
    )
    axes.plot(time, target + shift, color=GREY, linewidth=3)[0].set_label("target")
    axes.plot(time, output + shift, color=BLUE, linewidth=1)[0].set_label("output")
    name = "output" if len(shift) == 1 else "outputs, stacked"
    axes.set(xlabel="time (s)", ylabel=f"{name} ({unit})")
    axes.set_title(title, parse_math=False)
    return axes


def twins(axes: Axes, time: Any, first: Any, second: Any, title: str = "") -> Axes:
    """A few units' rates, stacked, in two runs."""
    shift = 2.2 * np.arange(np.shape(first)[1])
    axes.plot(time, np.asarray(first) + shift, color=BLUE, linewidth=1)
    axes.plot(time, np.asarray(second) + shift, color=ORANGE, linewidth=1, linestyle="--")
    axes.set(title=title, xlabel="time (s)", ylabel="rates in two runs (a.u.)", yticks=[])
    return axes


def conditions(axes: Axes, values: Any, label: str, criterion: float | None = None) -> Axes:
    """A point for each seed and a bar at the median, from a DataArray over `seed` and one more."""
    values = values.transpose("seed", ...)
    places, name = np.arange(values.shape[1]), values.dims[1]
    apart = np.linspace(-0.15, 0.15, len(values))[:, None]
    axes.plot((places + apart).ravel(), values.values.ravel(), "o", color=BLUE, markersize=4)
    axes.hlines(np.median(values.values, 0), places - 0.3, places + 0.3, color="black")
    if criterion is not None:
        criterion_line(axes, criterion)
    axes.set_xticks(places, [str(x).replace(" ", "\n") for x in values[name].values])
    axes.set(xlabel=name, ylabel=label)
    return axes


def state_space(axes: Axes, components: Components, states: Any, points: FixedPoints) -> Axes:
    """A trajectory and the fixed points, on the first two principal components."""
    axes.plot(*components.project(states).T[:2], color=GREY, linewidth=0.5, zorder=1)
    kinds = {
        "stable": (points.attracts, "o", BLUE),
        "unstable": (points.fixed & ~points.attracts, "x", ORANGE),
        "slow": (~points.fixed, ".", "black"),
    }
    for name, (chosen, marker, colour) in kinds.items():
        where = np.asarray(components.project(points.states))[chosen]
        axes.scatter(*where.T[:2], marker=marker, color=colour, label=f"{chosen.sum()} {name}")
    labels = (
        f"component {i + 1} (a.u., {components.explained[i]:.0%} of variance)" for i in (0, 1)
    )
    axes.set(xlabel=next(labels), ylabel=next(labels))
    legend(axes, beside=True)
    return axes


def stick_figure(axes: Axes, skeleton: Skeleton, pose: Any, shift: float = 0.0) -> Axes:
    """One frame of `skeleton.positions`, from the side, and moved along by `shift`."""
    colours = [ORANGE if bone.name[0] == "r" else BLUE for bone in skeleton.bones[1:]]
    bones = _bones(skeleton, pose) + np.array([shift, 0])
    axes.add_collection(LineCollection(list(bones), colors=colours, linewidths=2, capstyle="round"))
    axes.autoscale_view()
    axes.set(aspect="equal", xlabel="forward (skeleton's units)", ylabel="up (same units)")
    return axes


def stick_animation(
    skeleton: Skeleton, motion: Any, rate: float, title: str = "Motion", *, axes: Axes | None = None
) -> FuncAnimation:
    """A motion of `rate` frames a second, in real time at about 25. Save it as a GIF.

    Without `axes`, it makes a figure with this title.
    """
    stride = max(round(rate / 25), 1)
    poses = skeleton.positions(motion)[::stride]
    poses[..., 2] -= poses[:, :1, 2]
    panel = stick_figure(axes or figure(title, size=(3.5, 4))[1], skeleton, poses[0])
    lines: Any = panel.collections[-1]
    panel.update_datalim(poses[..., [2, 1]].reshape(-1, 2))
    panel.autoscale_view()

    def draw(frame: int) -> list[Any]:
        lines.set_segments(_bones(skeleton, poses[frame]))
        return [lines]

    return animated(panel, draw, len(poses), 1000 * stride / rate)


def _bones(skeleton: Skeleton, pose: Any) -> np.ndarray:
    parents = [bone.parent for bone in skeleton.bones[1:]]
    return np.stack([pose[parents], pose[1:]], 1)[..., [2, 1]]
