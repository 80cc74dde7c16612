"""Fit a wiring diagram to the responses of its cells to each other's stimulation."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, PRNGKeyArray

from ..core.constraints import Parameter, constrain, unwrap
from ..core.names import find_cells
from ..core.tracing import Traced
from ..models.circuits.responses import ResponseModel, Responses
from ..models.circuits.wiring import Wiring
from ..models.transfer import Sigmoid
from .fit import FitResult, fit
from .remainder import Kriging, Measured, similarities

SHRINKAGES = (0.01, 0.1, 0.5, 1.0, 2.0, 8.0)
MAX_CELLS = 2000
MIN_RESPONSES = 20


def response_fitter(
    wiring: Wiring, responses: Responses
) -> Callable[[PRNGKeyArray], dict[str, Any]]:
    """A function that fits one member of an ensemble, for `sweep`.

    Each member splits the responses at random. It fits the circuit to 70%, and on another 15%
    chooses how far to shrink the weights toward the anatomy and how to krige the remainder. It
    refits to those 85%, is scored on the last 15%, and then lets the remainder use all of them.
    """
    if len(wiring.cells) > MAX_CELLS:
        raise ValueError(
            f"The wiring has {len(wiring.cells):,} cells. A fit to responses inverts a matrix of "
            f"all cells at every step, and takes at most {MAX_CELLS:,}."
        )
    if len(responses.response) < MIN_RESPONSES or not np.ptp(responses.response):
        raise ValueError(
            f"A fit with a validation split needs at least {MIN_RESPONSES} responses that are "
            f"not all equal, but there are {len(responses.response)}."
        )
    clipped, typical = tamed(responses.response), np.median(responses.trials)
    size = np.abs(clipped).mean() or np.abs(responses.response).mean()
    # As an array it is an input of the compiled program, which then serves other data too.
    unit = jnp.asarray(size, float)
    data = Measured(
        jnp.asarray(find_cells(wiring.cells, responses.recorded)),
        jnp.asarray(find_cells(wiring.cells, responses.stimulated)),
        jnp.asarray(responses.response / size, float),
        jnp.asarray(responses.trials / (responses.trials + 2 * typical), float),
    )
    kernels, anatomy = jnp.asarray(similarities(wiring), float), _Anatomy(wiring, data)
    # Rows that repeat a pair stay on one side of a split.
    pairs, pair = np.unique(
        data.stimulated * len(wiring.cells) + data.recorded, return_inverse=True
    )
    best_measured = responses.trials > typical if (responses.trials > typical).any() else True

    def fit_circuit(shrinkage: Array, rows: Measured) -> FitResult[_Params]:
        rate = optax.cosine_decay_schedule(0.08, 250)
        return fit(anatomy.start, anatomy.loss, rows, shrinkage, steps=250, learning_rate=rate)

    def kriging_loss(kriging: Kriging, circuit: Array, known: Measured, tuning: Measured) -> Array:
        return tuning.misfit(kriging(kernels, circuit, known), 5) / tuning.weight.sum()

    @jax.default_matmul_precision("highest")
    def member(key: PRNGKeyArray) -> dict[str, Any]:
        rank = jax.random.permutation(key, len(pairs))[pair] / len(pairs)
        training, tuning, both = (
            data._replace(weight=data.weight * rows)
            for rows in (rank < 0.7, (rank >= 0.7) & (rank < 0.85), rank < 0.85)
        )
        tried = jax.vmap(fit_circuit, (0, None))(jnp.array(SHRINKAGES), training).model
        circuits = jax.vmap(lambda params: anatomy.model(params).from_circuit())(tried)
        best = jnp.nanargmin(jax.vmap(lambda circuit: tuning.misfit(circuit, 5))(circuits))
        rate, shrinkage = optax.cosine_decay_schedule(0.2, 30), jnp.array(SHRINKAGES)[best]
        kriging = fit(
            Kriging.start(len(kernels)),
            kriging_loss,
            circuits[best],
            training,
            tuning,
            steps=30,
            learning_rate=rate,
        )
        refit = fit_circuit(shrinkage, both)
        params = refit.model
        circuit = anatomy.model(params).from_circuit()
        held_out, predicted = rank >= 0.85, data.of(kriging.model(kernels, circuit, both))
        return {
            "model": anatomy.model(params, unit, kriging.model(kernels, circuit, data) - circuit),
            "ok": refit.ok & kriging.ok,
            "shrinkage": shrinkage,
            "validation": _correlation(predicted, clipped, held_out),
            "validation_best_measured": _correlation(predicted, clipped, held_out & best_measured),
            "validation_circuit": _correlation(data.of(circuit), clipped, held_out),
            "validation_anatomy": _correlation(
                data.of(anatomy.model(anatomy.start).from_circuit()), clipped, held_out
            ),
            "weight": anatomy.weight(params),
            "held_out": held_out,
            "validation_prediction": unit * predicted,
        }

    return member


def tamed(response: Float[np.ndarray, " rows"]) -> Float[np.ndarray, " rows"]:
    """With the extremes clipped, as one wild value must decide neither the scale nor a score."""
    low, high = np.quantile(response, [0.001, 0.999])
    return np.clip(response, low, high)


class _Params(NamedTuple):
    change: Parameter
    """Of each connection: in units of its size if chemical, and as a logarithm if electrical."""
    log_gains: Float[Array, "2 cells"]
    log_scales: Float[Array, "4"]
    """Of all chemical synapses, all gap junctions, all responses, and the readout's knee."""
    offset: Float[Array, ""]


