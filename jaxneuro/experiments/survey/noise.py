"""An ADALINE (Widrow & Hoff 1960) as a noise canceller, on a synthetic recording."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr
from jaxtyping import PRNGKeyArray
from matplotlib.figure import Figure

from ... import plot
from ...core.matrices import inverse
from ...io.runs import Claim
from ...plot.panels import legend
from ...training.cancelling import cancel_noise, tapped
from ..experiment import Experiment
from ..verdicts import Verdicts

MISADJUSTMENT = 0.01 * 1.4**2 / (1 + 0.4**2)
"""The noise left, over the signal's power: half the rate times the taps' total power, with the
reference's power taken at the signal's low frequency."""


@dataclasses.dataclass(frozen=True)
class Settings:
    taps: int = 16
    samples: int = 20_000
    noise: float = 3.0
    """Its RMS. The signal's is 0.7."""


def coords(s: Settings) -> dict[str, Any]:
    steps = np.arange(s.samples)
    return {"signal": ("sample", np.sin(steps / 8) * np.sqrt(2) * np.cos(steps / 90))}


def member(key: PRNGKeyArray, s: Settings) -> dict[str, Any]:
    keys, signal = jax.random.split(key), coords(s)["signal"][1]
    # The reference is coloured, so that the Wiener filter is more than a cross-correlation.
    reference = tapped(jax.random.normal(keys[0], (s.samples,)), 2) @ jnp.array([1, 0.4])
    path = jax.random.normal(keys[1], (s.taps,)) * jnp.exp(-3 * jnp.arange(s.taps) / s.taps)
    lagged = tapped(reference, s.taps)
    noise = lagged @ path
    recording = signal + s.noise * noise / noise.std()
    result = cancel_noise(recording, reference, s.taps)
    wiener, weights = inverse(lagged.T @ lagged) @ (recording @ lagged), result.model.readout[:, 0]
    left = (result.ys[:, 0] - signal)[s.samples // 2 :]
    return {
        "model": result.model,
        "recording": recording,
        "cleaned": result.ys[:, 0],
        "weights": weights,
        "wiener": wiener,
        "filter_error": jnp.linalg.norm(weights - wiener) / jnp.linalg.norm(wiener),
        "reduction": 10 * jnp.log10(s.noise**2 / jnp.mean(left**2)),
        "excess": jnp.mean(left**2) / np.mean(signal**2),
    }


def claims(results: xr.Dataset, s: Settings) -> list[Claim]:
    v, excess = Verdicts(results), results["excess"].mean() / MISADJUSTMENT
    return [
        v.at_most("The weights come within 5% of the Wiener filter", "filter_error", 0.05),
        v.at_least("The noise falls by 25 dB or more", "reduction", 25),
        v.between("What is left is as theory has it: the ratio, on average", excess, 0.8, 1.2),
    ]


def figures(results: xr.Dataset, s: Settings) -> dict[str, Figure]:
    one = results.isel(seed=0)
    made, panels = plot.figure("Cancelling synthetic noise", 1, 3, (12, 4))
    end = one.isel(sample=slice(-300, None))
    panels[0].plot(end["recording"], color=plot.GREY, linewidth=0.5, label="recording")
    panels[0].plot(end["signal"], color=plot.ORANGE, linewidth=3, label="signal")
    panels[0].plot(end["cleaned"], color=plot.BLUE, linewidth=1, label="cleaned")
    panels[0].set(title="The last 300 samples: seed 0", xlabel="sample", ylabel="value (a.u.)")
    left = ((results["cleaned"] - results["signal"]) ** 2).mean("seed")
    panels[1].semilogy(left.rolling(sample=50, min_periods=1).mean(), color=plot.BLUE)
    panels[1].set(title="Noise left, mean over seeds", xlabel="sample", ylabel="power (a.u.)")
    panels[2].plot(one["wiener"], color=plot.ORANGE, label="Wiener filter")
    panels[2].plot(one["weights"], "o", color=plot.BLUE, label="ADALINE")
    panels[2].set(title="Weights: seed 0", xlabel="delay (samples)", ylabel="weight (no unit)")
    legend(panels[0])
    legend(panels[2])
    return {"cancelling": made}


EXPERIMENT = Experiment(
    "An ADALINE converges to the Wiener filter, and recovers a signal from noise",
    Settings(),
    quick={"taps": 4, "samples": 3000},
    seeds=8,
    source="ours, after Guenther's survey",
    member=member,
    dims={"recording": "sample", "cleaned": "sample", "weights": "tap", "wiener": "tap"},
    coords=coords,
    claims=claims,
    figures=figures,
)
