"""Fields of attractant: the concentration in mM, from a position in cm and the time in seconds.

Any function of these two will do as well. Constants are frozen, unless given in a wrapper.
"""

from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ...core.constraints import Parameter, constant, positive_constant, unwrap

Position = Float[Array, "2"]


def length(vector: Float[Array, "... 2"]) -> Float[Array, "..."]:
    """Unlike a norm, it has a gradient at zero."""
    return jnp.sqrt(jnp.sum(vector**2, -1) + 1e-14)


def points(name: str, value: Any) -> Parameter:
    """One position, or several."""
    shape = np.shape(unwrap(value))
    if shape[-1:] != (2,) or len(shape) > 2:
        raise ValueError(f"{name} must be (x, y), or rows of them, but has shape {shape}.")
    return constant(name, value, shape)


class GaussianField(eqx.Module):
    """peak * exp(-r^2 / (2 width^2)), at a distance r from the origin."""

    peak: Parameter
    width: Parameter

    def __init__(self, peak: Any = 1.0, width: Any = 1.61) -> None:
        self.peak, self.width = positive_constant("peak", peak), positive_constant("width", width)

    def __call__(self, position: Position, t: Any = 0.0) -> Float[Array, ""]:
        return unwrap(self.peak) * jnp.exp(jnp.sum(position**2) / (-2 * unwrap(self.width) ** 2))


class ConicalField(eqx.Module):
    """peak - slope * r. It goes below zero, which a sensor of changes cannot tell."""

    slope: Parameter
    peak: Parameter

    def __init__(self, slope: Any = 0.1, peak: Any = 0.0) -> None:
        self.slope, self.peak = constant("slope", slope), constant("peak", peak)

    def __call__(self, position: Position, t: Any = 0.0) -> Float[Array, ""]:
        return unwrap(self.peak) - unwrap(self.slope) * length(position)


class PlanarField(eqx.Module):
    """level + gradient . position."""

    gradient: Parameter
    level: Parameter

    def __init__(self, gradient: Any = (0.1, 0.0), level: Any = 0.5) -> None:
        self.gradient, self.level = constant("gradient", gradient, (2,)), constant("level", level)

    def __call__(self, position: Position, t: Any = 0.0) -> Float[Array, ""]:
        return unwrap(self.level) + jnp.sum(unwrap(self.gradient) * position)


class DiffusingSpots(eqx.Module):
    """The sum over the spots of amount * exp(-r^2 / (4 D T)) / (4 pi depth D T), with T = age + t.

    `amount` is in umol, `diffusion` in cm^2/s and `depth`, of the agar, in cm. The defaults are
    for salt, from Dahlberg & Izquierdo's version of the assay of Iino & Yoshida (2009).
    """

    spots: Parameter
    amount: Parameter
    age: Parameter
    diffusion: Parameter
    depth: Parameter

    def __init__(
        self,
        spots: Any = (0.0, 0.0),
        amount: Any = 0.2,
        age: Any = 3600.0,
        diffusion: Any = 1.5e-5,
        depth: Any = 0.18,
    ) -> None:
        self.spots = points("spots", spots)
        each = np.shape(unwrap(self.spots))[:-1]
        self.amount = positive_constant("amount", amount, each)
        self.age = positive_constant("age", age, each)
        self.diffusion = positive_constant("diffusion", diffusion)
        self.depth = positive_constant("depth", depth)

    def __call__(self, position: Position, t: Any = 0.0) -> Float[Array, ""]:
        spread = 4 * unwrap(self.diffusion) * (unwrap(self.age) + t)
        shape = jnp.exp(-jnp.sum((position - unwrap(self.spots)) ** 2, -1) / spread) / spread
        return jnp.sum(unwrap(self.amount) * shape) / (jnp.pi * unwrap(self.depth))
