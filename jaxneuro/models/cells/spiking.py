"""Cells whose spike is an event: integrate-and-fire and Izhikevich's, with surrogate gradients."""

import abc
from typing import Any, NamedTuple

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from ...core.checks import require, require_count, require_nonnegative, require_shape
from ...core.constraints import Parameter, constant, positive_constant, unwrap
from ...core.system import AbstractSystem, Time

Cells = Float[Array, "*cells"]


class SpikingState(NamedTuple):
    v: Any
    recovery: Any
    """Izhikevich's u, in nA."""
    wait: Any
    """What is left of the refractory time."""
    spikes: Any


class SpikingSample(NamedTuple):
    v: Float[Array, "..."]
    spikes: Float[Array, "..."]
    """How many so far, so that sparse samples miss none. Its gradient is the surrogate's."""


class AbstractSpiking(AbstractSystem):
    """Independent cells that fire at `threshold`, and are then held at `reset` for `refractory`.

    Spikes fall on the steps. For gradients, let p be a cell's progress from reset (0) to threshold
    (1). A change dp is worth dp / (1 + (1 - p) / softness)² spikes, and that much is taken out of
    p. So each change is counted once, however small the step, and gradients stay bounded.
    """

    threshold: Parameter
    reset: Parameter
    refractory: Parameter
    bias: Parameter
    start: Parameter
    softness: Parameter
    shape: tuple[int, ...] = eqx.field(static=True)

    def _configure(self, count: int | None, positive: dict[str, Any], **others: Any) -> None:
        if count is not None:
            require_count("count", count)
        self.shape = () if count is None else (int(count),)
        for check, values in ((positive_constant, positive), (constant, others)):
            for name, value in values.items():
                setattr(self, name, check(name, value, self.shape))
        require_nonnegative("refractory", unwrap(self.refractory))
        span = unwrap(self.threshold) - unwrap(self.reset)
        require("threshold - reset", span, lambda x: x > 0, "positive")

    @abc.abstractmethod
    def rates(self, state: SpikingState, current: Cells) -> tuple[Cells, Cells | None]:
        """Of v and of the recovery variable."""

    def phase(self, v: Cells) -> Cells:
        """A function of v that rises about evenly between spikes."""
        return v

    def recovered(self, recovery: Any, spikes: Cells) -> Any:
        return recovery

    def initial_state(self) -> SpikingState:
        zero = jnp.zeros(self.shape)
        return SpikingState(zero + unwrap(self.start), None, zero, zero)

    def vector_field(self, t: Time, state: SpikingState, drive: Any) -> SpikingState:
        require_shape("The drive", drive := 0.0 if drive is None else drive, self.shape)
        dv, recovery = unwrap(self).rates(state, drive + unwrap(self.bias))
        return SpikingState(jnp.where(state.wait > 0, 0, dv), recovery, None, None)

    def update(
        self, t: Time, state: SpikingState, drive: Any, dt: float, key: PRNGKeyArray | None
    ) -> SpikingState:
        return self.fire(state, dt)[0]

    def fire(self, state: SpikingState, dt: float) -> tuple[SpikingState, Cells]:
        """The state after this step's spikes, and those spikes as zeros and ones."""
        cells = unwrap(self)
        v, spikes = _fire(cells, state.v)
        wait = jnp.where(
            spikes > 0, jax.lax.stop_gradient(unwrap(cells.refractory)), state.wait - dt
        )
        recovery = cells.recovered(state.recovery, spikes)
        wait = jnp.where(wait > dt / 2, wait, 0)
        return SpikingState(v, recovery, wait, state.spikes + spikes), spikes

    def observe(self, t: Time, state: SpikingState, drive: Any) -> SpikingSample:
        return SpikingSample(state.v, state.spikes)

    def solver(self) -> diffrax.Euler:
        return diffrax.Euler()


@jax.custom_jvp
def _fire(cells: Any, v: Cells) -> tuple[Cells, Cells]:
    # An infinite v must stay, so that the run is seen to have diverged.
    fired = (v >= cells.threshold) & (v < jnp.inf)
    return jnp.where(fired, cells.reset, v).astype(v.dtype), fired.astype(v.dtype)


