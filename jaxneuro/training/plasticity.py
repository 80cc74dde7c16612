"""Rules for `learn` that need no target, and change a spiking network's excitatory synapses."""

from typing import Any, NamedTuple

import equinox as eqx
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float

from ..core.checks import is_concrete, require, require_nonnegative, require_positive, unknown
from ..models.cells.spiking_network import Counts
from .rules import AbstractRule, Moment

Weights = Float[Array, "sources cells"]
_MATRICES = "inputs", "recurrent"


class Tally(NamedTuple):
    """A rule's memory."""

    counts: Counts
    traces: tuple[Array, ...]
    plastic: Bool[Array, "sources cells"]


class AbstractSpikeRule(AbstractRule):
    """Changes those of a `SpikingNetwork`'s "inputs" or "recurrent" weights that start above zero.

    The others are absent or inhibitory, and stay as they are.
    """

    weights: str = eqx.field(static=True, default="inputs", kw_only=True)

    def __check_init__(self) -> None:
        if self.weights not in _MATRICES:
            raise unknown("weights", self.weights, _MATRICES)

    def plastic(self, system: Any) -> Weights:
        if not hasattr(system, "spike_counts") or getattr(system, self.weights, None) is None:
            raise ValueError(
                f"{type(self).__name__} needs a SpikingNetwork with {self.weights} weights. "
                f"Choose them with weights=, from {_MATRICES}."
            )
        return getattr(system, self.weights)

    def _since(self, memory: Tally, system: Any, moment: Moment) -> tuple[Counts, Counts]:
        """The counts now, and their growth. A new trial starts them again from zero."""
        now: Counts = system.spike_counts(moment.state, self.weights)
        spikes = (jnp.where(x < old, x, x - old) for x, old in zip(now[1:], memory.counts[1:]))
        return now, Counts(now.time - memory.counts.time, *spikes)


class STDP(AbstractSpikeRule):
    """Spike-timing-dependent plasticity over all pairs of spikes (Song, Miller & Abbott 2000).

    A pair with the postsynaptic spike s seconds after the presynaptic one changes the weight by

        upper potentiation exp(-s / tau_plus)     if s > 0
        -upper depression exp(s / tau_minus)      if s < 0

    and the weight is clipped to [0, upper]. Spikes between the same two updates are simultaneous,
    and their pair changes nothing, so `every` sets the resolution.
    """

    upper: Any
    potentiation: Any = 0.01
    depression: Any = 0.0105
    tau_plus: Any = 0.02
    tau_minus: Any = 0.02

    def __check_init__(self) -> None:
        for name in ("upper", "tau_plus", "tau_minus"):
            require_positive(name, getattr(self, name))
        for name in ("potentiation", "depression"):
            require_nonnegative(name, getattr(self, name))

    def plastic(self, system: Any) -> Weights:
        weights = super().plastic(system)
        if eqx.is_array(weights) and is_concrete(self.upper):
            require(self.weights, weights, lambda w: w <= self.upper * (1 + 1e-6), "at most upper")
        return weights

    def init(self, system: Any, moment: Moment) -> Tally:
        counts = system.spike_counts(moment.state, self.weights)
        return Tally(counts, tuple(map(jnp.zeros_like, counts[1:])), self.plastic(system) > 0)

    def update(self, memory: Tally, system: Any, moment: Moment) -> tuple[Weights, Tally]:
        (now, new), old = self._since(memory, system, moment), self.plastic(system)
        # After a pause in learning, the spikes that came during it have no times, and are dropped.
        paused = new.time > 1.5 * moment.interval + 4 * jnp.finfo(now.time.dtype).eps * now.time
        before, after = (jnp.where(paused, 0, x) for x in new[1:])
        elapsed = jnp.where(paused, new.time, moment.interval)
        pre = memory.traces[0] * jnp.exp(-elapsed / self.tau_plus)
        post = memory.traces[1] * jnp.exp(-elapsed / self.tau_minus)
        strengthened = self.potentiation * jnp.outer(pre, after)
        change = strengthened - self.depression * jnp.outer(before, post)
        weights = jnp.where(memory.plastic, jnp.clip(old + self.upper * change, 0, self.upper), old)
        return weights, Tally(now, (pre + before, post + after), memory.plastic)


class SynapticScaling(AbstractSpikeRule):
    """Each cell multiplies its excitatory weights so as to fire at `target` Hz. In seconds:

    sensing da/dt = spikes - a,   tau dw/dt = w (1 - a / target),   from a = target
    """

    target: Any
    tau: Any = 10.0
    sensing: Any = 0.2

    def __check_init__(self) -> None:
        for name in ("target", "tau", "sensing"):
            require_positive(name, getattr(self, name))

    def init(self, system: Any, moment: Moment) -> Tally:
        counts = system.spike_counts(moment.state, self.weights)
        return Tally(counts, (jnp.full_like(counts.after, self.target),), self.plastic(system) > 0)

    def update(self, memory: Tally, system: Any, moment: Moment) -> tuple[Weights, Tally]:
        (now, new), old = self._since(memory, system, moment), self.plastic(system)
        # Changes wait until they are large enough for float32 to hold.
        due = jnp.minimum(self.tau, self.sensing) / 100
        elapsed = jnp.minimum(new.time, due + 2 * moment.interval)
        rate = new.after / jnp.maximum(new.time, due)
        sensed = rate + (memory.traces[0] - rate) * jnp.exp(-elapsed / self.sensing)
        weights = old + old * memory.plastic * jnp.expm1(
            elapsed / self.tau * (1 - sensed / self.target)
        )
        changed = weights, Tally(now, (sensed,), memory.plastic)
        waiting = old, memory._replace(counts=optax.tree.where(new.time < 0, now, memory.counts))
        return optax.tree.where(new.time >= due, changed, waiting)  # pyright: ignore[reportReturnType]
