"""Other feedback, other plastic weights, another rule (Sussillo & Abbott 2009, Fig. 6)."""

import dataclasses
import functools
import itertools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr
from jaxtyping import PRNGKeyArray
from matplotlib.figure import Figure

from ...analysis.cycles import correlation
from ...integrate.simulate import simulate
from ...io.runs import Claim
from ...models.networks.feedback import AlteredFeedback, Folded
from ...models.networks.rate import RateNetwork
from ...models.wrappers import Watched
from ...training.force import force
from ...training.learn import learn
from ...training.regression import Delta
from ..experiment import Experiment, listed
from .periodic import DIMS, DT, FOUR_SINES, phases, tested
from .reports import mostly_learned, outputs_and_errors

CLAIMS = {
    "output feedback": "Output feedback (Fig. 1A)",
    "altered feedback": "Feedback that is distorted and 100 ms late (6A)",
    "feedback network": "A separate feedback network (6B)",
    "recurrent weights": "Plastic recurrent weights, with no feedback (6C)",
    "delta rule": "The delta rule, with an adaptive rate",
}
TARGETS = {"one sine": 1.5 * np.sin(2 * phases(1.2)), "four sines": FOUR_SINES}


@dataclasses.dataclass(frozen=True)
class Settings:
    """The paper's sizes are in docs/force.md."""

    units: int = 1000
    gain: float = 1.5
    generator_units: int = 1000
    feedback_units: int = 50
    sampling: float = 0.2
    plastic_units: int = 300
    plastic_density: float = 0.25
    cycles: int = 16
    delta_units: int = 300
    delta_cycles: int = 500
    free_cycles: int = 8
    architectures: str = ",".join(CLAIMS)


def network(key: PRNGKeyArray, s: Settings, architecture: str) -> Any:
    keys = jax.random.split(key)
    random = functools.partial(RateNetwork.random, gain=s.gain, key=keys[0])
    if architecture == "feedback network":
        taps = max(round(s.sampling * s.generator_units), min(s.generator_units, 500))
        generator = random(s.generator_units, sparse=True, taps=taps)
        return generator.with_feedback_network(s.feedback_units, sampling=s.sampling, key=keys[1])
    if architecture == "recurrent weights":
        options: dict[str, Any] = {
            "density": s.plastic_density,
            "plastic": s.plastic_units,
            "feedback": 0,
        }
        return random(s.plastic_units, **options)
    net = random(s.delta_units if architecture == "delta rule" else s.units)
    altered = AlteredFeedback(net, distortion=Folded(), delay=0.1, dt=DT)
    return altered if architecture == "altered feedback" else net


def member(key: PRNGKeyArray, s: Settings, architecture: str, target: str) -> dict[str, Any]:
    net, cycle = network(key, s, architecture), TARGETS[target]
    if architecture == "delta rule":
        options: dict[str, Any] = {"repeats": s.delta_cycles, "save_every": len(cycle)}
        result = learn(net, Delta(0.002, tau=0.01), cycle, dt=DT, **options)
    else:
        result = force(net, cycle, dt=DT, repeats=s.cycles)
    results = tested(result, cycle, s.free_cycles)
    if architecture == "recurrent weights":
        learned = Watched(result.model, lambda net, x: net.plastic(net.rates(x)))
        currents = simulate(learned, duration=len(cycle) * DT, dt=DT, state=result.state).ys
        results["likeness"] = jnp.median(correlation(currents, cycle, axis=0))
    return results


def claims(results: xr.Dataset, s: Settings) -> list[Claim]:
    made = [
        mostly_learned(f"{CLAIMS[name]}: {target}", results.sel(architecture=name, target=target))
        for name, target in itertools.product(results["architecture"].values, TARGETS)
    ]
    if "likeness" in results:
        alike = results["likeness"].sel(architecture="recurrent weights").median()
        claim = "The learned part of a unit's input is nearly the target (the median correlation)"
        made.append(Claim(claim, alike, alike > 0.9))
    return made


def figures(results: xr.Dataset, s: Settings) -> dict[str, Figure]:
    return {
        f"{name}-{target.replace(' ', '-')}": figure
        for target in TARGETS
        for name, figure in outputs_and_errors(
            target.capitalize(), results.sel(target=target), "architecture"
        ).items()
    }


EXPERIMENT = Experiment(
    "FORCE with altered feedback, a feedback network, plastic recurrent weights, or the delta rule",
    Settings(),
    quick={
        **dict.fromkeys(["units", "generator_units", "plastic_units", "delta_units"], 40),
        **dict.fromkeys(["cycles", "delta_cycles", "free_cycles"], 1),
        "feedback_units": 8,
    },
    seeds=5,
    source="Sussillo & Abbott (2009), Fig. 6",
    member=member,
    grid=lambda s: {
        "architecture": listed("architecture", s.architectures, CLAIMS),
        "target": TARGETS,
    },
    dims=DIMS,
    claims=claims,
    figures=figures,
)
