"""The protocol that everything that moves implements."""

import abc
from collections.abc import Callable
from typing import Any, NamedTuple

import diffrax
import equinox as eqx
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from .printing import readable

Time = Float[Array, ""]


class AbstractSystem(eqx.Module):
    """An ODE, written for one trial and one seed. Only the first two methods are required.

    The state is any pytree of arrays. `drive` is the stimulus's value, or zero without one.

    Example:
        >>> import jax, jax.numpy as jnp, jaxneuro as jn
        >>> class Leaky(jn.AbstractSystem):
        ...     tau: jax.Array
        ...     def initial_state(self):
        ...         return jnp.zeros(())
        ...     def vector_field(self, t, state, drive):
        ...         return (drive - state) / self.tau
        >>> trace = jn.simulate(Leaky(jnp.asarray(0.01)), 2.0, duration=1.0, dt=1e-3)
        >>> round(float(trace.ys[-1]), 3)
        2.0
    """

    @abc.abstractmethod
    def initial_state(self) -> PyTree:
        """The state that a run starts from, unless it is given another."""

    @abc.abstractmethod
    def vector_field(self, t: Time, state: PyTree, drive: PyTree) -> PyTree:
        """The state's rate of change per second, with `None` for parts that only `update` moves."""

    def observe(self, t: Time, state: PyTree, drive: PyTree) -> PyTree:
        """What a trace records. `drive` is the input during the step that has just ended."""
        return state

    def noise(self, t: Time, state: PyTree, drive: PyTree) -> PyTree:
        """The amplitude g in d(state) = f dt + g dW (Itô), with independent W for each element.

        It has the state's structure, with `None` for parts that are free of noise.
        """
        return None

    def update(
        self, t: Time, state: PyTree, drive: PyTree, dt: float, key: PRNGKeyArray | None
    ) -> PyTree:
        """The state after discrete events (resets, bounces, delay lines), applied between steps.

        `key` is new at every step, and `None` if the run has no key.
        """
        return state

    def solver(self) -> diffrax.AbstractSolver[Any]:
        """The fixed-step solver that suits this system."""
        return diffrax.Heun()

    def rest(self, drive: PyTree) -> PyTree:
        """The state to start from after a long time under this drive, if the system knows it."""
        return self.initial_state()

    def defines(self, method: str) -> bool:
        """Whether an optional method does anything here. A system made of others asks them."""
        return getattr(type(self), method) is not getattr(AbstractSystem, method)

    def layers(self) -> "Layers | None":
        """The system as a chain of parts, none of which acts on an earlier one, if it is one."""
        return None

    __repr__ = readable


class Layer(NamedTuple):
    """A part of a system, as a system of its own."""

    system: AbstractSystem
    take: Callable[[PyTree], PyTree]
    """Its state, from the whole state."""
    feed: Callable[[list[PyTree], PyTree], PyTree]
    """Its drive, from the states of the earlier layers and the whole drive."""
    lanes: PyTree = None
    """If its units do not interact: true for the system's arrays that have an entry for each unit.
    Those arrays, the state and the drive then have the units on their last axis."""


class Layers(NamedTuple):
    parts: list[Layer]
    join: Callable[[list[PyTree]], PyTree]
    """The whole state, from the layers' states."""
