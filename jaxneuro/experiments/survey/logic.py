"""Logic in networks of binary units (McCulloch & Pitts 1943) and of threshold-linear ones."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr
from jaxtyping import Array, PRNGKeyArray
from matplotlib.figure import Figure

from ... import plot
from ...integrate.simulate import simulate
from ...io.runs import Claim
from ...models.classics.networks import ThresholdNetwork
from ...models.classics.units import McCullochPitts, binary_inputs
from ...plot.panels import legend
from ...training.learn import learn
from ...training.regression import Delta
from ..experiment import Experiment
from ..verdicts import Verdicts

PAIRS, XOR = binary_inputs(2), np.array([0.0, 1, 1, 0])
GATES = binary_inputs(4).T
"""The 16 truth tables of two inputs, one in each column."""
PARITIES = [6, 9]
"""The columns of XOR and its negation."""


@dataclasses.dataclass(frozen=True)
class Settings:
    inputs: int = 6
    outputs: int = 4
    passes: int = 100


def settling(table: Any) -> Array:
    """The outputs of rate units over 20 time constants, for each row of the table."""
    net, rows = ThresholdNetwork.from_truth_table(table), len(table)

    def one(row: Array) -> Array:
        return simulate(net, row, duration=0.2, dt=0.002).ys[:, rows:]

    return jax.vmap(one)(jnp.asarray(binary_inputs(rows.bit_length() - 1)))


def member(key: PRNGKeyArray, s: Settings) -> dict[str, Any]:
    keys, rows = jax.random.split(key), binary_inputs(s.inputs)
    table = jax.random.bernoulli(keys[0], 0.5, (len(rows), s.outputs)).astype(float)
    net, start = McCullochPitts.from_truth_table(table), jax.random.normal(keys[1], (3, 16))
    single = learn(
        McCullochPitts((start[:2], start[2])), Delta(0.5), GATES, PAIRS, repeats=s.passes
    )
    return {
        "model": net,
        "wrong": jnp.sum(net.predict(rows) != table),
        "rate_error": jnp.abs(settling(table)[:, -1] - table).max(),
        "two_layer_wrong": jnp.sum(McCullochPitts.from_truth_table(GATES).predict(PAIRS) != GATES),
        "one_layer_wrong": jnp.sum(single.model.predict(PAIRS) != GATES, 0),
        "xor": settling(XOR)[..., 0],
    }


def claims(results: xr.Dataset, s: Settings) -> list[Claim]:
    v, wrong = Verdicts(results), results["one_layer_wrong"]
    return [
        v.at_most("Binary units compute a random truth table: wrong entries", "wrong", 0),
        v.at_most("Rate units settle at the same table, to within 0.001", "rate_error", 1e-3),
        v.at_most("Two layers compute all 16 gates: wrong entries", "two_layer_wrong", 0),
        v.at_most("One unit learns 14 gates: wrong entries", wrong.drop_isel(gate=PARITIES), 0),
        v.at_least("It misses XOR and its negation: wrong entries", wrong.isel(gate=PARITIES), 1),
    ]


def figures(results: xr.Dataset, s: Settings) -> dict[str, Figure]:
    made, (left, right) = plot.figure("Logic in threshold units", 1, 2, (10, 4))
    names = ["".join(map(str, gate)) for gate in GATES.T.astype(int)]
    left.bar(names, results["one_layer_wrong"].mean("seed"), color=plot.ORANGE)
    left.tick_params("x", rotation=90)
    left.set(title="One unit after the perceptron rule", ylabel="wrong rows, mean over seeds")
    left.set(xlabel="outputs for the inputs 00, 01, 10 and 11")
    for pair, rates, style in zip(PAIRS.astype(int), results["xor"][0], ["-", "-", "--", "--"]):
        right.plot(results["time"], rates, style, label=f"inputs {pair[0]}, {pair[1]}")
    right.set(
        title="XOR in two layers of rate units", xlabel="time (s)", ylabel="output rate (a.u.)"
    )
    legend(right)
    return {"logic": made}


EXPERIMENT = Experiment(
    "Threshold units compute any truth table, and XOR needs two layers",
    Settings(),
    quick={"inputs": 2, "outputs": 1},
    seeds=16,
    source="ours, after Guenther's survey",
    member=member,
    dims={"one_layer_wrong": "gate", "xor": ["row", "time"]},
    coords=lambda _: {"time": 0.002 * np.arange(1, 101)},
    claims=claims,
    figures=figures,
)
