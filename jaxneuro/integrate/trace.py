"""What a run returns, and what the next one can start from."""

from typing import Any

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Int, PRNGKeyArray, PyTree, Real

from ..core.checks import require, require_finite
from ..core.clock import Instant
from ..core.printing import Words, fields, readable


class DivergenceError(ValueError):
    """A run did not stay finite, or its solver failed."""


class State(eqx.Module):
    """Everything that a run needs to go on exactly where another ended."""

    y: PyTree
    """The system's own state."""
    residue: PyTree
    """What rounding has kept out of `y` so far. It is added to the next step."""
    clock: Instant
    steps: Int[ArrayLike, ""]
    """The steps taken since the first run began, which is the position in the noise."""
    key: PRNGKeyArray | None
    learning: Any
    """The memory of a learning rule, if `learn` has run."""
    dt: float = eqx.field(static=True)

    @property
    def time(self) -> Any:
        """Absolute time in seconds."""
        return self.clock.seconds(self.dt)

    __repr__ = readable

    def _shown(self) -> dict[str, Any]:
        return {"time": self.time, "y": self.y}


class Trace(eqx.Module):
    """A run's samples, at one, two, ... times `save_every * dt` after its start."""

    ts: Real[Array | np.ndarray, " samples"]
    ys: PyTree
    state: State
    ok: Bool[Array, ""]
    """Whether the run stayed finite, and its solver succeeded."""

    __repr__ = readable

    def _shown(self) -> dict[str, Any]:
        return fields(self) | {"state": Words("State(...)")}


def starting_state(state: Any, start: Any, dt: float, key: PRNGKeyArray | None) -> State:
    """Complete what the caller gave. `y` stays `None` if the system is to supply it."""
    if start is not None:
        require_finite("start", start)
        if np.ndim(start):
            raise ValueError(f"start must be one time, but has shape {np.shape(start)}.")
    if key is not None and not (eqx.is_array(key) and key.shape in ((), (2,))):
        raise ValueError("key must be one key from jax.random.key(seed); vmap over several.")
    if not isinstance(state, State):
        for leaf in jax.tree.leaves(state):
            require("state", leaf, lambda x: ~np.isnan(x), "free of NaN")
        state = jax.tree.map(lambda x: x if eqx.is_array(x) else np.asarray(x), state)
        return State(
            state,
            None,
            Instant.at(start if start is not None else 0.0, dt),
            np.int32(0),
            key,
            None,
            dt,
        )
    if np.ndim(state.steps):
        raise ValueError(
            f"state holds a batch of shape {np.shape(state.steps)}; vmap over it, or take one."
        )
    if start is None and dt != state.dt:
        start = state.time
    clock = state.clock if start is None else Instant.at(start, dt)
    key = state.key if key is None else key
    return State(state.y, state.residue, clock, state.steps, key, state.learning, dt)
