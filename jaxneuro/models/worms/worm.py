"""A worm's body on a plate of attractant."""

from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import paramax
from jaxtyping import Array, Float, PRNGKeyArray

from ...core.checks import require_finite, require_nonnegative, require_shape
from ...core.constraints import Parameter, constant, positive_constant, unwrap
from ...core.system import Time
from ..transfer import as_pytree
from .fields import GaussianField, Position, length, points
from .loop import AbstractBody

Scalar = Float[Array, ""]
RIM = 0.05
"""The width in cm over which the wall takes hold."""


class Jitter(eqx.Module):
    """Ornstein-Uhlenbeck noise, with a standard deviation and a correlation time in seconds."""

    sd: Parameter
    tau: Parameter

    def __init__(self, sd: Any, tau: Any = 1.0) -> None:
        require_nonnegative("Jitter.sd", unwrap(sd))
        self.sd, self.tau = constant("Jitter.sd", sd), positive_constant("Jitter.tau", tau)

    def after(self, value: Scalar, dt: float, key: PRNGKeyArray) -> Scalar:
        """Exact for any step."""
        fading = -dt / unwrap(self.tau)
        fresh = jnp.sqrt(-jnp.expm1(2 * fading)) * jax.random.normal(key, dtype=value.dtype)
        return value * jnp.exp(fading) + unwrap(self.sd) * fresh


class Steering(NamedTuple):
    """A command that asks for pirouettes, too."""

    turning: Scalar
    pirouettes: Scalar
    """Per second."""


class Senses(NamedTuple):
    concentration: Scalar
    across: Scalar
    """The gradient toward the worm's left, in mM/cm."""


class WormState(NamedTuple):
    position: Position
    """Of the nose, in cm."""
    heading: Scalar
    """In radians."""
    exposure: Scalar
    """The integral of the true concentration at the nose, in mM s."""
    distance: Scalar
    """The integral of the distance to the nearest goal, in cm s."""
    dwell: Scalar
    """The seconds spent within reach of a goal."""
    first_distance: Scalar
    sensor_noise: Scalar | None
    turning_noise: Scalar | None

    def fitness(self, duration: Any) -> Scalar:
        """The mean concentration."""
        return self.exposure / duration

    def chemotaxis_index(self, duration: Any) -> Scalar:
        """1 - mean distance / first distance. Papers count a value below 0 as 0."""
        return 1 - self.distance / (duration * self.first_distance)

    def preference(self, duration: Any) -> Scalar:
        """The time within reach of a goal less the time out of it, over the whole time."""
        return 2 * self.dwell / duration - 1


