"""Run a stepper through the fused kernels."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import PyTree

from ...core.platforms import default_platform
from ..scan import rollout
from ..stepper import Carry, Stepper
from .backends import Mosaic
from .loop import Loop
from .primitive import Call, choose_backend
from .stages import as_floats, as_typed


def fuse(stepper: Stepper, platform: str, members: int, forced: bool) -> Loop:
    """The stepper's scalar programs, or `UnfusableError` if they would not serve these members."""
    loop = Loop(stepper.step, stepper.observe, stepper.first, stepper.inputs(jnp.int32(0)))
    choose_backend(loop, platform, members, forced)
    loop.translate()
    return loop


def run(
    stepper: Stepper, loop: Loop, samples: int, every: int, forced: bool
) -> tuple[Carry, PyTree]:
    return rollout(
        stepper, kernel_chunk(loop, forced), samples, every, chunk_length(samples * every)
    )


def chunk_length(steps: int) -> int:
    """Chunks are long, because a small system's tape is cheap and launching a kernel is not."""
    return 8 * math.isqrt(steps)


def kernel_chunk(loop: Loop, forced: bool) -> Callable:
    """What `scan_chunk` is for the loop's step and observation, as a kernel."""
    params, loop.params = loop.params, []
    step, observe = loop.stages

    def chunk(carry: PyTree, xs: PyTree, zs: PyTree, shape: tuple[int, int]) -> PyTree:
        leaves, xs = jax.tree.leaves(carry), jax.vmap(jax.vmap(step.inputs))(xs)
        operands = [*params, *as_floats(leaves, loop.dtype), *xs, *jax.vmap(observe.inputs)(zs)]
        like, structure = jax.tree.flatten((carry, observe.result))
        return structure.unflatten(as_typed(Call(loop, shape, forced)(*operands), like))

    return chunk


def has_kernels() -> bool:
    """Whether the default device is a GPU that Mosaic GPU supports."""
    return default_platform() == "cuda" and Mosaic.available()
