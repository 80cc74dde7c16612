"""Any controller in closed loop with any body."""

import abc
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from ...core.checks import require_shape
from ...core.constraints import AbstractGiven, Parameter, constant, unwrap
from ...core.system import AbstractSystem, Time
from ...integrate.solvers import LinearlyImplicit, Staggered
from ..circuits.circuit import GradedCircuit


class AbstractBody(AbstractSystem, AbstractGiven):
    """A system whose drive is a motor command, and which has senses.

    Training leaves its floats alone, unless they are in a wrapper such as `Positive(...)`. The
    easiest way to a good score would otherwise be to change the world.
    """

    @abc.abstractmethod
    def sense(self, t: Time, state: PyTree) -> PyTree:
        """The controller's drive."""


class LoopState(NamedTuple):
    body: PyTree
    controller: PyTree


class LoopSample(NamedTuple):
    body: PyTree
    """What the body's `observe` gives."""
    sensed: PyTree
    command: PyTree


class ClosedLoop(AbstractSystem):
    """The controller is driven by what the body senses, and the body by what the controller gives.

    The loop's own drive is added to what is sensed. Both parts keep their noise and their events,
    and the solver is the controller's.
    """

    controller: AbstractSystem
    body: AbstractBody

    def __check_init__(self) -> None:
        for name, kind in (("controller", AbstractSystem), ("body", AbstractBody)):
            if not isinstance(part := unwrap(getattr(self, name)), kind):
                raise ValueError(f"{name} must be an {kind.__name__}, not a {type(part).__name__}.")

    def start(self, body: PyTree) -> LoopState:
        """A state with the body in this one, and the controller at rest in what it senses there."""
        loop = unwrap(self)
        return LoopState(body, loop.controller.rest(loop.body.sense(jnp.zeros(()), body)))

    def initial_state(self) -> LoopState:
        return self.start(unwrap(self.body).initial_state())

    def signals(self, t: Time, state: LoopState, drive: Any) -> tuple[PyTree, PyTree]:
        """What is sensed, and what is commanded."""
        sensed = self.body.sense(t, state.body)
        if drive is not None:
            sensed = jax.tree.map(
                lambda extra, x: jax.tree.map(lambda y: y + extra, x), drive, sensed
            )
        return sensed, self.controller.observe(t, state.controller, sensed)

    def _both(self, method: str, t: Time, state: LoopState, drive: Any) -> LoopState:
        sensed, command = self.signals(t, state, drive)
        return LoopState(
            getattr(self.body, method)(t, state.body, command),
            getattr(self.controller, method)(t, state.controller, sensed),
        )

    def vector_field(self, t: Time, state: LoopState, drive: Any) -> LoopState:
        return self._both("vector_field", t, state, drive)

    def noise(self, t: Time, state: LoopState, drive: Any) -> LoopState:
        return self._both("noise", t, state, drive)

    def update(
        self, t: Time, state: LoopState, drive: Any, dt: float, key: PRNGKeyArray | None
    ) -> LoopState:
        sensed, command = self.signals(t, state, drive)
        body_key, controller_key = (None, None) if key is None else jax.random.split(key)
        return LoopState(
            self.body.update(t, state.body, command, dt, body_key),
            self.controller.update(t, state.controller, sensed, dt, controller_key),
        )

    def observe(self, t: Time, state: LoopState, drive: Any) -> LoopSample:
        sensed, command = self.signals(t, state, drive)
        return LoopSample(self.body.observe(t, state.body, command), sensed, command)

    def defines(self, method: str) -> bool:
        return method == "observe" or any(x.defines(method) for x in (self.controller, self.body))

    def solver(self) -> diffrax.AbstractSolver[Any]:
        own = self.controller.solver()
        if isinstance(own, Staggered):
            return Staggered(_OnController(own.gated), own.rolled)
        return (
            LinearlyImplicit(_OnController(own.stiff)) if isinstance(own, LinearlyImplicit) else own
        )


class _OnController(eqx.Module):
    """The controller's stiff or gated part, or its resolvent, as the loop's."""

    inner: Any

    def resolvent(self, h: Any) -> "_OnController":
        return _OnController(self.inner.resolvent(h))

    def __call__(self, x: LoopState, at: LoopState) -> LoopState:
        return x._replace(controller=self.inner(x.controller, at.controller))

    def relaxation(self, state: LoopState) -> LoopState:
        """The body takes its turn with the gates, by an Euler step."""
        body = jax.tree.map(lambda x: 0 * x, state.body)
        return LoopState(body, self.inner.relaxation(state.controller))

    def implicit(self, h: Any, state: LoopState) -> Callable[[LoopState], LoopState]:
        solve = self.inner.implicit(h, state.controller)
        return lambda x: x._replace(controller=solve(x.controller))


class Wired(AbstractSystem):
    """A graded circuit with one input and one output, as a controller or a rule needs.

    `inputs` gives the nA that each unit of the drive sends into each named cell. `outputs` gives
    the weight of each named cell's voltage in the output. They are frozen, unless in a wrapper.
    """

    circuit: GradedCircuit
    inputs: dict[str, Parameter]
    outputs: dict[str, Parameter]

    def __init__(
        self, circuit: GradedCircuit, inputs: Mapping[str, Any], outputs: Mapping[str, Any]
    ) -> None:
        self.circuit = circuit
        self.inputs, self.outputs = (
            {k: constant(f"The gain of {k}", x, circuit.index(k).shape) for k, x in gains.items()}
            for gains in (inputs, outputs)
        )

    def initial_state(self) -> PyTree:
        return self.circuit.initial_state()

    def vector_field(self, t: Time, state: PyTree, drive: Any) -> PyTree:
        require_shape("The drive", drive, ())
        currents = {name: unwrap(gain) * drive for name, gain in self.inputs.items()}
        return self.circuit.vector_field(t, state, currents)

    def observe(self, t: Time, state: PyTree, drive: Any) -> Float[Array, ""]:
        v = self.circuit.observe(t, state, None)
        return jnp.sum(v * self.circuit.currents(unwrap(self.outputs)))

    def solver(self) -> LinearlyImplicit:
        return self.circuit.solver()
