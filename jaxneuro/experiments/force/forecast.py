"""Forecasts of the Santa Fe laser, beside those of reservoirpy's echo-state network."""

import dataclasses
import functools
import importlib.util
import itertools
import warnings
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr
from jaxtyping import Array, Float, PRNGKeyArray
from matplotlib.figure import Figure

from ... import plot
from ...analysis.cycles import relative_error
from ...core.checks import require
from ...core.stimuli import Samples
from ...core.tracing import digest
from ...integrate.simulate import simulate
from ...io.published import read_laser
from ...io.runs import Claim
from ...models.networks.rate import RateNetwork
from ...training.force import force
from ..experiment import Experiment
from .periodic import DT

AHEAD, WASHOUT, RIDGE = np.array([1, 10]), 100, 1e-3
CHOICES = np.array(list(itertools.product([0.6, 0.95], [0.3, 1.0], [0.6, 1.0])))
"""The gains, RMS input weights and leaks among which each method takes its best on validation."""


@dataclasses.dataclass(frozen=True)
class Settings:
    units: int = 300
    training: int = 4000
    validation: int = 1000
    test: int = 5000
    data: str = ""

    @functools.cached_property
    def series(self) -> tuple[Float[np.ndarray, "samples 2"], Float[np.ndarray, "samples ahead"]]:
        """The inputs, which are the standardised laser and a constant, and what is to come."""
        laser, size = read_laser(self.data), self.training + self.validation + self.test
        require("training", self.training, lambda n: n > WASHOUT, f"over {WASHOUT}")
        most = len(laser) - AHEAD.max()
        require("training + validation + test", size, lambda n: n <= most, f"at most {most}")
        laser = (laser - laser[: self.training].mean()) / laser[: self.training].std()
        return np.stack([laser[:size], np.ones(size)], 1), laser[np.arange(size)[:, None] + AHEAD]


def scored(forecasts: Any, s: Settings) -> tuple[Array, Array, Array]:
    """The best choice on validation, and its test errors and forecasts."""
    wanted, score = s.series[1], jax.vmap(relative_error, 1)
    valid, test = slice(s.training, -s.test), slice(-s.test, None)
    best = jax.vmap(lambda x: jnp.log(score(x[valid], wanted[valid])).sum())(forecasts).argmin()
    return best, score(forecasts[best, test], wanted[test]), forecasts[best, test]


def member(key: PRNGKeyArray, s: Settings) -> dict[str, Any]:
    inputs, wanted = s.series

    def trained(choice: Array) -> tuple[RateNetwork, Array]:
        gain, scale, leak = choice
        options: dict[str, Any] = {
            "outputs": len(AHEAD),
            "inputs": 2,
            "feedback": 0,
            "tau": DT / leak,
        }
        net = RateNetwork.random(s.units, gain=gain, key=key, **options)
        net, drive = (
            eqx.tree_at(lambda n: n.inputs, net, replace_fn=lambda x: 3**0.5 * scale * x),
            Samples(inputs, DT),
        )
        options = {"dt": DT, "alpha": RIDGE, "every": 1, "warm_up": WASHOUT * DT}
        net = force(net, wanted[: s.training], drive, **options).model
        return net, simulate(net, drive, duration=len(inputs) * DT, dt=DT).ys

    nets, forecasts = jax.lax.map(trained, CHOICES)
    best, error, forecast = scored(forecasts, s)
    model = jax.tree.map(lambda x: x[best], nets)
    return {"model": model, "choice": best, "error": error, "forecast": forecast}


def then(results: xr.Dataset, s: Settings) -> xr.Dataset:
    """Add the errors of a linear autoregression, and of reservoirpy if it is installed."""
    inputs, wanted = s.series
    past = np.stack([np.roll(inputs[:, 0], lag) for lag in range(WASHOUT)] + [inputs[:, 1]], 1)
    weights = np.linalg.lstsq(past[WASHOUT : s.training], wanted[WASHOUT : s.training])[0]
    results["linear_error"] = "ahead", np.asarray(scored(jnp.asarray(past @ weights)[None], s)[1])
    if importlib.util.find_spec("reservoirpy") is None:
        warnings.warn(
            'For the comparison with reservoirpy, install "jaxneuro[reservoirpy]".', stacklevel=2
        )
        return results
    theirs = [[_by_reservoirpy(x, seed, s) for x in CHOICES] for seed in results["seed"].values]
    errors = [scored(jnp.asarray(np.array(x)), s)[1] for x in theirs]
    return results.assign(reservoirpy_error=(("seed", "ahead"), np.array(errors)))


def _by_reservoirpy(choice: np.ndarray, seed: int, s: Settings) -> np.ndarray:
    nodes, (inputs, wanted) = importlib.import_module("reservoirpy.nodes"), s.series
    options = dict(zip(("sr", "input_scaling", "lr"), choice.tolist()))
    states = nodes.Reservoir(s.units, input_connectivity=1.0, seed=int(seed), **options).run(inputs)
    readout = nodes.Ridge(ridge=RIDGE).fit(
        states[: s.training], wanted[: s.training], warmup=WASHOUT
    )
    return readout.run(states)


def claims(results: xr.Dataset, s: Settings) -> list[Claim]:
    made = []
    for ahead in AHEAD:
        one, words = results.sel(ahead=ahead), f"At a horizon of {ahead}, the median error"
        ours = one["error"].median()
        made.append(Claim(f"{words} is below a linear model's", ours, ours < one["linear_error"]))
        if "reservoirpy_error" in one:
            ratio = ours / one["reservoirpy_error"].median()
            claim = f"{words} is at most a tenth above reservoirpy's (the ratio)"
            made.append(Claim(claim, ratio, ratio <= 1.1))
    return made


def figures(results: xr.Dataset, s: Settings) -> dict[str, Figure]:
    wanted = s.series[1][-s.test :][:400]
    output, rows = plot.figure("The Santa Fe laser, unseen: seed 0", 2, 1, (10, 5))
    scores, panels = plot.figure(
        f"Forecasts by {s.units} units: each seed, and the median", 1, 2, (9, 4)
    )
    names = {"error": "jaxneuro", "reservoirpy_error": "reservoirpy", "linear_error": "linear"}
    methods = results.rename({x: names[x] for x in names if x in results})
    methods = methods[[x for x in names.values() if x in methods]].to_dataarray("method")
    for i, ahead in enumerate(AHEAD):
        forecast, title = results["forecast"].values[0, :400, i], f"{ahead} ahead"
        plot.outputs(rows[i], np.arange(len(wanted)), wanted[:, i], forecast, title)
        rows[i].set(xlabel="sample", ylabel="intensity (SD)")
        plot.conditions(panels[i], methods.sel(ahead=ahead), "RMS error over the SD")
        panels[i].set(title=title, ylim=(0, None))
    return {"forecast": plot.legend_below(output), "errors": scores}


EXPERIMENT = Experiment(
    "A rate network forecasts the Santa Fe laser, beside reservoirpy's echo-state network",
    Settings(),
    quick={"units": 30, "training": 400, "validation": 100, "test": 200},
    seeds=5,
    source="ours, beside reservoirpy",
    member=member,
    data=lambda s: {"fingerprint": digest(s.series)},
    then=then,
    dims={"error": "ahead", "forecast": ("sample", "ahead")},
    coords=lambda _: {"ahead": AHEAD},
    claims=claims,
    figures=figures,
)
