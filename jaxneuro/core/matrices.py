"""Linear algebra that is safe under `vmap`."""

import jax
import jax.numpy as jnp
from jax.custom_batching import sequential_vmap
from jaxtyping import Array, Float


@jax.jit
def inverse(matrix: Float[Array, "n n"]) -> Float[Array, "n n"]:
    """The inverse of a matrix. A CPU takes a batch of them one at a time.

    There, a batched LAPACK call blocks a thread of JAX's pool until other threads have done its
    work. Two such calls at once deadlock a machine with two cores.
    """
    return _inverse(matrix)


@jax.custom_jvp
def _inverse(matrix: Array) -> Array:
    on_cpu = jax.default_backend() == "cpu"
    return (sequential_vmap(jnp.linalg.inv) if on_cpu else jnp.linalg.inv)(matrix)


@_inverse.defjvp
def _(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    result = inverse(*primals)
    return result, -jnp.linalg.multi_dot([result, *tangents, result], precision="highest")
