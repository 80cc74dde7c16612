"""What each cell is measured to do when another is stimulated."""

import dataclasses

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Shaped

from ...core.printing import readable
from .circuit import GradedCircuit


@dataclasses.dataclass(frozen=True)
class Responses:
    """The rows of a responses table. See `read_responses`."""

    stimulated: Shaped[np.ndarray, " rows"]
    recorded: Shaped[np.ndarray, " rows"]
    response: Float[np.ndarray, " rows"]
    trials: Float[np.ndarray, " rows"]

    __repr__ = readable


class ResponseModel(eqx.Module):
    """A circuit's steady responses, as an experiment with unknown gains would measure them."""

    circuit: GradedCircuit
    stimulus_gain: Float[Array, " cells"]
    readout_gain: Float[Array, " cells"]
    knee: Float[Array, ""]
    """The response beyond which the readout saturates, as an indicator does."""
    offset: Float[Array, ""]
    remainder: Float[Array, "recorded stimulated"]
    """What the circuit misses, as far as the measurements of similarly wired cells foretell it."""

    def from_circuit(self) -> Float[Array, "recorded stimulated"]:
        """The part of the prediction that the circuit makes, in the units of the measurements."""
        linear = self.readout_gain[:, None] * self.circuit.response_matrix() * self.stimulus_gain
        return self.knee * jnp.arcsinh(linear / self.knee) + self.offset

    def predict(self) -> Float[Array, "recorded stimulated"]:
        return self.from_circuit() + self.remainder

    __repr__ = readable
