"""Backprop, ARTMAP and the map on two real sets, beside scikit-learn's own network."""

import dataclasses
import warnings
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr
from jaxtyping import Array, PRNGKeyArray
from matplotlib.figure import Figure

from ... import plot
from ...core.checks import require_count
from ...core.tracing import digest
from ...io.runs import Claim
from ...models.classics.art import FuzzyARTMAP
from ...models.classics.maps import SelfOrganisingMap
from ...models.classics.units import Feedforward
from ...training.backprop import backprop
from ...training.competitive import Kohonen, Resonance
from ...training.learn import learn
from ..experiment import Experiment
from ..verdicts import Verdicts

SETS = ("cancer", "digits")
METHODS = ("backprop", "ARTMAP", "map")


@dataclasses.dataclass(frozen=True)
class Settings:
    samples: int = 2000
    """The most that are taken from a set."""
    folds: int = 5
    hidden: int = 100
    steps: int = 200
    decay: float = 1e-3
    vigilance: float = 0.7
    side: int = 15


def sets(s: Settings) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Each set's samples and classes."""
    try:
        from sklearn.datasets import load_breast_cancer, load_digits
    except ImportError:
        raise ValueError(
            "This experiment needs scikit-learn, which brings its data. "
            'Install it with pip install "jaxneuro[recognition]".'
        ) from None
    require_count("folds", s.folds, least=2)
    require_count("samples", s.samples, least=2 * s.folds)
    found: Any = (load(return_X_y=True) for load in (load_breast_cancer, load_digits))
    return {name: (x[: s.samples], y[: s.samples]) for name, (x, y) in zip(SETS, found)}


def folds(order: Any, count: int) -> tuple[Any, Any]:
    """The rows to train on and to test on, in each fold. Any left over are always trained on."""
    size = len(order) // count
    turned = order[(np.arange(len(order)) + size * np.arange(count)[:, None]) % len(order)]
    return turned[:, size:], turned[:, :size]


def standardised(samples: Any, train: Any) -> Any:
    spread = samples[train].std(0)
    return (samples - samples[train].mean(0)) / (spread + (spread == 0))


def tested(x: Array, y: Array, classes: int, s: Settings, fold: tuple) -> tuple[Array, Feedforward]:
    """Each method's accuracy. Only the training rows set the scales."""
    (train, test, key), inputs = fold, x.shape[1]
    keys, z = jax.random.split(key, 3), standardised(x, train)
    net = Feedforward((inputs, s.hidden, classes), "relu", key=keys[0])
    net = backprop(net, y[train], z[train], decay=s.decay, steps=s.steps).model
    low, span = x[train].min(0), jnp.ptp(x[train], 0)
    unit = jnp.clip((x - low) / (span + (span == 0)), 0, 1)
    artmap = learn(FuzzyARTMAP(inputs, s.vigilance), Resonance(), y[train], unit[train]).model
    som = SelfOrganisingMap.sampled(unit[train], (s.side, s.side), key=keys[1])
    som = learn(som, Kohonen(), drive=unit[train], repeats=5, key=keys[2]).model
    voted = som.votes(unit[train], y[train], classes)[som.predict(unit[test])]
    answers = jnp.stack([net.classify(z[test]), artmap.predict(unit[test]), voted])
    return jnp.mean(answers == y[test], 1), net


def member(key: PRNGKeyArray, s: Settings) -> dict[str, Any]:
    results = {}
    for (name, (x, y)), (shuffle, own) in zip(sets(s).items(), jax.random.split(key, (2, 2))):
        order, classes = jax.random.permutation(shuffle, len(x)), int(y.max()) + 1
        test = jax.tree_util.Partial(tested, jnp.asarray(x), jnp.asarray(y), classes, s)
        each = *folds(order, s.folds), jax.random.split(own, s.folds)
        accuracies, nets = jax.lax.map(test, each)
        results |= {name: accuracies.mean(0), f"{name}_order": order}
        results["model"] = jax.tree.map(lambda array: array[0], nets)
    return results


def then(results: xr.Dataset, s: Settings) -> xr.Dataset:
    """scikit-learn's network at its defaults, but for the width, on the same folds and scales."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.neural_network import MLPClassifier
    from threadpoolctl import threadpool_limits

    def accuracy(x: np.ndarray, y: np.ndarray, seed: int, train: Any, test: Any) -> float:
        z, net = standardised(x, train), MLPClassifier((s.hidden,), random_state=seed)
        return float(net.fit(z[train], y[train]).score(z[test], y[test]))

    # On a busy machine, BLAS's threads make such small products many times slower.
    with (
        threadpool_limits(1),
        warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
    ):
        for name, data in sets(s).items():
            scores = [
                [accuracy(*data, seed, *fold) for fold in zip(*folds(order, s.folds))]
                for seed, order in zip(results["seed"].values, results[f"{name}_order"].values)
            ]
            results[f"{name}_reference"] = "seed", np.mean(scores, 1)
    return results


def claims(results: xr.Dataset, s: Settings) -> list[Claim]:
    v, made = Verdicts(results), []
    for name in SETS:
        ours = 100 * results[name].mean("seed")
        gap = ours[0] - 100 * results[f"{name}_reference"].mean()
        made += [
            v.at_least(f"{name}: backprop is at most a point behind scikit-learn", gap, -1),
            v.at_least(f"{name}: ARTMAP gets 90% or more right", ours[1], 90),
            v.at_least(f"{name}: the map gets 90% or more right", ours[2], 90),
        ]
    return made


def figures(results: xr.Dataset, s: Settings) -> dict[str, Figure]:
    title = f"{s.folds}-fold cross-validation; each point is a seed"
    made, panels = plot.figure(title, 1, 2, (10, 4), sharey=True)
    for panel, name, title in zip(panels, SETS, ("Breast cancer", "Handwritten digits")):
        panel.plot(METHODS, 100 * results[name].T, "o", color=plot.BLUE, alpha=0.6)
        reference = 100 * results[f"{name}_reference"].values[None]
        panel.plot(["scikit-learn"], reference, "o", color=plot.ORANGE, alpha=0.6)
        panel.set(title=title, xlabel="method", ylabel="accuracy (%)", xlim=(-0.5, 3.5))
    return {"accuracy": made}


EXPERIMENT = Experiment(
    "Backprop, ARTMAP and the map classify tumours and digits, beside scikit-learn's network",
    Settings(),
    quick={"samples": 100, "folds": 2, "hidden": 10, "steps": 30, "side": 4},
    seeds=3,
    source="ours, after Guenther's survey",
    member=member,
    dims=dict.fromkeys(SETS, "method") | {f"{name}_order": f"{name}_sample" for name in SETS},
    coords=lambda _: {"method": list(METHODS)},
    claims=claims,
    figures=figures,
    data=lambda s: {"fingerprint": digest(sets(s))},
    then=then,
)
