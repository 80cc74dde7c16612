"""A worm on a plate of attractant, steered by any controller."""

from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float, PyTree

from ..core.constraints import Parameter, positive_constant, unwrap
from ..core.system import AbstractSystem, Time, overrides


class GaussianField(eqx.Module):
    """peak * exp(-r^2 / (2 width^2)) in mM, at a distance of r cm from the origin."""

    peak: Parameter
    width: Parameter

    def __init__(self, peak: Any = 1.0, width: Any = 1.61) -> None:
        self.peak, self.width = positive_constant("peak", peak), positive_constant("width", width)

    def __call__(self, position: Float[Array, "2"]) -> Float[Array, ""]:
        return unwrap(self.peak) * jnp.exp(jnp.sum(position**2) / (-2 * unwrap(self.width) ** 2))


class WormState(NamedTuple):
    position: Float[Array, "2"]
    """Of the nose, in cm."""
    heading: Float[Array, ""]
    """In radians."""
    exposure: Float[Array, ""]
    """The integral of the concentration at the nose, in mM s. Its time average is the fitness."""
    controller: PyTree


class Worm(AbstractSystem):
    """The body of Ferrée, Marcotte & Lockery (NIPS 9), in closed loop with a controller.

        d(x, y)/dt = speed (cos heading, sin heading),   d(heading)/dt = turning * output

    The controller is any smooth system with one input and one output. It is driven by the
    concentration at the nose, plus the worm's own drive. `speed` is in cm/s and `turning` in
    rad/s per mV. The plate has no wall.
    """

    controller: AbstractSystem
    field: Callable[[Array], Array]
    speed: Parameter
    turning: Parameter

    def __init__(
        self,
        controller: AbstractSystem,
        field: Callable[[Array], Array] | None = None,
        *,
        speed: Any = 0.022,
        turning: Any = 1.0,
    ) -> None:
        if overrides(controller, "noise") or overrides(controller, "update"):
            raise ValueError(
                "A Worm's controller must be smooth: it cannot define noise or update."
            )
        self.controller, self.field = controller, GaussianField() if field is None else field
        self.speed = positive_constant("speed", speed)
        self.turning = positive_constant("turning", turning)

    def placed(self, position: Any, heading: Any, controller: PyTree = None) -> WormState:
        """A starting state. The controller starts from its own, unless it is given one."""
        controller = self.controller.initial_state() if controller is None else controller
        return WormState(
            jnp.asarray(position, float), jnp.asarray(heading, float), jnp.zeros(()), controller
        )

    def initial_state(self) -> WormState:
        return self.placed([3.0, 0.0], 0.0)

    def vector_field(self, t: Time, state: WormState, drive: Any) -> WormState:
        concentration = self.field(state.position)
        sensed = concentration if drive is None else concentration + drive
        output = jnp.reshape(self.controller.observe(t, state.controller, sensed), ())
        return WormState(
            unwrap(self.speed) * jnp.stack([jnp.cos(state.heading), jnp.sin(state.heading)]),
            unwrap(self.turning) * output,
            concentration,
            self.controller.vector_field(t, state.controller, sensed),
        )

    def observe(self, t: Time, state: WormState, drive: Any) -> Float[Array, "2"]:
        return state.position
