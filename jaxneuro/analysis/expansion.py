"""The rule that a system computes near rest, in closed form; and training in its coordinates."""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float, PyTree

from ..core.arrays import floats_as_arrays
from ..core.checks import is_concrete, require, require_count, require_finite
from ..core.constraints import Frozen, partition, unwrap
from ..core.matrices import inverse
from ..core.system import AbstractSystem
from ..models.worms.loop import ClosedLoop
from ..models.worms.rules import Linearisation, Rule
from ..training.coordinates import in_coordinates, move_to
from .steady import flattened, steady_state

RULE_SCALE = (0.1, 0.1, 10.0)
"""Natural sizes of a worm's bias, z0 and z1, in rad/s, rad/s/mM and rad/mM."""


def extract_rule(
    system: AbstractSystem, order: int = 2, at: Any = 0.0, *, quadratic: bool = False
) -> Rule:
    """The derivative expansion of Ferrée & Lockery, for a system with one input and one output.

    With the system linearised about the constant input `at`, as dx/dt = A x + B u, y = C x + D u,
    z[n] = -C A^-(n+1) B, plus D for n = 0. It holds for inputs slower than the slowest mode, and
    `rule.mismatch()` says how well. It is differentiable.

    For a nonlinear system, `at` may be a list of rising operating points, and `quadratic` adds the
    products of two derivatives. A system that is unstable or has a rhythm of its own is refused,
    where its parameters are concrete.
    """
    require_count("order", order, least=0)
    require_finite("at", at := jnp.asarray(at, float))
    if at.ndim > 1 or at.shape in ((0,), (1,)):
        raise ValueError(
            f"at must be one input, or a list of two or more, but has shape {at.shape}."
        )

    def extract(at: Array) -> tuple[tuple[Any, ...], Array]:
        return _expand(floats_as_arrays(system), steady_state(system, at), at, order, quadratic)

    if at.ndim:
        require("The step from each of at to the next", jnp.diff(at), lambda x: x > 0, "positive")
    (bias, z, q, source), timed = (jax.vmap(extract) if at.ndim else extract)(at)
    if is_concrete((source, at)):
        _refuse_without_rule(type(system).__name__, at, source.a, timed)
    return Rule(bias, z, at, q, Frozen(source))


def _refuse_without_rule(name: str, at: Array, jacobians: Array, timed: Array) -> None:
    for level, a in zip(at.ravel(), jacobians.reshape(-1, *jacobians.shape[-2:])):
        if not jnp.isfinite(a).all():
            raise ValueError(f"Found no steady state of this {name} at input {level:g}.")
        if (growth := np.linalg.eigvals(a).real.max()) >= 0:
            raise ValueError(
                f"This {name} is unstable at input {level:g}: one mode grows at {growth:.3g} per "
                "second, so it has no rule."
            )
    if timed.any():
        raise ValueError(f"This {name} depends on the time, so it never rests. Use fit_rule.")


@eqx.filter_jit
@jax.default_matmul_precision("highest")
def _expand(
    system: AbstractSystem, rest: PyTree, at: Array, order: int, quadratic: bool
) -> tuple[tuple[Any, ...], Array]:
    system = unwrap(system)
    x, field, unravel = flattened(system, rest)

    def both(point: Array, t: Any = 0.0) -> Array:
        """The rates and then the output, from the state and then the input."""
        y = ravel_pytree(system.observe(jnp.asarray(t), unravel(point[:-1]), point[-1]))[0]
        if y.size != 1:
            raise ValueError(f"A rule needs one output, but {type(system).__name__} has {y.size}.")
        return jnp.append(field(point[:-1], point[-1], t), y)

    point = jnp.append(x, at)
    value, slopes = both(point), jax.jacfwd(both)(point)
    source = Linearisation(slopes[:-1, :-1], slopes[:-1, -1], slopes[-1, :-1], slopes[-1, -1])
    # The state follows the nth derivative of the input by moves[n].
    lag = inverse(source.a)
    moves = list(itertools.accumulate(range(order), lambda m, _: lag @ m, initial=-lag @ source.b))
    directions = jnp.column_stack([jnp.stack(moves), jnp.arange(order + 1) == 0])
    q = _volterra(both, point, directions, lag, source.c) if quadratic else None
    later = jax.vmap(both, (None, 0))(point, jnp.array([0, 0.0137, 0.71, 9.3]))
    return (value[-1], directions @ slopes[-1], q, source), jnp.any(jnp.ptp(later, 0) > 0)


def _volterra(
    both: Callable, point: Array, directions: Array, lag: Array, readout: Array
) -> Float[Array, "terms terms"]:
    """With x = sum Y[m, n] u_m u_n at second order, Y[m-1, n] + Y[m, n-1] = A Y[m, n] + f''/2."""

    def curvature(first: Array, second: Array) -> Array:
        return jax.jvp(lambda p: jax.jvp(both, (p,), (first,))[1], (point,), (second,))[1] / 2

    curves = jax.vmap(jax.vmap(curvature, (None, 0)), (0, None))(directions, directions)
    moves: dict[tuple[int, int], Array] = {}
    for m, n in np.ndindex(curves.shape[:2]):
        moves[m, n] = lag @ (
            moves.get((m - 1, n), 0) + moves.get((m, n - 1), 0) - curves[m, n, :-1]
        )
    return (jnp.stack(list(moves.values())) @ readout).reshape(curves.shape[:2]) + curves[..., -1]


def in_rule_coordinates(
    loop: ClosedLoop, scale: Any = RULE_SCALE
) -> Callable[[Any], optax.GradientTransformation]:
    """An `optimiser` for this loop that steps in its controller's bias, z0, z1, ... over `scale`.

    A linear controller's behaviour depends on its weights through these few, badly scaled numbers.
    """

    def optimiser(rate: Any) -> optax.GradientTransformation:
        inner = optax.chain(optax.clip_by_global_norm(0.1), optax.adam(rate))
        rule = functools.partial(_coefficients, partition(loop)[1], np.asarray(scale))
        return in_coordinates(rule, inner)

    return optimiser


def with_rule(loop: ClosedLoop, coefficients: Any, scale: Any = RULE_SCALE) -> ClosedLoop:
    """A loop with nearby parameters, whose controller has this bias, z0, z1, ..."""
    params, rest = partition(loop)
    return eqx.combine(_moved(params, rest, jnp.asarray(coefficients), np.asarray(scale)), rest)


@eqx.filter_jit
def _moved(params: PyTree, rest: ClosedLoop, coefficients: Array, scale: Any) -> PyTree:
    return move_to(params, functools.partial(_coefficients, rest, scale), coefficients / scale, 30)


def _coefficients(rest: ClosedLoop, scale: np.ndarray, params: PyTree) -> Array:
    rule = extract_rule(eqx.combine(params, rest).controller, order=len(scale) - 2)
    return jnp.append(rule.bias, rule.z) / scale
