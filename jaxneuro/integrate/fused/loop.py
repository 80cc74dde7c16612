"""A chunk of steps as a function of explicit arrays, and its scalar programs."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, PyTree

from ...core.arrays import count_scalars
from ..scan import scan_chunk
from .nodes import UnfusableError
from .scalars import ScalarProgram
from .stages import Stage, as_floats

MAX_SCALARS = 256
"""The most state variables and parameters of one member. A GPU thread has 255 registers."""
MAX_OPERATIONS = 2000


class Operands(NamedTuple):
    """Something for each kind of a kernel's inputs: its arrays, or their shapes, or a flag."""

    params: Any
    carry: Any
    xs: Any
    """With leading axes (samples, steps)."""
    zs: Any
    """With a leading axis of samples."""


class Loop:
    """One member's step and observation. Raises `UnfusableError` if no kernel can hold them."""

    def __init__(self, step: Callable, observe: Callable, carry: PyTree, x: PyTree) -> None:
        _require_small(jax.tree.leaves(carry), 2 * MAX_SCALARS)
        if any(jax.typeof(c).manual_axis_type.varying for c in jax.tree.leaves(carry)):
            raise UnfusableError("under shard_map, kernels need check_vma=False")
        self.dtype = jnp.result_type(*jax.tree.leaves(carry), 1.0)
        self.of_scalars = all(c.size == 1 for c in jax.tree.leaves(carry))
        self.stages = Stage(step, carry, x, self.dtype), Stage(observe, carry, x, self.dtype)
        self.params = [p for stage in self.stages for p in stage.take_params()]

        def shapes(params: list[Array], carry: PyTree, x: PyTree, sample: PyTree) -> list[Any]:
            carry, sample = (as_floats(jax.tree.leaves(t), self.dtype) for t in (carry, sample))
            return [params, carry, *(stage.inputs(x) for stage in self.stages), sample]

        found = jax.eval_shape(shapes, self.params, carry, x, self.stages[1].result)
        *groups, self.sample = jax.tree.map(lambda a: jax.ShapeDtypeStruct(a.shape, a.dtype), found)
        self.shapes = Operands(*groups)
        _require_small(self.shapes.params, MAX_SCALARS)

    def translate(self) -> None:
        """Make the scalar programs, which takes longer than to find that they would not pay."""
        params, state, xs, zs = self.shapes
        self.step_program = ScalarProgram(
            lambda *a: [self.step(*a)], (params, state, xs), MAX_OPERATIONS
        )
        self.observe_program = ScalarProgram(
            lambda *a: [self.observe(*a)], (params, state, zs), MAX_OPERATIONS
        )

    def step(
        self, params: Sequence[Array], carry: Sequence[Array], x: Sequence[Array]
    ) -> list[Array]:
        return self.stages[0](params, carry, x)

    def observe(
        self, params: Sequence[Array], carry: Sequence[Array], z: Sequence[Array]
    ) -> list[Array]:
        return self.stages[1](params[self.stages[0].params :], carry, z)

    def scan(self, operands: Operands, shape: tuple[int, int]) -> list[Array]:
        """The final carry and then the samples, by the scan engine."""
        step, observe = (functools.partial(f, operands.params) for f in (self.step, self.observe))
        carry, ys = scan_chunk(step, observe, list(operands.carry), operands.xs, operands.zs, shape)
        return [*carry, *ys]

    def pullbacks(self, wanted: Operands) -> tuple[ScalarProgram, ScalarProgram]:
        """For the step and the observation: (params, carry, x, cotangent) -> their cotangents.

        `wanted` says for each operand whether its cotangent is needed. The carry's always is.
        """

        def pullback(function: Callable, x_wanted: Sequence[bool]) -> Callable:
            def program(params: list, carry: list, x: list, cotangent: list) -> list:
                p_bar, c_bar, x_bar = jax.vjp(function, params, carry, x)[1](cotangent)
                return [pick(p_bar, wanted.params), c_bar, pick(x_bar, x_wanted)]

            return program

        params, carry, xs, zs = self.shapes
        limit = 4 * MAX_OPERATIONS
        return (
            ScalarProgram(pullback(self.step, wanted.xs), (params, carry, xs, carry), limit),
            ScalarProgram(
                pullback(self.observe, wanted.zs), (params, carry, zs, self.sample), limit
            ),
        )


def pick(items: Sequence[Any], wanted: Sequence[bool]) -> list[Any]:
    return [item for item, keep in zip(items, wanted) if keep]


def _require_small(arrays: Sequence[Any], limit: int) -> None:
    if count_scalars(arrays) > limit:
        raise UnfusableError(
            f"the system has more than {MAX_SCALARS} state variables or parameters"
        )
