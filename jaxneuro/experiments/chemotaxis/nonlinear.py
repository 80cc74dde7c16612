"""The 12-cell network of Ferrée, Marcotte & Lockery (NIPS 9), and rules for it.

The talk on rule extraction leaves this case open. A network with a head sweep gets a rule fitted
along its tracks. One without gets its expansion at many operating points, to second order.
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
from ...analysis.expansion import extract_rule
from ...analysis.tracks import fit_rule
from ...io.runs import Claim
from ...models.worms.assay import Assay
from ...models.worms.nonlinear import TanhNetwork
from ...training.behaviour import fit_behaviour
from ...training.evolve import Annealing
from ..experiment import Experiment
from . import plate


@dataclasses.dataclass(frozen=True)
class Settings:
    cells: int = 12
    tau: float = 0.5
    dt: float = 0.2
    short_duration: float = 100.0
    training_duration: float = 300.0
    test_duration: float = 900.0
    steps: int = 150  # at the training duration, after twice as many short ones
    annealing_steps: int = 225  # likewise; it then has as many rollouts
    learning_rate: float = 0.03


PERIOD, TEST_DT, POINTS = 4.2, 0.05, np.linspace(0, 1, 21)
WORKS = 0.7
"""A fitness of four times that of a worm that stays where it is put."""
CONTROLLERS = {
    "gradient": "swept, by gradient",
    "annealed": "swept, by annealing",
    "phase_rule": "its phase rule",
    "quiet": "no sweep, by gradient",
    "one_point": "its rule at 0.5 mM",
    "scheduled": "its rule at 21 points",
    "volterra": "the same, with Volterra terms",
}


def member(key: PRNGKeyArray, s: Settings) -> dict[str, Any]:
    network_key, training_key, rule_key = jax.random.split(key, 3)

    def train(rhythm: bool, steps: int, **method: Any) -> Any:
        start = plate.on_dish(
            TanhNetwork.random(s.cells, rhythm=rhythm, tau=s.tau, key=network_key)
        )
        stages = {"horizons": [s.short_duration, s.training_duration], "steps": [2 * steps, steps]}
        return fit_behaviour(start, Assay(s.dt), key=training_key, **stages, **method).model

    swept, quiet = (train(x, s.steps, learning_rate=s.learning_rate) for x in (True, False))
    annealed = train(True, s.annealing_steps, search=Annealing(hot=1e-3, cold=1e-5, sigma=0.002))
    fitted, explained = fit_rule(
        swept, Assay(0.1), period=PERIOD, slopes=2, duration=s.training_duration, key=rule_key
    )
    expansion = extract_rule(quiet.controller, 1, POINTS, quadratic=True)
    controllers = {
        "gradient": swept.controller,
        "annealed": annealed.controller,
        "phase_rule": fitted,
        "quiet": quiet.controller,
        "one_point": extract_rule(quiet.controller, 1, 0.5),
        "scheduled": expansion.truncated(1, quadratic=False),
        "volterra": expansion,
    }
    tests = [plate.test(controllers[name], s.test_duration, TEST_DT) for name in CONTROLLERS]
    fitness, tracks = map(jnp.stack, zip(*tests))
    # A rule that sends its worm astray has failed, and its network has not.
    return {"model": swept, "phase_rule": fitted, "explained": explained} | jax.tree.map(
        jnp.nan_to_num,
        {
            "fitness": fitness,
            "tracks": tracks[:, ::4],
            "bias": expansion.bias,
            "z1": expansion.z[:, 1],
        },
    )


def claims(results: xr.Dataset, s: Settings) -> list[Claim]:
    fitness = {name: results["fitness"].sel(controller=name) for name in CONTROLLERS}

    def works(statement: str, name: str) -> Claim:
        return Claim(f"{statement} (the median fitness)", x := fitness[name].median(), x >= WORKS)

    def counts(rule: str, name: str, network: str) -> Claim:
        good = (fitness[network] >= WORKS).values
        return Claim(
            f"{rule} keeps 90% of the fitness from unseen starts, for most of the {good.sum()} "
            "networks that work (their share)",
            share := plate.keeping(fitness[name][good], fitness[network][good]),
            share > 0.5,
        )

    ratio = 2 * s.annealing_steps / (3 * s.steps)
    return [
        works(f"Gradients train the swept network to a fitness of {WORKS} mM", "gradient"),
        works(f"So does annealing, with {ratio:.1f} times the rollouts", "annealed"),
        works("Chemotaxis works without the head sweep, too", "quiet"),
        counts(
            "With the sweep, a phase-dependent rule fitted along tracks", "phase_rule", "gradient"
        ),
        counts("Without it, the linear rule at one operating point", "one_point", "quiet"),
        counts("The rule with coefficients at 21 operating points", "scheduled", "quiet"),
        counts("That rule with Volterra terms", "volterra", "quiet"),
    ]


def figures(results: xr.Dataset, s: Settings) -> dict[str, Figure]:
    first = results.isel(seed=0)
    order = ["gradient", "phase_rule", "annealed", "quiet", "scheduled", "volterra"]
    shown = ((name, first.sel(controller=name)) for name in order)
    tracks = {
        f"{CONTROLLERS[name]}: {one['fitness'].item():.2f} mM": one["tracks"] for name, one in shown
    }
    scores, panels = plot.figure(
        "Networks and their rules, for each seed", 1, 2, (12, 4.5), sharey=True
    )
    for axes, names in zip(panels, (["annealed", "gradient", "phase_rule"], list(CONTROLLERS)[3:])):
        labels = [CONTROLLERS[name].replace(", ", ",\n") for name in names]
        axes.plot(
            labels, results["fitness"].sel(controller=names).T, "o-", color=plot.BLUE, linewidth=0.5
        )
        axes.set(xlabel="controller")
    panels[0].set(ylabel="mean concentration (mM)", ylim=(0, 1))
    rules, (phase, bias, slope) = plot.figure("Rules of nonlinear networks", 1, 3, (12, 4))
    plot.phase_rule(phase, first["phase_rule"].item()).set_title("swept, seed 0")
    for axes, name, label in (
        (bias, "bias", "steady turning (rad/s)"),
        (slope, "z1", "z1 (rad/mM)"),
    ):
        axes.plot(POINTS, results[name].T, color=plot.BLUE, linewidth=0.8)
        axes.set(title="no sweep, each seed", xlabel="operating point (mM)", ylabel=label)
    slope.set_yscale("symlog", linthresh=10)
    return {
        "tracks": plate.dishes("Seed 0: tracks and mean concentration", tracks, rows=2),
        "fitness": scores,
        "rules": rules,
    }


EXPERIMENT = Experiment(
    "A nonlinear network learns chemotaxis, and rules are found for it",
    Settings(),
    quick={"cells": 4, "steps": 3, "annealing_steps": 3, "short_duration": 10.0}
    | {"training_duration": 20.0, "test_duration": 40.0},
    seeds=8,
    source="Ferrée, Marcotte & Lockery (NIPS 9); the rules are ours",
    member=member,
    dims={"fitness": "controller", "tracks": ("controller", *plate.TRACK_DIMS)}
    | {"bias": "point", "z1": "point"},
    coords=lambda _: {"controller": list(CONTROLLERS), "point": POINTS},
    claims=claims,
    figures=figures,
)
