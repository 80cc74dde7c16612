"""A differentiable simulator of neural circuits, on JAX, Equinox and Diffrax."""

from equinox.nn import Linear

from .analysis.chaos import lyapunov
from .analysis.components import principal_components
from .analysis.cycles import correlation, in_phase, one_cycle, relative_error
from .analysis.ensemble import Ensemble
from .analysis.expansion import extract_rule, in_rule_coordinates, with_rule
from .analysis.fixed import fixed_points
from .analysis.lesions import ablate, clamp, cut, inject
from .analysis.probes import (
    ReceptiveField,
    default_step,
    peak_responses,
    pulse_responses,
    receptive_field,
)
from .analysis.solutions import Solutions, compare, disagreement, next_experiment
from .analysis.spikes import Bursts, burst_phase, bursts, firing_rate, spike_times
from .analysis.steady import steady_state
from .analysis.tracks import fit_rule, turning_by_bearing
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
from .core.fans import FanIn
from .core.mapping import AbstractMapping
from .core.names import bilateral
from .core.saving import load, register, save
from .core.stimuli import AbstractStimulus, Pulse, Samples
from .core.system import AbstractSystem
from .integrate.simulate import choose_engine, simulate
from .integrate.solvers import LinearlyImplicit, Staggered
from .integrate.trace import DivergenceError, State, Trace
from .models.assay import Assay
from .models.cells.cell import Cell, CellState, HodgkinHuxley
from .models.cells.channels import AbstractChannel, Gate, Leak, Potassium, Sodium, linoid
from .models.cells.heart import CalciumRelease, HeartChannel, HeartOscillator, ModulatedRelease
from .models.cells.morphology import Morphology
from .models.cells.network import Network, Population
from .models.cells.release import AbstractRelease, GradedRelease, SpikeTriggered
from .models.cells.sites import Junctions, Projection, Synapses
from .models.cells.spiking import IntegrateAndFire, Izhikevich, SpikingSample, SpikingState
from .models.cells.spiking_network import Counts, SpikingNetwork, SpikingNetworkState
from .models.circuit import GradedCircuit
from .models.classics.art import ART1, Categories, FuzzyART, FuzzyARTMAP
from .models.classics.cerebellum import MarrAlbus
from .models.classics.colliculus import Colliculus
from .models.classics.ganglia import BasalGanglia, Nuclei
from .models.classics.hopfield import ContinuousHopfield, Hopfield, Recall
from .models.classics.maps import CorticalMap, SelfOrganisingMap, hexagon
from .models.classics.networks import Shunting, ThresholdNetwork
from .models.classics.speech import Speaker, Tract, Utterance
from .models.classics.units import Feedforward, LinearUnits, McCullochPitts, binary_inputs
from .models.feedback import AlteredFeedback, Folded
from .models.fields import ConicalField, DiffusingSpots, GaussianField, PlanarField
from .models.klinotaxis import Genes, Klinotaxis, KlinotaxisState
from .models.linear import LinearNetwork, Stable
from .models.liquid import LiquidState
from .models.loop import AbstractBody, ClosedLoop, LoopSample, LoopState, Wired
from .models.membranes import CircuitState
from .models.navigator import Navigator
from .models.nonlinear import TanhNetwork
from .models.rate import RateNetwork
from .models.recorded import Calcium, RecordedCircuit
from .models.responses import ResponseModel
from .models.rules import Linearisation, PhaseRule, Rule
from .models.synapses import Chemical, Electrical
from .models.transfer import Logistic, Rectifying, Sigmoid
from .models.trials import Trials
from .models.wiring import Wiring
from .models.worm import Jitter, Senses, Steering, Worm, WormState
from .models.wrappers import Rescaled, Watched
from .training.behaviour import draws, fit_behaviour
from .training.checkpoints import Checkpoint
from .training.competitive import Kohonen, Malsburg, Resonance
from .training.coordinates import in_coordinates
from .training.courses import CourseFit, fit_courses
from .training.evolve import AbstractSearch, Annealing, EvolutionStrategy, evolve
from .training.fit import FitResult, fit, squared_error
from .training.force import echo_state, force, full_force, innate
from .training.hebbian import BCM, Hebb, Oja
from .training.learn import LearnResult, learn
from .training.liquid import liquid_state
from .training.objective import Drawn
from .training.online import Learning
from .training.plasticity import STDP, SynapticScaling, Tally
from .training.recurrent import OwnRates, PerNeuron
from .training.regression import RLS, AbstractRegression, Delta, RLSMemory
from .training.rules import AbstractRule, Moment
from .training.samples import AbstractSampleRule
from .training.speaking import Practice, babble, practise
from .training.supervised import backprop, cancel_noise, tapped
from .training.sweep import sweep
from .training.whitening import whitened

