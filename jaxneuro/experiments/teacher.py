"""A test of the ensemble analysis on synthetic circuits whose weights are known.

Each seed draws a teacher, and fits an ensemble to its noisy responses. By design the data say
nothing of U, which is never stimulated, or of D, which is never recorded. T1 and T2 are only
stimulated together, so only the sums of their weights show. H1 and H2 are hidden and alike.
"""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import xarray as xr
from jax.nn.initializers import normal, uniform
from jaxtyping import Array, Bool, Float, PRNGKeyArray
from matplotlib.figure import Figure

from .. import plot
from ..analysis.ensemble import Ensemble
from ..analysis.probes import pulse_responses
from ..analysis.solutions import Solutions, compare, disagreement
from ..io.runs import Claim
from ..models.circuits.circuit import GradedCircuit
from ..models.circuits.synapses import Chemical, Electrical
from ..models.circuits.wiring import Wiring
from ..models.transfer import Logistic
from ..plot.panels import legend
from ..training.fit import fit, squared_error
from .experiment import Experiment


@dataclasses.dataclass(frozen=True)
class Settings:
    members: int = 16
    random_choices: int = 3
    noise: float = 0.05  # mV
    steps: int = 600


CELLS = {"S": ["S1", "S2"], "other": ["T1", "T2", "U"], "H": ["H1", "H2"], "M": ["M1", "M2", "M3"]}
RECORDED, NAMED = ["M1", "M2", "M3", "D"], ["S", "other", "M", "D"]
GIVEN = [{"S1": 8}, {"S2": 8}, {"S1": 25}, {"S2": 25}, {"S": 25}, {"T1": 15, "T2": 15}]
OFFERED = [{cell: 15} for cell in (*CELLS["S"], *CELLS["other"])]
TIMING = {"width": 0.15, "duration": 0.3, "dt": 0.01}


def circuit(key: PRNGKeyArray) -> GradedCircuit:
    return GradedCircuit(
        CELLS | {"unrecorded": ["D"]},
        Chemical("S", "H", uniform(30), sign=1),
        Chemical(["H", "other"], "M", normal(8)),
        Chemical("S", "D", normal(8)),
        Electrical("M1", "M2", uniform(1)),
        transfer=Logistic(10.0, 4.0),
        key=key,
    )


def responses(
    model: Any, stimuli: list[dict[str, Any]]
) -> Float[Array, "*members stimuli samples recorded"]:
    return pulse_responses(model, stimuli, RECORDED, samples=30, **TIMING)