@_fire.defjvp
def _surrogate(primals: tuple[Any, Cells], tangents: tuple[Any, Cells]) -> tuple[Any, Any]:
    def progress(cells: Any, v: Cells) -> Cells:
        first, last = cells.phase(cells.reset), cells.phase(cells.threshold)
        return (cells.phase(v) - first) / (last - first)

    cells, (v, spikes) = primals[0], _fire(*primals)
    p, dp = jax.jvp(progress, primals, tangents)
    share = 1 / (1 + jax.nn.relu(1 - p) / cells.softness) ** 2
    # The change of v that leaves the rest of dp, given that the parameters move p as well.
    moved = jax.jvp(lambda x: progress(x, v), (cells,), tangents[:1])[1]
    slope = jax.jvp(lambda x: progress(cells, x), (v,), (jnp.ones_like(v),))[1]
    dv = ((1 - share) * dp - moved) / slope
    return (v, spikes), (dv.astype(v.dtype), (share * dp).astype(v.dtype))


class IntegrateAndFire(AbstractSpiking):
    """tau dv/dt = resting - v + resistance (drive + bias), in seconds, mV, MΩ and nA.

    The defaults are those of Song, Miller & Abbott (2000), as Brian's example has them. With a
    `count` there are that many cells, and each constant may be an array. A constant is trained if
    it comes in a wrapper, such as `constrain(value)`. The output is a `SpikingSample`.

    Example:
        >>> import jaxneuro as jn
        >>> int(jn.simulate(jn.IntegrateAndFire(), 21.0, duration=1.0, dt=1e-4).ys.spikes[-1])
        50
    """

    tau: Parameter
    resting: Parameter
    resistance: Parameter

    def __init__(
        self,
        count: int | None = None,
        *,
        tau: Any = 0.01,
        resting: Any = -74.0,
        threshold: Any = -54.0,
        reset: Any = -60.0,
        refractory: Any = 0.0,
        resistance: Any = 1.0,
        bias: Any = 0.0,
        start: Any = None,
        softness: Any = 0.1,
    ) -> None:
        self._configure(
            count,
            {"tau": tau, "resistance": resistance, "softness": softness},
            resting=resting,
            threshold=threshold,
            reset=reset,
            refractory=refractory,
            bias=bias,
            start=unwrap(resting) if start is None else start,
        )

    def rates(self, state: SpikingState, current: Cells) -> tuple[Cells, None]:
        level = unwrap(self.resting) + unwrap(self.resistance) * current
        return (level - state.v) / unwrap(self.tau), None


class Izhikevich(AbstractSpiking):
    """Izhikevich's quadratic cell, with the constants of Nicola & Clopath (2017):

        capacitance dv/dt = gain (v - resting) (v - onset) - u + drive + bias
        tau du/dt = coupling (v - resting) - u,   and each spike adds `jump` to u

    The units are nF, µS/mV, µS, nA, mV and seconds. `threshold` is the spike's peak. The other
    arguments are as for `IntegrateAndFire`.
    """

    capacitance: Parameter
    gain: Parameter
    resting: Parameter
    onset: Parameter
    tau: Parameter
    coupling: Parameter
    jump: Parameter

    def __init__(
        self,
        count: int | None = None,
        *,
        capacitance: Any = 0.25,
        gain: Any = 0.0025,
        resting: Any = -60.0,
        onset: Any = -19.2,
        tau: Any = 0.1,
        coupling: Any = -0.002,
        jump: Any = 0.2,
        threshold: Any = 30.0,
        reset: Any = -65.0,
        refractory: Any = 0.0,
        bias: Any = 0.0,
        start: Any = None,
        softness: Any = 0.1,
    ) -> None:
        self._configure(
            count,
            {"capacitance": capacitance, "gain": gain, "tau": tau, "softness": softness},
            resting=resting,
            onset=onset,
            coupling=coupling,
            jump=jump,
            threshold=threshold,
            reset=reset,
            refractory=refractory,
            bias=bias,
            start=unwrap(resting) if start is None else start,
        )
        span = unwrap(self.onset) - unwrap(self.resting)
        require("onset - resting", span, lambda x: x > 0, "positive")

    def initial_state(self) -> SpikingState:
        return super().initial_state()._replace(recovery=jnp.zeros(self.shape))

    def rates(self, state: SpikingState, current: Cells) -> tuple[Cells, Cells]:
        above, u = state.v - unwrap(self.resting), state.recovery
        current += unwrap(self.gain) * above * (state.v - unwrap(self.onset)) - u
        du = (unwrap(self.coupling) * above - u) / unwrap(self.tau)
        return 1e3 * current / unwrap(self.capacitance), du

    def phase(self, v: Cells) -> Cells:
        low, high = unwrap(self.resting), unwrap(self.onset)
        return jnp.arctan((2 * v - low - high) / (high - low))

    def recovered(self, recovery: Cells, spikes: Cells) -> Cells:
        return recovery + unwrap(self.jump) * spikes
