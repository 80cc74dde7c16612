"""The forward and backward kernels, written once for every back end.

A kernel sees each array as (..., rows, lanes): one row for each scalar, one lane for each member.
"""

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from .backends import AbstractBackend
from .loop import Loop, Operands, pick, scalars

Rows = list[Any]


def forward(backend: AbstractBackend, loop: Loop, shape: tuple[int, int], operands: Operands) -> list[Array]:
    """The final carry and then the samples. Every array has a leading axis of members."""
    samples, members = shape[0], len(operands.carry[0])
    final, ys = backend.over_members(
        lambda *packed: _advance(backend, loop, shape, Operands(*packed), taped=None),
        *_pack_operands(loop, shape, operands, members),
    )
    return [*_unpack(final, loop.shapes.carry, ()), *_unpack(ys, loop.sample, (samples,))]


def backward(
    backend: AbstractBackend, loop: Loop, shape: tuple[int, int], operands: Operands, wanted: Operands, cotangents: Sequence[Array]
) -> list[Array]:
    """The cotangents of the wanted operands, from those of `forward`'s results."""
    (samples, every), members, split = shape, len(operands.carry[0]), len(operands.carry)
    step_back, observe_back = loop.pullbacks(wanted)
    taped = sorted(step_back.reads(1) | observe_back.reads(1))
    # The rounding residue has no gradient, and need not be carried.
    carried = sorted(step_back.reads(3) | step_back.writes(1) | observe_back.writes(1))
    results = Operands(*map(pick, loop.shapes, wanted._replace(carry=[True] * split)))
    size = Operands(*map(scalars, results))

    def kernel(params: Any, tape: Any, xs: Any, zs: Any, final_bar: Any, ys_bar: Any, zeros: Any, *out: Any) -> None:
        params_bar, carry_bar, xs_bar, zs_bar = out
        run = backend.runner(params)

        def state(step: Any) -> Rows:
            rows = dict(zip(taped, backend.load(tape, step)))
            return [rows.get(i) for i in range(size.carry)]

        def sample(countdown: Any, p: Rows, p_bar: Rows, c_bar: Rows) -> tuple[Rows, Rows]:
            i = samples - 1 - countdown

            def step(countdown: Any, p: Rows, p_bar: Rows, c_bar: Rows) -> tuple[Rows, Rows]:
                k = (i + 1) * every - 1 - countdown
                dp, c_bar, x_bar = run(step_back, p, state(k), backend.load(xs, k), _spread(c_bar, carried, size.carry))
                backend.store(xs_bar, x_bar, k)
                return _add(p_bar, dp, step_back.writes(0)), [c_bar[j] for j in carried]

            z, y_bar = backend.load(zs, i), backend.load(ys_bar, i)
            dp, dc, z_bar = run(observe_back, p, state((i + 1) * every), z, y_bar)
            backend.store(zs_bar, z_bar, i)
            c_bar = _add(_spread(c_bar, carried, size.carry), dc, observe_back.writes(1))
            return backend.loop(every, step, p, _add(p_bar, dp, observe_back.writes(0)), [c_bar[j] for j in carried])

        c_bar, (zero,) = backend.load(final_bar), backend.load(zeros)
        p_bar, c_bar = backend.loop(samples, sample, backend.load(params), [zero] * size.params, [c_bar[j] for j in carried])
        backend.store(params_bar, p_bar)
        backend.store(carry_bar, [zero if c is None else c for c in _spread(c_bar, carried, size.carry)])

    def tile(params: Array, carry: Array, xs: Array, zs: Array, *bars: Array) -> list[Array]:
        (tape,) = _advance(backend, loop, shape, Operands(params, carry, xs, zs), taped)
        shapes = [(size.params,), (size.carry,), (samples * every, size.xs), (samples, size.zs)]
        return backend.launch(kernel, shapes, params, tape, xs, zs, *bars, jnp.zeros_like(carry[:1]))

    bars = backend.over_members(
        tile,
        *_pack_operands(loop, shape, operands, members),
        _pack(cotangents[:split], (), members, loop.dtype),
        _pack(cotangents[split:], (samples,), members, loop.dtype),
    )
    params, carry, xs, zs = map(_unpack, bars, results, [(), (), shape, (samples,)])
    return [*params, *pick(carry, wanted.carry), *xs, *zs]


def _advance(
    backend: AbstractBackend, loop: Loop, shape: tuple[int, int], packed: Operands, taped: list[int] | None
) -> list[Array]:
    """The final carry and the samples; or else the `taped` rows of the carry at every step."""
    samples, every = shape

    def sampling(params: Any, carry: Any, xs: Any, zs: Any, final: Any, ys: Any) -> None:
        run = backend.runner(params)

        def sample(i: Any, p: Rows, c: Rows) -> tuple[Rows]:
            def step(j: Any, p: Rows, c: Rows) -> list[Rows]:
                return run(loop.step_program, p, c, backend.load(xs, i * every + j))

            (c,) = backend.loop(every, step, p, c)
            backend.store(ys, *run(loop.observe_program, p, c, backend.load(zs, i)), i)
            return (c,)

        backend.store(final, *backend.loop(samples, sample, backend.load(params), backend.load(carry)))

    def taping(params: Any, carry: Any, xs: Any, zs: Any, tape: Any) -> None:
        def step(k: Any, p: Rows, c: Rows) -> list[Rows]:
            backend.store(tape, [c[j] for j in taped or ()], k)
            return backend.runner(params)(loop.step_program, p, c, backend.load(xs, k))

        (c,) = backend.loop(samples * every, step, backend.load(params), backend.load(carry))
        backend.store(tape, [c[j] for j in taped or ()], samples * every)

    if taped is None:
        return backend.launch(sampling, [(scalars(loop.shapes.carry),), (samples, scalars(loop.sample))], *packed)
    return backend.launch(taping, [(samples * every + 1, len(taped))], *packed)


def _add(rows: Rows, others: Rows, nonzero: set[int]) -> Rows:
    return [row + others[i] if i in nonzero else row for i, row in enumerate(rows)]


def _spread(rows: Rows, positions: list[int], size: int) -> Rows:
    placed = dict(zip(positions, rows))
    return [placed.get(i) for i in range(size)]


def _pack_operands(loop: Loop, shape: tuple[int, int], operands: Operands, members: int) -> list[Array]:
    leading = [(), (), (shape[0] * shape[1],), (shape[0],)]
    return [_pack(group, lead, members, loop.dtype) for group, lead in zip(operands, leading)]


def _pack(arrays: Sequence[Array], leading: tuple[int, ...], members: int, dtype: Any) -> Array:
    """Arrays of shape (members, *leading, ...) as one of shape (*leading, rows, members)."""
    flat = [a.reshape(members, *leading, a.size // members // math.prod(leading)) for a in arrays]
    # A kernel's array cannot be empty.
    flat = flat if scalars(flat) else [jnp.zeros((members, *leading, 1), dtype)]
    return jnp.moveaxis(jnp.concatenate(flat, -1), 0, -1)


def _unpack(packed: Array, like: Sequence[jax.ShapeDtypeStruct], leading: tuple[int, ...]) -> list[Array]:
    packed, edges = jnp.moveaxis(packed, -1, 0), np.cumsum([0, *(scalars([a]) for a in like)])
    return [
        packed[..., begin:end].reshape(len(packed), *leading, *a.shape)
        for a, begin, end in zip(like, edges, edges[1:])
    ]
