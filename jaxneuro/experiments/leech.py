"""The leech's local bending reflex (Lockery & Sejnowski 1993), fitted to synthetic targets.

No recordings or cell constants from the article are public. The targets give each motor cell the
cosine of its angle to the touch, which has the signs that the article reports. All constants are
our own choices, so errors here cannot be compared with the article's.
"""

import dataclasses
import itertools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
import xarray as xr
from jaxtyping import Array, Float, PRNGKeyArray
from matplotlib.figure import Figure

from .. import plot
from ..core.clock import count_steps
from ..core.stimuli import Pulse
from ..integrate.simulate import simulate
from ..io.runs import Claim
from ..models.circuit import GradedCircuit
from ..models.synapses import Chemical, Electrical
from ..training.fit import fit, squared_error
from .experiment import Experiment


@dataclasses.dataclass(frozen=True)
class Settings:
    pairs: int = 20  # of interneurons
    tau: float = 0.01
    fast_tau: float = 0.01
    slow_tau: float = 1.5
    duration: float = 2.0
    dt: float = 0.01
    steps: int = 400
    learning_rate: float = 0.02


def bilateral(*names: str) -> np.ndarray:
    """Left and right in turn, so that cell i mirrors cell i ^ 1."""
    return np.array([f"{name}_{side}" for name in names for side in "LR"])


SENSORY, MOTOR = bilateral("PD", "PV"), bilateral("DE", "DI", "VE", "VI")
PATTERNS = ["PD_L", "PD_R", "PV_L", "PV_R", "PD_L+PD_R", "PV_L+PV_R", "PD_L+PV_L", "PD_R+PV_R"]
TOUCHED = np.array([[cell in pattern for cell in SENSORY] for pattern in PATTERNS], float)
ON, OFF, CURRENT = 0.1, 0.6, 0.5  # s, s, nA
LATENCY = 0.02
"""Of the targets, in seconds. No circuit of two synapses can answer at once."""


def mirrored(name: str, rows: int, columns: int) -> np.ndarray:
    """A label for each entry of a matrix, which it shares with its mirror image."""
    i, j = np.indices((rows, columns))
    return np.char.add(name, np.minimum(i * columns + j, (i ^ 1) * columns + (j ^ 1)).astype(str))


def circuit(key: PRNGKeyArray, s: Settings) -> GradedCircuit:
    """The article's five constraints: excitatory inputs, a saturating transfer function, mirror
    symmetry, no connections between interneurons, and fixed connections between motor cells."""
    inter = bilateral(*(f"I{i + 1}" for i in range(s.pairs)))
    input_key, output_key = jax.random.split(key)
    fast, slow = 0.2 * jax.random.uniform(input_key, (2, 4, len(inter)))
    outputs = 0.03 * jax.random.normal(output_key, (len(inter), 8))
    return GradedCircuit(
        [*SENSORY, *inter, *MOTOR],
        Chemical(
            SENSORY[:, None],
            inter,
            (fast, slow),
            (s.fast_tau, s.slow_tau),
            sign=1,
            tie=mirrored("in", 4, len(inter)),
        ),
        Chemical(inter[:, None], MOTOR, outputs, s.fast_tau, tie=mirrored("out", len(inter), 8)),
        Chemical(bilateral("DI", "VI"), bilateral("DE", "VE"), -0.1, s.fast_tau, fixed=True),
        Electrical(MOTOR[::2], MOTOR[1::2], 0.005, fixed=True),
        tau=s.tau,
        resistance=20.0,
    )


def times(s: Settings) -> np.ndarray:
    return s.dt * np.arange(1, count_steps("duration", s.duration, s.dt) + 1)


def synthetic_targets(s: Settings) -> Float[np.ndarray, "pattern time motor"]:
    def angles(cells: np.ndarray) -> np.ndarray:
        return np.radians(
            [(45 if "D" in c[:2] else 135) * (1 if c[-1] == "L" else -1) for c in cells]
        )

    def low_pass(tau: float) -> np.ndarray:
        on, off = (np.exp(-np.maximum(times(s) - edge - LATENCY, 0) / tau) for edge in (ON, OFF))
        return off - on

    signs = np.array([1 if cell[1] == "E" else -1 for cell in MOTOR])
    amplitude = 4.0 * TOUCHED @ np.cos(angles(SENSORY)[:, None] - angles(MOTOR)) * signs
    return amplitude[:, None] * (0.6 * low_pass(0.03) + 1.4 * low_pass(1.5))[:, None]


