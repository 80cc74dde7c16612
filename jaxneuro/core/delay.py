"""Fixed delays, as a part of a system's state."""

from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from .clock import count_steps


class DelayLine(eqx.Module):
    """The recent history of a signal, which starts out as `value` throughout.

    Keep it in the state, give it a rate of `None`, `read` it in `vector_field`, and `push` the
    signal in `update`. The delay must be a whole number of steps.
    """

    history: Float[Array, "steps ..."]
    oldest: Int[Array, ""]
    dt: float = eqx.field(static=True)

    def __init__(self, value: Any, *, delay: float, dt: float) -> None:
        steps = count_steps("delay", delay, dt)
        self.history = jnp.broadcast_to(jnp.asarray(value, float), (steps + 1, *jnp.shape(value)))
        self.oldest, self.dt = jnp.zeros((), jnp.int32), float(dt)

    def read(self) -> Float[Array, "..."]:
        """The signal's mean over the current step, `delay` earlier: accurate to second order."""
        following = (self.oldest + 1) % len(self.history)
        return (self.history[self.oldest] + self.history[following]) / 2

    def push(self, value: Float[Array, "..."], dt: float) -> "DelayLine":
        if dt != self.dt:
            raise ValueError(
                f"This DelayLine was made for dt={self.dt:g}, but the run has dt={dt:g}."
            )
        new = self.history.at[self.oldest].set(value), (self.oldest + 1) % len(self.history)
        return eqx.tree_at(lambda line: (line.history, line.oldest), self, new)
