"""Chemotaxis by a linear six-cell network (Ferrée & Lockery 1997), trained by fitness gradients.

Adam on the weights fails, because the task depends on them through three badly scaled numbers: the
bias, z0 and z1 of the network's rule. So each network starts as a gentle random turner, with no
chemotaxis built in, and Adam steps in those three coordinates.
"""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr
from jaxtyping import PRNGKeyArray

from ... import plot
from ...analysis.expansion import extract_rule, in_rule_coordinates, with_rule
from ...io.runs import Claim
from ...models.worms.assay import Assay
from ...models.worms.fields import GaussianField
from ...models.worms.linear import LinearNetwork
from ...models.worms.loop import ClosedLoop
from ...training.behaviour import fit_behaviour
from ...training.fit import FitResult
from ..experiment import Experiment
from . import plate


@dataclasses.dataclass(frozen=True)
class Settings:
    cells: int = 6
    tau: float = 0.5
    dt: float = 0.25
    steps: int = 250
    learning_rate: float = 0.05
    pairs: int = 4  # of worms in a step
    training_duration: float = 300.0
    test_duration: float = 900.0


QUICK = {"steps": 10, "training_duration": 60.0, "test_duration": 100.0}


def turner(network: LinearNetwork, key: PRNGKeyArray) -> ClosedLoop:
    return with_rule(
        plate.on_dish(network), jax.random.normal(key, (3,)) * np.array([0.05, 0.05, 0.5])
    )


def train(start: ClosedLoop, key: PRNGKeyArray, s: Settings) -> FitResult[ClosedLoop]:
    return fit_behaviour(
        start,
        Assay(s.dt, spin=np.inf),
        horizons=[s.training_duration],
        steps=s.steps,
        pairs=s.pairs,
        learning_rate=s.learning_rate,
        optimiser=in_rule_coordinates(start),
        key=key,
    )


def member(key: PRNGKeyArray, s: Settings) -> dict[str, Any]:
    network_key, turner_key, training_key = jax.random.split(key, 3)
    start = turner(LinearNetwork.random(s.cells, tau=s.tau, key=network_key), turner_key)
    result = train(start, training_key, s)
    both = jax.tree.map(lambda *x: jnp.stack(x), start.controller, result.model.controller)
    fitness, tracks = jax.vmap(lambda network: plate.test(network, s.test_duration, s.dt))(both)
    rule = extract_rule(result.model.controller, order=1)
    return {
        "model": result.model,
        "fitness": fitness[1],
        "fitness_before": fitness[0],
        "bias": rule.bias,
        "z0": rule.z[0],
        "z1": rule.z[1],
        "training_fitness": -result.losses,
        "tracks": tracks[1],
    }


def steady_turning(results: xr.Dataset) -> xr.DataArray:
    """At the steepest point of the field, where C is 0.61 mM."""
    return results["bias"] + 0.61 * results["z0"]


def claims(results: xr.Dataset, s: Settings) -> list[Claim]:
    solved = ((results["fitness"] >= plate.SOLVED) & results["ok"]).mean()
    opposed = (results["z1"] * steady_turning(results) < 0).mean()
    return [
        Claim(
            f"At least 90% of seeds reach a mean concentration of 0.85 mM, "
            f"over {s.test_duration:g} s from 3 cm (their share)",
            solved,
            solved >= 0.9,
        ),
        Claim(
            "In every network the dC/dt term opposes the steady turning (their share)",
            opposed,
            opposed == 1,
        ),
    ]


def figures(results: xr.Dataset, s: Settings) -> dict[str, Any]:
    shown = {
        f"seed {seed}: mean {one['fitness'].item():.3f} mM": one["tracks"][0]
        for seed, one in results.isel(seed=slice(3)).groupby("seed")
    }
    training, (left, middle, right) = plot.figure("Chemotaxis by fitness gradients", 1, 3, (12, 4))
    plot.training_curves(
        left, results["training_fitness"], "mean concentration in training (mM)", log=False
    )
    label = "mean concentration in the test (mM)"
    plot.members(middle, results["seed"], results["fitness"], label, plate.SOLVED)
    right.plot(steady_turning(results), results["z1"], "o", color=plot.BLUE)
    right.set(xlabel="steady turning at 0.61 mM (rad/s)", ylabel="z1 (rad/mM)")
    half = results["tracks"][0, :, : max(1, results.sizes["sample"] // 2)]
    seconds = s.test_duration * half.shape[1] / results.sizes["sample"]
    return {
        "tracks": plate.dishes("Trained worms, from 3 cm at 16 headings", shown),
        "training": training,
        "worms": plot.animation(half, GaussianField(), seconds),
    }


EXPERIMENT = Experiment(
    "Fitness gradients through the closed loop teach a worm's linear network chemotaxis",
    Settings(),
    QUICK,
    seeds=16,
    source="Ferrée & Lockery (1997)",
    member=member,
    dims={"training_fitness": "step", "tracks": plate.TRACK_DIMS},
    coords=lambda _: plate.COORDS,
    claims=claims,
    figures=figures,
)
