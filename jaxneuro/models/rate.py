"""Firing-rate networks with a trainable readout that is fed back."""

from typing import Any, Self

import diffrax
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from ..core.checks import require, require_count, require_finite, require_shape
from ..core.constraints import Frozen, Masked, Parameter, positive_constant, unwrap
from ..core.system import AbstractSystem, Time


class RateNetwork(AbstractSystem):
    """The generator network of Sussillo & Abbott (2009), with output feedback (their Fig. 1A).

        tau dx/dt = -x + r @ recurrent + z @ feedback + drive @ inputs
        r = tanh x,   z = r @ readout

    Activity has no units. The output is z. Without `inputs`, the drive goes straight to the units.
    """

    recurrent: Parameter
    feedback: Parameter
    readout: Parameter
    inputs: Parameter | None
    tau: Parameter
    start: Parameter

    def __init__(
        self,
        recurrent: Any,
        feedback: Any,
        readout: Any,
        *,
        start: Any,
        inputs: Any = None,
        tau: Any = 0.01,
    ) -> None:
        units, outputs = jnp.shape(unwrap(start))[0], jnp.shape(unwrap(readout))[-1]
        shapes = {
            "recurrent": (units, units),
            "feedback": (outputs, units),
            "readout": (units, outputs),
        }
        for (name, shape), value in zip(shapes.items(), unwrap((recurrent, feedback, readout))):
            require_finite(name, value)
            if jnp.shape(value) != shape:
                raise ValueError(f"{name} must have shape {shape}, but has {jnp.shape(value)}.")
        self.recurrent, self.feedback, self.readout, self.inputs = (
            recurrent,
            feedback,
            readout,
            inputs,
        )
        self.tau, self.start = positive_constant("tau", tau, (units,)), Frozen(jnp.asarray(start))

    @classmethod
    def random(
        cls,
        units: int,
        *,
        density: float = 0.1,
        gain: Any = 1.5,
        outputs: int = 1,
        inputs: int = 0,
        tau: Any = 0.01,
        key: PRNGKeyArray,
    ) -> Self:
        """Each connection exists with probability `density`, with SD gain / sqrt(density * units).

        Feedback and input weights are uniform on [-1, 1], the readout is zero, and the starting
        state is normal with SD 0.5. The network is chaotic for a gain above 1.
        """
        require_count("units", units)
        require_count("outputs", outputs)
        require_count("inputs", inputs, least=0)
        require("density", density, lambda p: (p > 0) & (p <= 1), "above 0 and at most 1")
        require_finite("gain", gain)
        keys = jax.random.split(key, 5)
        mask = jax.random.bernoulli(keys[0], density, (units, units))
        weights = gain / (density * units) ** 0.5 * jax.random.normal(keys[1], mask.shape)
        return cls(
            Masked(weights * mask, mask),
            jax.random.uniform(keys[2], (outputs, units), minval=-1),
            jnp.zeros((units, outputs)),
            start=0.5 * jax.random.normal(keys[3], (units,)),
            inputs=jax.random.uniform(keys[4], (inputs, units), minval=-1) if inputs else None,
            tau=tau,
        )

    def initial_state(self) -> Float[Array, " units"]:
        return unwrap(self.start)

    def vector_field(
        self, t: Time, state: Float[Array, " units"], drive: Any
    ) -> Float[Array, " units"]:
        drive = 0.0 if drive is None else drive
        channels = len(state if self.inputs is None else unwrap(self.inputs))
        require_shape("The drive", drive, (channels,))
        if self.inputs is not None:
            drive = jnp.broadcast_to(drive, channels) @ unwrap(self.inputs)
        feedback = self.observe(t, state, drive) @ unwrap(self.feedback)
        return (self.features(state) @ unwrap(self.recurrent) + feedback + drive - state) / unwrap(
            self.tau
        )

    def observe(
        self, t: Time, state: Float[Array, " units"], drive: Any
    ) -> Float[Array, " outputs"]:
        return self.features(state) @ unwrap(self.readout)

    def features(self, state: Float[Array, " units"]) -> Float[Array, " units"]:
        """The rates, from which the output is read."""
        return jnp.tanh(state)

    def solver(self) -> diffrax.Euler:
        return diffrax.Euler()
