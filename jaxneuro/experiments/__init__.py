"""Published results and fits to tables, each of which writes a run folder."""

from ..io.runs import Run
from .catalogue import EXPERIMENTS, run
from .courses import fit_recordings, predict_recordings
from .patterns import force_table
from .responses import fit_responses, predict_responses

__all__ = [
    "EXPERIMENTS",
    "Run",
    "fit_recordings",
    "fit_responses",
    "force_table",
    "predict_recordings",
    "predict_responses",
    "run",
]
