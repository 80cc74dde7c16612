"""A loss for a closed loop with any body."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from ...core.checks import require_nonnegative, require_positive
from ...integrate.simulate import simulate
from ...integrate.trace import Trace
from .loop import ClosedLoop, LoopSample


class Task(eqx.Module):
    """A loss for `fit_behaviour`: the mean over a run of cost(sample) + effort * command².

    Args:
        dt: the step, in seconds.
        start: the body's first state, from a draw of three numbers from 0 to 1. The first of them
            should set the heading.
        cost: of one moment, from its `body`, `sensed` and `command`. It should be of order one.
        effort: the weight of the squared command. Without it, a body learns to spin on the spot.
    """

    dt: float = eqx.field(static=True)
    start: Callable[[Float[Array, "3"]], PyTree] = eqx.field(static=True)
    cost: Callable[[LoopSample], Any] = eqx.field(static=True)
    effort: float = eqx.field(static=True, default=1.0)

    def __check_init__(self) -> None:
        require_positive("dt", self.dt)
        require_nonnegative("effort", self.effort)

    def run(self, loop: ClosedLoop, draw: Any, duration: float, key: Any = None) -> Trace:
        state = loop.start(self.start(draw))
        return simulate(loop, duration=duration, dt=self.dt, state=state, key=key)

    def runs(
        self, loop: ClosedLoop, draws: Float[Any, "runs 3"], duration: float, key: PRNGKeyArray
    ) -> Trace:
        keys = jax.random.split(key, len(draws))
        return jax.vmap(lambda draw, key: self.run(loop, draw, duration, key))(draws, keys)

    def __call__(
        self, loop: ClosedLoop, draw: Any, duration: float, key: Any = None
    ) -> Float[Array, ""]:
        trace = self.run(loop, draw, duration, key)
        squares = sum(jnp.mean(x**2) for x in jax.tree.leaves(trace.ys.command))
        loss = jnp.mean(jax.vmap(self.cost)(trace.ys)) + self.effort * squares
        return jnp.where(trace.ok, loss, jnp.nan)