__all__ = [
    "ART1",
    "BCM",
    "RLS",
    "STDP",
    "AbstractBody",
    "AbstractChannel",
    "AbstractMapping",
    "AbstractRegression",
    "AbstractRelease",
    "AbstractRule",
    "AbstractSampleRule",
    "AbstractSearch",
    "AbstractStimulus",
    "AbstractSystem",
    "AlteredFeedback",
    "Annealing",
    "Assay",
    "BasalGanglia",
    "Bounded",
    "Bursts",
    "Calcium",
    "CalciumRelease",
    "Cell",
    "CellState",
    "Checkpoint",
    "Chemical",
    "CircuitState",
    "ClosedLoop",
    "Colliculus",
    "ConicalField",
    "ContinuousHopfield",
    "CorticalMap",
    "CourseFit",
    "DelayLine",
    "Delta",
    "Dense",
    "DiffusingSpots",
    "DivergenceError",
    "Drawn",
    "Edges",
    "Electrical",
    "Ensemble",
    "EvolutionStrategy",
    "FanIn",
    "Feedforward",
    "FitResult",
    "Folded",
    "Frozen",
    "FuzzyART",
    "FuzzyARTMAP",
    "Gate",
    "GaussianField",
    "GradedCircuit",
    "GradedRelease",
    "HeartChannel",
    "HeartOscillator",
    "Hebb",
    "HodgkinHuxley",
    "Hopfield",
    "IntegrateAndFire",
    "Izhikevich",
    "Jitter",
    "Klinotaxis",
    "Kohonen",
    "Leak",
    "LearnResult",
    "LinearNetwork",
    "LinearUnits",
    "LinearlyImplicit",
    "LiquidState",
    "Logistic",
    "LoopSample",
    "LoopState",
    "Malsburg",
    "MarrAlbus",
    "Masked",
    "McCullochPitts",
    "Moment",
    "Morphology",
    "Navigator",
    "Network",
    "Nuclei",
    "Oja",
    "OwnRates",
    "PerNeuron",
    "PhaseRule",
    "PlanarField",
    "Positive",
    "Potassium",
    "Practice",
    "Pulse",
    "RateNetwork",
    "Recall",
    "ReceptiveField",
    "RecordedCircuit",
    "Rectifying",
    "Rescaled",
    "Resonance",
    "ResponseModel",
    "Rule",
    "Samples",
    "SelfOrganisingMap",
    "Senses",
    "Shunting",
    "Sigmoid",
    "Sodium",
    "Solutions",
    "Sparse",
    "Speaker",
    "SpikeTriggered",
    "SpikingNetwork",
    "SpikingSample",
    "Stable",
    "Staggered",
    "State",
    "Steering",
    "Synapses",
    "SynapticScaling",
    "TanhNetwork",
    "ThresholdNetwork",
    "Tied",
    "Trace",
    "Tract",
    "Trials",
    "Watched",
    "Wired",
    "Wiring",
    "Worm",
    "WormState",
    "ablate",
    "babble",
    "backprop",
    "bilateral",
    "binary_inputs",
    "burst_phase",
    "bursts",
    "cancel_noise",
    "choose_engine",
    "clamp",
    "compare",
    "constrain",
    "correlation",
    "cut",
    "default_step",
    "disagreement",
    "draws",
    "echo_state",
    "evolve",
    "extract_rule",
    "firing_rate",
    "fit",
    "fit_behaviour",
    "fit_courses",
    "fit_rule",
    "fixed_points",
    "force",
    "full_force",
    "hexagon",
    "in_coordinates",
    "in_phase",
    "in_rule_coordinates",
    "inject",
    "innate",
    "learn",
    "linoid",
    "liquid_state",
    "load",
    "lyapunov",
    "next_experiment",
    "one_cycle",
    "partition",
    "peak_responses",
    "practise",
    "principal_components",
    "project",
    "pulse_responses",
    "receptive_field",
    "relative_error",
    "save",
    "simulate",
    "spike_times",
    "squared_error",
    "steady_state",
    "sweep",
    "tapped",
    "turning_by_bearing",
    "unwrap",
    "whitened",
    "with_rule",
]

# These names, and their fields' names, are part of the saved format.
register(Bounded, Frozen, Joined, Masked, Positive, Shifted, Stable, Tied, Dense, Edges, Sparse)
register(GradedCircuit, Logistic, Rectifying, Sigmoid, Calcium, RecordedCircuit, ResponseModel)
register(RateNetwork, LinearNetwork, TanhNetwork, Klinotaxis, Genes, Navigator, Wired)
register(ClosedLoop, Worm, Jitter, GaussianField, ConicalField, PlanarField, DiffusingSpots)
register(Rule, PhaseRule, Linearisation, Ensemble, ReceptiveField, Pulse, Samples)
register(State, Instant, DelayLine, CircuitState, Learning, RLSMemory)
register(LoopState, WormState, KlinotaxisState, LoopSample, Senses, Steering)
register(FanIn, AlteredFeedback, Folded, Rescaled, LiquidState)
register(Trace, FitResult, LearnResult, CourseFit)
register(LinearUnits, McCullochPitts, Feedforward, Linear, ThresholdNetwork, Shunting, MarrAlbus)
register(ART1, FuzzyART, FuzzyARTMAP, Categories, CorticalMap, SelfOrganisingMap, Colliculus)
register(BasalGanglia, Nuclei, Hopfield, ContinuousHopfield, Recall, Speaker, Tract, Utterance)
register(Cell, CellState, Morphology, Leak, Sodium, Potassium, HeartChannel, Bursts)
register(Network, Population, Projection, Junctions, GradedRelease, SpikeTriggered)
register(CalciumRelease, ModulatedRelease, IntegrateAndFire, Izhikevich, SpikingNetwork)
register(SpikingState, SpikingSample, SpikingNetworkState, Counts, Tally)
