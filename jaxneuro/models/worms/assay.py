"""How a worm is placed and scored."""

from typing import Any, Literal, cast

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from ...core.checks import require_positive, unknown
from ...core.clock import count_steps
from ...core.constraints import unwrap
from ...integrate.simulate import simulate
from ...integrate.trace import Trace
from .loop import ClosedLoop
from .worm import Worm

Measure = Literal["fitness", "chemotaxis_index", "preference"]


class Assay(eqx.Module):
    """A loss for `fit_behaviour`: minus a measure of one run of a loop whose body is a `Worm`.

    A `draw` sets the heading, the distance from the origin, and the field's strength. A worm that
    diverges scores NaN, which `fit` leaves out and `evolve` ranks last.

    Args:
        dt: the step, in seconds.
        measure: a method of `WormState`.
        distance: the range of the starts, in cm.
        strength: the range of a factor on the field.
        spin, swing: the mean and the SD of the turning rate, in rad/s, beyond which the loss grows.
            Both are traps for training. A worm that spins loses nothing and learns nothing, and
            wide swings of the head help a short run but slow a long one. They enter no score.
    """

    dt: float = eqx.field(static=True)
    measure: Measure = eqx.field(static=True, default="fitness")
    distance: tuple[float, float] = eqx.field(static=True, default=(0.5, 3.5))
    strength: tuple[float, float] = eqx.field(static=True, default=(1.0, 1.0))
    spin: float = eqx.field(static=True, default=0.17)
    swing: float = eqx.field(static=True, default=1.0)

    def __check_init__(self) -> None:
        require_positive("dt", self.dt)
        if self.measure not in Measure.__args__:
            raise unknown("measure", self.measure, Measure.__args__)

    def run(
        self,
        loop: ClosedLoop,
        draw: Any,
        duration: float,
        key: Any = None,
        every: float | None = None,
    ) -> Trace:
        """One run, with a sample about `every` so many seconds, or else only at the end."""
        steps = count_steps("duration", duration, self.dt)
        near, far = self.distance
        weak, strong = self.strength
        loop, strength = unwrap(loop), weak + (strong - weak) * draw[2]
        worm: Any = loop.body
        if self.strength != (1, 1):
            loop = eqx.tree_at(lambda x: x.body.field, loop, _Scaled(worm.field, strength))
        start = loop.start(worm.placed([near + (far - near) * draw[1], 0], 2 * jnp.pi * draw[0]))
        most = steps if every is None else max(1, round(every / self.dt))
        stride = next(n for n in range(min(most, steps), 0, -1) if steps % n == 0)
        key = key if loop.defines("noise") or loop.defines("update") else None
        return simulate(
            loop, duration=duration, dt=self.dt, save_every=stride, state=start, key=key
        )

    def score(self, trace: Trace, duration: float) -> Float[Array, "..."]:
        return jnp.where(trace.ok, getattr(trace.state.y.body, self.measure)(duration), jnp.nan)

    def __call__(
        self, loop: ClosedLoop, draw: Any, duration: float, key: Any = None
    ) -> Float[Array, ""]:
        trace, worm = self.run(loop, draw, duration, key, every=0.4), cast(Worm, unwrap(loop.body))
        turning = unwrap(worm.turning) * jax.tree.leaves(trace.ys.command)[0]
        excess = jnp.array([turning.mean() ** 2 - self.spin**2, turning.var() - self.swing**2])
        # In units of what the measure can gain in such a run.
        reach = unwrap(worm.speed) * duration / (2 * trace.state.y.body.first_distance)
        penalty = 0.3 * jnp.minimum(reach, 1) * jnp.maximum(excess, 0).sum()
        return penalty - self.score(trace, duration)

    def runs(
        self,
        loop: ClosedLoop,
        draws: Float[Any, "worms 3"],
        duration: float,
        key: PRNGKeyArray,
        every: float | None = None,
    ) -> Trace:
        keys = jax.random.split(key, len(draws))
        return jax.vmap(lambda draw, key: self.run(loop, draw, duration, key, every))(draws, keys)


class _Scaled(eqx.Module):
    field: Any
    factor: Array

    def __call__(self, position: Array, t: Any) -> Array:
        return self.factor * self.field(position, t)
