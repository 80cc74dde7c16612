"""full-FORCE beside FORCE, on the oscillation of DePasquale et al. (2018)."""

import dataclasses
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr
from jaxtyping import Array, PRNGKeyArray
from matplotlib.figure import Figure

from ... import plot
from ...core.stimuli import Samples
from ...integrate.simulate import simulate
from ...io.runs import Claim
from ...models.rate import RateNetwork
from ...training.force import force, full_force
from ..experiment import Experiment
from .periodic import (
    DT,
    typical,
)

_S = np.arange(1, 2001)[:, None] / 2000
CYCLE = np.sin(2 * np.pi * np.where(_S <= 0.5, 6 * _S**2 + 3 * _S, -6 * _S**2 + 15 * _S - 3))
PULSE = Samples(np.arange(40)[:, None] < 1, 0.05)
METHODS = {"full-FORCE": full_force, "FORCE": force}


@dataclasses.dataclass(frozen=True)
class Settings:
    units: int = 300
    gain: float = 1.5
    trials: int = 100
    test_trials: int = 20
    noise: float = 0.1


def member(key: PRNGKeyArray, s: Settings, method: str) -> dict[str, Any]:
    keys = jax.random.split(key)
    net = RateNetwork.random(s.units, density=1.0, gain=s.gain, inputs=1, key=keys[0])
    result = METHODS[method](net, CYCLE, PULSE, dt=DT, repeats=s.trials, save_every=len(CYCLE))
    pulses, wanted = (
        Samples(np.tile(PULSE.values, (s.test_trials, 1)), PULSE.dt),
        np.tile(CYCLE, (s.test_trials, 1)),
    )

    def free(noise: Any) -> Array:
        noisy = eqx.tree_at(
            lambda n: n.noise_size, result.model, noise, is_leaf=lambda x: x is None
        )
        options = {"duration": len(wanted) * DT, "dt": DT, "state": result.state.y, "key": keys[1]}
        return simulate(noisy, pulses, **options).ys

    outputs = jax.vmap(free)(jnp.array([0, s.noise]))
    quiet, noisy = (jnp.sum((z - wanted) ** 2) / np.sum(wanted**2) for z in outputs)
    last = outputs[0, -len(CYCLE) :, 0]
    return {"model": result.model, "error": quiet, "noisy_error": noisy, "output": last}


def claims(results: xr.Dataset, s: Settings) -> list[Claim]:
    median = results[["error", "noisy_error"]].median("seed")
    full, plain = (median.sel(method=name) for name in METHODS)
    worst = results["error"].sel(method="full-FORCE").max()
    quiet, noisy = (plain[name] / full[name] for name in median)
    return [
        Claim(
            "full-FORCE leaves under 1% of the target's power (the worst seed)", worst, worst < 0.01
        ),
        Claim("FORCE does worse with as many units (the ratio of medians)", quiet, quiet > 1),
        Claim("It does worse under noise that neither was trained with", noisy, noisy > 1),
    ]


def figures(results: xr.Dataset, s: Settings) -> dict[str, Figure]:
    output, panels = plot.figure("The median seed's last test trial", 2, 1, (9, 5), sharex=True)
    for panel, name in zip(panels, METHODS):
        plot.outputs(panel, 2 * _S, CYCLE, typical(results.sel(method=name))["output"], name)
    scores, panels = plot.figure(f"{s.units} units", 1, 2, (8, 4), sharey=True)
    for panel, (name, title) in zip(panels, (("error", "no noise"), ("noisy_error", "with noise"))):
        plot.conditions(panel, results[name], "squared error over the target's power")
        panel.set(title=title, yscale="log")
    return {"output": plot.legend_below(output), "errors": scores}


EXPERIMENT = Experiment(
    "full-FORCE trains all recurrent weights, and needs fewer units than FORCE",
    Settings(),
    quick={"units": 40, "trials": 2, "test_trials": 1},
    seeds=5,
    member=member,
    grid=lambda _: {"method": METHODS},
    dims={"output": "time"},
    claims=claims,
    figures=figures,
)
