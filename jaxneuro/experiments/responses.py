"""`jaxneuro fit` and `jaxneuro predict`, for a wiring table and measured responses."""

import os
from pathlib import Path

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from .. import plot
from ..core.checks import require_count
from ..io.formats import read_pairs, read_responses
from ..io.runs import Claim, Outcome, Run, complete_run, fingerprint
from ..io.tables import write_table
from ..io.wiring import read_wiring
from ..training.checkpoints import Checkpoint
from ..training.responses import response_fitter
from ..training.sweep import sweep

SEEDS = 5


def fit_responses(
    wiring: str | os.PathLike,
    responses: str | os.PathLike,
    *,
    out: str | os.PathLike,
    seeds: int = SEEDS,
    checkpoint_every: float = Checkpoint.every,
) -> Run:
    """Fit an ensemble of circuits with this wiring to these responses, and write its folder."""
    require_count("seeds", seeds)
    anatomy = read_wiring(wiring)
    measured = read_responses(responses, anatomy.cells)
    member = response_fitter(anatomy, measured)

    def work(checkpoint: Checkpoint) -> Outcome:
        dims = {"weight": "connection", "held_out": "pair", "validation_prediction": "pair"}
        results = sweep(member, seeds, dims=dims, checkpoint=checkpoint)
        if not results["ok"].any():
            raise ValueError("Every member of the fit diverged. Check the scale of the weights.")
        rows = {
            "pre": anatomy.pre,
            "post": anatomy.post,
            "electrical": anatomy.electrical,
            "anatomy": anatomy.weight,
        }
        results = results.assign_coords(
            {name: ("pair", column) for name, column in vars(measured).items()}
            | {name: ("connection", column) for name, column in rows.items()}
        )
        results["validation_prediction"] = results["validation_prediction"].where(
            results["held_out"]
        )
        results = results.drop_vars("held_out")
        sound = results.sel(seed=results["ok"])
        return Outcome(results, _claims(sound), _figures(sound))

    tables = {"wiring": anatomy, "responses": measured}
    settings = {name: fingerprint(vars(table)) for name, table in tables.items()}
    about = f"Circuits with the wiring of {Path(wiring).name}, fitted to {Path(responses).name}"
    return complete_run(out, "fit", about, settings | {"seeds": seeds}, work, checkpoint_every)


def predict_responses(
    folder: str | os.PathLike, pairs: str | os.PathLike, *, out: str | os.PathLike
) -> None:
    """Write each pair with the ensemble's mean, `prediction`, and its SD, `spread`."""
    run = Run(Path(folder))
    run.require("fit", "worm-atlas", wanted="responses", outputs=[out])
    seeds = [member["seed"] for member in run.summary["members"] if member["ok"]]
    circuit = run.model(seeds[0]).circuit
    stimulated, recorded = read_pairs(pairs, circuit.cells)
    where = circuit.index(recorded), circuit.index(stimulated)
    each = np.array([np.asarray(run.model(seed).predict())[where] for seed in seeds])
    write_table(
        out,
        {
            "stimulated": stimulated,
            "recorded": recorded,
            "prediction": each.mean(0),
            "spread": each.std(0),
        },
    )


def _claims(results: xr.Dataset) -> list[Claim]:
    anatomy = results["validation_anatomy"].mean().item()
    scores = {
        "The fit": "validation",
        "The fitted circuit, without the remainder,": "validation_circuit",
    }
    return [
        Claim(
            f"{subject} predicts held-out responses "
            f"better than the anatomy's {anatomy:.3f} (validation correlation)",
            score := results[name].mean(),
            score > max(anatomy, 0),
        )
        for subject, name in scores.items()
    ]


def _figures(results: xr.Dataset) -> dict[str, Figure]:
    validation, (left, right) = plot.figure(
        "Predictions of responses that a member had not seen", 1, 2, (10, 4.5)
    )
    predicted = results["validation_prediction"].mean("seed")
    area = 6 * results["trials"] / results["trials"].mean()
    left.scatter(predicted, results["response"], s=area, color=plot.BLUE, alpha=0.25, linewidths=0)
    left.axline((0, 0), slope=1, color=plot.GREY, linewidth=1)
    low, high = results["response"].quantile([0.001, 0.999]).values
    left.set(
        xlabel="predicted (the table's units)",
        ylabel="measured (same units; area is trials)",
        ylim=(low - 0.1 * (high - low), high + 0.1 * (high - low)),
    )
    names = {
        "validation_anatomy": "anatomy",
        "validation_circuit": "fitted\ncircuit",
        "validation": "with\nremainder",
        "validation_best_measured": "same, on the\nbest measured",
    }
    right.plot(
        list(names.values()),
        [results[name] for name in names],
        "o-",
        color=plot.BLUE,
        linewidth=0.5,
    )
    right.axhline(0, color=plot.GREY, linewidth=1)
    right.set(ylabel="validation correlation, for each seed")
    weights, panels = plot.figure(
        "Fitted weights against the anatomy, mean over seeds", 1, 2, (10, 4.5)
    )
    for panel, kind, rows in zip(
        panels, ("chemical", "electrical"), (~results["electrical"], results["electrical"])
    ):
        panel.plot(
            results["anatomy"][rows],
            results["weight"].mean("seed")[rows],
            ".",
            color=plot.BLUE,
            alpha=0.3,
        )
        panel.axline((0, 0), slope=1, color=plot.GREY, linewidth=1)
        panel.set(
            title=kind,
            xlabel="anatomical weight (wiring's units)",
            ylabel="fitted weight (same units)",
        )
    return {"validation": validation, "weights": weights}
