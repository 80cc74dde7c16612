"""Long compiled loops, run a stretch at a time so that they can be watched, saved and stopped."""

import functools
import time
from collections.abc import Callable, Iterator
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_batching import custom_vmap
from jaxtyping import Array, Int, PyTree

from ..core.arrays import from_host
from ..core.checks import is_concrete
from ..core.tracing import Traced, digest
from .checkpoints import PROGRAM, Folder, keeping, program_digest
from .progress import progress_bar, show

Body = Callable[[Int[Array, ""], PyTree, PyTree], PyTree]


def stretches(
    advance: Callable, done: int, count: int, carry: PyTree, seconds: float
) -> Iterator[tuple[int, PyTree]]:
    """Call `advance(begin, end, carry)` until `count`, for about this long at a time."""
    size = 1
    while done < count:
        began, end = time.monotonic(), min(done + size, int(count))
        carry = jax.block_until_ready(advance(np.int32(done), np.int32(end), carry))
        rate = (end - done) / max(time.monotonic() - began, 1e-6)
        done, size = end, max(1, min(16 * size, int(rate * min(seconds, 0.5))))
        yield done, carry


def long_loop(
    body: Body,
    count: int,
    constants: PyTree,
    carry: PyTree,
    label: str,
    inputs: dict[str, Any],
    checkpoint: Folder,
    progress: bool,
) -> PyTree:
    """Iterate `carry = body(i, constants, carry)`. Equal programs compile once.

    Traced, it is one call, which `sweep` knows how to run in stretches again. `inputs` names what
    a checkpoint must have been made from.
    """
    # Only arrays cross into the compiled loop, for a static field may be a new lambda at each call.
    constants, rest = eqx.partition(constants, eqx.is_array)
    (constants, form), (carry, structure) = map(jax.tree.flatten, (constants, carry))

    def flat(i: Int[Array, ""], arrays: list[Array], carry: list[Array]) -> list[Array]:
        job = eqx.combine(form.unflatten(arrays), rest)
        return structure.flatten_up_to(body(i, job, structure.unflatten(carry)))

    with jax.default_matmul_precision("highest"):
        step = Traced(flat, np.int32(0), constants, carry)
    advance = functools.partial(_long_loop, step, constants)
    if not is_concrete((jnp.zeros(()), step, constants, carry)):
        if checkpoint is not None:
            raise ValueError(
                f"{label} cannot checkpoint under jit or vmap. Give checkpoint= to sweep."
            )
        carry = _batched((step.consts, constants), carry)
        return structure.unflatten(advance(np.int32(0), np.int32(count), carry))

    def identity() -> dict[str, Any]:
        named = {
            k: float(x) if isinstance(x, int | float) else digest(x) for k, x in inputs.items()
        }
        program = digest((program_digest(step.program), step.consts))
        return {"verb": label, "steps": int(count), **named, PROGRAM: program}

    with keeping(checkpoint, identity) as keeper, progress_bar(label, progress) as bar:
        saved, begin = next(keeper.read("progress"), (None, 0))
        if saved is not None:
            carry = [from_host(x, like.dtype) for x, like in zip(saved, carry)]
        for done, latest in stretches(advance, begin, count, carry, keeper.every / 2):
            show(bar, done / count)
            carry = latest
            keeper.tick(functools.partial(keeper.write, "progress", carry, done), done == count)
    return structure.unflatten(carry)


def is_long_loop(eqn: Any) -> bool:
    """Whether this equation is a call from `long_loop`: (constants..., begin, end, carry...)."""
    return eqn.primitive.name == "jit" and eqn.params["name"] == "_long_loop"


@custom_vmap
def _batch_carry(constants: PyTree, carry: PyTree) -> PyTree:
    """Under `vmap`, batch all of the carry as the loop will, so that its output can re-enter it."""
    return carry


@_batch_carry.def_vmap
def _(size: int, batched: list[PyTree], constants: PyTree, carry: PyTree) -> tuple[PyTree, PyTree]:
    carry = jax.tree.map(
        lambda x, b: x if b else jnp.broadcast_to(x, (size, *x.shape)), carry, batched[1]
    )
    return _batch_carry(constants, carry), jax.tree.map(lambda _: True, carry)


_batched = jax.jit(_batch_carry)  # so that every trace holds one and the same rule


@jax.jit
def _long_loop(step: Traced, constants: PyTree, begin: Any, end: Any, carry: PyTree) -> PyTree:
    carry = jax.lax.fori_loop(begin, end, lambda i, c: step(i, constants, c), carry)
    # The barrier keeps JAX from dropping an output that merely repeats its input.
    return jax.lax.optimization_barrier(carry)
