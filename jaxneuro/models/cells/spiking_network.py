"""Networks of spiking cells, with spike trains for input and a readout that is fed back."""

from typing import Any, NamedTuple, Self

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from ...core.checks import (
    require_count,
    require_matrix,
    require_positive_fraction,
    require_shape,
)
from ...core.constraints import Masked, Parameter, positive_constant, unwrap
from ...core.system import AbstractSystem, Time
from .spiking import AbstractSpiking, SpikingSample, SpikingState

Cells = Float[Array, " cells"]
Filter = list[Cells]
"""A quantity that jumps with each spike and decays; and, if there is a rise time, its follower."""


class SpikingNetworkState(NamedTuple):
    cells: SpikingState
    current: Filter
    rates: Filter
    """Each cell's filtered spikes in Hz, if there is a readout."""
    received: Float[Array, " inputs"] | None
    """The spikes of each input so far."""
    time: Float[Array, ""] | None
    """When the spikes were last counted."""


class Counts(NamedTuple):
    """The spikes so far on either side of some synapses."""

    time: Float[Array, ""]
    before: Float[Array, " sources"]
    after: Cells


class SpikingNetwork(AbstractSystem):
    """Spiking cells with current-based synapses, as in Nicola & Clopath (2017).

        current = filtered(spikes @ recurrent + input spikes @ inputs) + z @ feedback
        z = r @ readout,   r = filtered(spikes) / tau

    A spike adds its weight, in nA, to a current that decays with `tau`. With a `rise` time, that
    current is then smoothed, which keeps its area. So r is in Hz.

    Without `inputs`, the drive is a current. With them, it is the inputs' rate in Hz, and they fire
    at random, which needs a key. With `poisson=False` an input gives rate * dt spikes in a step,
    so `Samples(spikes / dt, dt)` plays given trains. The output is z if there is a readout, and
    otherwise the cells' `SpikingSample`. Each matrix is (from, to), and may be left out.
    """

    cells: AbstractSpiking
    recurrent: Parameter | None
    inputs: Parameter | None
    feedback: Parameter | None
    readout: Parameter | None
    tau: Parameter
    rise: Parameter | None
    poisson: bool = eqx.field(static=True)

    def __init__(
        self,
        cells: AbstractSpiking,
        recurrent: Any = None,
        *,
        inputs: Any = None,
        feedback: Any = None,
        readout: Any = None,
        tau: Any = 0.005,
        rise: Any = None,
        poisson: bool = True,
    ) -> None:
        if not isinstance(cells, AbstractSpiking) or not cells.shape:
            raise ValueError("cells must be spiking cells with a count: IntegrateAndFire(100).")
        if feedback is not None and readout is None:
            raise ValueError("feedback needs a readout.")
        (count,), self.cells, self.poisson = cells.shape, cells, bool(poisson)
        self.recurrent = _matrix("recurrent", recurrent, count, count)
        self.inputs = _matrix("inputs", inputs, "inputs", count)
        self.readout = _matrix("readout", readout, count, "outputs")
        outputs = 0 if self.readout is None else unwrap(self.readout).shape[1]
        self.feedback = _matrix("feedback", feedback, outputs, count)
        self.tau = positive_constant("tau", tau)
        self.rise = None if rise is None else positive_constant("rise", rise)

    @classmethod
    def random(
        cls,
        cells: AbstractSpiking,
        *,
        gain: Any,
        feedback: Any,
        density: float = 0.1,
        outputs: int = 1,
        balanced: bool = True,
        tau: Any = 0.02,
        rise: Any = 0.002,
        key: PRNGKeyArray,
    ) -> Self:
        """Nicola & Clopath's network for FORCE, with their G as `gain` in nA s and Q as `feedback`.

        Weights are normal with SD gain / (density sqrt(cells) tau). If `balanced`, those onto each
        cell are shifted to add up to zero. Feedback is uniform, and the readout starts at zero.
        """
        require_positive_fraction("density", density)
        require_count("outputs", outputs)
        (count,), keys = cls(cells).cells.shape, jax.random.split(key, 3)
        mask = jax.random.bernoulli(keys[0], density, (count, count))
        weights = mask * jax.random.normal(keys[1], mask.shape)
        if balanced:
            weights -= mask * weights.sum(0) / jnp.maximum(mask.sum(0), 1)
        return cls(
            cells,
            Masked(gain / (density * count**0.5 * unwrap(tau)) * weights, mask),
            feedback=feedback * jax.random.uniform(keys[2], (outputs, count), minval=-1),
            readout=jnp.zeros((count, outputs)),
            tau=tau,
            rise=rise,
        )

    def initial_state(self) -> SpikingNetworkState:
        empty = [jnp.zeros(self.cells.shape)] * (1 if self.rise is None else 2)
        received = None if self.inputs is None else jnp.zeros(len(unwrap(self.inputs)))
        rates = [] if self.readout is None else empty
        return SpikingNetworkState(
            self.cells.initial_state(), empty, rates, received, jnp.zeros(())
        )

    def vector_field(self, t: Time, state: SpikingNetworkState, drive: Any) -> SpikingNetworkState:
        drive, current = 0.0 if drive is None else drive, state.current[-1]
        require_shape(
            "The drive", drive, (current if state.received is None else state.received).shape
        )
        if self.inputs is None:
            current += drive
        if self.feedback is not None:
            current += self.observe(t, state, drive) @ unwrap(self.feedback)
        cells = self.cells.vector_field(t, state.cells, current)
        return SpikingNetworkState(
            cells, self._decay(state.current), self._decay(state.rates), None, None
        )

    def update(
        self, t: Time, state: SpikingNetworkState, drive: Any, dt: float, key: PRNGKeyArray | None
    ) -> SpikingNetworkState:
        (cells, spikes), received, added = self.cells.fire(state.cells, dt), state.received, 0.0
        if self.recurrent is not None:
            added += _delivered(spikes, unwrap(self.recurrent))
        if self.inputs is not None and received is not None:
            arrived = self._arrivals(jnp.broadcast_to(drive * dt, received.shape), key)
            added, received = added + _delivered(arrived, unwrap(self.inputs)), received + arrived
        rates = _jumped(state.rates, spikes / unwrap(self.tau))
        return SpikingNetworkState(cells, _jumped(state.current, added), rates, received, t)

    def observe(self, t: Time, state: SpikingNetworkState, drive: Any) -> Any:
        if self.readout is None:
            return SpikingSample(state.cells.v, state.cells.spikes)
        return self.features(state) @ unwrap(self.readout)

    def features(self, state: SpikingNetworkState) -> Cells:
        """The filtered spike trains, from which the output is read."""
        return state.rates[-1]

    def spike_counts(self, state: Any, weights: str) -> Counts:
        """For the synapses of "inputs" or "recurrent". Plasticity rules ask for it."""
        before = state.received if weights == "inputs" else state.cells.spikes
        return Counts(state.time, before, state.cells.spikes)

    def solver(self) -> diffrax.Euler:
        return diffrax.Euler()

    def _decay(self, x: Filter) -> Filter:
        taus: Any = unwrap((self.tau, self.rise))
        return [(before - own) / tau for before, own, tau in zip((0, *x), x, taus)]

    def _arrivals(self, expected: Array, key: PRNGKeyArray | None) -> Array:
        if not self.poisson:
            return expected
        if key is None:
            raise ValueError("Poisson inputs need key=jax.random.key(seed), or poisson=False.")
        # Rounding at random keeps the mean at any rate, and the gradient is that of the mean.
        fixed = jax.lax.stop_gradient(expected)
        whole = jnp.floor(fixed)
        drawn = whole + (jax.random.uniform(key, fixed.shape, fixed.dtype) < fixed - whole)
        return jnp.where(fixed < 0, jnp.nan, drawn) + (expected - fixed)


