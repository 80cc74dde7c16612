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
from tqdm.auto import tqdm

from ..core.checks import is_concrete
from ..core.files import from_host
from .checkpoints import PROGRAM, Folder, digest, keeping, program_digest

Body = Callable[[Int[Array, ""], PyTree, PyTree], PyTree]


def progress_bar(label: str, shown: bool) -> Any:
    """A bar from 0 to 1 on standard error, which appears once the work has taken two seconds."""
    layout = "{l_bar}{bar}| {elapsed}<{remaining}"
    hidden = not shown or jax.process_index() > 0
    return tqdm(
        total=1,
        desc=label,
        bar_format=layout,
        delay=2,
        mininterval=0.5,
        leave=False,
        disable=hidden,
    )


def show(bar: Any, fraction: float) -> None:
    bar.update(min(fraction, 1 - 1e-9) - bar.n)


def stretches(
    advance: Callable, done: int, count: int, carry: PyTree, seconds: float
) -> Iterator[tuple[int, PyTree]]:
    """Call `advance(begin, end, carry)` until `count`, for about this long at a time."""
    size = 1
    while done < count:
        began, end = time.monotonic(), min(done + size, count)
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
    """Iterate `carry = body(i, constants, carry)`. It compiles once for each `body`.

    Traced, it is one call, which `sweep` knows how to run in stretches again. `inputs` names what
    a checkpoint must have been made from.
    """
    advance = functools.partial(_advance, body, constants)
    if not is_concrete((jnp.zeros(()), constants, carry)):
        if checkpoint is not None:
            raise ValueError(
                f"{label} cannot checkpoint under jit or vmap. Give checkpoint= to sweep."
            )
        carry = _batch_carry(eqx.filter(constants, eqx.is_array), carry)
        return advance(np.int32(0), np.int32(count), carry)

    def identity() -> dict[str, Any]:
        named = {
            name: float(x) if isinstance(x, int | float) else digest(x)
            for name, x in inputs.items()
        }
        arrays, rest = eqx.partition(constants, eqx.is_array)
        program = program_digest(
            lambda a, c: body(jnp.int32(0), eqx.combine(a, rest), c), arrays, carry
        )
        return {"verb": label, "steps": count, **named, PROGRAM: program}

    done, (leaves, structure) = 0, jax.tree.flatten(carry)
    with keeping(checkpoint, identity) as keeper, progress_bar(label, progress) as bar:
        for saved, done in keeper.read("progress"):
            carry = structure.unflatten(
                [jnp.asarray(from_host(x, like.dtype)) for x, like in zip(saved, leaves)]
            )
        for done, carry in stretches(advance, done, count, carry, keeper.every / 2):
            show(bar, done / count)
            keeper.tick(
                functools.partial(keeper.write, "progress", jax.tree.leaves(carry), done),
                done == count,
            )
    return carry


def is_long_loop(eqn: Any) -> bool:
    """Whether this equation is a call from `long_loop`: (constants..., begin, end, carry...)."""
    if eqn.primitive.name != "jit" or eqn.params["name"] != "_long_loop":
        return False
    return all(a.aval.shape == b.aval.shape for a, b in zip(eqn.invars[::-1], eqn.outvars[::-1]))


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


def _advance(body: Body, constants: PyTree, begin: Any, end: Any, carry: PyTree) -> PyTree:
    arrays, rest = eqx.partition(constants, eqx.is_array)
    leaves, structure = jax.tree.flatten(rest)
    return _long_loop((body, structure, tuple(leaves)), arrays, begin, end, carry)


@functools.partial(jax.jit, static_argnums=0)
def _long_loop(static: tuple, arrays: PyTree, begin: Any, end: Any, carry: PyTree) -> PyTree:
    body, structure, leaves = static
    constants = eqx.combine(arrays, structure.unflatten(leaves))
    with jax.default_matmul_precision("highest"):
        carry = jax.lax.fori_loop(begin, end, lambda i, c: body(i, constants, c), carry)
    # The barrier keeps JAX from dropping an output that merely repeats its input.
    return jax.lax.optimization_barrier(carry)
