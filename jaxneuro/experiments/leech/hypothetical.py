"""The article's hypothetical networks (Figs 1, 2, 6C and 6D), with weights of our own."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from matplotlib.figure import Figure

from ... import plot
from ...analysis.probes import ReceptiveField, receptive_field
from ...models.circuits.circuit import GradedCircuit
from ...models.circuits.synapses import Chemical
from ...models.circuits.wiring import Wiring
from ...models.transfer import Logistic
from ...plot.panels import legend

WEIGHTS, THRESHOLDS = np.array([[1, 2], [1, 2]]), np.array([0.5, 3])
"""Of the two hidden units. They are our own, chosen to have the linear limit of Fig. 2C."""


def sigmoid(x: Any) -> Any:
    return jax.nn.sigmoid(10 * x)


def perceptron(unit: Callable = sigmoid, crossed: bool = True) -> ReceptiveField:
    """The output unit subtracts the second hidden unit from the first."""
    levels = np.linspace(0, 2, 41)
    inputs = np.stack(np.meshgrid(levels, levels, indexing="ij"), -1)
    hidden = unit(inputs @ (WEIGHTS if crossed else WEIGHTS * np.eye(2)) - THRESHOLDS)
    output = unit(hidden[..., 0] - hidden[..., 1] - 0.5)
    return ReceptiveField({"X1": levels, "X2": levels}, jnp.asarray(output))


def perceptrons() -> dict[str, ReceptiveField]:
    return {
        "2A: sigmoid units": perceptron(),
        "2B: no crossed connections": perceptron(crossed=False),
        "2C: linear units": perceptron(lambda x: x + 0.5),
    }


def saturating() -> GradedCircuit:
    """Each P cell has an interneuron that saturates early, and an opposite, later one."""
    early, late = ["PD early", "PV early"], ["PD late", "PV late"]
    width = np.array([1000, 1000, 4, 4, 10, 10, 1])  # the P cells are as good as linear
    return GradedCircuit(
        ["PD", "PV", *early, *late, "DE"],
        Chemical(["PD", "PV"], [early, late], 1.0),
        Chemical([early, late], "DE", [[10.0, -10.0], [-10.0, 10.0]]),
        transfer=Logistic(0.0, width, np.where(width == 1000, 4000, 2)),
    )


def saturating_field(most: float, recorded: Any = "DE") -> ReceptiveField:
    levels = most * np.linspace(0, 1, 21) ** 2
    return receptive_field(
        saturating(), {"PD": levels, "PV": levels}, recorded, final=True, width=0.3, duration=0.3
    )


def diagonality(field: ReceptiveField) -> float:
    diagonal, peaks = np.indices(field.peaks.shape).sum(0).ravel(), np.ravel(field.peaks)
    return float(
        np.var((np.bincount(diagonal, peaks) / np.bincount(diagonal))[diagonal]) / peaks.var()
    )


def units_figure() -> Figure:
    figure, (net, unit, effects) = plot.figure("The networks and their units", 1, 3, (13, 4))
    synapses = Chemical([["X1"], ["X2"]], ["1", "2"], WEIGHTS), Chemical(["1", "2"], "out", [1, -1])
    plot.wiring(net, Wiring.of(GradedCircuit(["X1", "X2", "1", "2", "out"], *synapses)))
    net.set_title("1A: the perceptron")
    unit.plot(x := np.linspace(-1, 1), sigmoid(x), color=plot.BLUE)
    unit.set(
        title="1B: a unit", xlabel="net input, less the threshold (a.u.)", ylabel="output (a.u.)"
    )
    field = saturating_field(100, ["PD early", "PD late", "DE"])
    early, late, total = field.peaks[:, :, 0]
    parts = {
        "excitatory": (10 * jnp.tanh(early / 8), plot.ORANGE),
        "inhibitory": (-10 * jnp.tanh(late / 20), plot.BLUE),
        "sum": (total, "black"),
    }
    for label, (effect, colour) in parts.items():
        effects.plot(field.currents["PD"], effect, color=colour, label=label)
    effects.set(title="6C: unequal saturation", xlabel="PD (nA)", ylabel="effect on DE (mV)")
    legend(effects)
    return figure
