"""Spike-timing-dependent plasticity (Song, Miller & Abbott 2000), and synaptic scaling.

The first follows Brian's example of that paper. The networks for scaling are our own.
"""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr
from jaxtyping import Array, Float, PRNGKeyArray
from matplotlib.figure import Figure

from ... import plot
from ...core.clock import count_steps
from ...io.runs import Claim
from ...models.cells.spiking import IntegrateAndFire
from ...models.cells.spiking_network import SpikingNetwork
from ...plot.panels import legend
from ...training.learn import learn
from ...training.plasticity import STDP, SynapticScaling
from ..experiment import Experiment, sample_times
from ..verdicts import highest, lowest

UPPER, INPUT_RATE, WINDOW = 0.01, 15.0, 0.25
CELLS, EXCITATORY, INPUTS = 100, 80, 400
STRENGTHS = {"nearly enough": 1.0, "weak": 0.8}
"""Of the input at first. Neither brings the cells to their target by itself."""


@dataclasses.dataclass(frozen=True)
class Settings:
    dt: float = 1e-4
    duration: float = 100.0
    scaling_dt: float = 2.5e-4
    scaling_duration: float = 60.0
    target_rate: float = 10.0
    scaling_tau: float = 10.0


def coords(s: Settings) -> dict[str, Any]:
    time = sample_times("scaling_duration", s.scaling_duration, WINDOW)
    return {"time": time, "input": list(STRENGTHS)}


def scaled(key: PRNGKeyArray, weights: str, s: Settings) -> Float[Array, "inputs windows cells"]:
    """The rates of cells whose inputs are too weak at first, while some weights are scaled.

    For "recurrent", the same cells also excite each other, and a fifth of them inhibit.
    """
    keys = jax.random.split(key, 4)
    chosen = jax.random.permutation(keys[0], np.indices((INPUTS, CELLS))[0], independent=True) < 100
    sign = np.where(np.arange(CELLS) < EXCITATORY, 1.0, -4.0)[:, None] * (1 - np.eye(CELLS))
    recurrent = 2 * sign * jax.random.bernoulli(keys[1], 0.2, sign.shape)
    inputs = chosen * jax.random.uniform(keys[2], chosen.shape, minval=1.0, maxval=3.2)
    cells = IntegrateAndFire(CELLS, refractory=0.002)
    rule = SynapticScaling(s.target_rate, s.scaling_tau, weights=weights)
    window = count_steps("The window", WINDOW, s.scaling_dt)
    options: Any = {"dt": s.scaling_dt, "every": 20, "save_every": window, "key": keys[3]}

    def count(strength: Array) -> Array:
        own = recurrent if weights == "recurrent" else None
        net = SpikingNetwork(cells, own, inputs=strength * inputs)
        return learn(net, rule, drive=INPUT_RATE, duration=s.scaling_duration, **options).ys.spikes

    return jnp.diff(jax.vmap(count)(jnp.array([*STRENGTHS.values()])), axis=1, prepend=0) / WINDOW


def member(key: PRNGKeyArray, s: Settings) -> dict[str, Any]:
    weight_key, run_key, scaling_key = jax.random.split(key, 3)
    # Their weights are conductances over the leak's, with a driving force of 60 mV.
    before = jax.random.uniform(weight_key, (1000, 1), maxval=UPPER)
    net = SpikingNetwork(IntegrateAndFire(1, resistance=60.0, start=-60.0), inputs=before)
    options: Any = {"dt": s.dt, "save_every": count_steps("duration", s.duration, s.dt)}
    result = learn(net, STDP(UPPER), drive=INPUT_RATE, duration=s.duration, key=run_key, **options)
    after = jnp.ravel(jnp.asarray(result.model.inputs)) / UPPER
    return {
        "model": result.model,
        "before": before[:, 0] / UPPER,
        "after": after,
        "near_zero": jnp.mean(after < 0.1),
        "near_upper": jnp.mean(after > 0.9),
        "feedforward": scaled(scaling_key, "inputs", s),
        "recurrent": scaled(scaling_key, "recurrent", s),
    }


def claims(results: xr.Dataset, s: Settings) -> list[Claim]:
    late = results.sel(time=slice(s.scaling_duration / 2 + WINDOW / 2, None))
    ends = results["near_zero"] + results["near_upper"]
    both = np.minimum(results["near_zero"], results["near_upper"]).min() > 0.15
    miss = highest(results, abs(late["feedforward"].mean("time") / s.target_rate - 1))
    forward, recurrent = (
        late[name].mean("cell").std("time") / s.target_rate for name in ("feedforward", "recurrent")
    )
    swing = (recurrent / forward).min("seed").values
    return [
        Claim(
            "The weights split: the tenths at the two bounds each hold over 15% of them, and "
            "over 40% together, from 20% (the least share over seeds)",
            least := lowest(results, ends),
            both and least > 0.4,
        ),
        Claim(
            "Scaling holds every feedforward cell within 10% of its target rate over the second "
            "half (the largest error)",
            miss,
            miss < 0.1,
        ),
        *(
            Claim(
                f"With {name} input, scaling recurrent weights is unstable: the population's rate "
                "swings over three times as widely as a feedforward one's (the least ratio of SDs)",
                ratio,
                ratio > 3,
            )
            for name, ratio in zip(STRENGTHS, swing)
        ),
    ]


def figures(results: xr.Dataset, s: Settings) -> dict[str, Figure]:
    run, bins = results.isel(seed=0), np.linspace(0, 1, 21)
    weights, (spread, change) = plot.figure(f"{s.duration:g} s of STDP, seed 0", 1, 2)
    spread.hist(run["before"], bins, color=plot.GREY, histtype="step", linewidth=2, label="before")
    spread.hist(run["after"], bins, color=plot.BLUE, alpha=0.8, label="after")
    spread.set(xlabel="weight / upper bound", ylabel="synapses")
    legend(spread)
    change.plot(run["before"], run["after"], ".", color=plot.BLUE, markersize=3)
    change.set(xlabel="weight before / upper bound", ylabel="weight after / upper bound")
    scaling, panels = plot.figure(
        "Synaptic scaling, seed 0: the dashed line is the target", 2, 2, (12, 6)
    )
    for row, name in zip(panels, ("feedforward", "recurrent")):
        for panel, strength, rate in zip(row, STRENGTHS, run[name].mean("cell")):
            panel.plot(run["time"], rate, color=plot.BLUE, linewidth=1)
            panel.axhline(s.target_rate, color=plot.ORANGE, linestyle="--")
            title = f"{name} weights, {strength} input"
            panel.set(title=title, xlabel="time (s)", ylabel="population rate (Hz)", ylim=0)
    return {"weights": weights, "scaling": scaling}


EXPERIMENT = Experiment(
    "STDP splits weights toward their bounds, and synaptic scaling sets firing rates",
    Settings(),
    quick={"duration": 1.0, "scaling_duration": 1.0},
    seeds=2,
    source="Song, Miller & Abbott (2000), from Brian's example; the scaling is ours",
    member=member,
    dims={"before": "synapse", "after": "synapse"}
    | dict.fromkeys(("feedforward", "recurrent"), ("input", "time", "cell")),
    coords=coords,
    claims=claims,
    figures=figures,
)
