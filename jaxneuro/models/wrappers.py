"""Systems made around another one."""

from collections.abc import Callable
from typing import Any

import diffrax
import equinox as eqx
import jax
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from ..core.system import AbstractSystem, Time


class AbstractAround(AbstractSystem):
    """Behaves as `inner` does, but for the methods that a subclass replaces."""

    inner: eqx.AbstractVar[Any]

    def initial_state(self) -> PyTree:
        return self.inner.initial_state()

    def vector_field(self, t: Time, state: PyTree, drive: PyTree) -> PyTree:
        return self.inner.vector_field(t, state, drive)

    def observe(self, t: Time, state: PyTree, drive: PyTree) -> PyTree:
        return self.inner.observe(t, state, drive)

    def noise(self, t: Time, state: PyTree, drive: PyTree) -> PyTree:
        return self.inner.noise(t, state, drive)

    def update(
        self, t: Time, state: PyTree, drive: PyTree, dt: float, key: PRNGKeyArray | None
    ) -> PyTree:
        return self.inner.update(t, state, drive, dt, key)

    def solver(self) -> diffrax.AbstractSolver[Any]:
        return self.inner.solver()

    def rest(self, drive: PyTree) -> PyTree:
        """A subclass with its own `initial_state` has a state that `inner` does not know."""
        return self.initial_state() if self._replaces("initial_state") else self.inner.rest(drive)

    def defines(self, method: str) -> bool:
        return self._replaces(method) or self.inner.defines(method)

    def _replaces(self, method: str) -> bool:
        return getattr(type(self), method) is not getattr(AbstractAround, method)


class Watched(AbstractAround):
    """A system whose trace holds its state, or `what(system, state)`, in place of its output."""

    inner: AbstractSystem
    what: Callable[[Any, PyTree], PyTree] | None = None

    def observe(self, t: Time, state: PyTree, drive: PyTree) -> PyTree:
        return state if self.what is None else self.what(self.inner, state)


class Rescaled(AbstractAround):
    """A system whose named outputs are in a table's units: `offset + scale * output`."""

    inner: AbstractSystem
    offset: Float[Array, " outputs"]
    scale: Float[Array, " outputs"]
    outputs: tuple[str, ...] = eqx.field(static=True)
    inputs: tuple[str, ...] = eqx.field(static=True, default=())

    def observe(self, t: Time, state: PyTree, drive: PyTree) -> Float[Array, " outputs"]:
        offset, scale = jax.lax.stop_gradient((self.offset, self.scale))
        return offset + scale * self.inner.observe(t, state, drive)
