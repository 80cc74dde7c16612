"""The jobs of wide.py, and the synthetic inputs that they share."""

import functools
import itertools
import tempfile
from pathlib import Path

import jax
import numpy as np

import jaxneuro as jn

KEY, RNG = jax.random.key(0), np.random.default_rng(0)
_FOLDER, _NUMBERS = tempfile.TemporaryDirectory(), itertools.count()
call = functools.partial


def fresh(suffix=""):
    return Path(_FOLDER.name, f"{next(_NUMBERS)}{suffix}")


def normal(*shape):
    return RNG.standard_normal(shape).astype(np.float32)


def running(system, drive, steps, dt, **options):
    return lambda: jn.simulate(system, drive, duration=steps * dt, dt=dt, **options).ys


def names(count):
    return [f"c{i}" for i in range(count)]


def edges(cells, each):
    """So many different targets for each cell, none of them itself."""
    pre = np.repeat(np.arange(cells), each)
    return pre, (pre + np.tile(1 + RNG.choice(cells // 2, each, replace=False), cells)) % cells


def circuit(cells):
    """Three synapses and a gap junction for each cell."""
    named = np.array(names(cells))
    synapses = jn.Chemical(*(named[x] for x in edges(cells, 3)), normal(3 * cells))
    junctions = jn.Electrical(named[:-1], named[1:], 0.5)
    return jn.GradedCircuit(named, synapses, junctions)


def layers(hidden, key):
    cells = {"in": ["A", "B"], "hidden": names(hidden), "out": ["M"]}
    drawn = jax.nn.initializers.normal(3)
    synapses = jn.Chemical("in", "hidden", drawn), jn.Chemical("hidden", "out", drawn)
    return jn.GradedCircuit(cells, *synapses, key=key)


def ensemble(members, hidden=4):
    return jn.Ensemble.of([layers(hidden, key) for key in jax.random.split(KEY, members)])


def recordings(trials, samples=100, cells=("c1", "c2")):
    """The columns of a stimuli table and of a recordings table."""
    stimuli = {"trial": np.arange(trials), "cell": ["c0"] * trials}
    stimuli |= {"start": np.full(trials, 0.02), "stop": np.full(trials, 0.1)}
    stimuli |= {"amplitude": np.linspace(1, 10, trials)}
    time = np.tile(np.linspace(0, 0.2, samples), trials)
    rows = {"trial": np.repeat(np.arange(trials), samples), "time": time}
    bump = np.exp(-(((time - 0.1) / 0.04) ** 2))
    return stimuli, rows | {cell: bump + 0.05 * normal(len(time)) for cell in cells}


def worm(**options):
    return jn.ClosedLoop(jn.LinearNetwork.random(key=KEY), jn.Worm(**options))


def tracks(worms, samples=400):
    return 1 + 0.05 * normal(worms, samples, 2).cumsum(1)


def sines(steps, outputs=1):
    return np.sin(np.arange(steps)[:, None] / (20 + np.arange(outputs)))


def tree(branches):
    parents = [-1, *(RNG.integers(max(i - 20, 0), i) for i in range(1, branches))]
    return parents, np.full(branches, 50.0), np.ones(branches)


def spikes(cells, samples=10_000):
    """Times and voltages, in bursts."""
    ts = np.arange(samples) * 1e-3
    phase = ts[:, None] + RNG.uniform(size=cells)
    return ts, 30 * np.sin(300 * phase) - 40 * (np.sin(6 * phase) > 0)
