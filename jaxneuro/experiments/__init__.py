"""Published results and fits to tables, each of which writes a run folder."""

from ..io.runs import Run
from .catalogue import EXPERIMENTS, run
from .responses import fit_responses, predict

__all__ = ["EXPERIMENTS", "Run", "fit_responses", "predict", "run"]
