"""The circuit, its synthetic targets and its training, which all the leech experiments share."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.nn.initializers import normal, uniform
from jaxtyping import Array, Float, PRNGKeyArray

from ...core.names import bilateral
from ...core.stimuli import Pulse
from ...integrate.simulate import simulate
from ...models.circuits.circuit import GradedCircuit
from ...models.circuits.synapses import Chemical, Electrical
from ...training.fit import FitResult, fit
from ..experiment import sample_times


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


QUICK = {"pairs": 4, "steps": 30, "duration": 1.0}
SENSORY, MOTOR = bilateral("PD", "PV"), bilateral("DE", "DI", "VE", "VI")
PATTERNS = ["PD_L", "PD_R", "PV_L", "PV_R", "PD_L+PD_R", "PV_L+PV_R", "PD_L+PV_L", "PD_R+PV_R"]
TOUCHED = np.array([[cell in pattern for cell in SENSORY] for pattern in PATTERNS], float)
ON, OFF, CURRENT = 0.1, 0.6, 0.5  # s, s, nA
LATENCY = 0.02
"""Of the targets, in seconds. No circuit of two synapses can answer at once."""
GOOD_FIT = 0.03
"""The error that counts as the same behaviour."""
_COPIES = np.array([2, 0, 2, 0, 1, 1, 2, 0])
"""A symmetric circuit's error on a pattern is also its error on the mirror image."""


def interneurons(pairs: int, prefix: str = "I") -> list[str]:
    return bilateral(*(f"{prefix}{i + 1}" for i in range(pairs)))


def circuit(key: PRNGKeyArray, s: Settings) -> GradedCircuit:
    """The article's five constraints: excitatory inputs, a saturating transfer function, mirror
    symmetry, no connections between interneurons, and fixed connections between motor cells."""
    outputs = Chemical("inter", "motor", normal(0.03), s.fast_tau)
    return ganglion({"inter": interneurons(s.pairs)}, s, inputs(s), outputs, *feedback(s), key=key)


def inputs(s: Settings, mask: Any = True) -> Chemical:
    return Chemical("P", "inter", uniform(0.2), (s.fast_tau, s.slow_tau), sign=1, mask=mask)


def feedback(s: Settings, fixed: tuple[bool, bool] = (True, True)) -> tuple[Chemical, Electrical]:
    """The connections between motor cells."""
    return (
        Chemical(["DI_L", "VI_L"], ["DE_L", "VE_L"], -0.1, s.fast_tau, sign=-1, fixed=fixed[0]),
        Electrical(MOTOR[::2], MOTOR[1::2], 0.005, fixed=fixed[1]),
    )


def ganglion(
    between: Mapping[str, list[str]], s: Settings, *synapses: Any, key: PRNGKeyArray | None = None
) -> GradedCircuit:
    cells = {"P": SENSORY, **between, "motor": MOTOR}
    return GradedCircuit(cells, *synapses, mirror=("_L", "_R"), tau=s.tau, resistance=20.0, key=key)


def times(s: Settings) -> np.ndarray:
    return sample_times("duration", s.duration, s.dt)


def bend(angle: Any) -> Float[np.ndarray, "*angles motor"]:
    """The motor pattern that withdraws from a touch, in degrees left of the dorsal midline."""
    signs = np.array([1 if cell[1] == "E" else -1 for cell in MOTOR])
    return signs * np.cos(np.radians(np.subtract.outer(angle, _angles(MOTOR))))


def _angles(cells: list[str]) -> list[int]:
    return [(45 if "D" in cell[:2] else 135) * (1 if cell[-1] == "L" else -1) for cell in cells]


def synthetic_targets(s: Settings) -> Float[np.ndarray, "pattern time motor"]:
    def low_pass(tau: float) -> np.ndarray:
        on, off = (np.exp(-np.maximum(times(s) - edge - LATENCY, 0) / tau) for edge in (ON, OFF))
        return off - on

    course = 0.6 * low_pass(0.03) + 1.4 * low_pass(1.5)
    if not course.any():
        raise ValueError(f"duration must be longer than {ON + LATENCY:g} s, when the bend begins.")
    return 4.0 * (TOUCHED @ bend(_angles(SENSORY)))[:, None] * course[:, None]


def responses(
    model: GradedCircuit, s: Settings, touched: np.ndarray = TOUCHED
) -> Float[Array, "pattern time motor"]:
    def trial(touched: Array) -> Array:
        drive = {"P": Pulse(ON, OFF, CURRENT * touched)}
        return simulate(model, drive, duration=s.duration, dt=s.dt).ys[:, model.index("motor")]

    return jax.vmap(trial)(jnp.asarray(touched))


def loss(model: GradedCircuit, s: Settings, target: Any = None) -> Float[Array, ""]:
    """The mean squared error over all patterns, in units of the target's peak."""
    target, rows = synthetic_targets(s) if target is None else target, np.flatnonzero(_COPIES)
    squares = jnp.mean((responses(model, s, TOUCHED[rows]) - target[rows]) ** 2, (1, 2))
    return jnp.average(squares, weights=_COPIES[rows]) / abs(target).max() ** 2


def train(start: GradedCircuit, s: Settings, target: Any = None) -> FitResult[GradedCircuit]:
    rate = optax.warmup_cosine_decay_schedule(0, s.learning_rate, s.steps // 10, s.steps)
    return fit(start, loss, s, target, steps=s.steps, learning_rate=rate)


def trained(start: GradedCircuit, s: Settings, target: Any = None) -> dict[str, Any]:
    """A member's results: the fitted model, and its RMS error over the target's peak."""
    model = train(start, s, target).model
    return {"model": model, "error": jnp.sqrt(loss(model, s, target))}
