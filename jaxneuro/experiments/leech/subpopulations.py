"""With dorsal bending cells given, what must the unidentified ones be? (The article's Fig. 5D.)"""

import dataclasses
from typing import Any

import numpy as np
import xarray as xr
from jax.nn.initializers import normal
from jaxtyping import PRNGKeyArray
from matplotlib.figure import Figure

from ... import plot
from ...io.runs import Claim
from ...models.circuits.circuit import GradedCircuit
from ...models.circuits.synapses import Chemical
from ...plot.panels import legend
from ..experiment import Experiment
from ..verdicts import highest
from . import bending, physiology, reflex


@dataclasses.dataclass(frozen=True)
class Settings(reflex.Settings):
    pairs: int = 10  # of each kind
    few_pairs: int = 2  # of free cells, in the smaller circuit
    least: float = 0.01  # nA, so that an identified cell's connections cannot fade away


def circuit(key: PRNGKeyArray, s: Settings, free_pairs: int) -> GradedCircuit:
    """The identified cells must excite DE and inhibit VE, as those found in the animal do."""
    identified, free = reflex.interneurons(s.pairs, "a"), reflex.interneurons(free_pairs, "b")
    return reflex.ganglion(
        {"inter": [*identified, *free], "identified": identified, "free": free},
        s,
        reflex.inputs(s),
        Chemical("identified", "DE", normal(0.03), s.fast_tau, sign=1, lower=s.least),
        Chemical("identified", "VE", normal(0.03), s.fast_tau, sign=-1, upper=-s.least),
        Chemical("identified", ["DI", "VI"], normal(0.03), s.fast_tau),
        Chemical("free", "motor", normal(0.03), s.fast_tau),
        *reflex.feedback(s),
        key=key,
    )


def member(key: PRNGKeyArray, s: Settings) -> dict[str, Any]:
    many, few = (reflex.trained(circuit(key, s, pairs), s) for pairs in (s.pairs, s.few_pairs))
    measured = physiology.potentials(many["model"], s) | physiology.potentials(
        few["model"], s, "few_"
    )
    return many | measured | {"few_error": few["error"]}


def claims(results: xr.Dataset, s: Settings) -> list[Claim]:
    def ventral(name: str) -> Any:
        outputs = results[name].values[:, s.pairs :]
        return np.mean((outputs[..., 4:6].sum(-1) > 0) & (outputs[..., :2].sum(-1) < 0))

    return [
        bending.fitted(results),
        Claim(
            "Most free interneurons become ventral bending cells, which on balance excite VE and "
            "inhibit DE (their share)",
            many := ventral("outputs"),
            many > 0.5,
        ),
        Claim(
            f"With only {2 * s.few_pairs} free interneurons, all of them do (their share; the "
            f"worst error is then {highest(results, 'few_error'):.3f})",
            few := ventral("few_outputs"),
            few == 1,
        ),
    ]


def figures(results: xr.Dataset, s: Settings) -> dict[str, Figure]:
    title = f"Identified (a) and free (b) interneurons, seed 0, synthetic targets\n{physiology.KEY}"
    boxes, rows = plot.figure(title, 2, 10, (11, 6.5))
    for panels, (kind, first) in zip(rows, {"a": 0, "b": s.pairs}.items()):
        cells = {f"{kind}{i + 1}": first + i for i in range(s.pairs)}
        physiology.diagrams(panels, results.isel(seed=0), cells)
    directions, axes = plot.figure(
        "The bend that each interneuron's outputs are most like (synthetic targets)"
    )
    many, few = (physiology.direction(results[name]) for name in ("outputs", "few_outputs"))
    groups = {
        "identified": many[:, : s.pairs],
        "free": many[:, s.pairs :],
        f"free, when there are {2 * s.few_pairs}": few[:, s.pairs :],
    }
    colours, bins = [plot.GREY, plot.BLUE, plot.ORANGE], np.linspace(0, 180, 13)
    axes.hist([x.ravel() for x in groups.values()], bins, label=list(groups), color=colours)
    axes.set_xticks([0, 90, 180], ["dorsal, 0°", "lateral, 90°", "ventral, 180°"])
    axes.set(xlabel="bend", ylabel="interneurons")
    axes.locator_params(axis="y", integer=True)
    legend(axes)
    return {"connections": boxes, "directions": directions}


EXPERIMENT = Experiment(
    "Given the leech's dorsal bending cells, the fit guesses at the rest (synthetic targets)",
    Settings(),
    reflex.QUICK | {"pairs": 2},
    seeds=8,
    source="Lockery & Sejnowski (1993), Fig. 5D",
    member=member,
    dims=physiology.dims("", "few_"),
    coords=physiology.coords,
    claims=claims,
    figures=figures,
)