class _Anatomy:
    """The circuits that a wiring allows, as changes to it."""

    def __init__(self, wiring: Wiring, data: Measured) -> None:
        self.wiring, gap = wiring, wiring.electrical
        self.lower, self.upper = wiring.bounds()
        shared = {"fixed": wiring.fixed, "tie": wiring.tie}
        tied = constrain(wiring.weight, lower=self.lower, upper=self.upper, **shared)
        self.centre = np.asarray(unwrap(tied), float)
        typical = [
            np.abs(self.centre[rows]).sum() / max(rows.sum(), 1) or 1.0 for rows in (~gap, gap)
        ]
        self.typical = np.where(gap, typical[1], typical[0])
        self.size = np.where(self.centre == 0, 0.1 * self.typical, np.abs(self.centre))
        with np.errstate(divide="ignore", invalid="ignore"):
            lower, upper = (
                np.where(gap, np.log(end / self.size), (end - self.centre) / self.size)
                for end in (self.lower, self.upper)
            )
        lower, upper = np.minimum(lower, 0), np.maximum(upper, 0)
        change = constrain(np.zeros(len(gap)), lower=lower, upper=upper, **shared)
        # The circuit has units of its own, and no time: of a reversal it keeps only the sign.
        free = np.full(len(gap), np.inf)
        self.unitless = dataclasses.replace(
            wiring, lower=-free, upper=free, tau=np.nan * free, reversal=np.sign(wiring.reversal)
        )
        self.start = _Params(change, jnp.zeros((2, len(wiring.cells))), jnp.zeros(4), jnp.zeros(()))
        # The readout starts at the data's size, and with its sign: a stimulus may hyperpolarise.
        self.gain = jnp.ones(())
        self.gain = _gain(Traced(lambda: self.model(self.start).from_circuit()), data)

    def weight(self, params: _Params) -> Float[Array, " rows"]:
        """In the units of the wiring table."""
        change, gap = unwrap(params.change), self.wiring.electrical
        grown = jnp.where(
            self.wiring.fixed, self.centre, self.size * jnp.exp(jnp.where(gap, change, 0))
        )
        weight = jnp.where(gap, grown, self.centre + self.size * change)
        # Only rounding can put it outside, which must not cut its gradient.
        return weight + jax.lax.stop_gradient(jnp.clip(weight, self.lower, self.upper) - weight)

    def model(self, params: _Params, unit: Any = 1.0, remainder: Any = 0.0) -> ResponseModel:
        wiring, scales, cells = self.wiring, jnp.exp(params.log_scales), len(self.wiring.cells)
        weight = (
            self.weight(params)
            / self.typical
            * jnp.where(wiring.electrical, scales[1], 0.05 * scales[0])
        )
        # A cell's leak grows with its synapses, as its membrane does. That also keeps it stable.
        synapses = jax.ops.segment_sum(
            jnp.abs(weight) * ~wiring.electrical, wiring.ends()[1], cells
        )
        circuit = self.unitless.circuit(
            weight, resistance=1 / (1 + synapses), transfer=Sigmoid(1.0)
        )
        stimulus, readout = jnp.exp(params.log_gains)
        remainder = jnp.broadcast_to(unit * remainder, (cells, cells))
        return ResponseModel(
            circuit,
            stimulus,
            unit * self.gain * scales[2] * readout,
            4 * unit * scales[3],
            unit * params.offset,
            remainder,
        )

    def loss(self, params: _Params, rows: Measured, shrinkage: Array) -> Float[Array, ""]:
        prior = (
            jnp.sum(unwrap(params.change) ** 2)
            + 5 * jnp.sum(params.log_gains**2)
            + 5 * jnp.sum(params.log_scales**2)
        )
        return (
            rows.misfit(self.model(params).from_circuit(), 2) + shrinkage * prior
        ) / rows.weight.sum()


@jax.jit
def _gain(circuit: Traced, data: Measured) -> Float[Array, ""]:
    unscaled = data.of(circuit())
    size = jnp.abs(unscaled).mean()
    sign = jnp.where(data.weight * unscaled @ jnp.tanh(data.response) >= 0, 1, -1)
    return sign / jnp.where(size > 0, size, 1)


def _correlation(x: Array, y: Any, rows: Any) -> Float[Array, ""]:
    """Pearson's, over some rows. It is zero if either side is constant there."""
    x, y = (jnp.where(rows, v - jnp.sum(v * rows) / jnp.maximum(rows.sum(), 1), 0) for v in (x, y))
    return x @ y / jnp.maximum(jnp.linalg.norm(x) * jnp.linalg.norm(y), jnp.finfo(x.dtype).tiny)
