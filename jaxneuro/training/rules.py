"""What `learn` asks of a rule."""

import abc
from typing import Any, ClassVar, NamedTuple, Self

import equinox as eqx
from jaxtyping import Array, Bool, Float, Int, PyTree

from .lessons import Lesson


class Moment(NamedTuple):
    """What a rule sees at an update, which comes at the end of a step."""

    state: PyTree
    drive: PyTree
    output: PyTree
    """What the system's `observe` gives, before the update."""
    target: Any
    """The target's row, or `None`."""
    mask: Bool[Array, ""] | Bool[Array, " outputs"]
    """Whether to learn now: for all outputs, or for each."""
    slot: Int[Array, ""]
    """The update's place in its block."""
    interval: float
    """Seconds from one update to the next."""


class AbstractRule(eqx.Module):
    """Changes some of a system's arrays while it runs. Only `plastic` and `update` are required.

    Example:
        >>> import jax, jax.numpy as jnp, jaxneuro as jn
        >>> class Decay(jn.AbstractRule):
        ...     def plastic(self, system):
        ...         return system.feedback
        ...     def update(self, memory, system, moment):
        ...         return system.feedback * jnp.exp(-moment.interval), memory
        >>> net = jn.RateNetwork.random(5, key=jax.random.key(0))
        >>> decayed = jn.learn(net, Decay(), duration=1.0, dt=1e-3).model
        >>> round(float(decayed.feedback[0, 0] / net.feedback[0, 0]), 3)
        0.368
    """

    supervised: ClassVar[bool] = False
    """Whether it needs a target."""
    heeds_mask: ClassVar[bool] = False
    """Whether `update` changes nothing where the mask is false. If not, `learn` sees to that."""

    @abc.abstractmethod
    def plastic(self, system: Any) -> PyTree:
        """The array of the system that the rule changes, or a tuple of them."""

    @abc.abstractmethod
    def update(self, memory: PyTree, system: Any, moment: Moment) -> tuple[PyTree, PyTree]:
        """The new values of what `plastic` gives, and the new memory."""

    def init(self, system: Any, moment: Moment) -> PyTree:
        """The rule's memory before any learning. `moment` has the starting state."""
        return None

    def block_size(self) -> int:
        """How many updates there are between calls of `settle`."""
        return 64

    def settle(self, memory: PyTree) -> PyTree:
        """Do the costly work that a block of updates has put off."""
        return memory

    def prediction(self, system: Any, moment: Moment) -> Float[Array, " outputs"]:
        """What should equal the target."""
        return moment.output


class AbstractSampleRule(AbstractRule):
    """A rule for mappings that must know the whole lesson first, or tidy up after it."""

    def prepared(self, model: Any, lesson: Lesson) -> tuple[Self, Any]:
        """The rule and the model with which to begin."""
        return self, model

    def finished(self, model: Any) -> tuple[Any, Bool[Array, ""] | bool]:
        """The model to return, and whether all went well."""
        return model, True
