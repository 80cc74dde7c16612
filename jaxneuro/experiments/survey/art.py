"""Stable categories in ART-1 and Fuzzy ART, and Fuzzy ARTMAP on the circle in the square."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr
from jaxtyping import Array, PRNGKeyArray
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Rectangle

from ... import plot
from ...io.runs import Claim
from ...models.classics.art import ART1, FuzzyART, FuzzyARTMAP
from ...training.competitive import Resonance
from ...training.learn import learn
from ..experiment import Experiment
from ..verdicts import Verdicts

RADIUS = (0.5 / np.pi) ** 0.5
"""The circle covers half of the unit square."""


@dataclasses.dataclass(frozen=True)
class Settings:
    samples: int = 500
    vigilance: float = 0.8
    training: int = 10_000
    """For the ARTMAP, which also learns a tenth and a hundredth of them."""
    capacity: int = 256


def coords(s: Settings) -> dict[str, Any]:
    return {"training": np.maximum(s.training // np.array([100, 10, 1]), 1)}


def binary(key: PRNGKeyArray, s: Settings) -> dict[str, Any]:
    """Six random patterns, each seen many times with 2% of its bits flipped."""
    keys = jax.random.split(key, 3)
    kinds = jax.random.randint(keys[0], (s.samples,), 0, 6)
    flips = jax.random.bernoulli(keys[1], 0.02, (s.samples, 100))
    patterns = jax.random.bernoulli(keys[2], 0.5, (6, 100))[kinds] ^ flips
    labels = learn(ART1(100, 0.7), Resonance(capacity=s.capacity), drive=patterns, repeats=12).ys
    before, last = labels.reshape(12, -1)[-2:]
    members = jnp.zeros((s.capacity, 6)).at[last, kinds].add(1)
    return {"art1_moved": jnp.sum(before != last), "art1_purity": members.max(1).sum() / s.samples}


def fuzzy(key: PRNGKeyArray, s: Settings) -> dict[str, Any]:
    points, rule = jax.random.uniform(key, (s.samples, 2)), Resonance(capacity=s.capacity)
    once = learn(FuzzyART(2, s.vigilance), rule, drive=points).model
    twice = learn(once, rule, drive=points[::-1]).model
    (lower, upper), used = once.boxes(), jnp.arange(s.capacity) < once.count
    return {
        "clusters": once,
        "fuzzy_change": jnp.abs(twice.categories.templates - once.categories.templates).max(),
        "largest_box": jnp.max((upper - lower).sum(1), where=used, initial=0),
    }


def inside(points: Array) -> Array:
    return jnp.linalg.norm(points - 0.5, axis=1) < RADIUS


def member(key: PRNGKeyArray, s: Settings) -> dict[str, Any]:
    keys = jax.random.split(key, 4)
    points, test = (jax.random.uniform(k, (n, 2)) for k, n in zip(keys, (s.training, 2000)))

    def taught(size: Array) -> tuple[Array, FuzzyARTMAP]:
        rule, mask = Resonance(capacity=s.capacity), jnp.arange(s.training) < size
        artmap = learn(FuzzyARTMAP(2), rule, inside(points), points, mask=mask).model
        return jnp.mean(artmap.predict(test) == inside(test)), artmap

    accuracies, artmaps = jax.lax.map(taught, coords(s)["training"])
    model = jax.tree.map(lambda array: array[-1], artmaps)
    results = {"model": model, "accuracy": accuracies, "boxes": artmaps.count}
    return results | binary(keys[2], s) | fuzzy(keys[3], s)


def claims(results: xr.Dataset, s: Settings) -> list[Claim]:
    v, accuracy, bound = Verdicts(results), results["accuracy"], 2 * (1 - s.vigilance)
    final = accuracy[:, -1]
    return [
        v.at_most("ART-1 settles: patterns that move in the twelfth pass", "art1_moved", 0),
        v.at_least("Each of its categories holds one kind of pattern: purity", "art1_purity", 0.99),
        v.at_most("Fuzzy ART learns in one pass: a second changes a weight by", "fuzzy_change", 0),
        v.at_most(f"No box's sides add up to more than {bound:.2g}", "largest_box", bound + 1e-6),
        v.at_least("ARTMAP gets 95% of the circle in the square, on average", final.mean(), 0.95),
        v.at_least("It does so in every seed", final, 0.95),
        v.at_least(
            "Each tenfold of samples helps, on average", accuracy.mean("seed").diff("training"), 0
        ),
    ]


def _boxes(panel: Any, model: Any, title: str) -> None:
    lower, upper = (np.asarray(x)[: int(model.count)] for x in model.boxes())
    for corner, sides, label in zip(lower, upper - lower, np.asarray(model.categories.labels)):
        panel.add_patch(
            Rectangle(corner, *sides, fill=False, color=(plot.BLUE, plot.ORANGE)[label])
        )
    panel.set(title=f"{title}: seed 0, {len(lower)} boxes", aspect="equal")
    panel.set(
        xlim=(-0.02, 1.02),
        ylim=(-0.02, 1.02),
        xlabel="first input (a.u.)",
        ylabel="second input (a.u.)",
    )


def figures(results: xr.Dataset, s: Settings) -> dict[str, Figure]:
    made, panels = plot.figure(
        "Adaptive resonance on synthetic points; orange boxes answer 'inside'", 1, 3, (12, 4.2)
    )
    _boxes(panels[0], results["clusters"][0].item(), "Fuzzy ART")
    panels[1].add_patch(Circle((0.5, 0.5), RADIUS, color=plot.GREY, alpha=0.3))
    _boxes(panels[1], results["model"][0].item(), "ARTMAP")
    panels[2].semilogx(results["training"], results["accuracy"].T, "o-", color=plot.BLUE, alpha=0.5)
    panels[2].set(title="The circle in the square", xlabel="samples", ylabel="test accuracy")
    return {"categories": made}


EXPERIMENT = Experiment(
    "Adaptive resonance forms stable categories, and ARTMAP learns the circle in the square",
    Settings(),
    quick={"samples": 60, "training": 500, "capacity": 64},
    seeds=8,
    source="ours, after Guenther's survey",
    member=member,
    dims={"accuracy": "training", "boxes": "training"},
    coords=coords,
    claims=claims,
    figures=figures,
)
