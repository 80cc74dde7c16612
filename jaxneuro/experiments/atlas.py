"""The worm's connectome as a predictor of its measured responses (Randi et al. 2023)."""

import dataclasses
from typing import Any

import equinox as eqx
import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from .. import plot
from ..core.names import find_cells
from ..io.atlas import find_atlas, read_atlas
from ..io.connectomes import among, connectome
from ..io.formats import read_responses
from ..io.runs import Claim, Outcome, fingerprint
from ..models.circuits.responses import ResponseModel, Responses
from ..models.circuits.wiring import Wiring
from ..training.checkpoints import Checkpoint
from ..training.controls import shuffled, split
from ..training.progress import progress_bar, show
from ..training.responses import response_fitter, tamed
from ..training.sweep import sweep
from .experiment import AbstractExperiment, Work

_SCORES = {
    "correlation_circuit": "The circuit alone",
    "correlation": "The whole prediction",
    "correlation_best_measured": "The whole prediction of the best measured pairs",
}


@dataclasses.dataclass(frozen=True)
class Settings:
    folds: int = 5
    cells: int = 300
    """How many neurons to keep: those with the most trials."""
    data: str = ""
    """A funatlas.h5, a responses table, or a folder that holds either."""


@dataclasses.dataclass(frozen=True)
class CrossValidation(AbstractExperiment):
    """Each member is one fold, fitted with the real wiring and with a shuffle of its own."""

    def plan(self, settings: Settings, seeds: int) -> tuple[dict[str, Any], Work]:
        source, wiring, responses = load(settings)
        splits = [split(responses, settings.folds, seed) for seed in range(seeds)]

        def work(checkpoint: Checkpoint) -> Outcome:
            members = []
            with progress_bar("folds", True) as bar:
                for seed, rows in enumerate(splits):
                    members.append(member(wiring, responses, *rows, seed, checkpoint))
                    show(bar, (seed + 1) / seeds)
            results = _dataset(members, responses)
            return Outcome(results, claims(results), figures(results))

        used = {
            "data": fingerprint(vars(responses)),
            "source": source,
            "responses": len(responses.response),
        }
        return dataclasses.asdict(settings) | used, work


def load(s: Settings) -> tuple[str, Wiring, Responses]:
    """The kind of data that was found, and the wiring and responses of the chosen neurons."""
    path, wiring = find_atlas(s.data), connectome("cook2019", neurons_only=True)
    is_atlas = path.suffix.lower() in (".h5", ".hdf5")
    responses = read_atlas(path) if is_atlas else read_responses(path, wiring.cells)
    ends = find_cells(wiring.cells, [responses.stimulated, responses.recorded])
    trials = np.bincount(ends.ravel(), np.tile(responses.trials, 2), len(wiring.cells))
    kept = np.argsort(-trials, kind="stable")[: s.cells]
    return (
        "funatlas.h5, wild type" if is_atlas else "a responses table",
        among(wiring, [wiring.cells[i] for i in kept], autapses=False),
        _rows(responses, np.isin(ends, kept).all(0)),
    )


def _rows(responses: Responses, rows: np.ndarray) -> Responses:
    return Responses(*(column[rows] for column in vars(responses).values()))


def member(
    wiring: Wiring,
    responses: Responses,
    training: np.ndarray,
    held_out: np.ndarray,
    seed: int,
    checkpoint: Checkpoint,
) -> dict[str, Any]:
    """One fold's results. The fits are never given the held-out rows."""
    results, seen = {}, _rows(responses, training)
    for prefix, anatomy in {"": wiring, "shuffled_": shuffled(wiring, seed)}.items():
        own = Checkpoint(f"{checkpoint.folder}/{prefix}fold-{seed}", checkpoint.every)
        fit = sweep(response_fitter(anatomy, seen), [seed], checkpoint=own, progress=False)
        model = fit["model"].item()
        where = model.circuit.index(responses.recorded), model.circuit.index(responses.stimulated)
        circuit, whole = np.full((2, len(responses.response)), np.nan)
        circuit[held_out] = np.asarray(eqx.filter_jit(ResponseModel.from_circuit)(model))[where][
            held_out
        ]
        whole[held_out] = circuit[held_out] + np.asarray(model.remainder)[where][held_out]
        own_results = _scores(circuit, whole, responses) | {
            "shrinkage": fit["shrinkage"].item(),
            "prediction": whole,
            "prediction_circuit": circuit,
        }
        results |= {prefix + name: value for name, value in own_results.items()}
        results.setdefault("model", model)
        results["ok"] = results.get("ok", True) and fit["ok"].item()
    return results


