"""Rate networks that are fed something other than their own present output."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from ...core.clock import count_steps
from ...core.constraints import Parameter, unwrap
from ...core.delay import DelayLine
from ...core.system import Time
from ..wrappers import AbstractAround
from .rate import RateNetwork, Units

Outputs = Float[Array, " outputs"]


class Clamped(AbstractAround):
    """Feeds back `share` of `value`, and the rest from the output. `inner` must have `fed`."""

    inner: Any
    value: Outputs
    share: Float[Array, "..."]

    def vector_field(self, t: Time, state: PyTree, drive: PyTree) -> PyTree:
        own = self.observe(t, state, drive)
        return self.inner.fed(t, state, drive, self.share * self.value + (1 - self.share) * own)


class Folded(eqx.Module):
    """The distortion of Sussillo & Abbott's Fig. 6A: `height` tanh(sin(pi z))."""

    height: float = eqx.field(static=True, default=1.3)

    def __call__(self, output: Outputs) -> Outputs:
        return self.height * jnp.tanh(jnp.sin(jnp.pi * output))


class AlteredFeedback(AbstractAround):
    """A network that is fed back `distortion(z(t - delay))`. A delay needs the run's `dt`.

    Its state is the network's, and the delay line if there is one.
    """

    inner: RateNetwork
    distortion: Callable[[Outputs], Outputs] | None
    delay: float = eqx.field(static=True)
    dt: float = eqx.field(static=True)

    def __init__(
        self,
        network: RateNetwork,
        *,
        distortion: Callable[[Outputs], Outputs] | None = None,
        delay: float = 0.0,
        dt: float = 0.0,
    ) -> None:
        if network.feedback is None:
            raise ValueError("This network has no output feedback to delay or distort.")
        if delay:
            count_steps("delay", delay, dt)
        self.inner, self.distortion, self.delay, self.dt = network, distortion, delay, dt

    @property
    def readout(self) -> Parameter:
        return self.inner.readout

    def features(self, state: PyTree) -> Float[Array, " features"]:
        return self.inner.features(state[0])

    def initial_state(self) -> tuple[Units, DelayLine | None]:
        silence = jnp.zeros(unwrap(self.readout).shape[1])
        line = DelayLine(silence, delay=self.delay, dt=self.dt) if self.delay else None
        return self.inner.initial_state(), line

    def vector_field(self, t: Time, state: PyTree, drive: PyTree) -> tuple[Units, None]:
        x, line = state
        output = self.observe(t, state, drive) if line is None else line.read()
        fed = output if self.distortion is None else self.distortion(output)
        return self.inner.fed(t, x, drive, fed), None

    def observe(self, t: Time, state: PyTree, drive: PyTree) -> Outputs:
        return self.inner.observe(t, state[0], drive)

    def noise(self, t: Time, state: PyTree, drive: PyTree) -> PyTree:
        return self.inner.noise(t, state[0], drive), None

    def update(
        self, t: Time, state: PyTree, drive: PyTree, dt: float, key: PRNGKeyArray | None
    ) -> PyTree:
        return state[0], state[1].push(self.observe(t, state, drive), dt)

    def defines(self, method: str) -> bool:
        if method in ("noise", "update"):
            return bool(self.delay) if method == "update" else self.inner.defines(method)
        return super().defines(method)


class Apprentice(AbstractAround):
    """A student, `inner`, beside a teacher that gets the feedback. The state is the pair's."""

    inner: RateNetwork
    teacher: RateNetwork

    def initial_state(self) -> tuple[Units, Units]:
        start = self.inner.initial_state()
        return start, start

    def fed(self, t: Time, state: PyTree, drive: PyTree, output: Outputs) -> tuple[Units, Units]:
        student = self.inner.vector_field(t, state[0], drive)
        return student, self.teacher.fed(t, state[1], drive, output)

    def vector_field(self, t: Time, state: PyTree, drive: PyTree) -> tuple[Units, Units]:
        return self.fed(t, state, drive, self.observe(t, state, drive))

    def observe(self, t: Time, state: PyTree, drive: PyTree) -> Outputs:
        return self.inner.observe(t, state[0], drive)

    def noise(self, t: Time, state: PyTree, drive: PyTree) -> PyTree:
        return self.inner.noise(t, state[0], drive), None

    def defines(self, method: str) -> bool:
        return self.inner.defines(method)
