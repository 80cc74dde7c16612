"""A sine of 10 Hz between an on and an off pulse (Buonomano 2009, Fig. 1B)."""

import dataclasses
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr
from jaxtyping import Float, Int, PRNGKeyArray
from matplotlib.figure import Figure

from ... import plot
from ...analysis.cycles import relative_error
from ...core.stimuli import Pulse, Samples
from ...integrate.simulate import simulate
from ...io.runs import Claim
from ...models.networks.rate import RateNetwork
from ...training.force import force
from ..experiment import Experiment
from .periodic import DT
from .reports import errors, mostly_learned, typical

CYCLE, PULSE, HEIGHT = 100, 50, 1.5
"""Steps in a cycle and in a pulse, and the sine's amplitude. It rests at its trough."""
TEST = np.array([[20, 10], [10, 0]])
"""Cycles' time at rest and then running, twice."""
CASES = ["intact", "one unit nudged", "all units kicked", "shuffled"]


@dataclasses.dataclass(frozen=True)
class Settings:
    units: int = 500
    density: float = 0.1
    gain: float = 1.5
    alpha: float = 1.0
    bursts: int = 40


def task(spans: Int[np.ndarray, "bursts 2"]) -> tuple[Float[np.ndarray, "steps 1"], Samples]:
    """Each pulse ends as the change that it asks for begins."""
    on = np.repeat(np.resize([0, 1], spans.size), CYCLE * spans.ravel())
    target = -HEIGHT * np.cos(on * 2 * np.pi * np.arange(1, len(on) + 1) / CYCLE)
    coming = np.append(on[PULSE:], on[-PULSE:]) - on
    return target[:, None], Samples(4.0 * np.stack([coming > 0, coming < 0], 1), DT)


def coords(s: Settings) -> dict[str, Any]:
    target = task(TEST)[0][:, 0]
    time = DT * (np.arange(1, len(target) + 1) - TEST[0, 0] * CYCLE)
    return {"time": time, "target": ("time", target), "case": CASES}


def member(key: PRNGKeyArray, s: Settings) -> dict[str, Any]:
    keys, (target, pulses) = jax.random.split(key, 3), task(TEST)
    net = RateNetwork.random(s.units, density=s.density, gain=s.gain, inputs=2, key=keys[0])
    spans = np.random.default_rng(0).integers(3, 14, (s.bursts, 2))
    result = force(net, *task(np.vstack([spans, [5, 0]])), dt=DT, alpha=s.alpha, warm_up=0.1)
    mixed = jax.random.permutation(keys[1], net.matrix().ravel()).reshape(s.units, -1)
    # The test pulses and the disturbances go straight to the units.
    direct = eqx.tree_at(lambda n: n.inputs, result.model, None)
    nudge = Pulse(1.24, 1.25, jnp.zeros(s.units).at[0].set(1.0))
    kick = Pulse(2.34, 2.35, 0.2 * jax.random.normal(keys[2], (s.units,)))
    cases = [(direct, 0.0), (direct, nudge), (direct, kick)]
    cases.append((eqx.tree_at(lambda n: n.recurrent, direct, mixed), 0.0))
    drive = Samples(jnp.asarray(pulses.values) @ jnp.asarray(net.inputs), DT)
    options: dict[str, Any] = {"duration": len(target) * DT, "dt": DT, "state": result.state.y}
    outputs = [simulate(one, drive + more, **options).ys for one, more in cases]
    return {
        "model": result.model,
        "output": jnp.stack(outputs)[..., 0],
        "error": jnp.stack([relative_error(z, target) for z in outputs]),
    }


def claims(results: xr.Dataset, s: Settings) -> list[Claim]:
    intact, nudged, kicked, shuffled = (results.sel(case=case) for case in CASES)
    least = shuffled["error"].min()
    return [
        mostly_learned("The pulses start and stop the sine", intact),
        mostly_learned("A nudge to one unit, 750 ms before, leaves it as it was", nudged),
        mostly_learned("So does a kick to all units while it runs", kicked),
        Claim("Shuffling the recurrent weights destroys it (the least error)", least, least > 0.5),
    ]


def figures(results: xr.Dataset, s: Settings) -> dict[str, Figure]:
    seed = typical(results.sel(case="intact"))["seed"].item()
    one, title = results.sel(seed=seed, time=slice(-1, 2)), f"On at 0 s, off at 1 s: seed {seed}"
    output, panels = plot.figure(title, 4, 1, (9, 8))
    for panel, case in zip(panels, CASES):
        plot.outputs(panel, one["time"], one["target"], one["output"].sel(case=case), case)
    return {"output": plot.legend_below(output), "errors": errors("A gated sine", results["error"])}


EXPERIMENT = Experiment(
    "500 units make a 10 Hz sine between an on and an off pulse",
    Settings(),
    quick={"units": 60, "bursts": 2},
    seeds=8,
    source="Buonomano (2009), Fig. 1B",
    member=member,
    dims={"output": ("case", "time"), "error": "case"},
    coords=coords,
    claims=claims,
    figures=figures,
)
