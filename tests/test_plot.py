"""One contract over every function in `jaxneuro.plot`."""

import inspect
import itertools
import re

import jax
import matplotlib as mpl
import numpy as np
import pytest
import xarray as xr
from matplotlib.collections import Collection
from matplotlib.colors import to_hex, to_rgb, to_rgba_array
from matplotlib.figure import Figure
from matplotlib.text import Text

import jaxneuro as jn
from jaxneuro import plot
from jaxneuro.analysis.fixed import FixedPoints
from jaxneuro.models.skeleton import Bone, Skeleton

TIME = np.linspace(0, 2, 20)
WAVES = np.sin(np.outer(TIME, [1, 2, 3]))
TRACKS = np.stack([WAVES[:, :2], -WAVES[:, 1:]])
SHAPE = jn.Morphology.tree([-1, 0], [200, 100], [3, 1], "apical", soma=20)
BONES = [("root", -1, 0), ("lfemur", 0, -1), ("rfemur", 0, 1)]
SKELETON = Skeleton(
    tuple(Bone(x, i, np.array([0, -2.0, z]), np.zeros(3), "xyz", ("rx",)) for x, i, z in BONES),
    True,
)
MOTION = {"lfemur.rx": 30 * WAVES[:4, 0]}
TRIALS = jn.Trials.of(
    {"trial": ["a"], "cell": "A", "start": 0.1, "stop": 0.5, "amplitude": 1.0},
    {"trial": ["a"] * 20, "time": TIME, "M": WAVES[:, 0]},
)


def circuit(weight):
    cells = {"in": ["A"], "out": [f"M{i}" for i in range(16)]}
    synapses = jn.Chemical("in", "out", weight * np.linspace(-1, 1, 16))
    return jn.GradedCircuit(cells, synapses, jn.Electrical("M0", "M1", 1.0))


def spread(axes):
    fitted, starts = (jn.Ensemble.of(map(circuit, x)) for x in ([1.0, 1.1], [1.0, 9.0]))
    solutions = jn.compare(fitted, starts, known=["in", "out"])
    return plot.spread(axes, solutions.weights, solutions.connections())


def state_space(axes):
    eigenvalues = np.array([[-1], [1], [-1]], complex)
    points = FixedPoints(WAVES[:3], np.zeros(3), np.array([True, True, False]), eigenvalues)
    return plot.state_space(axes, jn.principal_components(WAVES), WAVES, points)


def kernel(axes):
    return plot.kernel(axes, jn.extract_rule(jn.LinearNetwork.random(key=jax.random.key(0))))


DRAWINGS = {
    "boxes": lambda a: plot.boxes(a, WAVES[1:3], ["A", "B"], ["X", "Y", "Z"]),
    "conditions": lambda a: plot.conditions(
        a, xr.DataArray(WAVES, {"seed": range(20), "gain": [1, 2, 3]}), "error (mV)", 0.5
    ),
    "dish": lambda a: plot.dish(a, jn.GaussianField()),
    "kernel": kernel,
    "members": lambda a: plot.members(a, range(20), TIME, "error (mV)", 1.0),
    "morphology": lambda a: plot.morphology(a, SHAPE),
    "morphology by value": lambda a: plot.morphology(a, SHAPE, SHAPE.distance, "distance (µm)"),
    "outputs": lambda a: plot.outputs(a, TIME, WAVES, 0.9 * WAVES),
    "phase_rule": lambda a: plot.phase_rule(
        a, jn.PhaseRule(np.ones((3, 2, 3)), np.arange(2.0), np.array([-1.0, 1.0]), 0.1, 4.0)
    ),
    "raster": lambda a: plot.raster(a, [[0.1, 0.2], [0.3, np.nan]]),
    "spread": spread,
    "state_space": state_space,
    "stick_figure": lambda a: plot.stick_figure(a, SKELETON, SKELETON.positions(MOTION)[1]),
    "surface": lambda a: plot.surface(a, jn.ReceptiveField({"A": TIME, "B": TIME[:3]}, WAVES)),
    "traces": lambda a: plot.traces(a, TRIALS, WAVES[:, :1]),
    "tracks": lambda a: plot.tracks(a, TRACKS, jn.GaussianField()),
    "training_curves": lambda a: plot.training_curves(a, np.exp(-WAVES.T), "error (mV)"),
    "turning": lambda a: plot.turning(a, TIME, WAVES.T),
    "twins": lambda a: plot.twins(a, TIME, WAVES, -WAVES),
    "voltages": lambda a: plot.voltages(a, TIME, WAVES, ["a", "b", "c"]),
    "wiring": lambda a: plot.wiring(a, jn.Wiring.of(circuit(1.0))),
}
ANIMATIONS = {
    "animation": lambda a: plot.animation(TRACKS, jn.GaussianField(), 2.0, frames=2, axes=a),
    "stick_animation": lambda a: plot.stick_animation(SKELETON, MOTION, 50, axes=a),
}
DIAGRAMS = {"boxes", "wiring"}
"""These name their rows or cells, and have no scales."""
COUNTED = {"cell", "connection", "gain", "seed", "training step"}


def axes_for(name):
    """Plain axes of a notebook's size, whose own colours would fail the contract."""
    axes = Figure((7, 4), layout="constrained").add_subplot(
        projection="3d" if name == "surface" else None
    )
    axes.set_prop_cycle(color=["red"])
    return axes


