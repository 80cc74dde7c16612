"""Resting states."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Bool, PyTree

from ..core.arrays import floats_as_arrays
from ..core.checks import is_concrete, require_finite
from ..core.constraints import unwrap
from ..core.matrices import inverse, solve
from ..core.memory import require_memory
from ..core.system import AbstractSystem


def steady_state(system: AbstractSystem, drive: Any = 0.0) -> PyTree:
    """A state at which nothing changes under a constant drive, found from the initial state.

    It is differentiable. If none is found it raises, or under `jit` and `vmap` gives NaN. Its
    time grows as the cube of the state's size.
    """
    require_finite("drive", drive)
    state, found = _steady_state(*floats_as_arrays((system, drive)))
    if is_concrete(found) and not found:
        raise ValueError(f"Found no steady state of this {type(system).__name__}.")
    return state


def flattened(system: AbstractSystem, state: PyTree) -> tuple[Array, Callable, Callable]:
    """The state as a vector, the vector field on such vectors, and the way back."""
    if system.defines("update"):
        raise ValueError(f"{type(system).__name__} defines update, so it is not a smooth ODE.")
    x, unravel = ravel_pytree(jax.tree.map(lambda leaf: jnp.asarray(leaf) * 1.0, state))

    def field(x: Array, drive: Any, t: Any = 0.0) -> Array:
        return ravel_pytree(system.vector_field(jnp.asarray(t), unravel(x), drive))[0]

    return x, field, unravel


@eqx.filter_jit
@jax.default_matmul_precision("highest")
def _steady_state(system: AbstractSystem, drive: Any) -> tuple[PyTree, Bool[Array, ""]]:
    system = unwrap(system)
    x, field, unravel = flattened(system, system.initial_state())
    tolerance = jnp.finfo(x.dtype).eps ** 0.5

    require_memory("The Jacobian", 6 * x.nbytes * len(x), "Simulate until the system rests.")

    def implicit_step(x: Array, rate: Any = 0.0) -> Array:
        """The change under implicit Euler over 1 / rate. At a rate of zero, it is Newton's."""
        return solve(rate * jnp.eye(len(x)) - jax.jacfwd(field)(x, drive), field(x, drive))

    def is_small(change: Array, x: Array) -> Array:
        return jnp.abs(change).max() <= tolerance * (jnp.abs(x).max() + tolerance)

    def at_rest(x: Array) -> Array:
        return is_small(implicit_step(x), x)

    # Newton's method solves a linear system at once. Otherwise follow the flow with ever longer
    # steps, which ends at a state that attracts, where Newton might find one that repels.
    guess, rate = x + implicit_step(x), 3 * jnp.linalg.norm(jax.jacfwd(field)(x, drive), jnp.inf)
    found = at_rest(guess)
    first = jax.lax.stop_gradient((jnp.where(found, guess, x), rate, found, 0))

    def follow(search: tuple) -> tuple:
        x, rate, _, steps = search
        change = implicit_step(x, rate)
        found = jax.lax.cond(is_small(change, x), at_rest, lambda _: False, x + change)
        return x + change, rate / 1.2, found, steps + 1

    x, _, found, _ = jax.lax.while_loop(lambda s: ~s[2] & (s[3] < 200), follow, first)
    # Two more of Newton's steps polish the root, and carry its derivatives.
    for _ in range(2):
        x -= inverse(jax.jacfwd(field)(x, drive)) @ field(x, drive)
    return unravel(jnp.where(found, x, jnp.nan)), found
