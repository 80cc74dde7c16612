"""Selection and switching in the basal ganglia (Gurney, Prescott & Redgrave 2001)."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr
from jaxtyping import Array, PRNGKeyArray
from matplotlib.figure import Figure

from ... import plot
from ...core.clock import count_steps
from ...core.stimuli import Samples
from ...integrate.simulate import simulate
from ...io.runs import Claim
from ...models.classics.ganglia import BasalGanglia
from ...plot.panels import legend
from ..experiment import Experiment
from ..verdicts import Verdicts

PROTOCOL = np.pad([[0, 0], [0.4, 0], [0.4, 0.6], [0.6, 0.6], [0.4, 0.6]], ((0, 0), (0, 4)))
"""The saliences of six channels, in each of five seconds."""
EQUILIBRIA = np.array(
    [[0.1695] * 3, [0.085, 0.329, 0.329], [0.2335, 0.0415, 0.4775], [0.1225, 0.1225, 0.5585]]
)[[0, 1, 2, 3, 2]]
"""GPi's output in the first, the second and any other channel. They solve the model's equations
at a dopamine level of 0.2, and are not taken from the paper."""


@dataclasses.dataclass(frozen=True)
class Settings:
    contests: int = 200
    dt: float = 0.005


def member(key: PRNGKeyArray, s: Settings) -> dict[str, Any]:
    model = BasalGanglia()
    output = simulate(model, Samples(PROTOCOL, 1.0), duration=5.0, dt=s.dt).ys
    settled = output.reshape(5, -1, 6)[:, -1, :3]
    saliences = jax.random.uniform(key, (s.contests, 6), maxval=0.8)

    def contest(dopamine: Array, salience: Array) -> Array:
        return simulate(BasalGanglia(dopamine=dopamine), salience, duration=1.0, dt=s.dt).ys[-1]

    levels = jax.vmap(jax.vmap(contest, (None, 0)), (0, None))(jnp.array([0.2, 0.0]), saliences)
    winners = jnp.take_along_axis(levels, saliences.argmax(1)[None, :, None], 2)[..., 0]
    return {
        "model": model,
        "output": output,
        "settled": settled,
        "equilibrium_error": jnp.abs(settled - EQUILIBRIA).max(),
        "strongest_lowest": jnp.mean(winners[0] <= levels[0].min(1)),
        "depletion": jnp.mean(winners[1] - winners[0]),
    }


def claims(results: xr.Dataset, s: Settings) -> list[Claim]:
    v, gpi = Verdicts(results), results["settled"].values
    rest = gpi[:, 0, 0]
    switched = np.minimum(gpi[:, 2, 0] - rest, rest - gpi[:, 2, 1])
    return [
        v.at_most("GPi settles at the equations' equilibria, to 0.0001", "equilibrium_error", 1e-4),
        v.at_least("A salience of 0.4 is selected: GPi falls by", rest - gpi[:, 1, 0], 0.05),
        v.at_least("One of 0.6 takes over: each is beyond rest by", switched, 0.05),
        v.at_least("Of six random saliences, the largest has the least GPi", "strongest_lowest", 1),
        v.at_least("Without dopamine, the winner's GPi is higher by", "depletion", 0.05),
    ]


def figures(results: xr.Dataset, s: Settings) -> dict[str, Figure]:
    made, (top, bottom) = plot.figure("Selection by the basal ganglia", 2, 1, (8, 5), sharex=True)
    styles = zip(("channel 1", "channel 2", "the others"), (plot.BLUE, plot.ORANGE, plot.GREY))
    for channel, (label, colour) in enumerate(styles):
        top.stairs(PROTOCOL[:, channel], baseline=None, color=colour, label=label, linewidth=2)
        bottom.plot(results["time"], results["output"][0, :, channel], color=colour)
        bottom.plot(np.arange(5) + 0.9, EQUILIBRIA[:, channel], "x", color="black")
    top.set(ylabel="salience (a.u.)")
    bottom.set(
        title="Low is selected; crosses are equilibria", xlabel="time (s)", ylabel="GPi (a.u.)"
    )
    legend(top, beside=True)
    return {"selection": made}


EXPERIMENT = Experiment(
    "The basal ganglia select the most salient action, and switch to a stronger one",
    Settings(),
    quick={"contests": 3, "dt": 0.01},
    seeds=8,
    source="Gurney, Prescott & Redgrave (2001), from Humphries' code; the equilibria are ours",
    member=member,
    dims={"output": ["time", "channel"], "settled": ["second", "kind"]},
    coords=lambda s: {"time": s.dt * np.arange(1, 5 * count_steps("A second", 1.0, s.dt) + 1)},
    claims=claims,
    figures=figures,
)
