"""Figures of worms on their dish."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float
from matplotlib.animation import FuncAnimation
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.patches import Circle

from ..models.worms.rules import PhaseRule, Rule
from .panels import BACKDROP, BLUE, DIVERGING, GREY, ORANGE, animated, colour_bar, figure

Tracks = Float[Any, "worms samples axes"]


def dish(axes: Axes, field: Callable, radius: float = 4.25, scale: bool | str = True) -> Axes:
    """The field at the start, within the dish's wall. `scale` is for a colour bar, or its label."""
    side, ends = np.linspace(-radius, radius, 101), (-radius, radius)
    concentration = jax.vmap(jax.vmap(lambda x: field(x, 0.0)))(
        np.stack(np.meshgrid(side, side), -1)
    )
    image = axes.imshow(concentration, extent=(*ends, *ends), origin="lower", cmap=BACKDROP)
    image.set_clip_path(axes.add_patch(Circle((0, 0), radius, fill=False, color=GREY)))
    limits = -1.02 * radius, 1.02 * radius
    axes.set(xlabel="x (cm)", ylabel="y (cm)", xlim=limits, ylim=limits)
    if scale:
        label = "concentration (mM)" if scale is True else scale
        colour_bar(axes, image, label)
    return axes


def tracks(
    axes: Axes, positions: Tracks, field: Callable, radius: float = 4.25, scale: bool | str = True
) -> Axes:
    """Tracks on the dish, each from an orange dot."""
    positions = np.asarray(positions)[..., :2]
    dish(axes, field, radius, scale).add_collection(
        LineCollection(list(positions), colors="black", linewidths=0.5)
    )
    axes.plot(*positions[:, 0].T, "o", color=ORANGE, markersize=3)
    return axes


def animation(
    positions: Tracks,
    field: Callable,
    duration: float,
    radius: float = 4.25,
    frames: int = 40,
    *,
    axes: Axes | None = None,
) -> FuncAnimation:
    """The worms as they crawl. A notebook plays it, and `.save("worms.gif")` saves it."""
    positions = np.asarray(positions)[..., :2]
    panel = dish(axes or figure("", size=(5.2, 4))[1], field, radius)
    panel.set_title("0 s")
    panel.add_collection(trails := LineCollection([], colors="black", linewidths=0.5))
    (heads,) = panel.plot([], [], "o", color=ORANGE, markersize=4)

    def draw(sample: int) -> list[Any]:
        trails.set_segments(list(positions[:, : sample + 1]))
        heads.set_data(*positions[:, sample].T)
        return [
            trails,
            heads,
            panel.set_title(f"{duration * (sample + 1) / positions.shape[1]:.0f} s"),
        ]

    shown = np.unique(np.linspace(0, positions.shape[1] - 1, frames).astype(int))
    return animated(panel, draw, shown.tolist(), 120)


def kernel(axes: Axes, rule: Rule, duration: float = 6.0) -> Axes:
    """The impulse response that a rule was extracted from."""
    times = np.linspace(0, duration, 120)
    axes.axhline(0, color=GREY, linewidth=0.8)
    axes.plot(times, np.asarray(rule.impulse_response(times)).T, color=BLUE, linewidth=1)
    axes.set(xlabel="time after an impulse (s)", ylabel="kernel (output / input / s)")
    return axes


def phase_rule(axes: Axes, rule: PhaseRule) -> Axes:
    """How the output departs from that for a steady input, at the rule's middle level."""
    times, slopes = (
        np.linspace(0, rule.period, 49),
        jnp.linspace(rule.slopes[0], rule.slopes[-1], 48),
    )
    level = np.median(rule.levels)
    table = jax.vmap(
        lambda x: jax.vmap(lambda t: rule.output(t, level, x) - rule.output(t, level, 0.0))(times)
    )(slopes)
    most = float(np.abs(table).max()) or 1.0
    image = axes.pcolormesh(
        np.linspace(0, 360, 49), slopes, table, cmap=DIVERGING, vmin=-most, vmax=most
    )
    axes.figure.colorbar(image, ax=axes, label="change in turning (rad/s)")
    axes.set(xlabel="phase of the head sweep (degrees)", ylabel="dC/dt (mM/s)")
    return axes


def turning(axes: Axes, bearings: Any, rates: Float[Any, "*members bins"], **style: Any) -> Axes:
    """The result of `turning_by_bearing`, for one or several members."""
    axes.axhline(0, color=GREY, linewidth=0.8)
    style.setdefault("color", BLUE)
    axes.plot(np.degrees(bearings), np.degrees(np.asarray(rates)).T, **style)
    axes.set(xlabel="bearing of the peak (degrees to the left)", ylabel="turning left (degrees/s)")
    axes.set_xticks(range(-180, 181, 90))
    return axes
