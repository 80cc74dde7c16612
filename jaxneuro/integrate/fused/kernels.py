"""The forward and backward kernels, written once for every back end.

A kernel sees each array as (..., rows, lanes): one row for each scalar, one lane for each member.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from ...core.arrays import count_scalars
from .backends import AbstractBackend, Rows
from .loop import Loop, Operands, pick


def forward(
    backend: AbstractBackend, loop: Loop, shape: tuple[int, int], operands: Operands
) -> list[Array]:
    """The final carry and then the samples. Every array has a leading axis of members."""
    samples, members = shape[0], len(operands.carry[0])
    final, ys = backend.over_members(
        lambda *packed: _advance(backend, loop, shape, Operands(*packed), taped=None),
        *_pack_operands(loop, shape, operands, members),
    )
    return [*_unpack(final, loop.shapes.carry, ()), *_unpack(ys, loop.sample, (samples,))]


def backward(
    backend: AbstractBackend,
    loop: Loop,
    shape: tuple[int, int],
    operands: Operands,
    wanted: Operands,
    cotangents: Sequence[Array],
) -> list[Array]:
    """The cotangents of the wanted operands, from those of `forward`'s results."""
    (samples, every), members, split = shape, len(operands.carry[0]), len(operands.carry)
    step_back, observe_back = loop.pullbacks(wanted)
    taped = sorted(step_back.reads(1) | observe_back.reads(1))
    # The rounding residue has no gradient, and need not be carried.
    carried = sorted(step_back.reads(3) | step_back.writes(1) | observe_back.writes(1))
    results = Operands(*map(pick, loop.shapes, wanted._replace(carry=[True] * split)))
    size = Operands(*map(count_scalars, results))

    def kernel(
        params: Any, tape: Any, xs: Any, zs: Any, final_bar: Any, ys_bar: Any, zeros: Any, *out: Any
    ) -> None:
        params_bar, carry_bar, xs_bar, zs_bar = out
        p, (zero,) = backend.load(params), backend.load(zeros)

        def state(step: Any) -> Rows:
            return _spread(backend.load(tape, step), taped, size.carry)

        def sample(countdown: Any, p_bar: Rows, c_bar: Rows) -> list[Rows]:
            i = samples - 1 - countdown

            def step(countdown: Any, p_bar: Rows, c_bar: Rows) -> list[Rows]:
                k = (i + 1) * every - 1 - countdown
                c_bar = _spread(c_bar, carried, size.carry)
                dp, c_bar, x_bar = backend.run(step_back, p, state(k), backend.load(xs, k), c_bar)
                backend.store(xs_bar, x_bar, k)
                return [_add(p_bar, dp, step_back.writes(0)), [c_bar[j] for j in carried]]

            z, y_bar = backend.load(zs, i), backend.load(ys_bar, i)
            dp, dc, z_bar = backend.run(observe_back, p, state((i + 1) * every), z, y_bar)
            backend.store(zs_bar, z_bar, i)
            p_bar = _add(p_bar, dp, observe_back.writes(0))
            c_bar = _add(_spread(c_bar, carried, size.carry), dc, observe_back.writes(1))
            return _repeat(every, step, p_bar, [c_bar[j] for j in carried])

        c_bar = backend.load(final_bar)
        p_bar, c_bar = _repeat(samples, sample, [zero] * size.params, [c_bar[j] for j in carried])
        backend.store(params_bar, p_bar)
        backend.store(carry_bar, _spread(c_bar, carried, size.carry, zero))

    def tile(params: Array, carry: Array, xs: Array, zs: Array, *bars: Array) -> list[Array]:
        (tape,) = _advance(backend, loop, shape, Operands(params, carry, xs, zs), taped)
        shapes = [(size.params,), (size.carry,), (samples * every, size.xs), (samples, size.zs)]
        return backend.launch(
            kernel, shapes, params, tape, xs, zs, *bars, jnp.zeros_like(carry[:1])
        )

    bars = backend.over_members(
        tile,
        *_pack_operands(loop, shape, operands, members),
        _pack(cotangents[:split], (), members, loop.dtype),
        _pack(cotangents[split:], (samples,), members, loop.dtype),
    )
    params, carry, xs, zs = map(_unpack, bars, results, [(), (), shape, (samples,)])
    return [*params, *pick(carry, wanted.carry), *xs, *zs]


