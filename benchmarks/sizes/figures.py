"""Figures, each drawn and saved."""

import numpy as np
import xarray as xr

import jaxneuro as jn
from jaxneuro import io, plot

from . import (
    KEY,
    circuit,
    ensemble,
    files,
    fresh,
    names,
    normal,
    recordings,
    sines,
    spikes,
    tracks,
    tree,
    worm,
)

FIELD = jn.GaussianField()


def drawn(function, *args, grid=(1, 1), **options):
    def work():
        figure, axes = plot.figure("", *grid, **options)
        function(axes, *args)
        figure.savefig(fresh(".png"))

    return work


def filmed(function, *args, **options):
    return lambda: function(*args, **options).save(fresh(".gif"), writer="pillow")


def spread(hidden):
    fitted = ensemble(10, hidden)
    solutions = jn.compare(fitted, fitted, known=["in", "M"])
    return drawn(plot.spread, solutions.weights, solutions.connections())


def traces(samples):
    trials = jn.Trials.of(*recordings(4, samples))
    return drawn(plot.traces, trials, normal(4 * samples, 2), grid=(2, 4))


def surface(levels):
    field = jn.ReceptiveField({"A": np.arange(levels), "B": np.arange(10)}, normal(levels, 10))
    return drawn(plot.surface, field, subplot_kw={"projection": "3d"})


def state_space(samples):
    net, states = jn.RateNetwork.random(20, gain=0.5, key=KEY), normal(samples, 20).cumsum(0)
    points = jn.fixed_points(net, normal(2, 20))
    return drawn(plot.state_space, jn.principal_components(states, 2), states, points)


def walking(frames):
    path, skeleton = files.motion(frames)
    return filmed(plot.stick_animation, skeleton, io.read_motion(path, skeleton), 120)


def phases(knots):
    rule = jn.PhaseRule(normal(3, 1, knots + 1), np.zeros(1), np.arange(knots), *np.ones(2))
    return drawn(plot.phase_rule, rule)


def conditions(seeds):
    values = xr.DataArray(abs(normal(seeds, 5)), {"seed": range(seeds), "gain": range(5)})
    return drawn(plot.conditions, values, "error")


JOBS = {
    "voltages: cells": (10, lambda n: drawn(plot.voltages, *spikes(n))),
    "raster: cells": (100, lambda n: drawn(plot.raster, jn.spike_times(*spikes(n)))),
    "morphology: branches": (200, lambda n: drawn(plot.morphology, jn.Morphology.tree(*tree(n)))),
    "wiring: cells": (30, lambda n: drawn(plot.wiring, jn.Wiring.of(circuit(n)))),
    "boxes: rows": (20, lambda n: drawn(plot.boxes, normal(n, 10), names(n), names(10))),
    "spread: hidden cells": (10, spread),
    "traces: samples": (1000, traces),
    "surface: levels": (10, surface),
    "training_curves: members": (
        100,
        lambda n: drawn(plot.training_curves, abs(normal(n, 500)).cumsum(1), "loss"),
    ),
    "members: seeds": (
        100,
        lambda n: drawn(plot.members, np.arange(n), abs(normal(n)), "error", 1),
    ),
    "conditions: seeds": (100, conditions),
    "outputs: samples": (
        10_000,
        lambda n: drawn(plot.outputs, np.arange(n), sines(n, 3), sines(n, 3)),
    ),
    "twins: samples": (10_000, lambda n: drawn(plot.twins, np.arange(n), sines(n, 3), sines(n, 3))),
    "state_space: samples": (2000, state_space),
    "tracks, dish: worms": (50, lambda n: drawn(plot.tracks, tracks(n), FIELD)),
    "turning: members": (10, lambda n: drawn(plot.turning, np.arange(12), normal(n, 12))),
    "kernel: seconds": (5, lambda n: drawn(plot.kernel, jn.extract_rule(worm().controller), n)),
    "phase_rule: knots": (5, phases),
    "animation, 20 frames: worms": (
        20,
        lambda n: filmed(plot.animation, tracks(n), FIELD, 100, frames=20),
    ),
    "stick_animation, stick_figure: frames": (50, walking),
}
