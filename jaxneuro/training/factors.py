"""The two products with its factor that an update of RLS needs. A GPU gets both from one read.

A sweep of FORCE runs, or a regression for each neuron, holds more factors than a GPU's cache, and
its speed is that of reading them. How many there are is known only after `vmap`, so the products
travel as a primitive, which is spelt out when it is lowered.
"""

import contextlib
import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jaxtyping import Array, Float

from ..integrate.fused.backends import Mosaic
from ..integrate.fused.nodes import UnfusableError

Vectors = Float[Array, "*batch n"]
Matrices = Float[Array, "*batch n n"]

CACHED = 2**25
"""Up to this many bytes of factors, a GPU's second read comes from its cache."""
SIZES = range(32, 4097)
"""Shorter rows would leave most threads idle, and longer ones would not fit their registers."""
_TOGETHER = 4
"""How many rows are fetched before the first is used, to hide the memory's latency."""


def there_and_back(factor: Matrices, x: Vectors, offset: Vectors) -> tuple[Vectors, Vectors]:
    """`there = factor @ x - offset`, and `there @ factor`."""
    there, back = there_and_back_p.bind(factor, x.astype(factor.dtype), offset.astype(factor.dtype))
    return there, back


def summed(matrix: Float[Array, "*batch n m"], vector: Array, axis: int) -> Array:
    """Their product over one of the matrix's last two axes, which is read as it lies.

    A CPU would transpose a small matrix first, which pays only for one that does not change.
    """
    vector = jnp.expand_dims(lax.optimization_barrier(vector), -1 - axis)
    return lax.optimization_barrier((matrix * vector).sum(axis - 2))


def in_two_reads(factor: Array, x: Vectors, offset: Array) -> list[Array]:
    there = summed(factor, x, 1) - offset
    return [there, summed(factor, there, 0)]


def in_one_read(mosaic: Mosaic, factor: Matrices, x: Vectors, offset: Vectors) -> list[Array]:
    """Each block of threads takes some rows, and uses each twice while it is in registers.

    Threads fetch whole multiples of 128 numbers, and so run on into the next row, where `x` is
    zero. The last few rows, which have no next one, are left to XLA.
    """
    size, lanes, ds = x.shape[-1], mosaic.WIDTH, mosaic.pallas.ds
    width = size + -size % lanes
    pieces = range(0, width, lanes)
    usable = (size * size - width) // size + 1
    tiles = -(-usable // 128)
    rows = usable // tiles // _TOGETHER * _TOGETHER

    def kernel(factor: Any, x: Any, offset: Any, there: Any, back: Any) -> None:
        member, tile = lax.axis_index("member"), lax.axis_index("tile")
        xs = [x[member, ds(begin, lanes)] for begin in pieces]

        def group(number: Array, totals: list[Array]) -> list[Array]:
            places = [tile * rows + number * _TOGETHER + i for i in range(_TOGETHER)]
            fetched = [[factor[member, ds(i * size + j, lanes)] for j in pieces] for i in places]
            for i, row in zip(places, fetched):
                share = jnp.sum(sum(map(jnp.multiply, row, xs))) - offset[member, i]
                there[member, i] = share
                totals = [total + share * piece for total, piece in zip(totals, row)]
            return totals

        totals = lax.fori_loop(0, rows // _TOGETHER, group, [0 * piece for piece in xs])
        for begin, total in zip(pieces, totals):
            back[member, tile, ds(begin, lanes)] = total

    batch, members, done = x.shape[:-1], x.size // size, tiles * rows
    shapes = (members, done), (members, tiles, width)
    there, back = mosaic.kernel(
        kernel,
        out_type=[jax.ShapeDtypeStruct(shape, x.dtype) for shape in shapes],
        grid=(members, tiles),
        grid_names=("member", "tile"),
    )(
        factor.reshape(members, -1),
        jnp.pad(x.reshape(members, size), [(0, 0), (0, width - size)]),
        offset.reshape(members, size),
    )
    rest = in_two_reads(factor[..., done:, :], x, offset[..., done:])
    return [
        jnp.concatenate([there.reshape(*batch, done), rest[0]], -1),
        back.sum(1)[:, :size].reshape(x.shape) + rest[1],
    ]


def _on_cuda(factor: Matrices, x: Vectors, offset: Vectors) -> list[Array]:
    suits = factor.dtype == jnp.float32 and x.shape[-1] in SIZES and 4 * factor.size > CACHED
    if suits and Mosaic.available():
        with contextlib.suppress(UnfusableError):
            return Mosaic.accepted(functools.partial(in_one_read, Mosaic()), factor, x, offset)
    return in_two_reads(factor, x, offset)


def _batch(arrays: Sequence[Array], axes: Sequence[Any]) -> tuple[Sequence[Array], list[int]]:
    size = next(a.shape[axis] for a, axis in zip(arrays, axes) if axis is not None)
    stacked = [
        jnp.broadcast_to(a, (size, *a.shape)) if axis is None else jnp.moveaxis(a, axis, 0)
        for a, axis in zip(arrays, axes)
    ]
    return there_and_back_p.bind(*stacked), [0, 0]


def _differentiate(primals: Sequence[Array], tangents: Sequence[Any]) -> Any:
    return jax.jvp(in_two_reads, tuple(primals), tuple(map(ad.instantiate_zeros, tangents)))


there_and_back_p = Primitive("there_and_back")
there_and_back_p.multiple_results = True
there_and_back_p.def_impl(in_two_reads)
there_and_back_p.def_abstract_eval(lambda factor, x, offset: [x, x])
batching.primitive_batchers[there_and_back_p] = _batch
ad.primitive_jvps[there_and_back_p] = _differentiate
mlir.register_lowering(there_and_back_p, mlir.lower_fun(in_two_reads))
mlir.register_lowering(there_and_back_p, mlir.lower_fun(_on_cuda), platform="cuda")
