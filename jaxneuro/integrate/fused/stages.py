"""A step or an observation, as a function of just the floats that it reads."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.core
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PyTree

from ...core.arrays import is_key
from ...core.tracing import apply, opened, variables
from .nodes import UnfusableError, live_equations


class Stage:
    """`function(carry, x)` as `stage(params, carry, inputs)`, where `inputs = stage.inputs(x)`.

    Random numbers that depend on `x` alone are among the inputs. So they are drawn in bulk before
    a kernel starts, and are the ones that the scan would draw.
    """

    def __init__(self, function: Callable, carry: PyTree, x: PyTree, dtype: Any) -> None:
        closed, self.result = jax.make_jaxpr(lambda *a: function(*a), return_shape=True)(carry, x)
        jaxpr, self.dtype = _with_draws_exposed(opened(closed)), dtype
        equations, live = live_equations(jaxpr)
        given = iter(jaxpr.invars)
        consts, state, xs = (
            [next(given) for _ in group]
            for group in (closed.consts, jax.tree.leaves(carry), jax.tree.leaves(x))
        )
        pairs = [(v, c) for v, c in zip(consts, closed.consts) if v in live]
        constants = {v: c for v, c in pairs if not isinstance(c, jax.core.Tracer)}
        params = [v for v, _ in pairs if v not in constants]
        self.constants, self.params = list(constants.values()), len(params)
        self._traced = [c for v, c in pairs if v not in constants]

        early, drawn = _before_the_state(equations, {*constants, *xs})
        rest = [eqn for eqn in equations if drawn.keys().isdisjoint(eqn.outvars)]
        read = {*variables(jaxpr.outvars), *(v for eqn in rest for v in variables(eqn.invars))}
        inputs = [v for v in (*xs, *drawn) if v in read]
        self.drawing = _part(jaxpr, [*constants, *xs], early, inputs)
        self.jaxpr = _part(jaxpr, [*constants, *params, *state, *inputs], rest, jaxpr.outvars)

    def take_params(self) -> list[Array]:
        """The traced values that the function closed over. The stage keeps no hold on them."""
        traced, self._traced = self._traced, []
        return as_floats(traced, self.dtype)

    def inputs(self, x: PyTree) -> list[Array]:
        drawn = jax.core.eval_jaxpr(self.drawing, [], *self.constants, *jax.tree.leaves(x))
        return as_floats(drawn, self.dtype)

    def __call__(
        self, params: Sequence[Array], carry: Sequence[Array], inputs: Sequence[Array]
    ) -> list[Array]:
        like = [v.aval for v in self.jaxpr.invars[len(self.constants) :]]
        arrays = as_typed([*params[: self.params], *carry, *inputs], like)
        return as_floats(jax.core.eval_jaxpr(self.jaxpr, [], *self.constants, *arrays), self.dtype)


def as_floats(arrays: Sequence[Array], dtype: Any) -> list[Array]:
    """What a kernel can hold. An integer becomes two floats: itself rounded, and what that lost."""
    whole = np.dtype(f"int{jnp.finfo(dtype).bits}")

    def floats(x: Array) -> Array:
        if is_key(x):
            raise UnfusableError("a step draws random numbers in a way that depends on the state")
        if x.dtype in (dtype, bool):
            return x.astype(dtype) if x.dtype == bool else x
        if not jnp.issubdtype(x.dtype, jnp.integer) or not np.can_cast(x.dtype, whole):
            raise UnfusableError(f"a step mixes {dtype} with {x.dtype}")
        rounded = x.astype(dtype)
        return jnp.stack([rounded, (x.astype(whole) - rounded.astype(whole)).astype(dtype)], -1)

    return list(map(floats, arrays))


def as_typed(arrays: Sequence[Array], like: Sequence[Any]) -> list[Array]:
    """The inverse of `as_floats`."""

    def typed(x: Array, like: Any) -> Array:
        if jnp.issubdtype(like.dtype, jnp.integer):
            return x[..., 0].astype(like.dtype) + x[..., 1].astype(like.dtype)
        return x != 0 if like.dtype == bool else x

    return list(map(typed, arrays, like))


def _before_the_state(equations: list[Any], known: set[Any]) -> tuple[list[Any], dict[Any, None]]:
    """The equations that need only what is known, and the variables that they make from keys."""
    early, drawn = [], {}
    for eqn in equations:
        if known.issuperset(inputs := variables(eqn.invars)) and not eqn.effects:
            early.append(eqn)
            known.update(eqn.outvars)
            if any(v in drawn or is_key(v.aval) for v in inputs):
                drawn |= dict.fromkeys(eqn.outvars)
    return early, drawn


def _with_draws_exposed(jaxpr: Any) -> Any:
    """Open up calls such as `bernoulli(key, p)`, in which only the comparison needs the state."""

    def takes_key(eqn: Any) -> bool:
        return eqn.primitive.name == "jit" and any(is_key(v.aval) for v in eqn.invars)

    def run(jaxpr: Any, *args: Any) -> list[Any]:
        values = dict(zip(jaxpr.invars, args))

        def read(group: Sequence[Any]) -> list[Any]:
            return [v.val if hasattr(v, "val") else values[v] for v in group]

        for eqn in jaxpr.eqns:
            if takes_key(eqn) and not (inner := eqn.params["jaxpr"]).consts:
                results = run(opened(inner), *read(eqn.invars))
            else:
                results = apply(eqn, *read(variables(eqn.invars)))
            values.update(zip(eqn.outvars, results))
        return read(jaxpr.outvars)

    if not any(map(takes_key, jaxpr.eqns)):
        return jaxpr
    return jax.make_jaxpr(lambda *a: run(jaxpr, *a))(*(v.aval for v in jaxpr.invars)).jaxpr


def _part(jaxpr: Any, inputs: list[Any], equations: list[Any], outputs: list[Any]) -> Any:
    part = jaxpr.replace(invars=inputs, outvars=outputs, eqns=equations)
    return part.replace(eqns=live_equations(part)[0])
