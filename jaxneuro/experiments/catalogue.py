"""The experiments by name, and the one way in which they are run."""

import os
from typing import Any

from ..core.checks import require_count, unknown
from ..io.runs import Run, complete_run
from ..training.checkpoints import Checkpoint
from . import atlas, cells, chemotaxis, force, leech, survey, teacher

EXPERIMENTS = {
    **leech.EXPERIMENTS,
    "teacher": teacher.EXPERIMENT,
    "worm-atlas": atlas.EXPERIMENT,
    **chemotaxis.EXPERIMENTS,
    **force.EXPERIMENTS,
    **survey.EXPERIMENTS,
    **cells.EXPERIMENTS,
}


def run(
    name: str,
    settings: dict[str, Any] | None = None,
    *,
    seeds: int | None = None,
    quick: bool = False,
    out: str | os.PathLike | None = None,
    checkpoint_every: float = Checkpoint.every,
) -> Run:
    """Run an experiment over seeds and write its folder, by default a new one under `runs/`.

    The same call resumes a half-finished folder, and leaves a finished one as it is.
    """
    if name not in EXPERIMENTS:
        raise unknown("experiment", name, EXPERIMENTS)
    experiment = EXPERIMENTS[name]
    chosen = experiment.configured({**(experiment.quick if quick else {}), **(settings or {})})
    count = seeds if seeds is not None else 2 if quick else experiment.seeds
    require_count("seeds", count)
    identity, work = experiment.plan(chosen, count)
    recorded = identity | {"seeds": count}
    return complete_run(out, name, experiment.about, recorded, work, checkpoint_every)
