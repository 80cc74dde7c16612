"""Feeding back the output, the target, or a mix (Sussillo & Abbott 2009, Fig. 4)."""

import dataclasses
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import xarray as xr
from jaxtyping import PRNGKeyArray
from matplotlib.figure import Figure

from ...io.runs import Claim
from ...models.networks.rate import RateNetwork
from ...training.force import force
from ...training.learn import LEARNED
from ..experiment import Experiment
from .periodic import DIMS, DT, FOUR_SINES, tested
from .reports import mostly_learned, outputs_and_errors

MIXES = {"0": 0.0, "0.1": 0.1, "0.3": 0.3, "0.6": 0.6, "1": 1.0, "1 noisy": 1.0}


@dataclasses.dataclass(frozen=True)
class Settings:
    units: int = 1000
    density: float = 0.1
    gain: float = 1.5
    alpha: float = 1.0
    noise: float = 0.02
    cycles: int = 12
    free_cycles: int = 8


def member(key: PRNGKeyArray, s: Settings, mix: str) -> dict[str, Any]:
    keys, noise = jax.random.split(key), s.noise if "noisy" in mix else None
    net = RateNetwork.random(s.units, density=s.density, gain=s.gain, noise=noise, key=keys[0])
    options: dict[str, Any] = {
        "alpha": s.alpha,
        "repeats": s.cycles,
        "warm_up": 0.2,
        "key": keys[1],
    }
    result = force(net, FOUR_SINES, dt=DT, mix=jnp.asarray(MIXES[mix]), **options)
    quiet = eqx.tree_at(lambda r: r.model.noise_size, result, None, is_leaf=lambda x: x is None)
    return tested(quiet, FOUR_SINES, s.free_cycles)


def claims(results: xr.Dataset, s: Settings) -> list[Claim]:
    share, median = (results["error"] < LEARNED).mean("seed"), results["error"].median("seed")
    most, noisy = share.sel(mix=["0.3", "0.6", "1"]).max(), share.sel(mix="1 noisy")
    own, ratio = median.sel(mix="0"), median.sel(mix="1 noisy") / median.sel(mix="0")
    return [
        mostly_learned("With a mix of 0.1 or less, it is stable", results.sel(mix=["0", "0.1"])),
        Claim("With 0.3 or more, most runs are not (the best share)", most, most <= 0.5),
        Claim("FORCE has the least error (its median)", own, own <= median.min()),
        Claim("With noise, about half the clamped runs learn", noisy, 0.25 <= noisy <= 0.75),
        Claim("Their error is larger than FORCE's (the ratio of medians)", ratio, ratio > 1),
    ]


def figures(results: xr.Dataset, s: Settings) -> dict[str, Figure]:
    return outputs_and_errors("The target's share of the feedback", results, "mix")


EXPERIMENT = Experiment(
    "FORCE against echo-state training, and the mixes between them",
    Settings(),
    quick={"units": 60, "cycles": 1, "free_cycles": 1},
    seeds=8,
    source="Sussillo & Abbott (2009), Fig. 4",
    member=member,
    grid=lambda _: {"mix": MIXES},
    dims=DIMS,
    claims=claims,
    figures=figures,
)
