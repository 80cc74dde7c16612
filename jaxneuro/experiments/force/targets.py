"""What one kind of network can learn (Sussillo & Abbott 2009, Fig. 2). The amplitudes are ours."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr
from jaxtyping import Array, Float, PRNGKeyArray
from matplotlib.figure import Figure

from ...analysis.cycles import relative_error
from ...core.clock import count_steps
from ...core.system import AbstractSystem, Time
from ...integrate.simulate import simulate
from ...io.runs import Claim
from ...models.networks.rate import RateNetwork
from ...training.force import force
from ...training.learn import LEARNED
from ..experiment import Experiment, listed
from .periodic import DIMS, DT, FOUR_SINES, SHOWN, phases, tested
from .reports import mostly_learned, outputs_and_errors

_HARMONICS = np.arange(1, 17)
CYCLES = {
    "triangle": 1.5 * np.arcsin(np.sin(phases(0.6))) / (np.pi / 2),
    "square": 1.0 * np.sign(np.sin(phases(0.6) - 1e-9)),
    "four sines": FOUR_SINES,
    "noisy teacher": FOUR_SINES,
    "sixteen sines": np.sin(phases(1.2) * _HARMONICS + _HARMONICS**2) @ (0.9 / _HARMONICS)[:, None],
    "fast sine": 2.0 * np.sin(phases(0.06)),
    "slow sine": 2.0 * np.sin(phases(8.0)),
    "small sine": 0.05 * np.sin(phases(0.6)),
}
LORENZ_TIME = 0.2
"""Seconds in a unit of the Lorenz system's time."""


@dataclasses.dataclass(frozen=True)
class Settings:
    units: int = 1000
    density: float = 0.1
    gain: float = 1.5
    alpha: float = 1.0
    training_duration: float = 24.0
    test_duration: float = 9.6
    targets: str = ",".join([*CYCLES, "Lorenz"])


class Lorenz(AbstractSystem):
    def initial_state(self) -> Float[Array, " 3"]:
        return jnp.array([-8.0, -8.0, 30.0])

    def vector_field(self, t: Time, state: Float[Array, " 3"], drive: Any) -> Float[Array, " 3"]:
        x, y, z = state
        return jnp.stack([10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z]) / LORENZ_TIME


def member(key: PRNGKeyArray, s: Settings, target: str) -> dict[str, Any]:
    keys = jax.random.split(key)
    net = RateNetwork.random(s.units, density=s.density, gain=s.gain, key=keys[0])
    if target == "Lorenz":
        return _chaotic(net, s)
    cycle = CYCLES[target]
    trained, free = (
        int(-(-x // (len(cycle) * DT))) for x in (s.training_duration, s.test_duration)
    )
    taught = np.tile(cycle, (trained, 1))
    if target == "noisy teacher":
        taught += 0.2 * jax.random.normal(keys[1], taught.shape)
    return tested(force(net, taught, dt=DT, alpha=s.alpha), cycle, free)


def _chaotic(net: RateNetwork, s: Settings) -> dict[str, Any]:
    """Its error is that of the first unit of Lorenz time."""
    unit, steps = round(LORENZ_TIME / DT), count_steps("training_duration", s.training_duration, DT)
    series = simulate(Lorenz(), duration=(steps + 24 * unit) * DT, dt=DT).ys[:, :1] / 10
    result = force(net, series[:steps], dt=DT, alpha=s.alpha)
    wanted = series[steps:]
    output = simulate(result.model, duration=len(wanted) * DT, dt=DT, state=result.state).ys
    shown = np.linspace(0, 8 * unit, SHOWN).astype(int)
    return {
        "model": result.model,
        "error": jnp.sqrt(jnp.mean((output - wanted)[:unit] ** 2)) / series.std(),
        "late_error": relative_error(output[-8 * unit :], wanted[-8 * unit :]),
        "period": 8 * LORENZ_TIME,
        "output": output[shown, 0],
        "wanted": wanted[shown, 0],
    }


def claims(results: xr.Dataset, s: Settings) -> list[Claim]:
    made = []
    for name in results["target"].values:
        one = results.sel(target=name)
        if name == "small sine":
            share = (one["error"] > LEARNED).mean()
            made.append(Claim("A small sine fails (the share of seeds)", share, share > 0.5))
        elif name == "Lorenz":
            late = one["late_error"].median()
            made.append(mostly_learned("It tracks Lorenz's x for a unit of its time", one))
            made.append(Claim("Later it parts from it (the median error)", late, late > 0.5))
        else:
            made.append(mostly_learned(f"It learns: {name}", one))
    return made


def figures(results: xr.Dataset, s: Settings) -> dict[str, Figure]:
    return outputs_and_errors("Targets", results, "target")


EXPERIMENT = Experiment(
    "One kind of network learns triangles, squares, many sines, fast and slow ones, and chaos",
    Settings(),
    quick={"units": 60, "training_duration": 1.2, "test_duration": 1.2, "targets": "square,Lorenz"},
    seeds=5,
    source="Sussillo & Abbott (2009), Fig. 2",
    member=member,
    grid=lambda s: {"target": listed("target", s.targets, [*CYCLES, "Lorenz"])},
    dims=DIMS,
    claims=claims,
    figures=figures,
)
