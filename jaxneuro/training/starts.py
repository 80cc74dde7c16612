"""From a wiring table and recordings alone to circuits that a fit can start from."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from ..core.clock import step_for
from ..core.constraints import Positive, constrain, unwrap
from ..models.circuits.circuit import GradedCircuit
from ..models.circuits.recorded import Calcium
from ..models.circuits.trials import Trials
from ..models.circuits.wiring import Wiring
from ..models.transfer import Logistic
from .courses import fit_courses, spreads

Readout = Literal["voltage", "calcium"]


class Scales(NamedTuple):
    """Rough sizes of things, read from the data."""

    tau: float
    lag: float
    """The one time constant that best explains the recordings as filtered stimuli."""
    voltage: float
    signal: Float[np.ndarray, " recorded"]
    amplitude: float
    dt: float

    @classmethod
    def of(cls, trials: Trials, readout: Readout) -> "Scales":
        amplitudes = np.abs(trials.pulses.amplitude)[trials.pulses.stop > trials.pulses.start]
        _, onset, last = trials.spans()
        if not amplitudes.any() or (onset >= last).all():
            raise ValueError(
                "No trial has a pulse before its last sample. Check that the stimuli and the "
                "recordings share a clock, in seconds."
            )
        lag, signal, calcium = _lag(trials), 3 * spreads(trials), readout == "calcium"
        voltage = 10.0 if calcium else signal.max()
        amplitude = np.median(amplitudes[amplitudes > 0])
        tau = lag / (4 if calcium else 2)
        # Short trials can afford a fine step, which spares a second attempt.
        dt = step_for(1 / (4 * np.clip(np.max(last - onset) / 300, tau / 8, tau / 3)))
        return cls(tau, lag, float(voltage), signal, float(amplitude), dt)


def course_fitter(
    wiring: Wiring, trials: Trials, readout: Readout, scales: Scales, dt: float, steps: int
) -> Callable[[PRNGKeyArray], dict[str, Any]]:
    """A function that fits one member of an ensemble, for `sweep`."""
    stimulated = np.isin(wiring.cells, trials.stimulated)

    def member(key: PRNGKeyArray) -> dict[str, Any]:
        start, indicator = starting_circuit(wiring, scales, dt, key), None
        if readout == "calcium":
            influx = Logistic(constrain(5.0), Positive(5.0))
            indicator = Calcium(Positive(0.7 * scales.lag), Positive(2 * scales.signal), influx)
        level = scales.voltage / scales.amplitude / unwrap(start.resistance)
        gain = Positive(jnp.full(len(wiring.cells), level))
        fit = fit_courses(
            start, trials, dt=dt, indicator=indicator, stimulus_gain=gain, steps=steps
        )
        # A cell that was never stimulated is taken to answer as those that were.
        log = fit.model.stimulus_gain.log  # pyright: ignore[reportAttributeAccessIssue]
        log = jnp.where(stimulated, log, log[stimulated].mean())
        model = eqx.tree_at(lambda m: m.stimulus_gain.log, fit.model, log)
        return fit._replace(model=model)._asdict() | {"start": start}

    return member


def starting_circuit(wiring: Wiring, scales: Scales, dt: float, key: PRNGKeyArray) -> GradedCircuit:
    """Weights spread widely about the table's, in its units, with all constants open to training.

    The resistance sets the scale of the gap junctions, and the transfer's height that of the
    synapses. Each starts where a cell's partners together act about as strongly as its leak.
    """
    weight, size = _drawn(wiring, key)
    gap, (pre, post) = wiring.electrical, wiring.ends()
    junctions = 2 * size[gap].sum() / max(len({*pre[gap], *post[gap]}), 1)
    force = np.where(np.isnan(wiring.reversal), 1, np.hypot(wiring.reversal, scales.voltage / 2))
    synapses = (size * force)[~gap].sum() / max(len({*post[~gap]}), 1)
    resistance, width = 0.4 / junctions if junctions else 1.0, 0.4 * scales.voltage
    height = 4 * width / resistance / (synapses or 1)
    shortest = min(dt / 8, scales.tau)
    return wiring.circuit(
        weight,
        synapse_tau=Positive(scales.tau, lower=shortest),
        tau=Positive(np.full(len(wiring.cells), scales.tau), lower=shortest),
        resistance=Positive(resistance),
        transfer=Logistic(constrain(width), Positive(width), Positive(height)),
    )


def _drawn(wiring: Wiring, key: PRNGKeyArray) -> tuple[Float[Array, " rows"], np.ndarray]:
    """Random weights that obey the constraints, and their typical sizes."""
    size, (lower, upper) = np.abs(wiring.weight), wiring.bounds()
    for rows in (wiring.electrical, ~wiring.electrical):
        unknown = rows & (size == 0) & ~wiring.fixed
        size[unknown] = np.median(size[rows & (size > 0)]) if size[rows].any() else 1
    noise = jax.random.normal(key, size.shape)
    sign = (lower >= 0).astype(int) - (upper <= 0)
    drawn = size * jnp.where(
        sign, sign * jnp.exp(0.6 * noise), 0.3 * np.sign(wiring.weight) + noise
    )
    return jnp.where(wiring.fixed, wiring.weight, jnp.clip(drawn, lower, upper)), size


def _lag(trials: Trials) -> float:
    rows = np.random.default_rng(0).permutation(len(trials.time))[:4000]
    values = np.ma.masked_invalid(trials.values[rows])
    values = (values - values.mean(0)).filled(0) / spreads(trials)
    order = np.lexsort((trials.time, trials.trial))
    gaps = np.diff(trials.time[order])[np.diff(trials.trial[order]) == 0]
    _, onset, last = trials.spans()
    longest = np.max(last - onset)
    shortest = min(np.median(gaps[gaps > 0]) if gaps.any() else np.inf, longest / 10)
    pulses, lags = trials.pulses, np.geomspace(shortest, longest / 2, 24)
    filtered = np.zeros((len(lags), len(rows), len(trials.stimulated)))
    for trial, cell, *edges, amplitude in zip(*pulses):
        own = np.flatnonzero(trials.trial[rows] == trial)
        on, off = (np.maximum(trials.time[rows[own]] - t, 0) / lags[:, None] for t in edges)
        filtered[:, own, cell] += amplitude * (np.exp(-off) - np.exp(-on))
    filtered -= filtered.mean(1, keepdims=True)
    explained = [np.sum((x @ np.linalg.lstsq(x, values)[0]) ** 2) for x in filtered]
    return float(lags[np.argmax(explained)])
