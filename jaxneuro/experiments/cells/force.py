"""FORCE learning of a 5 Hz sine by spiking cells (Nicola & Clopath 2017, Fig. 2).

Their scripts leave the factor 1 / (1 + r.P r) out of the readout's step. Ours is exact RLS.
"""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr
from jaxtyping import PRNGKeyArray
from matplotlib.figure import Figure

from ... import plot
from ...analysis.spikes import spike_times
from ...core.checks import unknown
from ...core.clock import count_steps
from ...integrate.simulate import simulate
from ...io.runs import Claim
from ...models.cells.spiking import IntegrateAndFire, Izhikevich, SpikingSample
from ...models.cells.spiking_network import SpikingNetwork
from ...models.wrappers import Watched
from ...training.force import force
from ..experiment import Experiment
from ..force.reports import training_and_test
from ..verdicts import highest

FREQUENCY, SAMPLING, SHOWN = 5.0, 1e-3, 40
# Their step, the steps between updates, and 1 / P0 for rates in Hz.
SCHEDULES = {"lif": (5e-5, 50, 2e5), "izhikevich": (4e-5, 20, 5e5)}


@dataclasses.dataclass(frozen=True)
class Settings:
    cell: str = "lif"
    cells: int = 2000
    duration: float = 5.0
    """Of each part: settling, training and the test."""

    def __post_init__(self) -> None:
        if self.cell not in SCHEDULES:
            raise unknown("cell", self.cell, SCHEDULES)


def network(key: PRNGKeyArray, s: Settings) -> SpikingNetwork:
    start_key, key = jax.random.split(key)
    lif = s.cell == "lif"
    start = jax.random.uniform(start_key, (s.cells,), minval=-65 if lif else -60, maxval=30)
    if not lif:
        cells = Izhikevich(s.cells, bias=1.0, start=start)
        return SpikingNetwork.random(cells, gain=0.005, feedback=5.0, balanced=False, key=key)
    levels = {"resting": 0.0, "threshold": -40.0, "reset": -65.0, "bias": -40.0}
    cells = IntegrateAndFire(s.cells, refractory=0.002, start=start, **levels)
    return SpikingNetwork.random(cells, gain=0.04, feedback=10.0, key=key)


def coords(s: Settings) -> dict[str, Any]:
    """Training and then the test."""
    time = SAMPLING * np.arange(1, 2 * count_steps("duration", s.duration, SAMPLING) + 1)
    return {"time": time, "target": ("time", np.sin(2 * np.pi * FREQUENCY * time))}


def _shown(net: SpikingNetwork, state: Any) -> tuple[Any, ...]:
    return net.observe(state.time, state, None)[0], state.cells.spikes[:SHOWN]


def member(key: PRNGKeyArray, s: Settings) -> dict[str, Any]:
    net, (dt, every, alpha) = network(key, s), SCHEDULES[s.cell]
    steps, each = count_steps("duration", s.duration, dt), round(SAMPLING / dt)
    target = np.sin(2 * np.pi * FREQUENCY * dt * np.arange(1, steps + 1))[:, None]
    settled = simulate(net, duration=s.duration, dt=dt, save_every=steps).state
    result = force(net, target, dt=dt, alpha=alpha, every=every, save_every=each, state=settled)
    watched = Watched(result.model, _shown)
    free = simulate(watched, duration=s.duration, dt=dt, save_every=each, state=result.state)
    output, count = free.ys
    miss = output - coords(s)["target"][1][len(output) :]
    spikes = free.state.y.cells.spikes - result.state.y.cells.spikes
    spectrum = jnp.abs(jnp.fft.rfft(output, 2**17))
    return {
        "model": result.model,
        "error": jnp.sqrt(2 * jnp.mean(miss[: round(1 / SAMPLING)] ** 2)),
        "whole_error": jnp.sqrt(2 * jnp.mean(miss**2)),
        "frequency": spectrum.argmax() / (2**17 * SAMPLING),
        "amplitude": 2**0.5 * output.std(),
        "rate": spikes.mean() / s.duration,
        "output": jnp.append(result.ys, output),
        "count": count,
    }


def claims(results: xr.Dataset, s: Settings) -> list[Claim]:
    error, off, size = (
        highest(results, abs(x))
        for x in (results["error"], results["frequency"] / FREQUENCY - 1, results["amplitude"] - 1)
    )
    return [
        Claim(
            "With learning off, the first second's RMS error is under 25% of the target's SD (the "
            "worst seed)",
            error,
            error < 0.25,
        ),
        Claim("The whole free run keeps the frequency within 2% (the worst seed)", off, off < 0.02),
        Claim("It keeps the amplitude within 10% (the worst seed)", size, size < 0.1),
    ]


def figures(results: xr.Dataset, s: Settings) -> dict[str, Figure]:
    run, end = results.isel(seed=0), s.duration
    output = training_and_test("FORCE in a spiking network: seed 0", run, end, 1.0)
    spikes, panel = plot.figure(f"{SHOWN} of {s.cells:,} cells, with learning off")
    count: Any = run["count"].values[: round(2 / SAMPLING)]
    ts = end + SAMPLING * np.arange(1, len(count) + 1)
    plot.raster(panel, spike_times(ts, SpikingSample(count, count)))
    return {"output": output, "raster": spikes}


EXPERIMENT = Experiment(
    "FORCE learning teaches a network of spiking cells to generate a sine",
    Settings(),
    quick={"cells": 200, "duration": 0.4},
    seeds=2,
    source="Nicola & Clopath (2017), Fig. 2",
    member=member,
    dims={"output": "time", "count": ("sample", "cell")},
    coords=coords,
    claims=claims,
    figures=figures,
)
