"""A differentiable simulator of neural circuits, on JAX, Equinox and Diffrax."""

from .analysis.rule import Rule, extract_rule, steady_state
from .core.clock import Instant
from .core.connectivity import Dense, Edges, Sparse
from .core.constraints import (
    Bounded,
    Frozen,
    Masked,
    Positive,
    Tied,
    constrain,
    partition,
    project,
    unwrap,
)
from .core.delay import DelayLine
from .core.saving import load, register, save
from .core.stimuli import AbstractStimulus, Pulse, Samples
from .core.system import AbstractSystem
from .integrate.simulate import choose_engine, simulate
from .integrate.solvers import LinearlyImplicit
from .integrate.trace import DivergenceError, State, Trace
from .models.circuit import CircuitState, GradedCircuit
from .models.linear import LinearNetwork, Stable
from .models.rate import RateNetwork
from .models.responses import ResponseModel
from .models.synapses import Chemical, Electrical
from .models.transfer import Rectifying, Sigmoid
from .models.wiring import Wiring
from .models.worm import GaussianField, Worm, WormState
from .training.checkpoints import Checkpoint
from .training.coordinates import in_coordinates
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
    "Checkpoint",
    "Chemical",
    "CircuitState",
    "DelayLine",
    "Delta",
    "Dense",
    "DivergenceError",
    "Edges",
    "Electrical",
    "EvolutionStrategy",
    "FitResult",
    "Frozen",
    "GaussianField",
    "GradedCircuit",
    "LearnResult",
    "LinearNetwork",
    "LinearlyImplicit",
    "Masked",
    "Positive",
    "Pulse",
    "RateNetwork",
    "Rectifying",
    "ResponseModel",
    "Rule",
    "Samples",
    "Sigmoid",
    "Sparse",
    "Stable",
    "State",
    "Tied",
    "Trace",
    "Wiring",
    "Worm",
    "WormState",
    "choose_engine",
    "constrain",
    "evolve",
    "extract_rule",
    "fit",
    "force",
    "in_coordinates",
    "learn",
    "load",
    "partition",
    "project",
    "save",
    "simulate",
    "squared_error",
    "steady_state",
    "sweep",
    "unwrap",
]

# These names, and their fields' names, are part of the saved format.
register(Bounded, Frozen, Masked, Positive, Stable, Tied, Dense, Edges, Sparse)
register(GradedCircuit, Rectifying, Sigmoid, RateNetwork, LinearNetwork, Worm, GaussianField)
register(State, Instant, DelayLine, CircuitState, WormState, Learning, RLSMemory)
register(Trace, FitResult, LearnResult, Rule, ResponseModel, Pulse, Samples)
