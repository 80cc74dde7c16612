"""Hebb's rule, Oja's and that of Bienenstock, Cooper & Munro, on synthetic samples."""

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
from ...core.matrices import eigh
from ...io.runs import Claim
from ...models.classics.units import LinearUnits
from ...plot.panels import legend
from ...training.hebbian import BCM, Hebb, Oja
from ...training.learn import learn
from ..experiment import Experiment
from ..verdicts import Verdicts

PATTERNS = 0.8 * np.eye(4) + 0.1
"""Four overlapping patterns for BCM."""


@dataclasses.dataclass(frozen=True)
class Settings:
    inputs: int = 10
    samples: int = 5000
    passes: int = 4
    presentations: int = 160_000


def alignment(a: Float[Array, "inputs *units"], b: Float[Array, "inputs *units"]) -> Array:
    """The size of the cosine between the columns of two arrays."""
    return jnp.abs((a * b).sum(0)) / jnp.linalg.norm(a, axis=0) / jnp.linalg.norm(b, axis=0)


def components(key: PRNGKeyArray, s: Settings) -> dict[str, Any]:
    keys = jax.random.split(key, 3)
    square = jax.random.normal(keys[0], (s.inputs, s.inputs))
    mixing = 0.7 ** np.arange(s.inputs)[:, None] * eigh(square + square.T)[1].T
    samples = jax.random.normal(keys[1], (s.samples, s.inputs)) @ mixing
    values, vectors = eigh(samples.T @ samples / s.samples)
    start, passes = LinearUnits(s.inputs, 2, key=keys[2]), s.passes
    hebb = learn(
        start, Hebb(20 / (passes * s.samples)), drive=samples, repeats=passes
    ).model.readout
    oja = learn(start, Oja(2e-3), drive=samples, repeats=passes).model
    return {
        "model": oja,
        "hebb_alignment": alignment(hebb[:, 0], vectors[:, -1]),
        "hebb_norm": jnp.linalg.norm(hebb[:, 0]),
        "oja_alignment": alignment(oja.readout, vectors[:, :-3:-1]),
        "oja_norm": jnp.linalg.norm(oja.readout, axis=0),
        "variance_ratio": jnp.mean(oja.predict(samples)[:, 0] ** 2) / values[-1],
        "cloud": samples[:500] @ vectors[:, :-3:-1],
        "arrows": oja.readout.T @ vectors[:, :-3:-1],
    }


def member(key: PRNGKeyArray, s: Settings) -> dict[str, Any]:
    keys = jax.random.split(key, 3)
    weights = jax.random.uniform(keys[0], (4, 1), minval=0.3, maxval=0.7)
    start = eqx.tree_at(lambda units: units.readout, LinearUnits(4), weights)
    passes = -(-s.presentations // 400)
    samples = np.tile(PATTERNS, (100, 1))
    result = learn(start, BCM(5e-4, 100.0), drive=samples, repeats=passes, key=keys[1])
    responses = result.ys.reshape(passes, -1, 4).mean(1)
    return components(keys[2], s) | {
        "responses": responses,
        "selectivity_error": jnp.abs(jnp.sort(responses[-1]) - jnp.array([0, 0, 0, 4])).max(),
    }


def claims(results: xr.Dataset, s: Settings) -> list[Claim]:
    v = Verdicts(results)
    return [
        v.at_least("Hebb's weights turn to the first component: cosine", "hebb_alignment", 0.99),
        v.at_least("They grow without limit: their length", "hebb_norm", 1000),
        v.at_least("Oja's find the first two components: cosine", "oja_alignment", 0.99),
        v.between("Their length is within 2% of 1", "oja_norm", 0.98, 1.02),
        v.between("The output's variance is the top eigenvalue", "variance_ratio", 0.98, 1.02),
        v.at_most(
            "BCM answers one of 4 patterns with 4, the rest with 0", "selectivity_error", 0.2
        ),
    ]


def figures(results: xr.Dataset, s: Settings) -> dict[str, Figure]:
    one = results.isel(seed=0)
    made, (left, right) = plot.figure("Hebbian rules on synthetic samples: seed 0", 1, 2, (10, 4))
    left.plot(*one["cloud"].T, ".", color=plot.GREY, markersize=3)
    for number, (arrow, colour) in enumerate(zip(one["arrows"].values, (plot.BLUE, plot.ORANGE))):
        left.plot(*np.outer(arrow, [0, 1]), color=colour, linewidth=3, label=f"unit {number + 1}")
    left.set(
        title="Oja's weights",
        xlabel="first component (a.u.)",
        ylabel="second component (a.u.)",
        aspect="equal",
    )
    shown = 400 * np.arange(1, one.sizes["pass"] + 1)
    right.plot(shown, one["responses"], label=[f"pattern {n + 1}" for n in range(4)])
    right.set(title="BCM", xlabel="presentations", ylabel="response (a.u.)", xscale="log")
    legend(left)
    legend(right)
    return {"hebbian": made}


EXPERIMENT = Experiment(
    "Hebb's and Oja's rules find principal components, and BCM becomes selective",
    Settings(),
    quick={"inputs": 4, "samples": 1000, "presentations": 8000},
    seeds=16,
    source="ours, after Guenther's survey",
    member=member,
    dims={"oja_alignment": "unit", "oja_norm": "unit", "responses": ["pass", "pattern"]}
    | {"cloud": ["sample", "component"], "arrows": ["unit", "component"]},
    claims=claims,
    figures=figures,
)
