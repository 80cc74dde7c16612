"""`save` and `load`, with the classes that they know."""

from equinox.nn import Linear

from .analysis.ensemble import Ensemble
from .analysis.probes import ReceptiveField
from .analysis.spikes import Bursts
from .core.clock import Instant
from .core.connectivity import Dense, Edges, Sparse
from .core.constraints import Bounded, Frozen, Joined, Masked, Positive, Shifted, Tied
from .core.delay import DelayLine
from .core.fans import FanIn
from .core.saving import load, register, save
from .core.stimuli import Pulse, Samples
from .integrate.trace import State, Trace
from .models.cells.cell import Cell, CellState
from .models.cells.channels import Leak, Potassium, Sodium
from .models.cells.heart import CalciumRelease, HeartChannel, ModulatedRelease
from .models.cells.morphology import Morphology
from .models.cells.network import Network, Population
from .models.cells.release import GradedRelease, SpikeTriggered
from .models.cells.sites import Junctions, Projection
from .models.cells.spiking import IntegrateAndFire, Izhikevich, SpikingSample, SpikingState
from .models.cells.spiking_network import Counts, SpikingNetwork, SpikingNetworkState
from .models.circuits.circuit import GradedCircuit
from .models.circuits.membranes import CircuitState
from .models.circuits.recorded import Calcium, RecordedCircuit
from .models.circuits.responses import ResponseModel
from .models.classics.art import ART1, Categories, FuzzyART, FuzzyARTMAP
from .models.classics.cerebellum import MarrAlbus
from .models.classics.colliculus import Colliculus
from .models.classics.ganglia import BasalGanglia, Nuclei
from .models.classics.hopfield import ContinuousHopfield, Hopfield, Recall
from .models.classics.maps import CorticalMap, SelfOrganisingMap
from .models.classics.networks import Shunting, ThresholdNetwork
from .models.classics.speech import Speaker, Tract, Utterance
from .models.classics.units import Feedforward, LinearUnits, McCullochPitts
from .models.networks.feedback import AlteredFeedback, Folded
from .models.networks.liquid import LiquidState
from .models.networks.rate import RateNetwork
from .models.transfer import Logistic, Rectifying, Sigmoid
from .models.worms.fields import ConicalField, DiffusingSpots, GaussianField, PlanarField
from .models.worms.klinotaxis import Genes, Klinotaxis, KlinotaxisState
from .models.worms.linear import LinearNetwork, Stable
from .models.worms.loop import ClosedLoop, LoopSample, LoopState, Wired
from .models.worms.navigator import Navigator
from .models.worms.nonlinear import TanhNetwork
from .models.worms.rules import Linearisation, PhaseRule, Rule
from .models.worms.worm import Jitter, Senses, Steering, Worm, WormState
from .models.wrappers import Rescaled
from .training.courses import CourseFit
from .training.fit import FitResult
from .training.learn import LearnResult
from .training.online import Learning
from .training.plasticity import Tally
from .training.regression import RLSMemory

__all__ = ["load", "save"]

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
