"""Random networks fall silent or turn chaotic (Buonomano 2009, Fig. 1A)."""

import dataclasses
import functools
from typing import Any

import jax.numpy as jnp
import numpy as np
import xarray as xr
from jaxtyping import PRNGKeyArray
from matplotlib.figure import Figure

from ... import plot
from ...analysis.chaos import lyapunov
from ...core.stimuli import Pulse
from ...integrate.simulate import simulate
from ...io.runs import Claim
from ...models.networks.rate import RateNetwork
from ...models.wrappers import Watched
from ...plot.panels import legend
from ..experiment import Experiment, sample_times
from ..verdicts import highest, lowest
from .periodic import DT

GAINS = [1.5, 0.5, 0.9, 1.2, 2.0]
NUDGE, NUDGED_AT, SAVED = 0.01, 0.02, 10


@dataclasses.dataclass(frozen=True)
class Settings:
    units: int = 500
    density: float = 0.1
    duration: float = 6.0
    exponents: int = 16


def coords(s: Settings) -> dict[str, Any]:
    return {"time": NUDGED_AT + sample_times("duration", s.duration, SAVED * DT)}


def member(key: PRNGKeyArray, s: Settings, gain: Any) -> dict[str, Any]:
    net = RateNetwork.random(s.units, density=s.density, gain=gain, inputs=1, feedback=0, key=key)
    x = simulate(net, Pulse(0, 0.01, 5.0), duration=NUDGED_AT, dt=DT, state=jnp.zeros(s.units))
    run = functools.partial(simulate, Watched(net), duration=s.duration, dt=DT, save_every=SAVED)
    first, second = (run(state=x.state.y.at[0].add(size)).ys for size in (0.0, NUDGE))
    spectrum = lyapunov(net, duration=s.duration, dt=DT, count=s.exponents, state=first[-1])
    return {
        "model": net,
        "activity": jnp.sqrt(jnp.mean(first[-1] ** 2)),
        "distance": jnp.linalg.norm(first - second, axis=1) / NUDGE,
        "exponents": spectrum.exponents,
        "rates": net.rates(jnp.stack([first, second])[..., :4]),
    }


def claims(results: xr.Dataset, s: Settings) -> list[Claim]:
    weak, strong = results.sel(gain=[0.5, 0.9]), results.sel(gain=[1.2, 1.5, 2.0])
    left, least = highest(weak, "activity"), lowest(strong, "activity")
    made = [
        Claim("Below a gain of 1, activity dies (the most that is left)", left, left < 1e-3),
        Claim("Above it, activity goes on (the least RMS)", least, least > 0.1),
    ]
    for gain in strong["gain"].values:
        share = (results["distance"].sel(gain=gain).isel(time=-1) > 100).mean()
        claim = f"At a gain of {gain:g}, twin runs part a hundredfold (the share of seeds)"
        made.append(Claim(claim, share, share > 0.5))
    top = results["exponents"].isel(rank=0).median("seed").sortby("gain")
    rising = (top.diff("gain") > 0).all() & (top.sel(gain=1.5) > 0) & (top.sel(gain=0.9) < 0)
    claim = "The largest Lyapunov exponent rises with the gain, through zero (per second, at 1.5)"
    return [*made, Claim(claim, top.sel(gain=1.5), rising)]


def figures(results: xr.Dataset, s: Settings) -> dict[str, Figure]:
    runs, panels = plot.figure("One unit is nudged at 20 ms: seed 0", 2, 1, (9, 6))
    for panel, gain in zip(panels, (0.9, 1.5)):
        first, second = results["rates"].sel(seed=0, gain=gain)
        plot.twins(panel, results["time"], first, second, f"gain {gain}")
    spectra, (left, right) = plot.figure(
        "Lyapunov exponents of each seed; bars are medians", 1, 2, (10, 4)
    )
    exponents = results["exponents"].sortby("gain")
    plot.conditions(left, exponents.isel(rank=0), "largest exponent (1/s)")
    left.axhline(0, color=plot.GREY, linewidth=1)
    for gain, colour in ((1.5, plot.BLUE), (2.0, plot.ORANGE)):
        ranks, values = np.arange(s.exponents) + 1, exponents.sel(gain=gain).T
        right.plot(ranks, values, color=colour, linewidth=1)[0].set_label(f"gain {gain}")
    right.set(xlabel="rank", ylabel="exponent (1/s)")
    legend(right)
    return {"twins": runs, "exponents": spectra}


EXPERIMENT = Experiment(
    "A random network falls silent below a gain of 1, and turns chaotic above it",
    Settings(),
    quick={"units": 60, "duration": 0.5, "exponents": 3},
    seeds=8,
    source="Buonomano (2009), Fig. 1A",
    member=member,
    grid=lambda _: {"gain": GAINS},
    dims={"distance": "time", "exponents": "rank", "rates": ("twin", "time", "unit")},
    coords=coords,
    claims=claims,
    figures=figures,
)
