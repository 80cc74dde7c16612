"""The leech's heartbeat oscillator (Hill et al. 2001): its rhythm, its source, and its tuning."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import xarray as xr
from jaxtyping import Array, PRNGKeyArray
from matplotlib.figure import Figure

from ... import plot
from ...analysis.spikes import Bursts, burst_phase, bursts, firing_rate, spike_times
from ...core.clock import count_steps
from ...core.constraints import Positive, unwrap
from ...integrate.simulate import simulate
from ...io.runs import Claim
from ...models.cells.heart import HeartOscillator
from ...training.evolve import Annealing, evolve
from ..experiment import Experiment, sample_times
from ..verdicts import highest

CASES = "standard", "without synapses", "tuned"
G_H, SYNAPSES, SAMPLING, GAP = 0.004, {"spiking": 0.06, "graded": 0.03}, 1e-3, 1.0


@dataclasses.dataclass(frozen=True)
class Settings:
    dt: float = 1e-4
    duration: float = 120.0
    """Of each measurement, of which the first quarter is dropped."""
    target_period: float = 7.0
    trial_duration: float = 48.0
    steps: int = 30


def coords(s: Settings) -> dict[str, Any]:
    return {"time": sample_times("duration", s.duration, SAMPLING)}


def rhythm(g_h: Any, coupling: Any, duration: float, dt: float) -> tuple[Array, Array, Bursts]:
    """The voltages, the spike times and the bursts."""
    pair = HeartOscillator(h=g_h, **{name: coupling * g for name, g in SYNAPSES.items()})
    trace = simulate(pair, duration=duration, dt=dt, save_every=count_steps("1 ms", SAMPLING, dt))
    times = jnp.asarray(spike_times(trace.ts, trace.ys, -20.0, most=int(30 * duration) + 1))
    return trace.ys, times, bursts(times, GAP, after=duration / 4)


def member(key: PRNGKeyArray, s: Settings) -> dict[str, Any]:
    def loss(g_h: Array) -> Array:
        period = rhythm(g_h, 1.0, s.trial_duration, s.dt)[2].period.mean()
        return jnp.nan_to_num(jnp.abs(period - s.target_period), nan=s.trial_duration)

    # A burst ends a whole spike earlier or later, so the period has no useful gradient.
    search = Annealing(hot=0.1, cold=0.005, sigma=0.4)
    result = evolve(Positive(G_H), loss, steps=s.steps, search=search, key=key)
    g_h = jnp.array([G_H, G_H, unwrap(result.model)])
    measure = jax.vmap(lambda g_h, coupling: rhythm(g_h, coupling, s.duration, s.dt))
    v, times, found = measure(g_h, jnp.array([1.0, 0.0, 1.0]))
    late = jnp.where(times[1] > s.duration / 4, times[1], jnp.nan)
    return {
        "model": HeartOscillator(h=g_h[2]),
        "ok": result.ok & jnp.isfinite(v).all(),
        "period": found.period[0].mean(),
        "duty": found.duty[0].mean(),
        "burst_rate": found.rate[0].mean(),
        "phase": burst_phase(*(jax.tree.map(lambda x, i=i: x[0, i], found) for i in (0, 1))),
        "tonic_rate": firing_rate(late, s.duration / 4, s.duration).mean(),
        "longest_interval": jnp.nanmax(jnp.diff(late)),
        "tuned_period": found.period[2].mean(),
        "tuned_g_h": g_h[2],
        "losses": result.losses,
        "voltage": v,
    }


def claims(results: xr.Dataset, s: Settings) -> list[Claim]:
    run = results.isel(seed=0)
    period, phase, rate = run["period"], run["phase"], run["tonic_rate"]
    miss = highest(results, abs(results["tuned_period"] / s.target_period - 1))
    return [
        Claim("The period is within 3% of 8.6 s", period, abs(period / 8.6 - 1) < 0.03),
        Claim(
            "The cells alternate, at a phase within 0.05 of a half", phase, abs(phase - 0.5) < 0.05
        ),
        Claim(
            "Without synapses they fire tonically: no interval is twice the mean (the rate in Hz)",
            rate,
            run["longest_interval"] * rate < 2,
        ),
        Claim(
            f"Tuning the h current brings the period within 3% of {s.target_period:g} s, in a "
            "longer run (the worst seed's error)",
            miss,
            miss < 0.03,
        ),
    ]


def figures(results: xr.Dataset, s: Settings) -> dict[str, Figure]:
    run = results.isel(seed=0).sel(time=slice(s.duration - 25, None))
    traces, panels = plot.figure("Two heart interneurons", 3, 1, (11, 7.5), sharex=True)
    for panel, case, v in zip(panels, CASES, run["voltage"].values):
        plot.voltages(panel, run["time"], v, ("HN_0", "HN_1"), linewidth=0.5).set_title(case)
        panel.label_outer()
    tuning, (curve, ends) = plot.figure(f"Tuning the period to {s.target_period:g} s", 1, 2)
    plot.training_curves(curve, results["losses"], "error of the period (s)", log=False)
    plot.members(ends, results["seed"], results["tuned_period"], "period (s)", s.target_period)
    return {"traces": traces, "tuning": tuning}


EXPERIMENT = Experiment(
    "Two leech heart interneurons burst in turn because they inhibit each other",
    Settings(),
    quick={"dt": 5e-4, "duration": 32.0, "trial_duration": 32.0, "steps": 2},
    seeds=2,
    source="Hill et al. (2001), their code; the period of 8.6 s is computed from it",
    member=member,
    dims={"losses": "step", "voltage": ("case", "time", "cell")},
    coords=coords,
    claims=claims,
    figures=figures,
)