def _advance(
    backend: AbstractBackend,
    loop: Loop,
    shape: tuple[int, int],
    packed: Operands,
    taped: list[int] | None,
) -> list[Array]:
    """The final carry and the samples; or else the `taped` rows of the carry at every step."""
    samples, every = shape

    def sampling(params: Any, carry: Any, xs: Any, zs: Any, final: Any, ys: Any) -> None:
        p = backend.load(params)

        def sample(i: Any, c: Rows) -> list[Rows]:
            def step(j: Any, c: Rows) -> list[Rows]:
                return backend.run(loop.step_program, p, c, backend.load(xs, i * every + j))

            (c,) = _repeat(every, step, c)
            (y,) = backend.run(loop.observe_program, p, c, backend.load(zs, i))
            backend.store(ys, y, i)
            return [c]

        backend.store(final, *_repeat(samples, sample, backend.load(carry)))

    def taping(params: Any, carry: Any, xs: Any, zs: Any, tape: Any) -> None:
        p = backend.load(params)

        def step(k: Any, c: Rows) -> list[Rows]:
            backend.store(tape, [c[j] for j in taped or ()], k)
            return backend.run(loop.step_program, p, c, backend.load(xs, k))

        (c,) = _repeat(samples * every, step, backend.load(carry))
        backend.store(tape, [c[j] for j in taped or ()], samples * every)

    if taped is None:
        return backend.launch(
            sampling,
            [(count_scalars(loop.shapes.carry),), (samples, count_scalars(loop.sample))],
            *packed,
        )
    return backend.launch(taping, [(samples * every + 1, len(taped))], *packed)


def _repeat(count: int, body: Callable[..., list[Rows]], *carry: Rows) -> list[Rows]:
    if count == 1:
        return body(0, *carry)
    return jax.lax.fori_loop(0, count, lambda i, carry: body(i, *carry), list(carry))


def _add(rows: Rows, others: Rows, nonzero: set[int]) -> Rows:
    return [row + others[i] if i in nonzero else row for i, row in enumerate(rows)]


def _spread(rows: Rows, positions: list[int], size: int, elsewhere: Any = None) -> Rows:
    placed = dict(zip(positions, rows))
    return [placed.get(i, elsewhere) for i in range(size)]


def _pack_operands(
    loop: Loop, shape: tuple[int, int], operands: Operands, members: int
) -> list[Array]:
    leading = [(), (), (shape[0] * shape[1],), (shape[0],)]
    return [_pack(group, lead, members, loop.dtype) for group, lead in zip(operands, leading)]


def _pack(arrays: Sequence[Array], leading: tuple[int, ...], members: int, dtype: Any) -> Array:
    """Arrays of shape (members, *leading, ...) as one of shape (*leading, rows, members)."""
    flat = [a.reshape(members, *leading, a.size // members // math.prod(leading)) for a in arrays]
    # A kernel's array cannot be empty.
    flat = flat if count_scalars(flat) else [jnp.zeros((members, *leading, 1), dtype)]
    return jnp.moveaxis(jnp.concatenate(flat, -1), 0, -1)


def _unpack(
    packed: Array, like: Sequence[jax.ShapeDtypeStruct], leading: tuple[int, ...]
) -> list[Array]:
    packed, edges = jnp.moveaxis(packed, -1, 0), np.cumsum([0, *map(count_scalars, like)])
    return [
        packed[..., begin:end].reshape(len(packed), *leading, *a.shape)
        for a, begin, end in zip(like, edges, edges[1:])
    ]
