"""The scan engine, and the checkpointed chunks that the fused engine runs in too."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int, PyTree

from .stepper import Carry, Stepper

Chunk = Callable[[PyTree, PyTree], tuple[PyTree, PyTree]]
"""Takes a carry and inputs with leading axes (samples, steps); gives the carry and the samples."""


def scan_chunk(step: Callable, observe: Callable, carry: PyTree, xs: PyTree, zs: PyTree, shape: tuple[int, int]) -> tuple[PyTree, PyTree]:
    """For each of the `zs`, take some steps with `xs` and then observe."""
    samples, every = shape
    step = jax.checkpoint(step, prevent_cse=False)

    def sample(carry: PyTree, inputs: PyTree) -> tuple[PyTree, PyTree]:
        xs, z = inputs
        if every == 1:
            carry = step(carry, jax.tree.map(lambda x: x[0], xs))
        else:
            carry, _ = jax.lax.scan(lambda c, x: (step(c, x), None), carry, xs, every)
        return carry, observe(carry, z)

    return jax.lax.scan(sample, carry, (xs, zs), samples)


class Progress(NamedTuple):
    carry: Carry
    steps: Int[Array, ""]
    finite_steps: Int[Array, ""]
    """How far the run is known to have stayed finite."""


def rollout(stepper: Stepper, chunk: Callable, samples: int, every: int, length: int) -> tuple[Progress, PyTree]:
    """Run in chunks of about `length` steps. A gradient stores only the state between chunks."""

    def one_chunk(progress: Progress, samples: int, every: int) -> tuple[Progress, PyTree]:
        steps = progress.steps + jnp.arange(samples * every, dtype=jnp.int32).reshape(samples, every)
        xs = jax.vmap(jax.vmap(stepper.inputs))(steps)
        zs = jax.tree.map(lambda x: x[:, -1], xs)
        carry, ys = chunk(progress.carry, xs, zs, (samples, every))
        end = progress.steps + samples * every
        finite = stepper.problem.finite(carry.y, ys) & (progress.finite_steps == progress.steps)
        return Progress(carry, end, jnp.where(finite, end, progress.finite_steps)), ys

    def long_sample(progress: Progress, _: None) -> tuple[Progress, PyTree]:
        progress, ys = _in_pieces(lambda p, n: one_chunk(p, 1, n), progress, every, length)
        return progress, jax.tree.map(lambda y: y[-1], ys)

    progress = Progress(stepper.first, jnp.int32(0), jnp.int32(0))
    if every > length:
        return jax.lax.scan(long_sample, progress, None, samples)
    return _in_pieces(lambda p, n: one_chunk(p, n, every), progress, samples, length // every)


def _in_pieces(run: Callable, carry: PyTree, total: int, size: int) -> tuple[PyTree, PyTree]:
    """Call `run(carry, n)` for counts n near `size` that add up to `total`, and join the results."""
    # A size that divides the total spares the compiler a second copy of the loop.
    near = sorted(range(math.ceil(size / 2), 2 * size + 1), key=lambda n: abs(n - size))
    size = next((n for n in near if total % n == 0), size)
    if total <= size:
        return run(carry, total)
    piece = jax.checkpoint(lambda carry, _: run(carry, size), prevent_cse=False)
    carry, ys = jax.lax.scan(piece, carry, None, total // size)
    ys = jax.tree.map(lambda y: y.reshape(len(y) * y.shape[1], *y.shape[2:]), ys)
    if total % size:
        carry, rest = run(carry, total % size)
        ys = jax.tree.map(lambda *y: jnp.concatenate(y), ys, rest)
    return carry, ys


def run(stepper: Stepper, samples: int, every: int) -> tuple[Progress, PyTree]:
    chunk = functools.partial(scan_chunk, lambda c, x: stepper.step(c, x), stepper.observe)
    return rollout(stepper, chunk, samples, every, 2 * math.isqrt(samples * every))
