"""What a physiologist would measure: responses to pulses of current.

Each function takes a circuit or an ensemble, whose results have a leading axis of members. The
circuit first settles for `duration`. A response is the difference from a run without the pulse.
A `RecordedCircuit` gets its currents through its stimulus gain, and gives voltages too.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from ..core.checks import is_concrete, require_count, require_finite, require_positive
from ..core.clock import step_for
from ..core.constraints import unwrap
from ..core.platforms import on_cpu
from ..core.printing import readable
from ..core.stimuli import Pulse
from ..integrate.simulate import simulate
from ..integrate.trace import DivergenceError
from ..models.circuits.circuit import GradedCircuit
from ..models.circuits.recorded import RecordedCircuit, circuit_of
from .ensemble import Ensemble, each, first

Circuits = GradedCircuit | RecordedCircuit | Ensemble


class Protocol(NamedTuple):
    """The timing of a probe, in seconds."""

    width: float = 0.5
    """Of the pulse."""
    duration: float | None = None
    """Of the recording, from the pulse's start. The default is twice the width."""
    dt: float | None = None
    """The longest step. The default is `default_step`, which needs a concrete circuit."""


def default_step(circuits: Circuits) -> float:
    """A step that is stable and accurate for these time constants and feedback loops."""
    return step_for(each(circuits, _fastest_rate))


def pulse_responses(
    circuits: Circuits,
    stimuli: Sequence[Mapping[str, Any]],
    recorded: Any = None,
    *,
    samples: int = 100,
    **timing: Any,
) -> Float[Array, "*members stimuli samples recorded"]:
    """Time courses in mV, at evenly spaced times that end at the `duration`.

    Each stimulus is a dict from names to currents. `timing` is the fields of `Protocol`.
    """
    require_count("samples", samples)
    currents = jnp.stack([circuit_of(first(circuits)).currents(stimulus) for stimulus in stimuli])
    return _probe(circuits, currents, recorded, jnp.asarray, Protocol(**timing), samples)


def peak_responses(
    circuits: Circuits, stimulated: Any = None, recorded: Any = None, *, current: Any, **timing: Any
) -> Float[Array, "*members recorded stimulated"]:
    """The largest deflection, with its sign, after a pulse of `current` into each cell in turn."""
    circuit = circuit_of(first(circuits))
    cells = circuit.index(circuit.names(stimulated))
    currents = current * jax.nn.one_hot(cells, len(circuit.cells))
    return _probe(circuits, currents, recorded, peak, Protocol(**timing)).mT


class ReceptiveField(NamedTuple):
    currents: dict[str, Float[np.ndarray, " levels"]]
    peaks: Float[Array, "..."]
    """With an axis for each of the `currents`, after any of members and of recorded cells."""

    def planarity(self) -> Float[Array, "..."]:
        """The share of the variance that the best plane explains. A flat field is planar."""
        grid = np.stack(np.meshgrid(*self.currents.values(), indexing="ij"), -1)
        inputs = grid.reshape(-1, grid.shape[-1])
        basis = np.linalg.qr(inputs - inputs.mean(0))[0]
        peaks = self.peaks.reshape(*self.peaks.shape[: -grid.shape[-1]], -1)
        peaks = peaks - peaks.mean(-1, keepdims=True)
        planar = jnp.sum(jnp.matmul(peaks, basis, precision="highest") ** 2, -1)
        total = jnp.sum(peaks**2, -1)
        return jnp.where(total == 0, 1, planar / jnp.where(total == 0, 1, total))

    __repr__ = readable


def receptive_field(
    circuits: Circuits,
    currents: Mapping[str, Any],
    recorded: Any,
    *,
    final: bool = False,
    **timing: Any,
) -> ReceptiveField:
    """The peak response to every combination of these levels of current into these cells.

    With `final`, it is the response at the end of the `duration`.
    """
    levels = {name: np.asarray(x, float) for name, x in currents.items()}
    if not levels or any(x.ndim != 1 or len(set(x)) < 2 for x in levels.values()):
        raise ValueError("currents must give each stimulated cell a list of two or more levels.")
    circuit, grids = circuit_of(first(circuits)), np.meshgrid(*levels.values(), indexing="ij")
    combined = jax.vmap(circuit.currents)({name: x.ravel() for name, x in zip(levels, grids)})
    peaks = _probe(circuits, combined, recorded, _last if final else peak, Protocol(**timing)).mT
    shape = *peaks.shape[:-2], *circuit.index(recorded).shape, *grids[0].shape
    return ReceptiveField(levels, peaks.reshape(shape))


def peak(courses: Float[Any, "*batch samples cells"]) -> Float[Array, "*batch cells"]:
    """The value of largest size in each time course."""
    high, low = courses.max(-2), courses.min(-2)
    return jnp.where(high >= -low, high, low)


def _last(courses: Float[Array, "*batch samples cells"]) -> Float[Array, "*batch cells"]:
    return courses[..., -1, :]


def _probe(
    circuits: Circuits,
    currents: Float[Array, "stimuli cells"],
    recorded: Any,
    reduce: Callable,
    timing: Protocol,
    samples: int | None = None,
) -> Array:
    duration = 2 * timing.width if timing.duration is None else timing.duration
    longest = default_step(circuits) if timing.dt is None else timing.dt
    for name, value in (("width", timing.width), ("duration", duration), ("dt", longest)):
        require_positive(name, value)
    require_finite("current", currents)
    every = math.ceil(duration / longest / (samples or 1) - 1e-6)
    steps = {"duration": duration, "dt": duration / every / (samples or 1)}
    steps["save_every"] = every if samples else 1
    columns = circuit_of(first(circuits)).index(circuit_of(first(circuits)).names(recorded))

    def respond(model: GradedCircuit | RecordedCircuit) -> Array:
        gain = unwrap(model.stimulus_gain) if isinstance(model, RecordedCircuit) else 1
        return _responses(circuit_of(model), gain * currents, columns, timing.width, steps, reduce)

    result = each(circuits, respond)
    if is_concrete(result) and not np.isfinite(result).all():
        raise DivergenceError(f"A circuit diverged under a pulse. Try a dt below {longest:g}.")
    return result


@eqx.filter_jit
def _responses(
    circuit: GradedCircuit,
    currents: Array,
    columns: Int[Array | np.ndarray, " recorded"],
    width: float,
    steps: dict[str, Any],
    reduce: Callable,
) -> Array:
    settled = simulate(circuit, engine="scan", **steps).state.y

    def run(current: Array) -> Array:
        return simulate(circuit, Pulse(0.0, width, current), state=settled, **steps).ys[:, columns]

    def batch(currents: Array) -> Array:
        courses = jax.vmap(run)(jnp.pad(currents, ((1, 0), (0, 0))))  # the first is the control
        return reduce(courses[1:] - courses[0])

    # Equal batches, so that the loop is compiled once.
    shape = _batches(len(currents), 15 if on_cpu() else 255)
    results = jax.lax.map(batch, currents[np.resize(np.arange(len(currents)), shape)])
    return results.reshape(-1, *results.shape[2:])[: len(currents)]


def _batches(count: int, most: int) -> tuple[int, int]:
    batches = -(-count // most)
    return batches, -(-count // batches)


@eqx.filter_jit
def _fastest_rate(model: GradedCircuit | RecordedCircuit) -> Array:
    return circuit_of(model).membranes().fastest_rate()