def member(key: PRNGKeyArray, s: Settings) -> dict[str, Any]:
    teacher_key, start_key, noise_key, test_key, choice_key = jax.random.split(key, 5)
    teacher = circuit(teacher_key)
    starts = jax.vmap(circuit)(jax.random.split(start_key, s.members))
    truth = responses(teacher, GIVEN + OFFERED)
    measured = truth + s.noise * jax.random.normal(noise_key, truth.shape)
    seen = np.zeros((len(truth), len(RECORDED)), bool)
    seen[: len(GIVEN), :3] = True
    mixtures = jax.random.uniform(test_key, (16, 5), maxval=20)
    unseen = [{"S": row[:2], "other": row[2:]} for row in mixtures]

    def fitted(start: GradedCircuit, seen: Bool[Any, "stimuli recorded"], steps: int) -> Any:
        def loss(model: GradedCircuit) -> Array:
            target = jnp.where(seen[:, None], measured, jnp.nan)
            return jnp.log(squared_error(responses(model, GIVEN + OFFERED), target))

        return fit(start, loss, steps=steps, learning_rate=optax.cosine_decay_schedule(0.7, steps))

    def held_out(models: GradedCircuit) -> Array:
        each = jax.vmap(lambda model: responses(model, unseen))(models)
        return jnp.sqrt(jnp.mean((each - responses(teacher, unseen)) ** 2))

    def after(choice: Array) -> Array:
        more = jnp.asarray(seen).ravel().at[seen[: len(GIVEN)].size + choice].set(True)
        refit = jax.vmap(lambda start: fitted(start, more.reshape(seen.shape), s.steps // 3))
        return held_out(refit(first.model).model)

    first = jax.vmap(lambda start: fitted(start, seen, s.steps))(starts)
    suggested = disagreement(Ensemble(first.model), OFFERED, RECORDED, **TIMING).argmax()
    # Only where there is a response to be seen, so that chance is a fair rival.
    responsive = jnp.abs(truth[len(GIVEN) :]).max(1).ravel() > 0
    random = jax.random.choice(
        choice_key, responsive.size, (s.random_choices,), p=responsive / responsive.sum()
    )
    errors = jax.lax.map(after, jnp.append(suggested, random))
    return {
        "model": teacher,
        "starts": Ensemble(starts),
        "fitted": Ensemble(first.model),
        "misfit": jnp.exp(first.losses[:, -1] / 2),
        "error_before": held_out(first.model),
        "error_suggested": errors[0],
        "error_random": errors[1:].mean(),
    }


def solutions(one: xr.Dataset) -> tuple[Solutions, pd.DataFrame]:
    """Of the members that fit to the noise; and their connections, with the teacher's weights."""
    order = np.argsort(one["misfit"].values)
    kept = order[: max(2, np.sum(one["misfit"].values < 1.1 * one["misfit"].values.min()))]
    together = Ensemble.of([*one["fitted"].item()[kept], one["model"].item()])
    matched = compare(together, one["starts"].item(), known=NAMED)
    students = dataclasses.replace(matched, weights=matched.weights[:-1])
    return students, students.connections().assign(teacher=matched.weights[-1])


def connections(results: xr.Dataset) -> pd.DataFrame:
    table = pd.concat(solutions(results.sel(seed=seed))[1] for seed in results["seed"].values)
    hidden = table["pre"].isin(CELLS["other"]) | (table["post"] == "D")
    return table.assign(identifiable=~hidden, pinned=table["verdict"] == "pinned")


def claims(results: xr.Dataset, s: Settings) -> list[Claim]:
    table: Any = connections(results)
    pinned = table[table["pinned"]]
    miss = np.sqrt(
        ((pinned["mean"] - pinned["teacher"]) ** 2).sum() / (pinned["teacher"] ** 2).sum()
    )
    suggested, random = (
        1 - results[f"error_{x}"] / results["error_before"] for x in ("suggested", "random")
    )
    return [
        Claim(
            "Most weights that the design leaves identifiable are found to be pinned (their share)",
            share := table["pinned"][table["identifiable"]].mean(),
            share > 0.5,
        ),
        Claim(
            "Pinned weights are the teacher's to within 10% (their relative RMS error)",
            miss,
            miss < 0.1,
        ),
        Claim(
            "No weight that the design hides is called pinned (the share that are)",
            false := table["pinned"][~table["identifiable"]].mean(),
            false == 0,
        ),
        Claim(
            "The suggested experiment lowers the held-out error by more than the "
            f"{random.mean().item():.3f} of random ones, and does so for "
            f"{(suggested > random).sum().item()} of {random.size} teachers "
            "(the mean share removed)",
            suggested.mean(),
            results["ok"].all() & (suggested.mean() > random.mean()),
        ),
    ]


def figures(results: xr.Dataset, s: Settings) -> dict[str, Figure]:
    first, table = results.isel(seed=0), connections(results)
    recovery, (left, right) = plot.figure("Ensembles fitted to synthetic teachers", 1, 2, (11, 4.5))
    for label, rows, colour in (
        ("not pinned", ~table["pinned"], plot.ORANGE),
        ("pinned", table["pinned"], plot.BLUE),
    ):
        own, style = table[rows], {"fmt": "o", "markersize": 3, "elinewidth": 0.4}
        left.errorbar(
            own["teacher"], own["mean"], own["spread"], color=colour, label=label, **style
        )
    left.axline((0, 0), slope=1, color=plot.GREY, linewidth=1)
    left.set(
        xlabel="the teacher's weight (nA or µS)", ylabel="the ensemble's mean and SD (nA or µS)"
    )
    legend(left)
    names = {
        "before": "error_before",
        "after a random\nexperiment": "error_random",
        "after the\nsuggested one": "error_suggested",
    }
    right.plot(
        list(names),
        [results[name] for name in names.values()],
        "o-",
        color=plot.BLUE,
        linewidth=0.6,
    )
    right.set(ylabel="held-out RMS error (mV), for each teacher")
    spread, (left, right) = plot.figure(
        "The synthetic teacher of seed 0, and its ensemble", 1, 2, (13, 5), width_ratios=[2, 3]
    )
    plot.wiring(left, Wiring.of(first["model"].item()))
    students, own = solutions(first)
    plot.spread(right, students.weights, own, "nA or µS")
    return {"recovery": recovery, "spread": spread}


EXPERIMENT = Experiment(
    "Ensembles recover what data pin down in a synthetic circuit, and choose the next experiment",
    Settings(),
    quick={"members": 3, "random_choices": 1, "steps": 30},
    seeds=8,
    source="ours",
    member=member,
    dims={"misfit": "member"},
    claims=claims,
    figures=figures,
)
