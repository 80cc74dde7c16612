"""Fit a circuit to recorded time courses."""

import dataclasses
import warnings
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float, PyTree

from ..core.checks import is_concrete
from ..core.clock import step_for
from ..core.constraints import Frozen, Positive, partition
from ..core.printing import readable
from ..models.circuits.circuit import GradedCircuit
from ..models.circuits.recorded import Calcium, RecordedCircuit
from ..models.circuits.trials import TrialBatch, Trials
from .fit import fit

STEP_TOLERANCE = 0.01
"""The most that halving the step may move the fitted traces, as a share of the data's SD."""
REFINEMENTS = 2


class CourseFit(NamedTuple):
    model: RecordedCircuit
    errors: Float[Array, " steps"]
    """The root mean square error before each step, as a share of the data's SD."""
    error: Float[Array, ""]
    """The same for the fitted model, at half of its step."""
    step_error: Float[Array, ""]
    """How far halving the step moves the traces, in the same measure."""
    ok: Bool[Array, ""]
    """False if the fit diverged, or if `step_error` is above 1%."""

    __repr__ = readable


def fit_courses(
    circuit: GradedCircuit,
    trials: Trials,
    *,
    dt: float | None = None,
    indicator: Calcium | None = None,
    stimulus_gain: Any = 1.0,
    steps: int = 800,
    learning_rate: float = 0.08,
    **options: Any,
) -> CourseFit:
    """Fit all that is not frozen to the trials, and check the answer at half the step.

    Each recorded cell gets a baseline of its own. A weak prior holds each parameter near its
    start, so that what the data leave open stays as varied as an ensemble's starts are.

    Args:
        circuit: where the fit starts.
        trials: the stimuli and the recordings.
        dt: the step. The default suits the circuit, and if the check fails, the fit is repeated
            with a shorter one. Under `vmap` and `sweep` it must be given.
        indicator, stimulus_gain: as for `RecordedCircuit`.
        steps: of Adam, whose rate falls to zero.
        learning_rate: as a share of each parameter's size.
        **options: for `fit`, such as `progress`.
    """
    scale, chosen = spreads(trials), dt or step_for(circuit.membranes().fastest_rate())

    def attempt(dt: float) -> CourseFit:
        start = RecordedCircuit(circuit, trials.recorded, dt, indicator, stimulus_gain)
        return _fit(start, trials, scale, steps, learning_rate, options)

    result = attempt(chosen)
    for _ in range(0 if dt else REFINEMENTS):
        if not result.ok:
            result = attempt(refined(result.model.dt, result.step_error))
    if is_concrete(result.step_error) and not result.step_error <= STEP_TOLERANCE:
        warnings.warn(
            f"Halving the step moves the fitted traces by {result.step_error:.1%} of the data's "
            f"SD, so the fit leans on the solver's error. Give a dt below {result.model.dt:g}.",
            RuntimeWarning,
            stacklevel=2,
        )
    return result


def refined(dt: float, step_error: Any) -> float:
    """The step at which a solver of second order should pass the check."""
    factor = np.sqrt(np.nan_to_num(float(step_error), nan=1.0) / (0.7 * STEP_TOLERANCE))
    return dt / (2 if factor <= 2 else 4)


def spreads(trials: Trials) -> Float[np.ndarray, " recorded"]:
    """The unit of each cell's errors: its own SD, but more for a cell that hardly moves."""
    variance = np.ma.masked_invalid(trials.values).var(0)
    if not variance.any():
        raise ValueError("Every recording is constant, so there is nothing to fit.")
    return np.sqrt(0.8 * variance.filled(0) + 0.2 * variance.mean())


def _fit(
    start: RecordedCircuit, trials: Trials, scale: Any, steps: int, rate: float, options: Any
) -> CourseFit:
    # Centred in float64, because a baseline may be far larger than the signal on it.
    centre, known = np.ma.masked_invalid(trials.values).mean(0).filled(0), ~np.isnan(trials.values)
    target = np.where(known, trials.values - centre, 0)
    coarse, fine = (trials.on_grid(start.dt / n, len(start.circuit.cells)) for n in (1, 2))

    def mean(x: Any) -> Array:
        return jnp.sum(x * known, 0) / np.maximum(known.sum(0), 1)

    def square(x: Any) -> Array:
        return jnp.sum((x * known / scale) ** 2) / known.sum()

    def loss(model: RecordedCircuit, batches: list[TrialBatch]) -> Array:
        miss = target - model.deflections(batches, trials.stimulated)
        # The logarithm is the likelihood's, for noise of unknown size.
        return jnp.log(square(miss - mean(miss)) + 1e-6)

    schedule = optax.warmup_cosine_decay_schedule(0, rate, steps // 20, steps)
    # Samples of one trace are far from independent, so their count is capped.
    optimiser = _anchored_adam(start, schedule, 1 / min(known.sum(), 2000))
    result = fit(start, loss, coarse, steps=steps, optimiser=optimiser, **options)
    model, halved = result.model, dataclasses.replace(result.model, dt=start.dt / 2)
    fitted = model.deflections(coarse, trials.stimulated)
    exact, offset = halved.deflections(fine, trials.stimulated), mean(target - fitted)
    step_error = jnp.sqrt(square(exact - fitted))
    return CourseFit(
        eqx.tree_at(lambda m: m.baseline, model, Frozen(centre + offset)),
        jnp.exp(result.losses / 2),
        jnp.sqrt(square(target - offset - exact)),
        step_error,
        result.ok & (step_error <= STEP_TOLERANCE),
    )


def _anchored_adam(start: PyTree, rate: Any, prior: float) -> optax.GradientTransformation:
    """Adam in units of each parameter's size, with prior * ((parameter - start) / size)^2 added."""

    def size(x: Any) -> Any:
        if isinstance(x, Positive):  # a logarithm has no units
            return jax.tree.map(jnp.ones_like, x)
        typical = jnp.sum(x**2) / max(x.size, 1)
        return jnp.sqrt((x**2 + jnp.where(typical > 0, typical, 1)) / 2)

    anchor = partition(start)[0]
    sizes = jax.tree.map(size, anchor, is_leaf=lambda x: isinstance(x, Positive))

    def pulled(gradient: PyTree, params: Any) -> PyTree:
        parts = gradient, params, anchor, sizes
        return jax.tree.map(lambda g, p, a, s: g * s + 2 * prior * (p - a) / s, *parts)

    return optax.chain(
        optax.stateless(pulled),
        optax.clip_by_global_norm(10.0),
        optax.adam(rate, b2=0.99),
        optax.stateless(lambda step, _: jax.tree.map(jnp.multiply, step, sizes)),
    )
