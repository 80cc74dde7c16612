"""Matrix products in a loop, at full precision and full speed.

From JAX 0.12, a CPU loop runs a matrix-vector product of HIGHEST precision six to fifteen times
slower than one of default precision. Whether a product is of that shape is known only after `vmap`
and `grad`, so it travels as a primitive of our own, which is spelt out when it is lowered.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.core
import jax.numpy as jnp
from jax import lax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jaxtyping import Array

from ..core.platforms import JAX_VERSION


def fast_products(function: Callable) -> Callable:
    """The same function of arrays, with its matrix-vector products kept fast on a CPU."""

    def rewritten(*args: Any) -> Any:
        if JAX_VERSION < (0, 12):
            return function(*args)
        jaxpr, result = jax.make_jaxpr(lambda *a: function(*a), return_shape=True)(*args)
        leaves = jax.core.eval_jaxpr(_swap(jaxpr.jaxpr), jaxpr.consts, *jax.tree.leaves(args))
        return jax.tree.unflatten(jax.tree.structure(result), leaves)

    return rewritten


def is_product(primitive: Primitive, *_: Any, **__: Any) -> bool:
    """A `jax.checkpoint` policy that keeps matrix products."""
    return primitive in (product_p, lax.dot_general_p)


def _swap(jaxpr: Any) -> Any:
    def swapped(eqn: Any) -> Any:
        if eqn.primitive.name == "jit":
            return eqn.replace(params=eqn.params | {"jaxpr": _swap(eqn.params["jaxpr"])})
        floats = eqn.primitive is lax.dot_general_p and all(
            jnp.issubdtype(v.aval.dtype, jnp.floating) for v in eqn.invars
        )
        return eqn.replace(primitive=product_p) if floats else eqn

    return jaxpr.replace(eqns=list(map(swapped, jaxpr.eqns)))


def _dot(a: Array, b: Array, **params: Any) -> Array:
    return lax.dot_general_p.bind(a, b, **params)


def _on_cpu(a: Array, b: Array, **params: Any) -> Array:
    result = jax.eval_shape(functools.partial(_dot, **params), a, b)
    vector, matrix = sorted(
        map(Factor, (a, b), *params["dimension_numbers"]), key=lambda f: f.x.size
    )
    terms, outputs = matrix.size(matrix.summed), matrix.size(matrix.free)
    thin = vector.size(vector.free) == 1 and min(terms, outputs) >= 16
    if not a.dtype == b.dtype == result.dtype or not (thin or terms * result.size < 4096):
        return _dot(a, b, **params)
    if not thin:
        # As plain arithmetic, a tiny product lets XLA make one kernel of the whole loop.
        left, right = (f.arranged(False) for f in map(Factor, (a, b), *params["dimension_numbers"]))
        return (left[..., None] * right[..., None, :]).sum(-3).reshape(result.shape)
    barrier = lax.optimization_barrier
    # A large matrix is read in the order in which it lies in memory.
    by_rows = terms >= 384 and tuple(matrix.summed) == (matrix.x.ndim - 1,)
    v, m = barrier(vector.arranged(False)[..., 0]), matrix.arranged(by_rows)
    v = lax.broadcast_in_dim(v, m.shape, (*range(m.ndim - 2), m.ndim - (1 if by_rows else 2)))
    if terms >= 384:
        return barrier((m * v).sum(-1 if by_rows else -2)).reshape(result.shape)
    # Sixteen rows at a time stay in registers. The barrier lets a transposition leave the loop.
    m, size = barrier(m), terms // 16

    def part(begin: int, count: int) -> Array:
        return v[..., begin : begin + count, :] * m[..., begin : begin + count, :]

    total = jnp.sum(barrier(sum(part(i * size, size) for i in range(16))), -2, keepdims=True)
    return barrier(total + sum(part(i, 1) for i in range(16 * size, terms))).reshape(result.shape)


class Factor(NamedTuple):
    """One side of a `dot_general`."""

    x: Any
    summed: Sequence[int]
    batch: Sequence[int]

    @property
    def free(self) -> list[int]:
        return [axis for axis in range(self.x.ndim) if axis not in (*self.summed, *self.batch)]

    def size(self, axes: Sequence[int]) -> int:
        return math.prod(self.x.shape[axis] for axis in axes)

    def arranged(self, summed_last: bool) -> Any:
        """With one axis for what is summed and one for what is not, after any batch of several."""
        groups = (self.free, self.summed) if summed_last else (self.summed, self.free)
        batch = [self.size(self.batch)] if self.size(self.batch) > 1 else []
        moved = self.x.transpose((*self.batch, *groups[0], *groups[1]))
        return moved.reshape(*batch, *map(self.size, groups))


def _differentiate(primals: Sequence[Array], tangents: Sequence[Any], **params: Any) -> Any:
    (a, b), (da, db) = primals, tangents
    pairs = [pair for pair in ((da, b), (a, db)) if not any(isinstance(x, ad.Zero) for x in pair)]
    tangent = functools.reduce(jnp.add, (product_p.bind(*pair, **params) for pair in pairs))
    return product_p.bind(a, b, **params), tangent


def _transpose(cotangent: Any, a: Any, b: Any, **params: Any) -> list[Array | None]:
    if isinstance(cotangent, ad.Zero):
        return [None, None]
    left = ad.is_undefined_primal(a)

    def transposed(cotangent: Array, known: Array) -> Array:
        def linear(x: Array) -> Array:
            return _dot(x, known, **params) if left else _dot(known, x, **params)

        return jax.linear_transpose(linear, (a if left else b).aval)(cotangent)[0]

    result = fast_products(transposed)(cotangent, b if left else a)
    return [result, None] if left else [None, result]


def _batch(arrays: Sequence[Array], axes: Sequence[Any], **params: Any) -> tuple[Array, int]:
    return fast_products(jax.vmap(functools.partial(_dot, **params), tuple(axes)))(*arrays), 0


product_p = Primitive("product")
product_p.def_impl(_dot)
product_p.def_effectful_abstract_eval(lax.dot_general_p.abstract_eval)
ad.primitive_jvps[product_p] = _differentiate
ad.primitive_transposes[product_p] = _transpose
batching.primitive_batchers[product_p] = _batch
mlir.register_lowering(product_p, mlir.lower_fun(_dot, multiple_results=False))
mlir.register_lowering(product_p, mlir.lower_fun(_on_cpu, multiple_results=False), platform="cpu")
