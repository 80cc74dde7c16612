"""Pattern separation and timed responses in the cerebellum of Marr and Albus; synthetic inputs."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr
from jaxtyping import Array, PRNGKeyArray
from matplotlib.figure import Figure

from ... import plot
from ...io.runs import Claim
from ...models.classics.cerebellum import MarrAlbus
from ...models.classics.units import LinearUnits
from ...plot.panels import legend
from ...training.learn import learn
from ...training.regression import RLS, Delta
from ..experiment import Experiment
from ..verdicts import Verdicts
from .logic import PAIRS, XOR

TIME = 0.005 * np.arange(1, 201)
DELAYS = np.array([0.15, 0.3, 0.5])
"""From the tone to the climbing fibre's signal, for three Purkinje cells."""
TEACHING = np.exp(-((TIME[:, None] - DELAYS) ** 2) / (2 * 0.03**2))


@dataclasses.dataclass(frozen=True)
class Settings:
    mossy: int = 20
    granules: int = 2000
    patterns: int = 300
    passes: int = 40
    trials: int = 100


def separation(key: PRNGKeyArray, s: Settings) -> dict[str, Any]:
    keys = jax.random.split(key, 4)
    patterns = jax.random.normal(keys[0], (s.patterns, s.mossy))
    wanted = jax.random.rademacher(keys[1], (s.patterns, 1), float)

    def accuracy(model: Any, rule: Any, target: Any, samples: Any) -> Array:
        trained = learn(model, rule, target, samples, repeats=s.passes).model
        return jnp.mean(jnp.sign(trained.predict(samples)) == target)

    direct = accuracy(LinearUnits(s.mossy, bias=True), RLS(), wanted, patterns)
    expanded = accuracy(MarrAlbus(s.mossy, s.granules, key=keys[2]), Delta(0.5), wanted, patterns)
    xor = accuracy(MarrAlbus(2, s.granules, key=keys[3]), Delta(0.5), 2 * XOR[:, None] - 1, PAIRS)
    return {"direct": direct, "expanded": expanded, "xor": xor}


def member(key: PRNGKeyArray, s: Settings) -> dict[str, Any]:
    keys = jax.random.split(key)
    # The tone leaves traces that only decay, so no mossy fibre peaks at any delay.
    traces = np.exp(-TIME[:, None] / np.geomspace(0.05, 1.0, s.mossy))
    traces = (traces - traces.mean(0)) / traces.std(0)
    cortex = MarrAlbus(s.mossy, s.granules, len(DELAYS), key=keys[0])
    result = learn(cortex, Delta(0.05), TEACHING, traces, repeats=s.trials)
    response = result.model.predict(traces)
    return separation(keys[1], s) | {
        "model": result.model,
        "response": response,
        "timing_error": jnp.abs(jnp.asarray(TIME)[response.argmax(0)] - DELAYS).max(),
        "peak": response.max(0),
        "coding": jnp.mean(cortex.each("features", traces) > 0),
    }


def claims(results: xr.Dataset, s: Settings) -> list[Claim]:
    v = Verdicts(results)
    return [
        v.at_most("A readout of the mossy fibres cannot learn random classes", "direct", 0.75),
        v.at_least("A readout of the granule cells can: accuracy", "expanded", 0.99),
        v.at_least("It learns XOR too: accuracy", "xor", 1),
        v.between("About a tenth of the granule cells are active", "coding", 0.05, 0.15),
        v.at_most("Responses peak within 25 ms of the climbing fibre, in s", "timing_error", 0.025),
        v.at_least("They reach half of its size or more", "peak", 0.5),
    ]


def figures(results: xr.Dataset, s: Settings) -> dict[str, Figure]:
    made, (left, right) = plot.figure(
        "The Marr-Albus cerebellum, on synthetic inputs", 1, 2, (10, 4), width_ratios=[1, 2]
    )
    accuracies = np.stack([results["direct"], results["expanded"]])
    left.plot(["mossy fibres", "granule cells"], accuracies, "o-", color=plot.BLUE, alpha=0.5)
    left.set(
        title=f"{s.patterns} random patterns",
        xlabel="read from",
        ylabel="share right",
        ylim=(0.5, 1.02),
    )
    right.plot(TIME, TEACHING, color=plot.GREY, linewidth=3)[0].set_label("climbing fibre")
    labels = [f"Purkinje cell taught at {delay:g} s" for delay in DELAYS]
    right.plot(TIME, results["response"][0], label=labels)
    right.set(title=f"After {s.trials} trials: seed 0", xlabel="time from the tone (s)")
    right.set(ylabel="response (a.u.)")
    legend(right)
    return {"cerebellum": made}


EXPERIMENT = Experiment(
    "The granule layer makes patterns separable, and the climbing fibre teaches a timed response",
    Settings(),
    quick={"granules": 300, "patterns": 100, "passes": 10, "trials": 10},
    seeds=8,
    source="ours, after Guenther's survey",
    member=member,
    dims={"response": ["time", "delay"], "peak": "delay"},
    coords=lambda _: {"time": TIME, "delay": DELAYS},
    claims=claims,
    figures=figures,
)
