"""`jaxneuro fit` and `jaxneuro predict`, for a wiring table and recorded time courses."""

import dataclasses
import os
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from .. import plot
from ..analysis.ensemble import Ensemble
from ..analysis.solutions import Solutions, compare, next_experiment
from ..core.checks import require_count, require_positive, unknown
from ..core.constraints import unwrap
from ..io.formats import read_recordings, read_stimuli, read_times
from ..io.runs import Claim, Outcome, Run, complete_run, fingerprint
from ..io.tables import write_table
from ..io.wiring import read_wiring, wiring_columns
from ..models.circuits.circuit import GradedCircuit
from ..models.circuits.trials import Trials
from ..models.circuits.wiring import Wiring
from ..training.checkpoints import Checkpoint
from ..training.courses import REFINEMENTS, STEP_TOLERANCE, refined
from ..training.starts import Readout, Scales, course_fitter
from ..training.sweep import sweep

SEEDS, STEPS = 8, 600
MAX_CANDIDATES = 100
"""The most cells whose stimulation is tried for the next experiment."""


def fit_recordings(
    wiring: str | os.PathLike,
    stimuli: str | os.PathLike,
    recordings: str | os.PathLike,
    *,
    out: str | os.PathLike,
    seeds: int = SEEDS,
    readout: Readout = "voltage",
    dt: float | None = None,
    steps: int = STEPS,
    checkpoint_every: float = Checkpoint.every,
) -> Run:
    """Fit an ensemble of circuits with this wiring to these time courses, and write its folder."""
    require_count("seeds", seeds)
    require_count("steps", steps)
    require_positive("dt", 1.0 if dt is None else dt)
    if readout not in Readout.__args__:
        raise unknown("readout", readout, Readout.__args__)
    anatomy = read_wiring(wiring)
    tables = read_stimuli(stimuli, anatomy.cells), read_recordings(recordings, anatomy.cells)
    trials = Trials.of(*tables)
    scales = Scales.of(trials, readout)

    def work(checkpoint: Checkpoint) -> Outcome:
        step = dt or scales.dt
        for attempt in range(1 + (0 if dt else REFINEMENTS)):
            member = course_fitter(anatomy, trials, readout, scales, step, steps)
            own = Checkpoint(Path(checkpoint.folder, f"attempt-{attempt}"), checkpoint.every)
            results = sweep(member, seeds, dims={"errors": "step"}, checkpoint=own)
            if 2 * results["ok"].sum() > seeds:
                break
            step = refined(step, np.median(results["step_error"]))
        return _outcome(results, trials, scales)  # pyright: ignore[reportPossiblyUnboundVariable]

    columns = {"wiring": vars(anatomy), "stimuli": tables[0], "recordings": tables[1]}
    settings = {name: fingerprint(table) for name, table in columns.items()}
    settings |= {"seeds": seeds, "readout": readout, "dt": dt, "steps": steps}
    about = f"Circuits with the wiring of {Path(wiring).name}, fitted to {Path(recordings).name}"
    return complete_run(out, "fit-recordings", about, settings, work, checkpoint_every)


def predict_recordings(
    folder: str | os.PathLike,
    stimuli: str | os.PathLike,
    *,
    out: str | os.PathLike,
    spread: str | os.PathLike | None = None,
    times: Any = None,
) -> None:
    """Write the kept members' mean as a recordings table and, to `spread`, their SD as another.

    `times` is a table of `trial, time`. Without it, a trial that was fitted gets its own times
    again, and a new one gets the times of all fitted trials.
    """
    run = Run(Path(folder))
    run.require("fit-recordings", wanted="time courses", outputs=[out, spread])
    results = run.results
    models = Ensemble.of(map(run.model, results["seed"].values[results["kept"].values]))
    if spread is not None and len(models) < 2:
        raise ValueError(f"{folder} kept one member, which has no spread. Fit with more --seeds.")
    given = read_stimuli(stimuli, models[0].circuit.cells)
    rows = _times(results, given["trial"].unique()) if times is None else read_times(times)
    trials = Trials.of(given, rows)
    courses = np.asarray(models.map(lambda model: model.predict(trials)))
    if not np.isfinite(courses).all():
        raise ValueError(f"A fitted circuit diverged under {stimuli}. Check its amplitudes.")
    for path, values in ((out, courses.mean(0)), (spread, courses.std(0))):
        if path is not None:
            write_table(path, {**rows} | dict(zip(models[0].recorded, values.T)))


def _times(results: xr.Dataset, labels: Any) -> Any:
    fitted = pd.DataFrame({name: results[name].values for name in ("trial", "time")})
    common, longest = np.unique(fitted["time"]), fitted["trial"].mode()[0]
    if len(common) > max(10_000, 2 * np.sum(fitted["trial"] == longest)):
        common = np.sort(fitted["time"][fitted["trial"] == longest])
    known = set(fitted["trial"])
    new = [pd.DataFrame({"trial": x, "time": common}) for x in labels if x not in known]
    return pd.concat([fitted[fitted["trial"].isin(labels)], *new], ignore_index=True)


