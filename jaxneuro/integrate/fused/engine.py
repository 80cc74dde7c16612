"""Run a stepper through the fused kernels."""

import math

import jax
import jax.numpy as jnp
from jaxtyping import PyTree

from ..scan import rollout
from ..stepper import Carry, Inputs, Stepper
from .loop import Loop
from .primitive import Call, choose_backend


def fuse(stepper: Stepper, platform: str, members: int, forced: bool) -> Loop:
    """The stepper's scalar programs, or `UnfusableError` if they would not serve these members."""
    loop = Loop(stepper.step, stepper.observe, stepper.first, stepper.inputs(jnp.int32(0)))
    choose_backend(loop, platform, members, forced)
    return loop


def run(
    stepper: Stepper, loop: Loop, samples: int, every: int, forced: bool
) -> tuple[Carry, PyTree]:
    params, loop.params = loop.params, []
    step, observe = loop.stages

    def chunk(carry: Carry, xs: Inputs, zs: Inputs, shape: tuple[int, int]) -> tuple[Carry, PyTree]:
        leaves, structure = jax.tree.flatten(carry)
        operands = [*params, *leaves, *step.select(xs), *observe.select(zs)]
        results = Call(loop, shape, forced)(*operands)
        ys = jax.tree.unflatten(jax.tree.structure(observe.result), results[len(leaves) :])
        return structure.unflatten(results[: len(leaves)]), ys

    # Long chunks, because a small system's tape is cheap and launching a kernel is not.
    return rollout(stepper, chunk, samples, every, 8 * math.isqrt(samples * every))


def default_platform() -> str:
    """The name under which JAX lowers for its default device."""
    nvidia = "nvidia" in jax.local_devices()[0].device_kind.lower()
    return "cuda" if nvidia else jax.default_backend()
