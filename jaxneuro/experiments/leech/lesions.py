"""Taking out interneurons. The article reports small but detectable losses in the animal."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr
from jaxtyping import Array, Bool, Float, PRNGKeyArray
from matplotlib.figure import Figure

from ... import plot
from ...analysis.lesions import ablate
from ...io.runs import Claim
from ...models.circuits.circuit import GradedCircuit
from ...plot.panels import legend
from ..experiment import Experiment
from ..verdicts import highest
from . import bending, reflex
from .reflex import Settings


def losses(
    model: GradedCircuit, s: Settings, removed: Bool[Any, "lesions inter"]
) -> Float[Array, "2 lesions"]:
    """The share of the response that each lesion takes away: over all bends, and at most of one."""
    intact = reflex.responses(model, s)

    def loss(removed: Array) -> Array:
        cells = jnp.zeros(len(model.cells), bool).at[model.index("inter")].set(removed)
        lost = jnp.sum((intact - reflex.responses(ablate(model, cells), s)) * intact, (1, 2))
        whole = jnp.sum(intact**2, (1, 2))
        return jnp.stack([lost.sum() / whole.sum(), jnp.max(lost / whole)])

    return jax.lax.map(loss, jnp.asarray(removed)).T


def member(key: PRNGKeyArray, s: Settings) -> dict[str, Any]:
    count, small = 2 * s.pairs, dataclasses.replace(s, pairs=2)
    results, minimal = (reflex.trained(reflex.circuit(key, x), x) for x in (s, small))
    order = jax.random.permutation(jax.random.fold_in(key, 0), count)
    lesions = jnp.vstack([np.eye(count, dtype=bool), order < np.arange(count + 1)[:, None]])
    overall, most = losses(results["model"], s, lesions)
    return results | {
        "loss": overall[:count],
        "greatest_loss": most[:count],
        "mounting_loss": overall[count:],
        "minimal_loss": losses(minimal["model"], s, np.eye(4, dtype=bool))[1],
    }


def claims(results: xr.Dataset, s: Settings) -> list[Claim]:
    greatest = results["greatest_loss"]
    return [
        bending.fitted(results),
        Claim(
            "Taking out one interneuron is slight: no bend loses a third (the greatest loss)",
            worst := highest(results, "greatest_loss"),
            worst < 1 / 3,
        ),
        Claim(
            "It is measurable: for most interneurons, some bend loses over 2% (their share)",
            share := (greatest > 0.02).mean(),
            share > 0.5,
        ),
        Claim(
            "Many interneurons guard against loss, as the article suggests: with four, the loss is "
            f"greater than the median of {greatest.median().item():.3f} with {2 * s.pairs} "
            "(its median)",
            few := results["minimal_loss"].median(),
            few > greatest.median(),
        ),
    ]


def figures(results: xr.Dataset, s: Settings) -> dict[str, Figure]:
    single, axes = plot.figure("Taking out one interneuron (synthetic targets)", size=(7, 4))
    groups = {2 * s.pairs: ("greatest_loss", plot.BLUE), "only 4": ("minimal_loss", plot.ORANGE)}
    for count, (name, colour) in groups.items():
        axes.ecdf(100 * results[name].fillna(0).values.ravel(), color=colour, label=f"of {count}")
    axes.set(xlabel="loss of the bend that suffers most (%)", ylabel="share of interneurons below")
    legend(axes)
    mounting, axes = plot.figure("Taking out interneurons in random order (synthetic targets)")
    axes.plot(100 * (1 - results["mounting_loss"].values.T), color=plot.BLUE, linewidth=0.8)
    axes.set(xlabel="interneurons taken out", ylabel="response that is left (%), for each seed")
    return {"single": single, "mounting": mounting}


EXPERIMENT = Experiment(
    "Lesions of the leech's interneurons weaken its bends a little at a time (synthetic targets)",
    Settings(),
    reflex.QUICK | {"pairs": 2},
    seeds=8,
    source="ours, after Lockery & Sejnowski (1993)",
    member=member,
    dims={
        "loss": "inter",
        "greatest_loss": "inter",
        "mounting_loss": "removed",
        "minimal_loss": "minimal_inter",
    },
    coords=lambda s: {"inter": reflex.interneurons(s.pairs)},
    claims=claims,
    figures=figures,
)
