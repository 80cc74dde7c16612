"""The command line."""

import dataclasses
import sys
import warnings
from pathlib import Path
from typing import Annotated, Any

import jax
import platformdirs
import typer

from .training.checkpoints import Checkpoint

app = typer.Typer(
    help="A differentiable simulator of neural circuits.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Seeds = Annotated[int | None, typer.Option(help="How many members: seeds 0, 1, 2, ...")]
Every = Annotated[float, typer.Option(help="The most seconds of work that a crash may cost.")]
Distributed = Annotated[
    bool, typer.Option("--distributed", help="Share the seeds among a cluster job's processes.")
]


@app.command("list")
def list_experiments() -> None:
    """List the experiments, with their settings."""
    from .experiments import EXPERIMENTS

    for name, experiment in EXPERIMENTS.items():
        settings = " ".join(f"{k}={v}" for k, v in dataclasses.asdict(experiment.settings).items())
        print(f"{name:<12}{experiment.about}\n{'':<12}{experiment.seeds} seeds; {settings}")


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
    checkpoint_every: Every = Checkpoint.every,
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
    _report(
        experiments.run(
            name, settings, seeds=seeds, quick=quick, out=out, checkpoint_every=checkpoint_every
        )
    )


@app.command()
def fit(
    wiring: Annotated[Path, typer.Option(help="A table of pre, post, type, weight.")],
    responses: Annotated[Path, typer.Option(help="A table of stimulated, recorded, response.")],
    out: Annotated[Path, typer.Option(help="The run folder.")],
    seeds: Seeds = None,
    checkpoint_every: Every = Checkpoint.every,
    distributed: Distributed = False,
) -> None:
    """Fit circuits with a given wiring to measured responses."""
    from .experiments import fit_responses

    _prepare(distributed)
    count = {} if seeds is None else {"seeds": seeds}
    _report(fit_responses(wiring, responses, out=out, checkpoint_every=checkpoint_every, **count))


@app.command()
def predict(
    folder: Annotated[Path, typer.Argument(help="The run folder of a fit.")],
    pairs: Annotated[Path, typer.Option(help="A table of stimulated, recorded.")],
    out: Annotated[Path, typer.Option(help="The CSV file to write.")],
) -> None:
    """Predict responses with a fitted ensemble."""
    from . import experiments

    _prepare(distributed=False)
    experiments.predict(folder, pairs, out=out)
    print(f"Predictions are in {out}")


def _prepare(distributed: bool) -> None:
    if distributed:
        jax.distributed.initialize()
    if jax.config.values["jax_compilation_cache_dir"] is None:
        jax.config.update("jax_compilation_cache_dir", platformdirs.user_cache_dir("jaxneuro"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.0)


def _report(run: Any) -> None:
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
