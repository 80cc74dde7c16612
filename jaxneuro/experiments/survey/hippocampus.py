"""The hippocampus as an autoassociator: energy and capacity of Hopfield's memory."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr
from jaxtyping import Array, PRNGKeyArray
from matplotlib.figure import Figure

from ... import plot
from ...integrate.simulate import simulate
from ...io.runs import Claim
from ...models.classics.hopfield import ContinuousHopfield, Hopfield, Recall
from ...plot.panels import legend
from ..experiment import Experiment
from ..verdicts import Verdicts

LOADS = np.arange(8, 23, 2) / 100
"""Stored patterns for each unit."""


@dataclasses.dataclass(frozen=True)
class Settings:
    units: int = 2000
    cues: int = 10
    sweeps: int = 30


def recalled(patterns: Array, s: Settings) -> Array:
    """For each load, the share of cues that end with an overlap above 0.9."""

    def at(count: Array) -> Array:
        stored = jnp.where(jnp.arange(len(patterns))[:, None] < count, patterns, 0)
        memory, cues = Hopfield.storing(stored), patterns[: s.cues]

        def ending(cue: Array) -> Array:
            return simulate(memory, state=cue, duration=s.sweeps, dt=1).state.y

        return jnp.mean(jnp.mean(jax.vmap(ending)(cues) * cues, 1) > 0.9)

    return jax.lax.map(at, jnp.round(LOADS * s.units))


def member(key: PRNGKeyArray, s: Settings) -> dict[str, Any]:
    if s.cues > LOADS[0] * s.units:
        raise ValueError(f"cues must be at most {LOADS[0]:g} of the units, but is {s.cues}.")
    keys = jax.random.split(key, 3)
    patterns = jax.random.rademacher(keys[0], (round(LOADS[-1] * s.units), s.units), float)
    few = patterns[: max(s.units // 20, 1)]
    cue = jnp.where(jax.random.bernoulli(keys[1], 0.25, (s.units,)), -few[0], few[0])
    memory, graded = Hopfield.storing(few), ContinuousHopfield.storing(few)
    start = memory.observe(jnp.zeros(()), cue, 0.0).energy
    binary: Recall = simulate(memory, state=cue, duration=10, dt=1, key=keys[2]).ys
    smooth: Recall = simulate(graded, state=0.02 * cue, duration=0.1, dt=1e-3).ys
    return {
        "model": memory,
        "binary_energy": jnp.append(start, binary.energy) / s.units,
        "graded_energy": smooth.energy / s.units,
        "overlap": jnp.sign(jnp.stack([binary.pattern[-1], smooth.pattern[-1]])) @ few[0] / s.units,
        "recalled": recalled(patterns, s),
    }


def capacity(results: xr.Dataset) -> float:
    """The load at which half of the patterns are lost."""
    shares = np.minimum.accumulate(results["recalled"].mean("seed").values)
    return float(np.interp(-0.5, -shares, LOADS))


def claims(results: xr.Dataset, s: Settings) -> list[Claim]:
    v = Verdicts(results)
    rises = np.diff(results["binary_energy"]), np.diff(results["graded_energy"])
    return [
        v.at_most("Binary units' energy never rises: its largest step", rises[0], 1e-6),
        v.at_most("Nor does that of graded units", rises[1], 1e-6),
        v.at_least(
            "Both restore a cue with a quarter of its bits flipped: overlap", "overlap", 0.99
        ),
        v.between(
            "The capacity is within 0.02 of 0.14 patterns a unit", capacity(results), 0.12, 0.16
        ),
    ]


def figures(results: xr.Dataset, s: Settings) -> dict[str, Figure]:
    made, panels = plot.figure(
        f"Hopfield memories of {s.units:,} units, with random patterns", 1, 3, (12, 4)
    )
    panels[0].plot(results["binary_energy"].T, "o-", color=plot.BLUE, alpha=0.5)
    panels[0].set(title="Binary units", xlabel="sweep", ylabel="energy for each unit (a.u.)")
    panels[1].plot(results["time"], results["graded_energy"].T, color=plot.BLUE, alpha=0.5)
    panels[1].set(title="Graded units", xlabel="time (s)", ylabel="energy for each unit (a.u.)")
    panels[2].plot(LOADS, results["recalled"].T, color=plot.GREY, linewidth=0.5)
    panels[2].plot(LOADS, results["recalled"].mean("seed"), "o-", color=plot.BLUE, label="mean")
    panels[2].axvline(0.14, color=plot.ORANGE, linestyle="--", label="claimed, 0.14")
    panels[2].set(title="Capacity", xlabel="patterns for each unit", ylabel="share recalled")
    legend(panels[2])
    return {"memory": made}


EXPERIMENT = Experiment(
    "A Hopfield memory descends its energy, and holds about 0.14 patterns for each unit",
    Settings(),
    quick={"units": 100, "cues": 4, "sweeps": 5},
    seeds=4,
    source="ours, after Guenther's survey",
    member=member,
    dims={"binary_energy": "sweep", "graded_energy": "time", "overlap": "kind", "recalled": "load"},
    coords=lambda s: {
        "load": LOADS,
        "time": 1e-3 * np.arange(1, 101),
        "kind": ["binary", "graded"],
    },
    claims=claims,
    figures=figures,
)