def _outcome(results: xr.Dataset, trials: Trials, scales: Scales) -> Outcome:
    if not results["ok"].any():
        worst = results["step_error"].min().item()
        cause = f"moved by {worst:.0%} or more at half the step" if worst > 0 else "diverged"
        dt = results["model"][0].item().dt
        raise ValueError(f"Every member of the fit {cause}. Give a --dt below {dt:g}.")
    error = results["error"].where(results["ok"])
    # A member in a poor minimum says nothing about what the data allow. But no model is exactly
    # right, so a slightly better fit is no evidence for one circuit over another.
    results["kept"] = error**2 <= 1.1 * error.min() ** 2 + 0.005
    kept = results.sel(seed=results["kept"]).sortby("error")
    models = Ensemble.of(kept["model"])
    fitted = np.asarray(models.map(lambda model: model.predict(trials)))
    circuits, cells = Ensemble(models.stacked.circuit), trials.recorded
    results = results.assign(dt=("seed", np.full(results.sizes["seed"], models[0].dt)))
    results = results.assign_coords(
        trial=("row", trials.labels[trials.trial]),
        time=("row", trials.time),
        recorded=list(cells),
        recording=(("row", "recorded"), trials.values),
        prediction=(("row", "recorded"), fitted.mean(0)),
    )
    tables: dict[str, Any] = {"fitted_wiring": wiring_columns(Wiring.of(circuits[0]))}
    figures = _figures(results, trials, fitted, circuits[0])
    if len(models) > 1:
        solutions = _solutions(circuits, Ensemble.of(results["start"]), trials, scales)
        results["cluster"] = kept["error"].copy(data=solutions.clusters())
        tables["connections"] = connections = solutions.connections()
        tables["next_experiments"] = _suggestions(models, solutions, trials, scales)
        figures["spread"], axes = plot.figure("What the kept members agree on", size=(10, 4.5))
        plot.spread(axes, solutions.weights, connections)
    return Outcome(results, _claims(results, kept), figures, tables)


def _solutions(circuits: Ensemble, starts: Ensemble, trials: Trials, scales: Scales) -> Solutions:
    """With each member's own scale for each type folded into its weights, where that is free."""

    def strengths(circuit: GradedCircuit) -> Any:
        ends = circuit.transfer(jnp.array([-0.5, 0.5]) * scales.voltage)
        return jnp.log(unwrap(circuit.resistance) * jnp.append(jnp.diff(ends), 1))

    solutions = compare(circuits, starts, known=[*trials.stimulated, *trials.recorded])
    wiring, logs = solutions.wiring, np.asarray(circuits.map(strengths))
    factors = np.exp(logs - logs[0])[:, wiring.electrical.astype(int)]
    anchored = np.isin(wiring.electrical, wiring.electrical[wiring.fixed & (wiring.weight != 0)])
    return dataclasses.replace(
        solutions, weights=solutions.weights * np.where(anchored, 1, factors)
    )


def _suggestions(models: Ensemble, solutions: Solutions, trials: Trials, scales: Scales) -> Any:
    """Each cell in turn gets a pulse like the fitted ones."""
    nameless = {cell for cells in solutions.interchangeable for cell in cells}
    cells = [cell for cell in solutions.wiring.cells if cell not in nameless]
    tried = cells if len(cells) <= MAX_CANDIDATES else trials.stimulated[:MAX_CANDIDATES]
    lengths = trials.pulses.stop - trials.pulses.start
    width = float(min(np.median(lengths[lengths > 0]), 10 * scales.lag))
    timing = {"width": width, "duration": width + 4 * scales.lag, "dt": models[0].dt}
    ranked = next_experiment(models, [{cell: scales.amplitude} for cell in tried], cells, **timing)
    stimulated = [next(iter(stimulus)) for stimulus in ranked.pop("stimulus")]
    return {"stimulated": stimulated, "amplitude": scales.amplitude, "width": width, **ranked}


def _claims(results: xr.Dataset, kept: xr.Dataset) -> list[Claim]:
    explained, moved = 1 - (kept["error"] ** 2).max(), kept["step_error"].max()
    return [
        Claim(
            f"Each of the {kept.sizes['seed']} members that fit best, and are kept, explains over "
            "half of the variance of the recordings that it was fitted to (the least)",
            explained,
            explained > 0.5,
        ),
        Claim(
            f"Halving the step of {results['dt'][0].item():g} s moves their traces by under "
            f"{STEP_TOLERANCE:.0%} of the recordings' SD (the most)",
            moved,
            moved <= STEP_TOLERANCE,
        ),
    ]


def _figures(
    results: xr.Dataset, trials: Trials, fitted: np.ndarray, best: GradedCircuit
) -> dict[str, Figure]:
    shown = min(len(trials.recorded), 8), min(len(trials.labels), 6)
    title = (
        f"Kept members (blue) over the recordings (grey): {shown[0]} of {len(trials.recorded)} "
        f"cells, {shown[1]} of {len(trials.labels)} trials"
    )
    size = max(8, 2 * shown[1]), 1.5 + 1.2 * shown[0]
    traces, grid = plot.figure(title, *shown, size, sharex="col", sharey="row", squeeze=False)
    plot.traces(grid, trials, fitted)
    training, axes = plot.figure("The fit of each member", size=(6, 4))
    plot.training_curves(axes, results["errors"], "RMS error / the recordings' SD")
    wiring, axes = plot.figure("The best member's wiring", size=(8, 6))
    plot.wiring(axes, Wiring.of(best), trials.stimulated)
    return {"traces": traces, "training": training, "wiring": wiring}
