"""Transfer functions of graded synapses, from presynaptic voltage (mV) to activation.

Each is zero at rest, so that a circuit stays at rest until it is stimulated.
"""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ..core.checks import require_positive
from ..core.constraints import Parameter, constant, positive_constant, unwrap


def as_pytree(function: Callable) -> Callable:
    """A plain function is a leaf, which `jit` and `vmap` refuse in a model. This is not."""
    return jax.tree_util.Partial(function) if jax.tree_util.all_leaves([function]) else function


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


class Logistic(eqx.Module):
    """height * (sigmoid((V - half) / width) - its value at rest).

    Each constant is one value or one for each cell. They are frozen, unless given in a wrapper
    such as `constrain(...)` or `Positive(...)`.
    """

    half: Parameter
    width: Parameter
    height: Parameter

    def __init__(self, half: Any = 10.0, width: Any = 3.0, height: Any = 1.0) -> None:
        self.half = constant("half", half, np.shape(unwrap(half)))
        self.width = positive_constant("width", width, np.shape(unwrap(width)))
        self.height = positive_constant("height", height, np.shape(unwrap(height)))

    def __call__(self, v: Any) -> Float[Array, "..."]:
        half, width, height = unwrap(self.half), unwrap(self.width), unwrap(self.height)
        # As a product, the difference is exactly zero at rest and loses no digits near it.
        above, rest = jax.nn.sigmoid((v - half) / width), jax.nn.sigmoid(-half / width)
        return height * jnp.tanh(v / (2 * width)) * (above * (1 - rest) + rest * (1 - above))
