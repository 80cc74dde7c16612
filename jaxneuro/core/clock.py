"""Time as a count of steps, which float32 seconds are too coarse to hold."""

import math
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, Real

from .arrays import array_module
from .checks import is_concrete, require_positive

_ERA = 2**20
MAX_STEPS = 2**29
"""The most steps in one run. Instants further apart than twice this are simply "far apart"."""


def as_time(time: Any) -> Any:
    """Keep a concrete time on the host, where it has all of its precision."""
    if not is_concrete(time):
        return jnp.asarray(time) * 1.0
    time = np.asarray(time)
    return time if time.dtype.kind == "f" else time.astype(np.float64)


def count_steps(name: str, span: float, dt: float) -> int:
    """The number of steps in a span of time, which must be a whole one."""
    for label, value in ((name, span), ("dt", dt)):
        if not is_concrete(value) or np.ndim(value):
            raise ValueError(
                f"{label} sets array shapes, so it must be one plain, untraced number."
            )
        require_positive(label, value)
    precision = max(np.finfo(as_time(value).dtype).eps for value in (span, dt))
    span, dt = float(span), float(dt)
    exact = span / dt
    if exact > MAX_STEPS:
        raise ValueError(
            f"{name}={span:g} at dt={dt:g} is {exact:.3g} steps, and one run takes at most "
            f"{MAX_STEPS:,}. Split it, passing each trace's state to the next run."
        )
    if abs(exact - round(exact)) > exact * max(2 * precision, 1e-12):
        nearest = " or ".join(f"{n * dt:.12g}" for n in (int(exact), int(exact) + 1) if n)
        raise ValueError(f"{name}={span:.12g} is not a multiple of dt={dt:.12g}. Use {nearest}.")
    return round(exact)


def step_for(rate: Any) -> float:
    """A step of 1, 2 or 5 times a power of ten that resolves changes at this rate, per second."""
    if not is_concrete(rate):
        raise ValueError(
            "dt must be given under jit, vmap and sweep. Take it from default_step(circuit), "
            "outside of them."
        )
    require_positive("The circuit's fastest rate", rate)
    longest = 0.2501 / float(np.max(rate))
    power = math.floor(math.log10(longest))
    return max(dt for first in "125" if (dt := float(f"{first}e{power}")) <= longest)


class Instant(eqx.Module):
    """The time (era * 2**20 + step + fraction) * dt, in parts that survive 32-bit arithmetic."""

    era: Int[ArrayLike, "..."]
    step: Int[ArrayLike, "..."]
    fraction: Float[ArrayLike, "..."]

    @classmethod
    def at(cls, time: Real[ArrayLike, "..."], dt: float) -> Self:
        """Place a time on the grid. A time within its own rounding of a grid point is on it."""
        seconds = as_time(time)
        xp, wide = (np, np.float64) if is_concrete(seconds) else (jnp, seconds.dtype)
        ticks = xp.clip(seconds.astype(wide) / dt, -(2.0**49), 2.0**49)
        nearest = xp.round(ticks)
        on_grid = abs(ticks - nearest) <= 2 * np.finfo(seconds.dtype).eps * abs(ticks)
        whole = xp.where(on_grid, nearest, xp.floor(ticks))
        # ticks - ticks, not 0, so that an edge on the grid keeps its gradient.
        held = ticks if xp is np else jax.lax.stop_gradient(ticks)
        fraction = ticks - xp.where(on_grid, held, whole)
        era, step = (part.astype(np.int32) for part in (whole // _ERA, whole % _ERA))
        return cls(xp.asarray(era), xp.asarray(step), xp.asarray(fraction))

    def after(self, steps: Int[ArrayLike, "..."]) -> "Instant":
        eras, step = jnp.divmod(jnp.add(self.step, steps), _ERA)
        return Instant((self.era + eras).astype(jnp.int32), step.astype(jnp.int32), self.fraction)

    def since(self, origin: "Instant") -> tuple[Int[Array, "..."], Float[Array, "..."]]:
        """The whole steps from `origin`, and the fraction in (-1, 1) that is left."""
        far = 2 * MAX_STEPS // _ERA
        eras = jnp.clip(jnp.subtract(self.era, origin.era), -far, far)
        return eras * _ERA + self.step - origin.step, jnp.subtract(self.fraction, origin.fraction)

    def seconds(self, dt: float) -> Any:
        """The time: in float64 if it is concrete, otherwise in JAX's default float."""
        xp = array_module(self)
        era, step, fraction = (xp.asarray(x, float) for x in (self.era, self.step, self.fraction))
        return (era * _ERA + step + fraction) * dt