class Worm(AbstractBody):
    """The body of Ferrée, Marcotte & Lockery (NIPS 9). It senses the concentration at its nose.

        d(x, y)/dt = speed (cos heading, sin heading),   d(heading)/dt = turning * command

    Args:
        field: the concentration, as a function of the position and the time.
        speed: in cm/s.
        turning: in rad/s for each unit of the command.
        radius: of the dish, in cm. A worm that meets the wall slides along it, and keeps its
            heading. Without one, the plate has no end.
        goals: the positions that distances are measured to.
        reach: how near a goal counts as at it, in cm.
        sensor_noise: `Jitter` in mM, added to what is sensed.
        turning_noise: `Jitter` in rad/s.
        pirouettes: turns to a random heading, per second. A `Steering` command adds to them.
        sideways: whether it senses the gradient across its heading too, as `Senses`.
    """

    field: Callable[[Position, Any], Scalar]
    speed: Parameter
    turning: Parameter
    radius: Parameter | None
    goals: Parameter
    reach: Parameter
    sensor_noise: Jitter | None
    turning_noise: Jitter | None
    pirouettes: Parameter | None
    sideways: bool = eqx.field(static=True)

    def __init__(
        self,
        field: Callable[[Position, Any], Scalar] | None = None,
        *,
        speed: Any = 0.022,
        turning: Any = 1.0,
        radius: Any = None,
        goals: Any = (0.0, 0.0),
        reach: Any = 0.1,
        sensor_noise: Jitter | None = None,
        turning_noise: Jitter | None = None,
        pirouettes: Any = None,
        sideways: bool = False,
    ) -> None:
        self.field = GaussianField() if field is None else as_pytree(field)
        _check_field(self.field)
        self.speed = positive_constant("speed", speed)
        self.turning = positive_constant("turning", turning)
        self.radius = None if radius is None else positive_constant("radius", radius)
        self.goals, self.reach = points("goals", goals), positive_constant("reach", reach)
        if not all(isinstance(x, Jitter | None) for x in (sensor_noise, turning_noise)):
            raise ValueError("sensor_noise and turning_noise must be Jitter(sd, tau).")
        self.sensor_noise, self.turning_noise, self.sideways = sensor_noise, turning_noise, sideways
        if pirouettes is not None:
            require_nonnegative("pirouettes", unwrap(pirouettes))
        self.pirouettes = None if pirouettes is None else constant("pirouettes", pirouettes)

    def placed(self, position: Any, heading: Any = 0.0) -> WormState:
        position = jnp.asarray(position, float)
        heading = jnp.asarray(heading, float)
        zero = jnp.zeros(())
        if position.shape != (2,) or heading.shape:
            raise ValueError("A worm is placed at one (x, y) and one heading; vmap over several.")
        require_finite("position", position)
        if self.radius is not None:
            spare = unwrap(self.radius) - length(position)
            require_nonnegative("The dish's radius less the position's", spare)
        noises = (None if x is None else zero for x in (self.sensor_noise, self.turning_noise))
        return WormState(position, heading, zero, zero, zero, self._distance(position), *noises)

    def initial_state(self) -> WormState:
        far = 3.0 if self.radius is None else jnp.minimum(3.0, 0.75 * unwrap(self.radius))
        return self.placed([far, 0.0])

    def sense(self, t: Time, state: WormState) -> Scalar | Senses:
        noise = 0 if state.sensor_noise is None else state.sensor_noise
        if not self.sideways:
            return self.field(state.position, t) + noise
        left = jnp.stack([-jnp.sin(state.heading), jnp.cos(state.heading)])
        level, across = jax.jvp(lambda x: self.field(x, t), (state.position,), (left,))
        return Senses(level + noise, across)

    def vector_field(self, t: Time, state: WormState, drive: Any) -> Any:
        if isinstance(drive, Steering) and self.pirouettes is None:
            raise ValueError("This controller asks for pirouettes, so give Worm(pirouettes=0.0).")
        command = jnp.squeeze(drive.turning if isinstance(drive, Steering) else drive)
        require_shape("The controller's output", command, ())
        turning = unwrap(self.turning) * command
        turning += 0 if state.turning_noise is None else state.turning_noise
        velocity = unwrap(self.speed) * jnp.stack([jnp.cos(state.heading), jnp.sin(state.heading)])
        if self.radius is not None:
            out = length(state.position)
            hold = jnp.clip(1 + (out - unwrap(self.radius)) / RIM, 0, 2)
            velocity -= (
                hold * jnp.maximum(jnp.sum(velocity * state.position), 0) * state.position / out**2
            )
        distance = self._distance(state.position)
        scores = (
            self.field(state.position, t),
            distance,
            jnp.where(distance < unwrap(self.reach), 1.0, 0),
        )
        return WormState(velocity, turning, *scores, None, None, None)  # pyright: ignore[reportArgumentType]

    def update(
        self, t: Time, state: WormState, drive: Any, dt: float, key: PRNGKeyArray | None
    ) -> WormState:
        if not self.defines("update"):
            return state
        if key is None:
            raise ValueError("This Worm has noise or pirouettes, so give key=jax.random.key(seed).")
        *keys, key = jax.random.split(key, 3)
        for name, own in zip(("sensor_noise", "turning_noise"), keys):
            if (jitter := getattr(self, name)) is not None:
                state = state._replace(**{name: jitter.after(getattr(state, name), dt, own)})
        if self.pirouettes is None:
            return state
        rate = unwrap(self.pirouettes) + (drive.pirouettes if isinstance(drive, Steering) else 0)
        chance, angle = jax.random.uniform(key, (2,), state.heading.dtype)
        turned = chance < -jnp.expm1(-rate * dt)
        return state._replace(heading=jnp.where(turned, 2 * jnp.pi * angle, state.heading))

    def defines(self, method: str) -> bool:
        random = self.sensor_noise, self.turning_noise, self.pirouettes
        return any(x is not None for x in random) if method == "update" else super().defines(method)

    def observe(self, t: Time, state: WormState, drive: Any) -> Float[Array, "3"]:
        """x, y and the heading."""
        return jnp.append(state.position, state.heading)

    def _distance(self, position: Position) -> Scalar:
        return length(position - unwrap(self.goals)).min()


def _check_field(field: Any) -> None:
    try:
        value = jax.eval_shape(lambda: paramax.unwrap(field)(jnp.zeros(2), jnp.zeros(())))
    except TypeError as error:
        raise ValueError(
            f"field must be a function of (position, t), in jax.numpy: {error}"
        ) from error
    require_shape("The field's value", value, ())