def colours(axes):
    """Those of all marks, less the greys and what comes from a colour map."""
    found = [line.get_color() for line in axes.lines]
    for mark in [*axes.patches, *axes.collections]:
        if not isinstance(mark, Collection) or mark.get_array() is None:
            found += [*to_rgba_array(mark.get_facecolor()), *to_rgba_array(mark.get_edgecolor())]
    return {to_hex(colour).upper() for colour in found if np.ptp(to_rgb(colour))}


def check(name, axes):
    (figure := axes.figure).draw_without_rendering()
    if name not in DIAGRAMS:
        bars = [*figure.axes[1:], *axes.child_axes]
        labels = [axes.get_xlabel(), axes.get_ylabel(), *(x.get_ylabel() for x in bars)]
        labels += [axes.get_zlabel()] if name == "surface" else []
        assert [x for x in labels if x not in COUNTED and not re.search(r"\S \(.+\)$", x)] == []
    assert min(text.get_fontsize() for text in figure.findobj(Text) if text.get_text()) >= 7
    assert colours(axes) <= {*plot.COLOURS}
    maps = {x.cmap.name for x in [*axes.images, *axes.collections] if x.get_array() is not None}
    assert maps <= {plot.SEQUENTIAL, plot.DIVERGING, "backdrop"}


def test_every_function_is_under_the_contract():
    functions = {name for name in plot.__all__ if inspect.isfunction(getattr(plot, name))}
    covered = {name.split()[0] for name in DRAWINGS | ANIMATIONS}
    assert functions == covered | {"figure", "legend_below"}


@pytest.mark.parametrize("name", DRAWINGS)
def test_it_returns_its_axes_with_units_in_the_palette(name):
    axes, settings = axes_for(name), mpl.rcParams.copy()
    assert DRAWINGS[name](axes) is axes
    check(name, axes)
    assert dict.__eq__(settings, mpl.rcParams)


@pytest.mark.parametrize("name", ANIMATIONS)
def test_an_animation_draws_on_its_axes_and_plays_in_a_notebook(name):
    played = ANIMATIONS[name](axes := axes_for(name))._repr_html_()
    assert len(set(re.findall(r"data:image/png[^\"]+", played))) == 2
    check(name, axes)


def test_a_figure_draws_in_the_palette_and_shows_without_pyplot():
    figure, axes = plot.figure("A title")
    lines = axes.plot(np.eye(6), label=list("abcdef"))
    assert tuple(line.get_color() for line in lines) == plot.COLOURS
    assert plot.legend_below(figure)._repr_png_().startswith(b"\x89PNG")
    assert Figure().add_subplot().plot([0])[0].get_color() != plot.COLOURS[0]


@pytest.mark.parametrize("name", ["tracks", "morphology by value"])
def test_axes_of_a_fixed_aspect_stay_in_the_middle_with_their_colour_bar(name):
    figure, axes = plot.figure("A title")
    DRAWINGS[name](axes)
    figure.draw_without_rendering()
    whole = axes.get_tightbbox().transformed(figure.transFigure.inverted())
    assert abs(whole.intervalx.mean() - 0.5) < 0.05
    assert 0 <= whole.x0 < whole.x1 <= 1


def test_parallel_connections_and_autapses_do_not_hide_each_other():
    synapses = [jn.Chemical("A", ["A", "B"], [w, w], tau) for w, tau in ((1.0, 0.01), (-1.0, 0.1))]
    axes = plot.wiring(axes_for("wiring"), jn.Wiring.of(jn.GradedCircuit(["A", "B"], *synapses)))
    rings = {to_hex(x.get_edgecolor()[0]).upper(): x.get_sizes()[0] for x in axes.collections}
    assert abs(rings[plot.ORANGE] ** 0.5 - rings[plot.BLUE] ** 0.5) > 2 * 3  # a line is 3 pt wide
    assert len({arrow.get_connectionstyle().rad for arrow in axes.patches}) == 2


def test_traces_refuses_more_axes_than_it_can_fill():
    with pytest.raises(ValueError, match=r"\(1, 2\) axes, but there are only \(1, 1\)"):
        plot.traces(plot.figure("", 1, 2)[1], TRIALS, WAVES[:, :1])


# Approximations to full protanopia and deuteranopia, on linear RGB (Machado et al. 2009).
VISIONS = {
    "protanopia": [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
    "deuteranopia": [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
}


def least_difference(palette, vision):
    """Between any two colours as they are seen, in CIELAB's units."""
    seen = np.clip(to_rgba_array(palette)[:, :3] ** 2.2 @ np.transpose(vision), 0, 1)
    to_xyz = np.array([[0.412, 0.358, 0.180], [0.213, 0.715, 0.072], [0.019, 0.119, 0.950]])
    x, y, z = np.cbrt(np.maximum(seen @ to_xyz.T / to_xyz.sum(1), 0.003)).T
    lab = np.column_stack([116 * y, 500 * (x - y), 200 * (y - z)])
    return min(np.linalg.norm(a - b) for a, b in itertools.combinations(lab, 2))


@pytest.mark.parametrize("vision", VISIONS)
def test_colour_blind_readers_can_tell_the_palette_apart(vision):
    assert least_difference(plot.COLOURS, VISIONS[vision]) > 15
    assert least_difference(mpl.color_sequences["tab10"][:6], VISIONS[vision]) < 15
