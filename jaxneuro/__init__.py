"""A differentiable simulator of neural circuits, on JAX, Equinox and Diffrax."""

from .analysis.ensemble import Ensemble
from .analysis.lesions import ablate, clamp, cut, inject
from .analysis.probes import (
    ReceptiveField,
    default_step,
    peak_responses,
    pulse_responses,
    receptive_field,
)
from .analysis.rule import Rule, extract_rule, steady_state
from .analysis.solutions import Solutions, compare, disagreement, next_experiment
from .core.clock import Instant
from .core.connectivity import Dense, Edges, Sparse
from .core.constraints import (
    Bounded,
    Frozen,
    Joined,
    Masked,
    Positive,
    Shifted,
    Tied,
    constrain,
    partition,
    project,
    unwrap,
)
from .core.delay import DelayLine
from .core.names import bilateral
from .core.saving import load, register, save
from .core.stimuli import AbstractStimulus, Pulse, Samples
from .core.system import AbstractSystem
from .integrate.simulate import choose_engine, simulate
from .integrate.solvers import LinearlyImplicit
from .integrate.trace import DivergenceError, State, Trace
from .models.circuit import GradedCircuit
from .models.linear import LinearNetwork, Stable
from .models.membranes import CircuitState
from .models.rate import RateNetwork
from .models.recorded import Calcium, RecordedCircuit
from .models.responses import ResponseModel
from .models.synapses import Chemical, Electrical
from .models.transfer import Logistic, Rectifying, Sigmoid
from .models.trials import Trials
from .models.wiring import Wiring
from .models.worm import GaussianField, Worm, WormState
from .training.checkpoints import Checkpoint
from .training.coordinates import in_coordinates
from .training.courses import CourseFit, fit_courses
from .training.evolve import AbstractSearch, Annealing, EvolutionStrategy, evolve
from .training.fit import FitResult, fit, squared_error
from .training.learn import Learning, LearnResult, force, learn
from .training.rules import RLS, AbstractRule, Delta, RLSMemory
from .training.sweep import sweep

__all__ = [
    "RLS",
    "AbstractRule",
    "AbstractSearch",
    "AbstractStimulus",
    "AbstractSystem",
    "Annealing",
    "Bounded",
    "Calcium",
    "Checkpoint",
    "Chemical",
    "CircuitState",
    "CourseFit",
    "DelayLine",
    "Delta",
    "Dense",
    "DivergenceError",
    "Edges",
    "Electrical",
    "Ensemble",
    "EvolutionStrategy",
    "FitResult",
    "Frozen",
    "GaussianField",
    "GradedCircuit",
    "LearnResult",
    "LinearNetwork",
    "LinearlyImplicit",
    "Logistic",
    "Masked",
    "Positive",
    "Pulse",
    "RateNetwork",
    "ReceptiveField",
    "RecordedCircuit",
    "Rectifying",
    "ResponseModel",
    "Rule",
    "Samples",
    "Sigmoid",
    "Solutions",
    "Sparse",
    "Stable",
    "State",
    "Tied",
    "Trace",
    "Trials",
    "Wiring",
    "Worm",
    "WormState",
    "ablate",
    "bilateral",
    "choose_engine",
    "clamp",
    "compare",
    "constrain",
    "cut",
    "default_step",
    "disagreement",
    "evolve",
    "extract_rule",
    "fit",
    "fit_courses",
    "force",
    "in_coordinates",
    "inject",
    "learn",
    "load",
    "next_experiment",
    "partition",
    "peak_responses",
    "project",
    "pulse_responses",
    "receptive_field",
    "save",
    "simulate",
    "squared_error",
    "steady_state",
    "sweep",
    "unwrap",
]

# These names, and their fields' names, are part of the saved format.
register(Bounded, Frozen, Joined, Masked, Positive, Shifted, Stable, Tied, Dense, Edges, Sparse)
register(
    GradedCircuit, Logistic, Rectifying, Sigmoid, RateNetwork, LinearNetwork, Worm, GaussianField
)
register(State, Instant, DelayLine, CircuitState, WormState, Learning, RLSMemory)
register(Calcium, RecordedCircuit, CourseFit, Ensemble, ReceptiveField)
register(Trace, FitResult, LearnResult, Rule, ResponseModel, Pulse, Samples)
