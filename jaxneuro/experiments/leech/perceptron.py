"""Receptive fields: of a perceptron (the article's Figs 1 and 2), and of the leech (Fig. 6)."""

from typing import Any

import numpy as np
import xarray as xr
from jax.nn.initializers import normal
from jaxtyping import PRNGKeyArray
from matplotlib.figure import Figure

from ... import plot
from ...analysis.probes import ReceptiveField, receptive_field
from ...io.runs import Claim
from ...models.circuits.circuit import GradedCircuit
from ...models.circuits.synapses import Chemical
from ..experiment import Experiment
from ..verdicts import highest
from . import bending, physiology, reflex
from .hypothetical import diagonality, perceptrons, saturating_field, units_figure
from .reflex import CURRENT, GOOD_FIT, Settings

LEVELS = np.linspace(0, 1, 9)
STRONG = 8
"""Times the fitted stimulus."""


def direct(key: PRNGKeyArray, s: Settings) -> GradedCircuit:
    """With no interneurons."""
    synapses = Chemical("P", "motor", normal(0.03), (s.fast_tau, s.slow_tau))
    return reflex.ganglion({}, s, synapses, *reflex.feedback(s), key=key)


def currents(intensity: float) -> dict[str, np.ndarray]:
    return dict.fromkeys(["PD_L", "PV_L"], intensity * CURRENT * LEVELS)


def member(key: PRNGKeyArray, s: Settings) -> dict[str, Any]:
    results = reflex.trained(reflex.circuit(key, s), s)
    for name, intensity in {"field": 1, "strong_field": STRONG}.items():
        field = receptive_field(
            results["model"], currents(intensity), "motor", **physiology.timing(s)
        )
        results |= {name: field.peaks, f"{name}_planarity": field.planarity()}
    return results | {"direct_error": reflex.trained(direct(key, s), s)["error"]}


def claims(results: xr.Dataset, s: Settings) -> list[Claim]:
    ridge, uncrossed, linear = perceptrons().values()
    single_unit = 2.5 - np.add.outer(*linear.currents.values())
    de = results["field"].sel(motor="DE_L").values
    excess = np.median(de[:, -1, -1] / (de[:, -1, 0] + de[:, 0, -1]) - 1)
    along = (whole := saturating_field(100)).peaks[:, 0]
    near, planarity = saturating_field(2).planarity(), results["field_planarity"].min()
    return [
        Claim(
            "Fig. 2A: sigmoid hidden units give a diagonal ridge that no plane follows (planarity)",
            ridge.planarity(),
            ridge.planarity() < 0.5 and diagonality(ridge) > 0.99,
        ),
        Claim(
            "Fig. 2B: without crossed connections the field is not diagonal (the share of its "
            "variance that X1 + X2 explains)",
            diagonality(uncrossed),
            diagonality(uncrossed) < 0.5,
        ),
        Claim(
            "Fig. 2C: with linear units it is the plane of the single unit 2.5 - X1 - X2 (the "
            "largest difference)",
            gap := np.abs(linear.peaks - single_unit).max(),
            gap < 1e-5,
        ),
        bending.fitted(results),
        Claim(
            "Fig. 6B: up to the fitted intensity every motor cell's field is nearly planar, above "
            "0.9, as the synthetic targets are at its corners (the least planarity)",
            planarity,
            planarity > 0.9,
        ),
        Claim(
            "Fig. 6B: DE's response to the pair lies just above the sum of the single ones, by 0 "
            "to 20% (the median excess)",
            excess,
            0 < excess < 0.2,
        ),
        Claim(
            "So direct connections from P cells fit the synthetic targets too, to under 3% (the "
            "worst seed)",
            worst := highest(results, "direct_error"),
            worst < GOOD_FIT,
        ),
        Claim(
            f"At {STRONG} times the intensity, saturation bends the fields below 0.9 (the median "
            "planarity)",
            strong := results["strong_field_planarity"].median(),
            strong < 0.9,
        ),
        Claim(
            "Fig. 6C: interneurons that saturate at different voltages confine the response to "
            "weak stimuli (the response to the strongest, over the peak)",
            left := along[-1] / along.max(),
            abs(left) < 0.05,
        ),
        Claim(
            f"Fig. 6D: two such sets give a ridge and a trough, though the field is planar near "
            f"the origin ({near:.3f}) (the planarity of the whole)",
            whole.planarity(),
            whole.planarity() < 0.5 and near > 0.99,
        ),
    ]


def figures(results: xr.Dataset, s: Settings) -> dict[str, Figure]:
    def surfaces(title: str, fields: dict[str, ReceptiveField], *labels: str) -> Figure:
        size, solid = (4.3 * len(fields), 4.5), {"projection": "3d"}
        figure, panels = plot.figure(title, 1, len(fields), size, subplot_kw=solid)
        for axes, (name, field) in zip(panels, fields.items()):
            plot.surface(axes, field, *labels).set_title(
                f"{name}\nplanarity {field.planarity():.2f}"
            )
        return figure

    de = results.isel(seed=0).sel(motor="DE_L")
    fitted = {
        "6B: up to the fitted intensity": ReceptiveField(currents(1), de["field"].data),
        f"{STRONG} times as strong": ReceptiveField(currents(STRONG), de["strong_field"].data),
    }
    hypothetical = {"6D": saturating_field(100), "6D, near the origin": saturating_field(2)}
    return {
        "units": units_figure(),
        "perceptron": surfaces(
            "A perceptron's receptive field", perceptrons(), "output (a.u.)", "a.u."
        ),
        "leech": surfaces("DE_L in a circuit fitted to synthetic targets, seed 0", fitted),
        "saturating": surfaces(
            "DE in a hypothetical circuit", hypothetical, "steady response (mV)"
        ),
    }


EXPERIMENT = Experiment(
    "The leech's circuit acts as a linear perceptron until it saturates (synthetic targets)",
    Settings(),
    reflex.QUICK | {"pairs": 2},
    seeds=4,
    source="Lockery & Sejnowski (1993), Figs 1, 2 and 6",
    member=member,
    dims=dict.fromkeys(["field", "strong_field"], ("motor", "PD_L", "PV_L"))
    | dict.fromkeys(["field_planarity", "strong_field_planarity"], "motor"),
    coords=lambda _: {"motor": reflex.MOTOR, "PD_L": LEVELS, "PV_L": LEVELS},
    claims=claims,
    figures=figures,
)
