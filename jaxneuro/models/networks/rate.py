"""Firing-rate networks with a trainable readout."""

import functools
from typing import Any, Self

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from ...core.checks import (
    is_concrete,
    require,
    require_count,
    require_finite,
    require_matrix,
    require_positive_fraction,
    require_shape,
)
from ...core.connectivity import Connections, Dense
from ...core.constraints import Frozen, Masked, Parameter, constant, positive_constant, unwrap
from ...core.fans import FanIn
from ...core.memory import require_memory
from ...core.system import AbstractSystem, Time

Weights = Parameter | Connections | FanIn
Units = Float[Array, " units"]


class RateNetwork(AbstractSystem):
    """The generator network of Sussillo & Abbott (2009), in any of their three architectures.

        tau dx/dt = -x + r @ (recurrent + plastic) + z @ feedback + drive @ inputs + noise
        r = tanh x,   z = r[taps] @ readout

    Activity has no units. The output is z. `recurrent` is a (sources, targets) matrix, a `FanIn`,
    `Edges`, or a tuple of those that add up. `plastic` holds the recurrent weights that `learn`
    changes. Without `inputs`, the drive goes straight to the units. `noise` is white, and would
    give a lone unit an SD of noise / sqrt(2).
    """

    recurrent: Weights | tuple[Weights, ...]
    feedback: Parameter | None
    readout: Parameter
    inputs: Parameter | None
    tau: Parameter
    start: Parameter
    plastic: FanIn | None
    taps: Int[Array, " features"] | None
    noise_size: Parameter | None

    def __init__(
        self,
        recurrent: Any,
        feedback: Any,
        readout: Any,
        *,
        start: Any,
        inputs: Any = None,
        tau: Any = 0.01,
        plastic: FanIn | None = None,
        taps: Any = None,
        noise: Any = None,
    ) -> None:
        units, outputs = jnp.shape(unwrap(start))[0], jnp.shape(unwrap(readout))[-1]
        for part in _parts((recurrent, plastic)):
            if (shape := jax.eval_shape(lambda p=part: _as_map(p).matrix()).shape) != (units,) * 2:
                raise ValueError(f"recurrent must have shape {(units, units)}, but has {shape}.")
            require_finite("recurrent", unwrap(part) if eqx.is_array(unwrap(part)) else 0)
        if feedback is not None:
            require_matrix("feedback", unwrap(feedback), outputs, units)
        require_matrix("readout", unwrap(readout), units if taps is None else len(taps), outputs)
        if inputs is not None:
            require_matrix("inputs", unwrap(inputs), "channels", units)
        if taps is not None:
            require("taps", taps, lambda i: np.isin(i, range(units)), f"from 0 to {units - 1}")
        self.recurrent, self.feedback, self.readout = recurrent, feedback, readout
        self.inputs, self.plastic = inputs, plastic
        self.tau, self.start = positive_constant("tau", tau, (units,)), Frozen(jnp.asarray(start))
        self.taps = None if taps is None else jnp.asarray(taps, jnp.int32)
        self.noise_size = None if noise is None else constant("noise", noise, (units,))

    @classmethod
    def random(
        cls,
        units: int,
        *,
        density: float = 0.1,
        gain: Any = 1.5,
        outputs: int = 1,
        inputs: int = 0,
        feedback: Any = 1.0,
        sparse: bool | None = None,
        plastic: int = 0,
        taps: int | None = None,
        tau: Any = 0.01,
        noise: Any = None,
        key: PRNGKeyArray,
    ) -> Self:
        """A random network, which is chaotic for a gain above 1.

        Args:
            density: the share of connections that exist. Their SD is gain / sqrt(density * units).
            inputs: how many channels the drive has. Their weights are uniform on [-1, 1].
            feedback: the output's weights are uniform within this of zero. Zero leaves them out.
            sparse: keep a list of sources for each unit, all of one length, and no matrix. By
                default it does where that is faster: over 700 units, at a density up to 0.125.
            plastic: how many units, from the first, have plastic inputs. It implies `sparse`.
            taps: how many units, from the last, the readout sees. The default is all.

        The readout is zero, and the starting state is normal with SD 0.5.
        """
        require_count("units", units)
        require_count("outputs", outputs)
        require_count("inputs", inputs, least=0)
        require_finite("gain", gain)
        for name, count, least in (
            ("plastic", plastic, 0),
            ("taps", units if taps is None else taps, 1),
        ):
            require_count(name, count, least)
            require(name, count, lambda n: n <= units, f"at most the {units} units")
        keys, everyone, learned = jax.random.split(key, 5), range(units), None
        if sparse is None:
            sparse = units > 700 and bool(density <= 0.125)
        if sparse or plastic:
            recurrent = FanIn.random(everyone, everyone, units, density, gain, keys[0])
            source = recurrent.source[:, :plastic]
            learned = FanIn(source, jnp.zeros(source.shape), units) if plastic else None
        else:
            recurrent = _random_matrix(units, density, gain, keys[0], keys[1])
        spread = functools.partial(jax.random.uniform, minval=-1)
        unfed = is_concrete(feedback) and not np.any(feedback)
        return cls(
            recurrent,
            None if unfed else feedback * spread(keys[2], (outputs, units)),
            jnp.zeros((taps or units, outputs)),
            start=0.5 * jax.random.normal(keys[3], (units,)),
            inputs=spread(keys[4], (inputs, units)) if inputs else None,
            tau=tau,
            plastic=learned,
            taps=None if taps is None else np.arange(units - taps, units),
            noise=noise,
        )

    def with_feedback_network(
        self,
        units: int,
        *,
        gain: Any = 1.2,
        density: float = 0.25,
        sampling: float = 0.1,
        strength: Any = 1.0,
        key: PRNGKeyArray,
    ) -> Self:
        """This sparse network, with a second one in place of its output feedback (their Fig. 1B).

        The new units come last. Each has plastic inputs from the share `sampling` of the old ones.
        They connect at this `density` to each other with `gain`, and to the old with `strength`.
        """
        require_count("units", units)
        if not isinstance(self.recurrent, FanIn) or self.plastic is not None:
            raise ValueError("A feedback network needs a generator made with sparse=True alone.")
        old, keys = range(self.recurrent.units), jax.random.split(key, 4)
        new, total = range(old.stop, old.stop + units), old.stop + units

        def widened(x: Any, mode: str = "constant") -> Any:
            x = unwrap(x)
            return x if not np.ndim(x) else jnp.pad(x, [*[(0, 0)] * (x.ndim - 1), (0, units)], mode)

        source = self.recurrent.source.astype(jnp.int32)
        generator = FanIn(jnp.where(source < old.stop, source, total), self.recurrent.weight, total)
        back = FanIn.random(new, old, total, density, strength, keys[0])
        return type(self)(
            (generator, back, FanIn.random(new, new, total, density, gain, keys[1])),
            None,
            self.readout,
            start=jnp.append(unwrap(self.start), 0.5 * jax.random.normal(keys[2], (units,))),
            inputs=widened(self.inputs),
            tau=widened(self.tau, "mean"),
            plastic=FanIn.random(old, new, total, sampling, 1.0, keys[3]),
            taps=np.array(old) if self.taps is None else self.taps,
            noise=widened(self.noise_size, "mean"),
        )

    def matrix(self) -> Float[Array, "sources targets"]:
        """All recurrent weights, without the feedback."""
        return functools.reduce(jnp.add, (part.matrix() for part in self._maps()))

    def _maps(self) -> list[Any]:
        return [_as_map(part) for part in _parts((self.recurrent, self.plastic))]

    def initial_state(self) -> Units:
        return unwrap(self.start)

    def rates(self, state: Units) -> Units:
        return jnp.tanh(state)

    def features(self, state: Units) -> Float[Array, " features"]:
        """The rates from which the output is read."""
        return self.rates(state if self.taps is None else state[self.taps])

    def currents(self, state: Units, output: Float[Array, " outputs"]) -> Units:
        """What the units get from each other, and from this output."""
        total = functools.reduce(jnp.add, (part(self.rates(state)) for part in self._maps()))
        return total if self.feedback is None else total + output @ unwrap(self.feedback)

    def fed(self, t: Time, state: Units, drive: Any, output: Float[Array, " outputs"]) -> Units:
        """The vector field, with this output fed back in place of the network's own."""
        drive = 0.0 if drive is None else drive
        channels = len(state if self.inputs is None else unwrap(self.inputs))
        require_shape("The drive", drive, (channels,))
        if self.inputs is not None:
            drive = jnp.broadcast_to(drive, channels) @ unwrap(self.inputs)
        return (self.currents(state, output) + drive - state) / unwrap(self.tau)

    def vector_field(self, t: Time, state: Units, drive: Any) -> Units:
        return self.fed(t, state, drive, self.observe(t, state, drive))

    def observe(self, t: Time, state: Units, drive: Any) -> Float[Array, " outputs"]:
        return self.features(state) @ unwrap(self.readout)

    def noise(self, t: Time, state: Units, drive: Any) -> Float[Array, "..."] | None:
        if self.noise_size is None:
            return None
        return unwrap(self.noise_size) / jnp.sqrt(unwrap(self.tau))

    def defines(self, method: str) -> bool:
        return self.noise_size is not None if method == "noise" else super().defines(method)

    def solver(self) -> diffrax.Euler:
        return diffrax.Euler()


def _parts(weights: Any) -> list[Weights]:
    if isinstance(weights, tuple):
        return [part for nested in weights for part in _parts(nested)]
    return [] if weights is None else [weights]


def _as_map(weights: Any) -> Any:
    plain = unwrap(weights)
    return Dense(jnp.asarray(plain)) if eqx.is_array(plain) else plain


def _random_matrix(units: int, density: float, gain: Any, *keys: PRNGKeyArray) -> Masked:
    require_positive_fraction("density", density)
    require_memory(f"A matrix for {units:,} units", 13 * units**2, "Use sparse=True.")
    mask = jax.random.bernoulli(keys[0], density, (units, units))
    weights = gain / (density * units) ** 0.5 * jax.random.normal(keys[1], mask.shape)
    return Masked(weights * mask, mask)
