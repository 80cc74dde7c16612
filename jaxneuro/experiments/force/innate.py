"""Innate training tames chaos, and the network then tells the time (Laje & Buonomano 2013)."""

import dataclasses
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr
from jaxtyping import Array, Float, PRNGKeyArray
from matplotlib.figure import Figure

from ... import plot
from ...analysis.cycles import correlation
from ...core.clock import count_steps
from ...core.stimuli import Pulse
from ...integrate.simulate import simulate
from ...io.runs import Claim
from ...models.networks.rate import RateNetwork
from ...models.wrappers import Watched
from ...training.force import innate
from ...training.learn import learn
from ...training.regression import RLS
from ..experiment import Experiment
from .periodic import DT

GO, SAVED = 0.25, 5
"""When the go pulse ends, and the steps between the samples that are kept."""
PULSE, KICK = Pulse(0.2, GO, [5.0, 0.0]), Pulse(GO + 0.3, GO + 0.31, [0.0, 0.5])
STAGES = ["before", "after", "after kicked"]


@dataclasses.dataclass(frozen=True)
class Settings:
    """The paper has 800 units and a delay of 2 s."""

    units: int = 600
    density: float = 0.1
    gain: float = 1.8
    delay: float = 1.0
    repeats: int = 30
    readout_repeats: int = 10
    noise: float = 0.001


def times(s: Settings) -> np.ndarray:
    return DT * np.arange(1, count_steps("delay", s.delay, SAVED * DT) * SAVED + 401)


def bump(s: Settings) -> Float[np.ndarray, "steps 1"]:
    return 0.2 + 0.8 * np.exp(-(((times(s)[:, None] - GO - s.delay) / 0.03) ** 2))


def member(key: PRNGKeyArray, s: Settings) -> dict[str, Any]:
    keys, duration = jax.random.split(key, 6), len(times(s)) * DT
    # The paper's noise is added to the input current at each step, which is a tenth of tau.
    options: dict[str, Any] = {
        "plastic": round(0.6 * s.units),
        "noise": s.noise * 0.1**0.5,
        "feedback": 0,
    }
    net = RateNetwork.random(
        s.units, density=s.density, gain=s.gain, inputs=2, key=keys[0], **options
    )
    net = eqx.tree_at(lambda n: n.inputs, net, jax.random.normal(keys[1], (2, s.units)))
    tamed = innate(net, PULSE, duration=duration, dt=DT, warm_up=GO, repeats=s.repeats, key=keys[2])
    starts = jax.random.uniform(keys[3], (s.readout_repeats + 4, s.units), minval=-1)

    def timed(net: RateNetwork) -> RateNetwork:
        options = {"trials": 1, "starts": starts[4:], "repeats": s.readout_repeats, "key": keys[4]}
        return learn(net, RLS(), bump(s), PULSE, dt=DT, every=2, warm_up=GO, **options).model

    def trial(net: RateNetwork, drive: Any, start: Array, key: PRNGKeyArray) -> Array:
        options = {"dt": DT, "save_every": SAVED, "state": start, "key": key}
        return simulate(Watched(net, RateNetwork.rates), drive, duration=duration, **options).ys

    before, after, late = timed(net), timed(tamed.model), slice(round(GO / DT / SAVED), None)
    trials = jax.vmap(trial, (None, None, 0, 0))
    cases = (before, PULSE), (after, PULSE), (after, PULSE + KICK)
    rates = jnp.stack([trials(*case, starts[:4], jax.random.split(keys[5], 4)) for case in cases])
    outputs = jnp.stack([r @ jnp.asarray(net.readout) for r, (net, _) in zip(rates, cases)])
    reference, wanted = rates[np.array([0, 1, 1]), :1, -40:], bump(s)[SAVED - 1 :: SAVED]
    fit = jax.vmap(jax.vmap(lambda z: correlation(z[late], wanted[late]) ** 2))(outputs)
    return {
        "model": after,
        "distance": jnp.sqrt(jnp.mean((rates[:, 1:, -40:] - reference) ** 2, (1, 2, 3))),
        "timing": fit.mean(1),
        "rates": rates[:, :2, :, :4],
        "output": outputs[..., 0],
    }


def claims(results: xr.Dataset, s: Settings) -> list[Claim]:
    apart, timing = (results[name].median("seed").values for name in ("distance", "timing"))
    return [
        Claim(
            "Before training, noisy trials part (the median RMS distance)", apart[0], apart[0] > 0.3
        ),
        Claim("After it they coincide", apart[1], apart[1] < 0.1),
        Claim("The trajectory recovers from a kick", apart[2], apart[2] < 0.1),
        Claim("The readout then times the delay (the median R^2)", timing[1], timing[1] > 0.9),
        Claim("That of the untrained network does not", timing[0], timing[0] < 0.9),
    ]


def figures(results: xr.Dataset, s: Settings) -> dict[str, Figure]:
    one, time = results.sel(seed=0), results["time"].values
    runs, panels = plot.figure(
        "Noisy trials from random states: seed 0, with the target in grey", 2, 3, (12, 6)
    )
    for (top, bottom), stage in zip(panels.T, STAGES):
        first, second = one["rates"].sel(stage=stage)
        plot.twins(top, time, first, second, stage)
        for output in one["output"].sel(stage=stage):
            plot.outputs(bottom, time, bump(s)[SAVED - 1 :: SAVED], output).set_ylim(-0.2, 1.3)
    scores, (left, right) = plot.figure("Innate training: each seed, and the median", 1, 2, (9, 4))
    plot.conditions(left, results["distance"], "final RMS distance of trials (a.u.)")
    plot.conditions(right, results["timing"], "R² of the timed output")
    return {"trials": runs, "scores": scores}


EXPERIMENT = Experiment(
    "Innate training makes a chaotic network's own trajectory stable, so that it tells the time",
    Settings(),
    quick={"units": 50, "delay": 0.2, "repeats": 2, "readout_repeats": 1},
    seeds=4,
    source="Laje & Buonomano (2013), as Vitay (2016) replicates it",
    member=member,
    dims=dict.fromkeys(["distance", "timing"], "stage")
    | {"rates": ("stage", "twin", "time", "unit"), "output": ("stage", "trial", "time")},
    coords=lambda s: {"stage": STAGES, "time": times(s)[SAVED - 1 :: SAVED]},
    claims=claims,
    figures=figures,
)