def _scores(circuit: np.ndarray, whole: np.ndarray, responses: Responses) -> dict[str, Any]:
    """Pearson correlations, over the rows that have a prediction."""
    measured, trials = pd.Series(tamed(responses.response)), responses.trials
    best = (trials > np.median(trials)) | (trials == trials.max())
    return {
        "correlation": measured.corr(pd.Series(whole)),
        "correlation_circuit": measured.corr(pd.Series(circuit)),
        "correlation_best_measured": measured.where(best).corr(pd.Series(whole)),
        "correlation_unclipped": pd.Series(responses.response).corr(pd.Series(whole)),
    }


def _dataset(members: list[dict[str, Any]], responses: Responses) -> xr.Dataset:
    columns = {name: np.array([one[name] for one in members]) for name in members[0]}
    return xr.Dataset(
        {name: (("seed", "pair")[: column.ndim], column) for name, column in columns.items()},
        {"seed": range(len(members))} | {name: ("pair", x) for name, x in vars(responses).items()},
    )


def claims(results: xr.Dataset) -> list[Claim]:
    def beats_shuffled(name: str, subject: str) -> Claim:
        real, control = results[name], results[f"shuffled_{name}"]
        return Claim(
            f"{subject} beats shuffled wiring (mean {control.mean().item():.3f}) in every fold "
            "(mean held-out correlation)",
            real.mean(),
            (results["ok"] & (real > control.clip(0))).all(),
        )

    circuit, whole = (results[x].mean().clip(0) for x in ("correlation_circuit", "correlation"))
    share = circuit**2 / whole**2
    return [
        *(beats_shuffled(*score) for score in _SCORES.items()),
        Claim(
            "The circuit, and not the statistical remainder, gives most of the explained variance "
            "(its share)",
            share,
            results["ok"].all() & (whole > 0) & (share > 0.5),
        ),
    ]


def figures(results: xr.Dataset) -> dict[str, Figure]:
    return {"scores": _scores_figure(results), "predictions": _predictions_figure(results)}


def _scores_figure(results: xr.Dataset) -> Figure:
    figure, panels = plot.figure(
        "Real against shuffled wiring: one line for each fold", 1, 3, (10, 4), sharey=True
    )
    for panel, (name, title) in zip(panels, _SCORES.items()):
        scores = np.array([results[f"shuffled_{name}"], results[name]])
        panel.plot(scores, color=plot.GREY, linewidth=0.8)
        for x, colour in enumerate((plot.ORANGE, plot.BLUE)):
            panel.plot(np.full_like(scores[x], x), scores[x], "o", color=colour)
        panel.axhline(0, color=plot.GREY, linewidth=1)
        panel.set_xticks([0, 1], ["shuffled", "real"])
        panel.set(title=title.replace(" of ", "\nof "), xlabel="wiring", xlim=(-0.4, 1.4))
    panels[0].set(ylabel="held-out correlation")
    return figure


def _predictions_figure(results: xr.Dataset) -> Figure:
    figure, panels = plot.figure(
        "Held-out responses in 20 groups by prediction: mean and standard error",
        1,
        2,
        (10, 4.5),
        sharex=True,
        sharey=True,
    )
    pairs = results.drop_vars("model").mean("seed").to_dataframe()
    pairs["response"] = tamed(results["response"].values)
    titles = {"prediction_circuit": "The circuit alone", "prediction": "The whole prediction"}
    for panel, (name, title) in zip(panels, titles.items()):
        kinds = {"shuffled": (f"shuffled_{name}", plot.ORANGE), "real": (name, plot.BLUE)}
        for label, (column, colour) in kinds.items():
            groups = pairs.groupby(np.ceil(20 * pairs[column].rank(pct=True)))
            x, y, error = groups[column].mean(), groups["response"].mean(), groups["response"].sem()
            panel.errorbar(
                x, y, error, fmt="o", markersize=4, color=colour, label=f"{label} wiring"
            )
        panel.axline((0, 0), slope=1, color=plot.GREY, linewidth=1)
        panel.set(title=title, xlabel="predicted dF/F")
    panels[0].set(ylabel="measured dF/F")
    return plot.legend_below(figure)


EXPERIMENT = CrossValidation(
    "The C. elegans connectome predicts measured responses, beside shuffled wiring",
    Settings(),
    quick={"folds": 2, "cells": 30},
    seeds=5,
    source="ours, on the data of Randi et al. (2023) and Cook et al. (2019)",
)
