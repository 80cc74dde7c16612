"""Rules without a teacher, which change a weight by the activity on its two sides.

They train any system or mapping whose output is `features(...) @ readout`. `rate` is per update.
"""

from typing import Any, Self

import jax.numpy as jnp
from jaxtyping import Array, Float

from ..core.checks import require, require_positive
from .lessons import Lesson
from .regression import Weights
from .rules import AbstractSampleRule, Moment


class AbstractHebbian(AbstractSampleRule):
    rate: Any

    def __check_init__(self) -> None:
        require_positive("rate", self.rate)

    def plastic(self, system: Any) -> Weights:
        if not hasattr(system, "readout"):
            raise ValueError(
                f"{type(self).__name__} needs a model with `features` and a `readout`, such as "
                f"LinearUnits, but got a {type(system).__name__}."
            )
        return system.readout

    def prepared(self, model: Any, lesson: Lesson) -> tuple[Self, Any]:
        """A silent unit would never learn."""
        sizes = abs(self.plastic(model)).max(0)
        expected = f"nonzero for {type(self).__name__}: start the weights at random, with key="
        require("Each unit's largest weight", sizes, lambda size: size > 0, expected)
        return self, model


class Hebb(AbstractHebbian):
    """dw = rate y x. The weights grow without limit, along the samples' first principal axis."""

    def update(self, memory: None, system: Any, moment: Moment) -> tuple[Weights, None]:
        change = jnp.outer(system.features(moment.state), moment.output)
        return system.readout + self.rate * change, None


class Oja(AbstractHebbian):
    """dw = rate y (x - y w): w tends to the top eigenvector of E[x x^T], of length one (Oja 1982).

    Each further unit also subtracts what those before it explain (Sanger 1989), and so finds the
    next eigenvector. Centre the samples to get principal components.
    """

    def update(self, memory: None, system: Any, moment: Moment) -> tuple[Weights, None]:
        x, y, w = system.features(moment.state), moment.output, system.readout
        return w + self.rate * y * (x[:, None] - jnp.cumsum(w * y, axis=1)), None


class BCM(AbstractHebbian):
    """dw = rate x y (y - theta), where theta follows y^2 (Bienenstock, Cooper & Munro 1982).

    Of K independent and equally likely patterns, a unit comes to answer one with K and the others
    with 0. theta averages over `window` updates: many times K, and far fewer than 1 / rate.
    """

    window: Any = 50.0

    def __check_init__(self) -> None:
        require("window", self.window, lambda updates: updates >= 1, "1 or more")

    def init(self, system: Any, moment: Moment) -> Float[Array, " outputs"]:
        return jnp.zeros_like(moment.output)

    def update(self, memory: Array, system: Any, moment: Moment) -> tuple[Weights, Array]:
        x, y = system.features(moment.state), moment.output
        theta = memory + (y**2 - memory) / self.window
        return system.readout + self.rate * jnp.outer(x, y * (y - memory)), theta