def responses(model: GradedCircuit, s: Settings) -> Float[Array, "pattern time motor"]:
    def trial(touched: Array) -> Array:
        drive = Pulse(
            ON, OFF, jnp.zeros(len(model.cells)).at[model.index(SENSORY)].set(CURRENT * touched)
        )
        return simulate(model, drive, duration=s.duration, dt=s.dt).ys[:, model.index(MOTOR)]

    return jax.vmap(trial)(jnp.asarray(TOUCHED))


def member(key: PRNGKeyArray, s: Settings) -> dict[str, Any]:
    target = synthetic_targets(s)
    if not target.any():
        raise ValueError(f"duration must be longer than {ON} s, when the touch begins.")

    def loss(model: GradedCircuit) -> Array:
        return squared_error(responses(model, s), target) / np.abs(target).max() ** 2

    rate = optax.warmup_cosine_decay_schedule(0, s.learning_rate, s.steps // 10, s.steps)
    result = fit(circuit(key, s), loss, steps=s.steps, learning_rate=rate)
    weights, inter = result.model.weights().sum(0), slice(4, -8)
    return {
        "model": result.model,
        "ok": result.ok,
        "error": jnp.sqrt(loss(result.model)),
        "errors": jnp.sqrt(result.losses),
        "voltage": responses(result.model, s),
        "inputs": weights[:4, inter],
        "outputs": weights[inter, -8:],
    }


def coords(s: Settings) -> dict[str, Any]:
    target = (("pattern", "time", "motor"), synthetic_targets(s))
    return {
        "pattern": PATTERNS,
        "time": times(s),
        "motor": MOTOR,
        "sensory": SENSORY,
        "synthetic_target": target,
    }


def claims(results: xr.Dataset, s: Settings) -> list[Claim]:
    worst = results["error"].where(results["ok"]).max(skipna=False)
    outputs = results["outputs"].values
    sizeable = np.abs(outputs) > 0.25 * np.abs(outputs).max(-1, keepdims=True)
    same_way = (
        (outputs[..., [0, 1, 4, 5]] * outputs[..., [2, 3, 6, 7]] > 0)
        & sizeable[..., [0, 1, 4, 5]]
        & sizeable[..., [2, 3, 6, 7]]
    )
    conflicting = same_way.any(-1).mean()
    return [
        Claim(
            "Every seed fits the synthetic targets to under 3% of their peak, RMS (the worst seed)",
            worst,
            worst < 0.03,
        ),
        Claim(
            "Fitted to the synthetic targets, some interneurons push a quadrant's excitor and "
            "inhibitor the same way "
            "(their share, counting weights over a quarter of the cell's largest)",
            conflicting,
            conflicting > 0,
        ),
    ]


def figures(results: xr.Dataset, s: Settings) -> dict[str, Figure]:
    first = results.isel(seed=0)
    traces, grid = plot.figure(
        "Local bending, seed 0: the fit (blue) over synthetic targets (grey)",
        8,
        8,
        (12, 9),
        sharex=True,
        sharey=True,
    )
    for (row, cell), (column, pattern) in itertools.product(enumerate(MOTOR), enumerate(PATTERNS)):
        one = first.sel(motor=cell, pattern=pattern)
        grid[row, column].plot(one["time"], one["synthetic_target"], color=plot.GREY, linewidth=3)
        grid[row, column].plot(one["time"], one["voltage"], color=plot.BLUE, linewidth=1)
        grid[0, column].set_title(pattern, fontsize=10)
        grid[row, 0].set_ylabel(f"{cell} (mV)")
    traces.supxlabel("time (s)")
    training, (left, right) = plot.figure(
        "Fitting the local bending circuit to synthetic targets", 1, 2
    )
    plot.training_curves(left, results["errors"], "RMS error / peak")
    plot.members(right, results["seed"], results["error"], "final RMS error / peak", 0.03)
    wiring, (upper, lower) = plot.figure(
        "Interneurons' connections after the fit to synthetic targets, seed 0",
        2,
        1,
        (10, 6),
        height_ratios=[1, 2],
    )
    inter = first["model"].item().cells[4:-8]
    plot.weights(upper, first["inputs"], SENSORY.tolist(), inter, "input, fast + slow (nA)")
    plot.weights(lower, first["outputs"].T, MOTOR.tolist(), inter, "output (nA)")
    return {"traces": traces, "training": training, "weights": wiring}


EXPERIMENT = Experiment(
    "Backprop through time fits the leech's local bending circuit to synthetic targets",
    Settings(),
    quick={"pairs": 4, "steps": 30, "duration": 1.0},
    seeds=4,
    member=member,
    dims={
        "errors": "step",
        "voltage": ("pattern", "time", "motor"),
        "inputs": ("sensory", "inter"),
        "outputs": ("inter", "motor"),
    },
    coords=coords,
    claims=claims,
    figures=figures,
)
