"""The scan engine, and the checkpointed chunks that the fused engine runs in too."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.core
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero
from jaxtyping import Array, PyTree

from ..core.arrays import count_scalars
from ..core.tracing import opened
from .products import fast_products, is_product
from .solvers import Staggered
from .stepper import Carry, Stepper


def run(stepper: Stepper, samples: int, every: int) -> tuple[Carry, PyTree]:
    steps, inputs = samples * every, stepper.inputs(jnp.int32(0))
    chunk = functools.partial(scan_chunk, stepper.step, stepper.observe)
    length = chunk_length(steps, stepper.first.y)
    chunked = functools.partial(rollout, stepper, chunk, samples, every, length)
    # Without a gradient, chunks serve only to bound the memory of the inputs, and cost a copy.
    trace = samples * count_scalars(jax.eval_shape(lambda: stepper.observe(stepper.first, inputs)))
    if steps <= length or steps * count_scalars((inputs.held, inputs.white)) > max(trace, 2**16):
        return chunked()
    # A cell's step is so long that small copies cost nothing beside it, and tracing it twice does.
    long = isinstance(stepper.solver, Staggered)
    if long and trace <= 2**16:
        return chunked()
    # Unrolled in pairs, the compensated sum needs no copy of the state.
    paired = functools.partial(chunk, unroll=1 if long else 2)
    return _unless_differentiated(lambda: rollout(stepper, paired, samples, every, steps), chunked)


def chunk_length(steps: int, y: PyTree) -> int:
    """A short run of a small system is one chunk, and recomputes nothing."""
    return max(math.isqrt(steps), min(2**16 // max(count_scalars(y), 1), 512))


def recomputed(step: Callable) -> Callable:
    """A gradient recomputes a step's elementwise work, which is cheaper than storing it."""
    return jax.checkpoint(fast_products(step), prevent_cse=False, policy=is_product)


def scan_chunk(
    step: Callable,
    observe: Callable,
    carry: PyTree,
    xs: PyTree,
    zs: PyTree,
    shape: tuple[int, int],
    unroll: int = 1,
) -> tuple[PyTree, PyTree]:
    """Step through `xs`, of leading shape (samples, steps), and observe with each of the `zs`."""
    samples, every = shape
    step = recomputed(step)

    def sample(carry: PyTree, inputs: PyTree) -> tuple[PyTree, PyTree]:
        xs, z = inputs
        if every == 1:
            carry = step(carry, jax.tree.map(lambda x: x[0], xs))
        else:
            carry, _ = jax.lax.scan(
                lambda c, x: (step(c, x), None), carry, xs, every, unroll=unroll
            )
        return carry, observe(carry, z)

    return jax.lax.scan(sample, carry, (xs, zs), samples, unroll=unroll if every == 1 else 1)


def rollout(
    stepper: Stepper, chunk: Callable, samples: int, every: int, length: int
) -> tuple[Carry, PyTree]:
    """Run in chunks of about `length` steps. A gradient stores only the state between chunks."""

    def one_chunk(where: tuple[Carry, Array], samples: int, every: int) -> tuple[PyTree, PyTree]:
        carry, done = where
        steps = done + jnp.arange(samples * every, dtype=jnp.int32).reshape(samples, every)
        xs = jax.vmap(jax.vmap(stepper.inputs))(steps)
        carry, ys = chunk(carry, xs, jax.tree.map(lambda x: x[:, -1], xs), (samples, every))
        return (carry, done + samples * every), ys

    def long_sample(where: PyTree, _: None) -> tuple[PyTree, PyTree]:
        where, ys = _in_pieces(lambda w, n: one_chunk(w, 1, n), where, every, length)
        return where, jax.tree.map(lambda y: y[-1], ys)

    first = stepper.first, jnp.int32(0)
    if every > length:
        last, ys = jax.lax.scan(long_sample, first, None, samples)
    else:
        last, ys = _in_pieces(lambda w, n: one_chunk(w, n, every), first, samples, length // every)
    return last[0], ys


def _in_pieces(run: Callable, carry: PyTree, total: int, size: int) -> tuple[PyTree, PyTree]:
    """Call `run(carry, n)` for counts n near `size` that add up to `total`; join the results."""
    if total <= size:
        return run(carry, total)
    # A size that divides the total spares the compiler a second copy of the loop.
    near = sorted(range(math.ceil(size / 1.5), int(size * 1.5) + 1), key=lambda n: abs(n - size))
    size = next((n for n in near if total % n == 0), size)
    piece = jax.checkpoint(lambda carry, _: run(carry, size), prevent_cse=False)
    carry, ys = jax.lax.scan(piece, carry, None, total // size)
    ys = jax.tree.map(lambda y: y.reshape(len(y) * y.shape[1], *y.shape[2:]), ys)
    if total % size:
        carry, rest = run(carry, total % size)
        ys = jax.tree.map(lambda *parts: jnp.concatenate(parts), ys, rest)
    return carry, ys


def _unless_differentiated(plain: Callable[[], PyTree], other: Callable[[], PyTree]) -> PyTree:
    """`plain()`, or under `grad` and `jvp` the equal `other()`. Both may close over tracers."""

    def aligned(function: Callable[[], PyTree]) -> Callable[[], PyTree]:
        # JAX takes it that vmap leaves both with their batch axes in one place. Reshaping does so.
        return lambda: jax.tree.map(lambda x: jax.lax.reshape(x[None], x.shape), function())

    first, result = jax.make_jaxpr(aligned(plain), return_shape=True)()
    second = jax.make_jaxpr(aligned(other))()
    jaxprs, consts = (opened(first), opened(second)), (first.consts, second.consts)

    @jax.custom_jvp
    def either(consts: tuple[list[Any], list[Any]]) -> list[Array]:
        return jax.core.eval_jaxpr(jaxprs[0], [], *consts[0])

    def rule(primals: Any, tangents: Any) -> tuple[list[Array], list[Array]]:
        values = dict(enumerate(primals[0][1]))
        moved = {i: t for i, t in enumerate(tangents[0][1]) if not isinstance(t, SymbolicZero)}
        return jax.jvp(
            lambda new: jax.core.eval_jaxpr(jaxprs[1], [], *(values | new).values()),
            ({i: values[i] for i in moved},),
            (moved,),
        )

    either.defjvp(rule, symbolic_zeros=True)
    return jax.tree.unflatten(jax.tree.structure(result), either(consts))
