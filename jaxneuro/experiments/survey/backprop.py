"""XOR and the 8-3-8 encoder, by backpropagation (Rumelhart et al. 1986)."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr
from jaxtyping import PRNGKeyArray
from matplotlib.figure import Figure

from ... import plot
from ...io.runs import Claim
from ...models.classics.units import Feedforward
from ...training.backprop import backprop
from ..experiment import Experiment
from ..verdicts import Verdicts
from .logic import PAIRS, XOR

SQUARE = np.stack(np.meshgrid(*[np.linspace(-0.25, 1.25, 31)] * 2), -1).reshape(-1, 2)


@dataclasses.dataclass(frozen=True)
class Settings:
    hidden: int = 8
    steps: int = 1000
    learning_rate: float = 0.03


def member(key: PRNGKeyArray, s: Settings) -> dict[str, Any]:
    keys, options = jax.random.split(key, 3), {"steps": s.steps, "learning_rate": s.learning_rate}
    single = backprop(Feedforward((2, 1), key=keys[0]), XOR, PAIRS, **options)
    layered = backprop(Feedforward((2, s.hidden, 1), key=keys[1]), XOR, PAIRS, **options)
    encoder, codes = Feedforward((8, 3, 8), "sigmoid", key=keys[2]), np.eye(8)
    encoded = backprop(encoder, np.arange(8), codes, **options)
    return {
        "model": layered.model,
        "perceptron_excess": jnp.abs(single.losses[-1] - np.log(2)),
        "xor_wrong": jnp.sum(layered.model.classify(PAIRS) != XOR),
        "encoder_wrong": jnp.sum(encoded.model.classify(codes) != np.arange(8)),
        "losses": jnp.stack([single.losses, layered.losses]),
        "surface": jax.nn.sigmoid(layered.model.predict(SQUARE)).reshape(31, 31),
        "code": encoded.model.each("features", codes),
    }


def claims(results: xr.Dataset, s: Settings) -> list[Claim]:
    v = Verdicts(results)
    return [
        v.at_most("A perceptron's loss on XOR stays at ln 2: the gap", "perceptron_excess", 1e-3),
        v.at_most("Three layers learn XOR in every seed: wrong rows", "xor_wrong", 0),
        v.at_most("Eight patterns pass through three units: wrong ones", "encoder_wrong", 0),
    ]


def figures(results: xr.Dataset, s: Settings) -> dict[str, Figure]:
    made, (curves, square, code) = plot.figure("Backpropagation", 1, 3, (12, 4))
    plot.training_curves(curves, results["losses"][:, 1], "cross-entropy (nats)")
    curves.plot(results["losses"][:, 0].T, color=plot.ORANGE, linewidth=0.8)
    curves.set(title="XOR: perceptrons (orange) and three layers")
    shown = {"cmap": plot.SEQUENTIAL, "vmin": 0, "vmax": 1}
    image = square.imshow(
        results["surface"][0], origin="lower", extent=[-0.275, 1.275] * 2, **shown
    )
    square.scatter(*PAIRS.T, c=XOR, s=80, edgecolors=plot.ORANGE, **shown)
    square.set(
        title="XOR's output: seed 0", xlabel="first input (a.u.)", ylabel="second input (a.u.)"
    )
    code.imshow(results["code"][0].T, aspect="auto", **shown)
    code.set(title="The encoder's code", xlabel="pattern", ylabel="hidden unit", yticks=range(3))
    made.colorbar(image, ax=code, label="activity (a.u.)")
    return {"backprop": made}


EXPERIMENT = Experiment(
    "Backpropagation learns XOR and the 8-3-8 encoder, and a perceptron cannot learn XOR",
    Settings(),
    quick={"steps": 200},
    seeds=32,
    source="ours, after Guenther's survey",
    member=member,
    dims={"losses": ["network", "step"], "surface": ["y", "x"], "code": ["pattern", "unit"]},
    coords=lambda _: {"network": ["perceptron", "three layers"]},
    claims=claims,
    figures=figures,
)
