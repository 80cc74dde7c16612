"""The command line. Each command imports what it needs, so that help and mistakes come at once."""

import dataclasses
import sys
import warnings
from pathlib import Path
from typing import Annotated, Any

import platformdirs
import typer

app = typer.Typer(
    help="A differentiable simulator of neural circuits.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Seeds = Annotated[int | None, typer.Option(help="How many members: seeds 0, 1, 2, ...")]
Stimuli = Annotated[
    Path | None, typer.Option(help="A table of trial, cell, start, stop, amplitude.")
]
Every = Annotated[
    float | None,
    typer.Option(help="Seconds of work that a crash may cost; 30 by default."),
]
Distributed = Annotated[
    bool, typer.Option("--distributed", help="Share the seeds among a cluster job's processes.")
]


@app.command("list")
def list_experiments() -> None:
    """List the experiments, with their settings."""
    from .experiments import EXPERIMENTS

    for name, experiment in EXPERIMENTS.items():
        settings = " ".join(f"{k}={v}" for k, v in dataclasses.asdict(experiment.settings).items())
        source = f"Source: {experiment.source}"
        print(name, experiment.about, source, f"{experiment.seeds} seeds; {settings}", sep="\n    ")


@app.command()
def run(
    name: Annotated[str, typer.Argument(help="See `jaxneuro list`.")],
    seeds: Seeds = None,
    changes: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a setting.")
    ] = None,
    quick: Annotated[bool, typer.Option("--quick", help="A smoke-test size.")] = False,
    out: Annotated[
        Path | None, typer.Option(help="The run folder. By default, a new one in runs/.")
    ] = None,
    checkpoint_every: Every = None,
    distributed: Distributed = False,
) -> None:
    """Run an experiment. The same command resumes a half-finished folder."""
    from . import experiments

    if malformed := [change for change in changes or () if "=" not in change]:
        raise ValueError(f"--set takes KEY=VALUE, but got {malformed[0]!r}.")
    settings = {
        key.strip(): value for key, value in (change.split("=", 1) for change in changes or ())
    }
    _prepare(distributed)
    options = _given(seeds=seeds, out=out, checkpoint_every=checkpoint_every)
    _report(experiments.run(name, settings, quick=quick, **options))


@app.command()
def fit(
    wiring: Annotated[Path, typer.Option(help="A table of pre, post, type, weight.")],
    out: Annotated[Path, typer.Option(help="The run folder.")],
    responses: Annotated[
        Path | None, typer.Option(help="A table of stimulated, recorded, response.")
    ] = None,
    stimuli: Stimuli = None,
    recordings: Annotated[
        Path | None, typer.Option(help="A table of trial, time, and a column for each cell.")
    ] = None,
    readout: Annotated[
        str | None, typer.Option(help="What the recordings are: voltage (the default) or calcium.")
    ] = None,
    dt: Annotated[
        float | None, typer.Option(help="The solver's step. The default suits the recordings.")
    ] = None,
    steps: Annotated[int | None, typer.Option(help="The optimiser's, for recordings.")] = None,
    seeds: Seeds = None,
    checkpoint_every: Every = None,
    distributed: Distributed = False,
) -> None:
    """Fit circuits with a given wiring to responses, or to stimuli and recordings."""
    courses = _given(stimuli=stimuli, recordings=recordings, readout=readout, dt=dt, steps=steps)
    if responses is None and (stimuli is None or recordings is None):
        raise ValueError("fit needs either --responses, or both --stimuli and --recordings.")
    if responses is not None and courses:
        raise ValueError(f"--{next(iter(courses))} is for time courses, and not for --responses.")
    from .experiments import fit_recordings, fit_responses

    _prepare(distributed)
    options = _given(out=out, seeds=seeds, checkpoint_every=checkpoint_every)
    if responses is None:
        _report(fit_recordings(wiring, **courses, **options))
    else:
        _report(fit_responses(wiring, responses, **options))


@app.command()
def force(
    target: Annotated[
        Path, typer.Option(help="A table of time and a column for each signal, or an AMC file.")
    ],
    out: Annotated[Path, typer.Option(help="The run folder.")],
    inputs: Annotated[
        list[str] | None,
        typer.Option("--input", metavar="COLUMN", help="A signal that drives the network."),
    ] = None,
    skeleton: Annotated[Path | None, typer.Option(help="The ASF file of an AMC target.")] = None,
    loop: Annotated[bool, typer.Option("--loop", help="The target repeats without end.")] = False,
    units: Annotated[int | None, typer.Option(help="How many units; 1,000 by default.")] = None,
    gain: Annotated[float | None, typer.Option(help="Of the recurrent weights.")] = None,
    tau: Annotated[
        float | None, typer.Option(help="The units' time constant. The default suits the target.")
    ] = None,
    repeats: Annotated[int | None, typer.Option(help="Passes through the target.")] = None,
    seeds: Seeds = None,
    checkpoint_every: Every = None,
    distributed: Distributed = False,
) -> None:
    """Teach rate networks to make the signals in a file, by FORCE."""
    from .experiments import force_table

    _prepare(distributed)
    options = _given(inputs=inputs, skeleton=skeleton, units=units, gain=gain, tau=tau)
    options |= _given(repeats=repeats, seeds=seeds, checkpoint_every=checkpoint_every)
    _report(force_table(target, loop=loop, out=out, **options))


@app.command()
def predict(
    folder: Annotated[Path, typer.Argument(help="The run folder of a fit.")],
    out: Annotated[Path, typer.Option(help="The table to write: .csv, .tsv or .xlsx.")],
    pairs: Annotated[Path | None, typer.Option(help="A table of stimulated, recorded.")] = None,
    stimuli: Stimuli = None,
    times: Annotated[
        Path | None, typer.Option(help="A table of trial, time. By default, the fitted times.")
    ] = None,
    spread: Annotated[
        Path | None, typer.Option(help="A table to write the time courses' SD to.")
    ] = None,
) -> None:
    """Predict responses or time courses with a fitted ensemble."""
    courses = _given(stimuli=stimuli, times=times, spread=spread)
    if (pairs is None and stimuli is None) or (pairs is not None and courses):
        raise ValueError(
            "predict needs either --pairs, or --stimuli and maybe --times or --spread."
        )
    from .experiments import predict_recordings, predict_responses

    _prepare(distributed=False)
    if pairs is None:
        predict_recordings(folder, out=out, **courses)
    else:
        predict_responses(folder, pairs, out=out)
    print(f"Predictions are in {out}")


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _prepare(distributed: bool) -> None:
    import jax

    if distributed:
        jax.distributed.initialize()
    if jax.config.values["jax_compilation_cache_dir"] is None:
        jax.config.update("jax_compilation_cache_dir", platformdirs.user_cache_dir("jaxneuro"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.0)


def _report(run: Any) -> None:
    import jax

    if jax.process_index() > 0:
        return
    summary = run.summary
    sound = sum(member["ok"] for member in summary["members"])
    print(f"{summary['about']}. {sound} of {len(summary['members'])} members are ok.")
    for claim in summary["claims"]:
        value = "not finite" if claim["value"] is None else f"{claim['value']:.3g}"
        print(f"  {'Holds' if claim['holds'] else 'DOES NOT HOLD'}: {claim['claim']}: {value}")
    print(f"Results are in {run.folder}")


def main() -> None:
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    try:
        app()
    except OSError as error:
        sys.exit(
            f"Error: {error.strerror or error}{f': {error.filename}' if error.filename else ''}."
        )
    except ValueError as error:
        sys.exit(f"Error: {error}")
