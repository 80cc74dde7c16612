"""Linear algebra that is safe under `vmap`."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax.custom_batching import sequential_vmap
from jaxtyping import Array, Float

from .platforms import on_cpu


@jax.jit
def inverse(matrix: Float[Array, "n n"]) -> Float[Array, "n n"]:
    """The inverse of a matrix. A CPU takes a batch of them one at a time.

    There, a batched LAPACK call blocks a thread of JAX's pool until other threads have done its
    work. Two such calls at once deadlock a machine with two cores.
    """
    return _inverse(matrix)


@jax.jit
def solve(matrix: Float[Array, "n n"], b: Float[Array, " n"]) -> Float[Array, " n"]:
    """`inverse(matrix) @ b`, at a quarter of the cost, and without a gradient."""
    return _safely(jnp.linalg.solve)(*jax.lax.stop_gradient((matrix, b)))


@jax.jit
def eigh(matrix: Float[Array, "n n"]) -> tuple[Float[Array, " n"], Float[Array, "n n"]]:
    """The rising eigenvalues of a symmetric matrix, and its eigenvectors."""
    return _safely(lambda x: tuple(jnp.linalg.eigh(x)))(matrix)


@jax.jit
def qr(matrix: Float[Array, "n k"]) -> tuple[Float[Array, "n k"], Float[Array, "k k"]]:
    return _safely(lambda x: tuple(jnp.linalg.qr(x)))(matrix)


@jax.jit
def exponential(matrix: Float[Array, "n n"]) -> Float[Array, "n n"]:
    """By scaling and squaring a Taylor series, which needs no LAPACK."""
    halvings = jnp.clip(jnp.ceil(jnp.log2(2 * jnp.abs(matrix).sum(1).max())), 0, 40)
    small, less_one = matrix / 2 ** jax.lax.stop_gradient(halvings), jnp.zeros_like(matrix)
    for n in range(14, 0, -1):
        less_one = (small + jnp.matmul(small, less_one, precision="highest")) / n

    def square(i: Array, x: Array) -> Array:
        return jnp.where(i < halvings, 2 * x + jnp.matmul(x, x, precision="highest"), x)

    return jnp.eye(len(matrix)) + jax.lax.fori_loop(0, 40, square, less_one)


def conjugate_gradients(
    matrix: Callable, b: Float[Array, " n"], preconditioner: Callable, tolerance: float = 1e-6
) -> Float[Array, " n"]:
    """Solve a positive definite system, given as a function."""
    # The method squares its residual, which would underflow as a circuit comes to rest.
    size = jax.lax.stop_gradient(jnp.abs(b).max()) + 1e-30
    return size * jax.scipy.sparse.linalg.cg(matrix, b / size, tol=tolerance, M=preconditioner)[0]


def _safely(function: Callable) -> Callable:
    return sequential_vmap(function) if on_cpu() else function


@jax.custom_jvp
def _inverse(matrix: Array) -> Array:
    return _safely(jnp.linalg.inv)(matrix)


@_inverse.defjvp
def _(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    result = inverse(*primals)
    return result, -jnp.linalg.multi_dot([result, *tangents, result], precision="highest")
