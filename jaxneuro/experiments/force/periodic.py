"""The periodic task that several experiments share."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from ...analysis.cycles import in_phase, relative_error
from ...integrate.simulate import simulate
from ...training.learn import LearnResult

DT = 1e-3
"""A tenth of the units' time constant, as in the authors' scripts."""
DIMS = {"output": "phase", "wanted": "phase"}
SHOWN = 300


def phases(period: float) -> Float[np.ndarray, "steps 1"]:
    steps = round(period / DT)
    return 2 * np.pi * np.arange(1, steps + 1)[:, None] / steps


def sum_of_four(phase: Float[np.ndarray, "*steps"]) -> Float[np.ndarray, "*steps"]:
    """The target in the authors' scripts."""
    return 1.3 / 1.5 * np.sin(phase[..., None] * [1, 2, 3, 4]) @ [1, 1 / 2, 1 / 6, 1 / 3]


FOUR_SINES = sum_of_four(phases(1.2))


def tested(result: LearnResult, cycle: Any, cycles: int) -> dict[str, Any]:
    """The error of the last of some free cycles, after aligning its phase, and that cycle."""
    duration = cycles * len(cycle) * DT
    free = simulate(result.model, duration=duration, dt=DT, state=result.state)
    wanted = in_phase(cycle, output := free.ys[-len(cycle) :])
    shown = np.linspace(0, len(cycle) - 1, SHOWN).round().astype(int)
    return {
        "model": result.model,
        "error": relative_error(output, wanted),
        "reported_error": result.error,
        "readout_norm": jnp.linalg.norm(result.model.readout),
        "period": len(cycle) * DT,
        "output": output[shown, 0],
        "wanted": wanted[shown, 0],
    }
