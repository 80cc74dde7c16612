"""A circuit as an experiment sees it: through its stimulator, and an electrode or a camera."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ...core.constraints import Parameter, constant, positive_constant, unwrap
from ...core.printing import readable
from ...core.stimuli import Samples
from ...integrate.simulate import simulate
from ..transfer import Logistic, as_pytree
from .circuit import GradedCircuit
from .trials import TrialBatch, Trials


class Calcium(eqx.Module):
    """An indicator's fluorescence F, from rest: tau dF/dt = -F + gain * influx(V).

    `influx` stands for the calcium channels and the indicator's saturation together. `tau` (s) and
    `gain` are one value or one for each recorded cell. They are frozen, unless they are `Positive`.
    """

    tau: Parameter
    gain: Parameter
    influx: Callable[[Array], Array]

    def __init__(self, tau: Any = 0.5, gain: Any = 1.0, influx: Callable | None = None) -> None:
        self.tau = positive_constant("Calcium.tau", tau, np.shape(unwrap(tau)))
        self.gain = positive_constant("Calcium.gain", gain, np.shape(unwrap(gain)))
        self.influx = Logistic(10.0, 5.0) if influx is None else as_pytree(influx)

    def __call__(self, v: Float[Array, "times cells"], dt: float) -> Float[Array, "times cells"]:
        """Exact for a voltage whose influx is linear between the samples, however short tau is."""
        tau, gain, influx = unwrap(self.tau), unwrap(self.gain), unwrap(self.influx)
        level, lag = gain * influx(v), tau / dt
        taken = -jnp.expm1(-1 / lag)

        def step(f: Array, ends: tuple[Array, Array]) -> tuple[Array, Array]:
            f += taken * (ends[0] - f) + (1 - lag * taken) * (ends[1] - ends[0])
            return f, f

        return jnp.vstack([level[0], jax.lax.scan(step, level[0], (level[:-1], level[1:]))[1]])


class RecordedCircuit(eqx.Module):
    """Predicts recordings: `baseline` plus the voltage, or plus an indicator's fluorescence.

    Args:
        circuit: what is stimulated.
        recorded: the cells, by name.
        dt: the step, in seconds. Samples between steps are interpolated.
        indicator: `Calcium(...)`, or none for voltage.
        stimulus_gain: the nA for each unit of amplitude: one value, or one for each cell.
        baseline: what a resting cell reads. `fit_courses` sets it.
    """

    circuit: GradedCircuit
    recorded: tuple[str, ...] = eqx.field(static=True)
    dt: float = eqx.field(static=True)
    indicator: Calcium | None
    stimulus_gain: Parameter
    baseline: Parameter

    def __init__(
        self,
        circuit: GradedCircuit,
        recorded: Any,
        dt: float,
        indicator: Calcium | None = None,
        stimulus_gain: Any = 1.0,
        baseline: Any = 0.0,
    ) -> None:
        self.circuit, self.recorded, self.dt = circuit, tuple(circuit.names(recorded)), float(dt)
        self.indicator = indicator
        self.stimulus_gain = constant("stimulus_gain", stimulus_gain, (len(circuit.cells),))
        self.baseline = constant("baseline", baseline, (len(self.recorded),))

    def predict(self, trials: Trials) -> Float[Array, "rows recorded"]:
        """At the trials' times. Their own recorded values play no part."""
        batches = trials.on_grid(self.dt, len(self.circuit.cells))
        return self.deflections(batches, trials.stimulated) + unwrap(self.baseline)

    @eqx.filter_jit
    def deflections(
        self, batches: list[TrialBatch], stimulated: tuple[str, ...]
    ) -> Float[Array, "rows recorded"]:
        circuit, gain, dt = unwrap(self.circuit), unwrap(self.stimulus_gain), self.dt
        inputs, outputs = circuit.index(stimulated), circuit.index(self.recorded)

        def trial(currents: Any) -> Array:
            drive = jnp.zeros((len(currents), len(circuit.cells))).at[:, inputs].set(currents)
            trace = simulate(circuit, Samples(gain * drive, dt), duration=len(currents) * dt, dt=dt)
            v = jnp.vstack([circuit.initial_state().v[outputs], trace.ys[:, outputs]])
            return v if self.indicator is None else self.indicator(v, dt)

        result = jnp.zeros((sum(len(batch.rows) for batch in batches), len(outputs)))
        for batch in batches:
            courses = jax.vmap(trial)(batch.currents)
            before, after = (courses[batch.trial, batch.step + i] for i in (0, 1))
            result = result.at[batch.rows].set(before + batch.fraction[:, None] * (after - before))
        return result

    __repr__ = readable


def circuit_of(model: GradedCircuit | RecordedCircuit) -> GradedCircuit:
    if not isinstance(model, GradedCircuit | RecordedCircuit):
        raise ValueError(
            f"This needs a GradedCircuit or a RecordedCircuit, but got a {type(model).__name__}. "
            "Gather several with Ensemble.of(...)."
        )
    return model.circuit if isinstance(model, RecordedCircuit) else model
