"""Published results and fits to tables, each of which writes a run folder."""

from .catalogue import EXPERIMENTS, run
from .responses import fit_responses, predict

__all__ = ["EXPERIMENTS", "fit_responses", "predict", "run"]
