"""Topographic order and magnification in Kohonen's (1984) map, on synthetic samples."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import xarray as xr
from jaxtyping import Array, PRNGKeyArray
from matplotlib.figure import Figure

from ... import plot
from ...io.runs import Claim
from ...models.classics.maps import SelfOrganisingMap
from ...training.competitive import Kohonen
from ...training.learn import learn
from ..experiment import Experiment
from ..verdicts import Verdicts


@dataclasses.dataclass(frozen=True)
class Settings:
    side: int = 12
    chain: int = 50
    samples: int = 20_000


def organised(samples: Array, shape: Any, key: PRNGKeyArray) -> list[SelfOrganisingMap]:
    start = SelfOrganisingMap.sampled(samples, shape, key=key)
    return [start, learn(start, Kohonen(), drive=samples).model]


def member(key: PRNGKeyArray, s: Settings) -> dict[str, Any]:
    keys = jax.random.split(key, 4)
    even = jax.random.uniform(keys[0], (s.samples, 2))
    # Four samples in five fall in the left half.
    frequent = jax.random.bernoulli(keys[1], 0.8, (s.samples,))
    square = even.at[:, 0].set(even[:, 0] / 2 + 0.5 * ~frequent)
    maps = organised(square, (s.side, s.side), keys[2])
    chain = organised(square[:, 0], s.chain, keys[3])[1].weights[0]
    return {
        "model": maps[1],
        "prototypes": jnp.stack([som.prototypes for som in maps]),
        "topographic_error": jnp.stack([som.errors(square[:2000])[1] for som in maps]),
        "left_share": jnp.mean(maps[1].weights[0] < 0.5),
        "chain": chain,
        "reversals": jnp.minimum(jnp.sum(jnp.diff(chain) < 0), jnp.sum(jnp.diff(chain) > 0)),
    }


def claims(results: xr.Dataset, s: Settings) -> list[Claim]:
    v, error = Verdicts(results), results["topographic_error"].sel(stage="after")
    return [
        v.at_most("A chain on a line becomes monotonic: reversed links", "reversals", 0),
        v.at_most(
            "On a square, the two nearest units touch for 95% of samples: the rest", error, 0.05
        ),
        v.at_least(
            "The half with 80% of the samples gets over 60% of the units", "left_share", 0.6
        ),
    ]


def figures(results: xr.Dataset, s: Settings) -> dict[str, Figure]:
    title = "A self-organising map; 80% of the synthetic samples lie in the shaded half"
    made, panels = plot.figure(title, 1, 3, (12, 4.2))
    for panel, stage in zip(panels, results["stage"].values):
        x, y = results["prototypes"].sel(stage=stage).values[0].T
        panel.plot(x, y, x.T, y.T, color=plot.BLUE, linewidth=0.6, marker=".")
        panel.set(
            title=f"Seed 0 {stage} learning",
            xlabel="first input (a.u.)",
            ylabel="second input (a.u.)",
        )
    panels[2].plot(results["chain"].T, range(s.chain), color=plot.BLUE, linewidth=0.6)
    panels[2].set(title="Chains on a line, every seed", xlabel="input (a.u.)", ylabel="unit")
    for panel in panels:
        panel.axvspan(0, 0.5, color=plot.GREY, alpha=0.2, linewidth=0)
    return {"map": made}


EXPERIMENT = Experiment(
    "A self-organising map becomes ordered, and gives more units to frequent inputs",
    Settings(),
    quick={"side": 5, "chain": 10, "samples": 2000},
    seeds=16,
    source="ours, after Guenther's survey",
    member=member,
    dims={"prototypes": ["stage", "row", "column", "input"], "topographic_error": "stage"}
    | {"chain": "unit"},
    coords=lambda _: {"stage": ["before", "after"]},
    claims=claims,
    figures=figures,
)
