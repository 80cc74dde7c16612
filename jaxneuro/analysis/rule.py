"""Resting states, and the rule that a system computes near one."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Bool, Float, PyTree

from ..core.checks import is_concrete, require_count, require_finite, require_shape
from ..core.constraints import floats_as_arrays, unwrap
from ..core.matrices import inverse
from ..core.system import AbstractSystem, overrides


class Rule(eqx.Module):
    """output = bias + the sum of z[n] times the nth time derivative of (input - at)."""

    bias: Float[Array, ""]
    z: Float[Array, " terms"]
    at: Float[Array, ""]


def steady_state(system: AbstractSystem, drive: Any = 0.0) -> PyTree:
    """A state at which nothing changes under a constant drive, found from the initial state.

    It is differentiable. If none is found it raises, or under `jit` and `vmap` gives NaN.
    """
    require_finite("drive", drive)
    state, found = _steady_state(*floats_as_arrays((system, drive)))
    if is_concrete(found) and not found:
        raise ValueError(f"Found no steady state of this {type(system).__name__}.")
    return state


def extract_rule(system: AbstractSystem, order: int = 2, at: Any = 0.0) -> Rule:
    """The derivative expansion of Ferrée & Lockery, for a system with one input and one output.

    With the system linearised about the constant input `at`, as dx/dt = A x + B u, y = C x + D u,
    z[n] = -C A^-(n+1) B, plus D for n = 0. It holds for inputs slower than the slowest mode.
    An unstable system is refused, where its parameters are concrete.
    """
    require_count("order", order, least=0)
    require_shape("at", at, ())
    rule, jacobian = _expand(
        floats_as_arrays(system), steady_state(system, at), jnp.asarray(at, float), order
    )
    if is_concrete(jacobian) and (growth := np.linalg.eigvals(jacobian).real.max()) >= 0:
        raise ValueError(
            f"This {type(system).__name__} is unstable at input {at}: one mode grows at "
            f"{growth:.3g} per second, so it has no rule."
        )
    return rule


def _flat(system: AbstractSystem, state: PyTree) -> tuple[Array, Callable, Callable]:
    """The state as a vector, the vector field on such vectors, and the way back."""
    if overrides(system, "update"):
        raise ValueError(f"{type(system).__name__} defines update, so it is not a smooth ODE.")
    x, unravel = ravel_pytree(jax.tree.map(lambda leaf: jnp.asarray(leaf) * 1.0, state))

    def field(x: Array, drive: Any) -> Array:
        return ravel_pytree(system.vector_field(jnp.zeros(()), unravel(x), drive))[0]

    return x, field, unravel


@eqx.filter_jit
@jax.default_matmul_precision("highest")
def _steady_state(system: AbstractSystem, drive: Any) -> tuple[PyTree, Bool[Array, ""]]:
    system = unwrap(system)
    x, field, unravel = _flat(system, system.initial_state())
    tolerance = jnp.finfo(x.dtype).eps ** 0.5

    def implicit_step(x: Array, rate: Any = 0.0) -> Array:
        """Implicit Euler over a time of 1 / rate. At a rate of zero, this is Newton's method."""
        jacobian = jax.jacfwd(field)(x, drive)
        return x + inverse(rate * jnp.eye(len(x)) - jacobian) @ field(x, drive)

    def at_rest(x: Array) -> Array:
        return jnp.abs(implicit_step(x) - x).max() <= tolerance * (jnp.abs(x).max() + tolerance)

    # Newton's method solves a linear system at once. Otherwise follow the flow with ever longer
    # steps, which ends at a state that attracts, where Newton might find one that repels.
    guess, rate = implicit_step(x), 3 * jnp.linalg.norm(jax.jacfwd(field)(x, drive), jnp.inf)
    first = jax.lax.stop_gradient((jnp.where(at_rest(guess), guess, x), rate, at_rest(guess), 0))

    def follow(search: tuple) -> tuple:
        x = jax.lax.stop_gradient(implicit_step(*search[:2]))
        return x, search[1] / 1.2, at_rest(x), search[3] + 1

    x, _, found, _ = jax.lax.while_loop(lambda s: ~s[2] & (s[3] < 200), follow, first)
    # Two more steps polish the root, and carry its derivatives.
    return unravel(jnp.where(found, implicit_step(implicit_step(x)), jnp.nan)), found


@eqx.filter_jit
@jax.default_matmul_precision("highest")
def _expand(system: AbstractSystem, rest: PyTree, at: Array, order: int) -> tuple[Rule, Array]:
    system = unwrap(system)
    x, field, unravel = _flat(system, rest)

    def output(x: Array, drive: Array) -> Array:
        y = ravel_pytree(system.observe(jnp.zeros(()), unravel(x), drive))[0]
        if y.size != 1:
            raise ValueError(f"A rule needs one output, but {type(system).__name__} has {y.size}.")
        return y[0]

    a, b = jax.jacfwd(field, (0, 1))(x, at)
    bias, (c, d) = jax.value_and_grad(output, (0, 1))(x, at)
    lag, z = inverse(a), []
    for _ in range(order + 1):
        b = lag @ b
        z.append(-c @ b)
    return Rule(bias, jnp.stack(z).at[0].add(d), at), a