def _jumped(x: Filter, by: Any) -> Filter:
    return [x[0] + by, *x[1:]] if x else []


def _matrix(name: str, value: Any, rows: int | str, columns: int | str) -> Any:
    if value is None:
        return None
    value = value if isinstance(value, eqx.Module) else jnp.asarray(value, float)
    require_matrix(name, unwrap(value), rows, columns)
    return value


def _delivered(spikes: Float[Array, " sources"], weights: Float[Array, "sources cells"]) -> Cells:
    return spikes @ weights if weights.size < 2**16 else _sparsely(spikes, weights)


@jax.custom_jvp
def _sparsely(spikes: Array, weights: Array) -> Array:
    """`spikes @ weights`. Few cells fire in a step, so a CPU adds up only their rows."""

    def by_rows(spikes: Array, weights: Array) -> Array:
        def following(after: Any) -> Array:
            rows = jnp.arange(len(spikes), dtype=jnp.int32)
            return jnp.where((spikes != 0) & (rows > after), rows, len(spikes)).min()

        def add(carry: tuple[Array, Array]) -> tuple[Array, Array]:
            row, total = carry
            return following(row), total + spikes[row] * weights[row]

        first = following(-1), jnp.zeros(weights.shape[1], jnp.result_type(spikes, weights))
        return jax.lax.while_loop(lambda carry: carry[0] < len(spikes), add, first)[1]

    return jax.lax.platform_dependent(spikes, weights, cpu=by_rows, default=jnp.matmul)


@_sparsely.defjvp
def _(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    return _sparsely(*primals), tangents[0] @ primals[1] + primals[0] @ tangents[1]
