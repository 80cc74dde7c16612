"""Where could habituation lie? Refit to a weakened reflex, one class of synapse at a time."""

import dataclasses
from typing import Any

import jax.numpy as jnp
import numpy as np
import xarray as xr
from jax import vmap
from jaxtyping import PRNGKeyArray
from matplotlib.figure import Figure

from ... import plot
from ...analysis.ensemble import Ensemble
from ...io.runs import Claim
from ...models.circuits.circuit import GradedCircuit
from ...models.circuits.synapses import Chemical
from ...models.circuits.wiring import connection_weights
from ...plot.panels import criterion_line
from ..experiment import Experiment
from ..verdicts import highest, lowest
from . import bending, reflex
from .reflex import GOOD_FIT

SITES = {
    "fast inputs": {"fast"},
    "slow inputs": {"slow"},
    "all inputs": {"fast", "slow"},
    "outputs": {"outputs"},
    "motor synapses": {"motor"},
    "motor junctions": {"junctions"},
}


@dataclasses.dataclass(frozen=True)
class Settings(reflex.Settings):
    remaining: float = 0.5  # of the reflex, after habituation


def plastic(model: GradedCircuit, s: Settings, free: set[str]) -> GradedCircuit:
    """The trained circuit, in which only these classes of synapse can change."""
    if s.fast_tau >= s.slow_tau:
        raise ValueError("fast_tau must be shorter than slow_tau.")
    fast, slow = model.weights()
    sensory, inter, motor = map(model.index, ("P", "inter", "motor"))
    inputs, outputs = np.ix_(sensory, inter), np.ix_(inter, motor)
    return reflex.ganglion(
        {"inter": model.names("inter")},
        s,
        Chemical("P", "inter", fast[inputs], s.fast_tau, sign=1, fixed="fast" not in free),
        Chemical("P", "inter", slow[inputs], s.slow_tau, sign=1, fixed="slow" not in free),
        Chemical("inter", "motor", fast[outputs], s.fast_tau, fixed="outputs" not in free),
        *reflex.feedback(s, fixed=("motor" not in free, "junctions" not in free)),
    )


def member(key: PRNGKeyArray, s: Settings) -> dict[str, Any]:
    results = reflex.trained(reflex.circuit(key, s), s)
    target = s.remaining * reflex.responses(results["model"], s)

    def refit(start: GradedCircuit) -> dict[str, Any]:
        after = reflex.trained(start, s, target)
        old, new = (jnp.abs(connection_weights(x)) for x in (start, after["model"]))
        change = jnp.abs(new - old)
        weakening = jnp.sum(change * (new < old)) / jnp.maximum(change.sum(), 1e-30)
        return {"habituated_error": after["error"], "weakening": weakening}

    starts = Ensemble.of(plastic(results["model"], s, free) for free in SITES.values())
    return results | vmap(refit)(starts.stacked)


def claims(results: xr.Dataset, s: Settings) -> list[Claim]:
    def suffices(site: str) -> Claim:
        worst = highest(results.sel(site=site), "habituated_error")
        return Claim(
            f"Changing {site} alone can cut the reflex to {s.remaining:.0%}, to within 3% (the "
            "worst seed's error)",
            worst,
            worst < GOOD_FIT,
        )

    others = results["habituated_error"].drop_sel(site=["all inputs", "outputs"])
    return [
        bending.fitted(results),
        *map(suffices, ["all inputs", "outputs"]),
        Claim(
            "The fast or the slow inputs alone cannot, nor can the motor cells' synapses or "
            "junctions (the least error)",
            least := lowest(results, others),
            least > GOOD_FIT,
        ),
    ]


def figures(results: xr.Dataset, s: Settings) -> dict[str, Figure]:
    def by_site(title: str, name: str, label: str) -> tuple[Figure, Any]:
        figure, axes = plot.figure(f"{title} (synthetic targets)")
        axes.plot(list(SITES), results[name].values.T, "o", color=plot.BLUE, alpha=0.6)
        axes.set(xlabel="what may change", ylabel=label)
        return figure, axes

    title = f"Refitting to {s.remaining:.0%} of the reflex, for each seed"
    errors, axes = by_site(title, "habituated_error", "RMS error / peak")
    criterion_line(axes, GOOD_FIT)
    axes.set(yscale="log")
    changes, axes = by_site("How the synapses change", "weakening", "share of change that weakens")
    axes.set(ylim=(-0.05, 1.05))
    return {"sites": errors, "changes": changes}


EXPERIMENT = Experiment(
    "Refits to a weakened reflex show where habituation could lie (synthetic targets)",
    Settings(),
    reflex.QUICK | {"pairs": 2},
    seeds=4,
    source="ours, after Lockery & Sejnowski (1993)",
    member=member,
    dims={"habituated_error": "site", "weakening": "site"},
    coords=lambda _: {"site": list(SITES)},
    claims=claims,
    figures=figures,
)
