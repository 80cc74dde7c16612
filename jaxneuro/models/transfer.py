"""Transfer functions of graded synapses, from presynaptic voltage (mV) to activation.

Each is zero at rest, so that a circuit stays at rest until it is stimulated.
"""

from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float

from ..core.checks import require_positive


class Rectifying(eqx.Module):
    """tanh(max(V, 0) / scale): silent below rest, linear just above it, and saturating."""

    scale: float = eqx.field(static=True, default=10.0)

    def __check_init__(self) -> None:
        require_positive("scale", self.scale)

    def __call__(self, v: Float[Array, "..."]) -> Float[Array, "..."]:
        return jnp.tanh(jnp.where(v >= 0, v, 0) / self.scale)


class Sigmoid(eqx.Module):
    """tanh(V / scale): a synapse that releases at rest, so hyperpolarisation passes too."""

    scale: float = eqx.field(static=True, default=10.0)

    def __check_init__(self) -> None:
        require_positive("scale", self.scale)

    def __call__(self, v: Any) -> Float[Array, "..."]:
        return jnp.tanh(v / self.scale)
