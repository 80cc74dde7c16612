"""The Hodgkin-Huxley cell under steps of current, against a solution to a tolerance of 1e-9."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr
from jaxtyping import PRNGKeyArray
from matplotlib.figure import Figure

from ... import plot
from ...analysis.spikes import firing_rate, spike_times
from ...integrate.simulate import simulate
from ...io.runs import Claim
from ...models.cells.cell import HodgkinHuxley
from ...plot.panels import legend
from ..experiment import Experiment, sample_times

DURATION = 0.2
# Over 200 ms from rest: µA/cm², spikes, the first one's time and the last interval in ms.
TABLE = np.array(
    [
        (6, 2, 2.631, np.nan),
        (6.5, 11, 2.494, 18.163),
        (10, 14, 1.901, 14.636),
        (20, 18, 1.271, 11.565),
    ]
)


@dataclasses.dataclass(frozen=True)
class Settings:
    dt: float = 1e-5
    largest_current: float = 40.0
    current_step: float = 0.25


def coords(s: Settings) -> dict[str, Any]:
    return {
        "time": sample_times("The duration", DURATION, s.dt),
        "step": TABLE[:, 0],
        "current": np.arange(0, s.largest_current + s.current_step / 2, s.current_step),
    }


def member(key: PRNGKeyArray, s: Settings) -> dict[str, Any]:
    cell, currents = HodgkinHuxley(), np.append(TABLE[:, 0], coords(s)["current"])
    traces = jax.vmap(lambda x: simulate(cell, x, duration=DURATION, dt=s.dt))(currents)
    times = jnp.asarray(spike_times(traces.ts[0], traces.ys.T, most=64))
    count = jnp.sum(~jnp.isnan(times), 1)
    last = jnp.take_along_axis(jnp.diff(times), jnp.maximum(count - 2, 0)[:, None], 1)[:, 0]
    lasting = firing_rate(times, 0.8 * DURATION, DURATION) > 0
    return {
        "model": cell,
        "ok": traces.ok.all(),
        "spikes": count[:4],
        "first": 1e3 * times[:4, 0],
        "interval": 1e3 * last[:4],
        "voltage": traces.ys[:4],
        "rate": jnp.where(lasting, 1 / last, 0)[4:],
    }


def claims(results: xr.Dataset, s: Settings) -> list[Claim]:
    run = results.isel(seed=0)
    wrong = np.sum(run["spikes"].values != TABLE[:, 1])
    errors = np.append(run["first"] / TABLE[:, 2], (run["interval"] / TABLE[:, 3])[1:]) - 1
    error, rate = np.abs(errors).max(), run["rate"].values
    onset = int(np.argmax(rate > 0))
    current = run["current"].values[onset]
    return [
        Claim("The spike counts are 2, 11, 14 and 18 (how many differ)", wrong, wrong == 0),
        Claim(
            "First spikes and last intervals are within 0.5% of the table (the largest error)",
            error,
            error < 0.005,
        ),
        Claim(
            "Lasting firing sets in above 6 and by 6.5 µA/cm² (the least current that gives it)",
            current,
            6 < current <= 6.5,
        ),
        Claim(
            "The rate jumps from zero to over 40 Hz, and then rises with the current (its least)",
            rate[onset],
            rate[onset] > 40 and np.all(np.diff(rate[onset:]) > 0),
        ),
    ]


def figures(results: xr.Dataset, s: Settings) -> dict[str, Figure]:
    run = results.isel(seed=0)
    traces, panels = plot.figure("Hodgkin-Huxley: steps of current", 4, 1, (9, 7), sharex=True)
    for panel, current, v in zip(panels, TABLE[:, 0], run["voltage"].values):
        plot.voltages(panel, run["time"], v).set_title(f"{current:g} µA/cm²", fontsize=10)
        panel.label_outer()
    rates, panel = plot.figure("Hodgkin-Huxley: rate against current", size=(6, 4))
    panel.plot(run["current"], run["rate"], ".", color=plot.BLUE, label="simulated")
    panel.plot(
        TABLE[:, 0], 1e3 / TABLE[:, 3], "o", color=plot.ORANGE, mfc="none", label="reference"
    )
    panel.set(xlabel="current (µA/cm²)", ylabel="lasting rate (Hz)")
    legend(panel)
    return {"traces": traces, "rates": rates}


EXPERIMENT = Experiment(
    "The Hodgkin-Huxley cell fires at the tabulated times, and its rate jumps at a threshold",
    Settings(),
    quick={"largest_current": 10.0, "current_step": 0.5},
    seeds=1,
    source="ours, on the model of Hodgkin & Huxley (1952)",
    member=member,
    dims={"spikes": "step", "first": "step", "interval": "step", "rate": "current"}
    | {"voltage": ("step", "time")},
    coords=coords,
    claims=claims,
    figures=figures,
)
