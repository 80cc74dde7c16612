from . import experiments as experiments, io as io, plot as plot
from .analysis.chaos import lyapunov as lyapunov
from .analysis.components import principal_components as principal_components
from .analysis.cycles import (
    correlation as correlation,
    in_phase as in_phase,
    one_cycle as one_cycle,
    relative_error as relative_error,
)
from .analysis.ensemble import Ensemble as Ensemble
from .analysis.expansion import (
    extract_rule as extract_rule,
    in_rule_coordinates as in_rule_coordinates,
    with_rule as with_rule,
)
from .analysis.fixed import fixed_points as fixed_points
from .analysis.lesions import ablate as ablate, clamp as clamp, cut as cut, inject as inject
from .analysis.probes import (
    ReceptiveField as ReceptiveField,
    default_step as default_step,
    peak_responses as peak_responses,
    pulse_responses as pulse_responses,
    receptive_field as receptive_field,
)
from .analysis.rhythms import Rhythm as Rhythm, rhythm as rhythm
from .analysis.solutions import (
    Solutions as Solutions,
    compare as compare,
    disagreement as disagreement,
    next_experiment as next_experiment,
)
from .analysis.spikes import (
    Bursts as Bursts,
    burst_phase as burst_phase,
    bursts as bursts,
    firing_rate as firing_rate,
    spike_times as spike_times,
)
from .analysis.steady import steady_state as steady_state
from .analysis.tracks import fit_rule as fit_rule, turning_by_bearing as turning_by_bearing
from .core.connectivity import Dense as Dense, Edges as Edges, Sparse as Sparse
from .core.constraints import (
    Bounded as Bounded,
    Frozen as Frozen,
    Masked as Masked,
    Positive as Positive,
    Tied as Tied,
    constrain as constrain,
    partition as partition,
    project as project,
    unwrap as unwrap,
)
from .core.delay import DelayLine as DelayLine
from .core.fans import FanIn as FanIn
from .core.mapping import AbstractMapping as AbstractMapping
from .core.names import bilateral as bilateral
from .core.stimuli import AbstractStimulus as AbstractStimulus, Pulse as Pulse, Samples as Samples
from .core.system import AbstractSystem as AbstractSystem
from .integrate.simulate import choose_engine as choose_engine, simulate as simulate
from .integrate.solvers import LinearlyImplicit as LinearlyImplicit, Staggered as Staggered
from .integrate.trace import DivergenceError as DivergenceError, State as State, Trace as Trace
from .models.cells.cell import Cell as Cell, CellState as CellState, HodgkinHuxley as HodgkinHuxley
from .models.cells.channels import (
    AbstractChannel as AbstractChannel,
    Gate as Gate,
    Leak as Leak,
    Potassium as Potassium,
    Sodium as Sodium,
    linoid as linoid,
)
from .models.cells.heart import (
    CalciumRelease as CalciumRelease,
    HeartChannel as HeartChannel,
    HeartOscillator as HeartOscillator,
)
from .models.cells.morphology import Morphology as Morphology
from .models.cells.network import Network as Network
from .models.cells.release import (
    AbstractRelease as AbstractRelease,
    GradedRelease as GradedRelease,
    SpikeTriggered as SpikeTriggered,
)
from .models.cells.sites import Synapses as Synapses
from .models.cells.spiking import (
    IntegrateAndFire as IntegrateAndFire,
    Izhikevich as Izhikevich,
    SpikingSample as SpikingSample,
)
from .models.cells.spiking_network import SpikingNetwork as SpikingNetwork
from .models.circuits.circuit import GradedCircuit as GradedCircuit
from .models.circuits.membranes import CircuitState as CircuitState
from .models.circuits.recorded import Calcium as Calcium, RecordedCircuit as RecordedCircuit
from .models.circuits.responses import ResponseModel as ResponseModel
from .models.circuits.synapses import Chemical as Chemical, Electrical as Electrical
from .models.circuits.trials import Trials as Trials
from .models.circuits.wiring import Wiring as Wiring
from .models.classics.art import ART1 as ART1, FuzzyART as FuzzyART, FuzzyARTMAP as FuzzyARTMAP
from .models.classics.cerebellum import MarrAlbus as MarrAlbus
from .models.classics.colliculus import Colliculus as Colliculus
from .models.classics.ganglia import BasalGanglia as BasalGanglia, Nuclei as Nuclei
from .models.classics.hopfield import (
    ContinuousHopfield as ContinuousHopfield,
    Hopfield as Hopfield,
    Recall as Recall,
)
from .models.classics.maps import (
    CorticalMap as CorticalMap,
    SelfOrganisingMap as SelfOrganisingMap,
    hexagon as hexagon,
)
from .models.classics.networks import Shunting as Shunting, ThresholdNetwork as ThresholdNetwork
from .models.classics.speech import Speaker as Speaker, Tract as Tract
from .models.classics.units import (
    Feedforward as Feedforward,
    LinearUnits as LinearUnits,
    McCullochPitts as McCullochPitts,
    binary_inputs as binary_inputs,
)
from .models.networks.feedback import AlteredFeedback as AlteredFeedback, Folded as Folded
from .models.networks.liquid import LiquidState as LiquidState
from .models.networks.rate import RateNetwork as RateNetwork
from .models.transfer import Logistic as Logistic, Rectifying as Rectifying, Sigmoid as Sigmoid
from .models.worms.assay import Assay as Assay
from .models.worms.fields import (
    ConicalField as ConicalField,
    DiffusingSpots as DiffusingSpots,
    GaussianField as GaussianField,
    PlanarField as PlanarField,
)
from .models.worms.klinotaxis import Klinotaxis as Klinotaxis
from .models.worms.linear import LinearNetwork as LinearNetwork, Stable as Stable
from .models.worms.loop import (
    AbstractBody as AbstractBody,
    ClosedLoop as ClosedLoop,
    LoopSample as LoopSample,
    LoopState as LoopState,
    Wired as Wired,
)
from .models.worms.navigator import Navigator as Navigator
from .models.worms.nonlinear import TanhNetwork as TanhNetwork
from .models.worms.rules import PhaseRule as PhaseRule, Rule as Rule
from .models.worms.task import Task as Task
from .models.worms.worm import (
    Jitter as Jitter,
    Senses as Senses,
    Steering as Steering,
    Worm as Worm,
    WormState as WormState,
)
from .models.wrappers import Rescaled as Rescaled, Watched as Watched
from .saved import load as load, save as save
from .training.backprop import backprop as backprop
from .training.behaviour import draws as draws, fit_behaviour as fit_behaviour
from .training.cancelling import cancel_noise as cancel_noise, tapped as tapped
from .training.checkpoints import Checkpoint as Checkpoint
from .training.competitive import Kohonen as Kohonen, Malsburg as Malsburg, Resonance as Resonance
from .training.coordinates import in_coordinates as in_coordinates
from .training.courses import CourseFit as CourseFit, fit_courses as fit_courses
from .training.evolve import (
    AbstractSearch as AbstractSearch,
    Annealing as Annealing,
    EvolutionStrategy as EvolutionStrategy,
    evolve as evolve,
)
from .training.fit import FitResult as FitResult, fit as fit, squared_error as squared_error
from .training.force import (
    echo_state as echo_state,
    force as force,
    full_force as full_force,
    innate as innate,
)
from .training.hebbian import BCM as BCM, Hebb as Hebb, Oja as Oja
from .training.learn import LearnResult as LearnResult, learn as learn
from .training.liquid import liquid_state as liquid_state
from .training.objective import Drawn as Drawn
from .training.plasticity import STDP as STDP, SynapticScaling as SynapticScaling
from .training.recurrent import OwnRates as OwnRates, PerNeuron as PerNeuron
from .training.regression import (
    RLS as RLS,
    AbstractRegression as AbstractRegression,
    Delta as Delta,
)
from .training.rules import (
    AbstractRule as AbstractRule,
    AbstractSampleRule as AbstractSampleRule,
    Moment as Moment,
)
from .training.speaking import Practice as Practice, babble as babble, practise as practise
from .training.sweep import sweep as sweep
from .training.whitening import whitened as whitened
