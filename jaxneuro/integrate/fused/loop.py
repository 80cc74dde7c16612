"""A chunk of steps as a function of explicit arrays, and its scalar programs."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.core
import jax.numpy as jnp
from jaxtyping import Array, PyTree

from ...core.tracing import opened
from ..scan import scalars, scan_chunk
from .scalars import Program, UnfusableError, live_equations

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


class Stage:
    """`function(carry, x)` as `stage(params, carry, x)`, on just the arrays that it reads."""

    def __init__(self, function: Callable, carry: PyTree, x: PyTree) -> None:
        closed, self.result = jax.make_jaxpr(lambda *a: function(*a), return_shape=True)(carry, x)
        self.jaxpr = opened(closed)
        inputs, live = self.jaxpr.invars, live_equations(self.jaxpr)[1]
        self.const_vars = inputs[: len(closed.consts)]
        self.x_vars = inputs[len(inputs) - len(jax.tree.leaves(x)) :]
        self.x_used = [v for v in self.x_vars if v in live]
        pairs = list(zip(self.const_vars, closed.consts))
        self.constants = {v: c for v, c in pairs if not isinstance(c, jax.core.Tracer)}
        self.param_vars = [v for v, _ in pairs if v in live and v not in self.constants]
        self._traced = [c for v, c in pairs if v in self.param_vars]

    def take_params(self, dtype: Any) -> list[Array]:
        """The traced values that the function closed over. The stage keeps no hold on them."""
        traced, self._traced = self._traced, []
        return [x.astype(dtype) if x.dtype == bool else x for x in traced]

    def select(self, xs: PyTree) -> list[Array]:
        return [x for v, x in zip(self.x_vars, jax.tree.leaves(xs)) if v in self.x_used]

    def __call__(
        self, params: Sequence[Array], carry: Sequence[Array], x: Sequence[Array]
    ) -> list[Array]:
        known = self.constants | dict(zip(self.x_used, x))
        known |= {v: p != 0 if v.aval.dtype == bool else p for v, p in zip(self.param_vars, params)}

        def read(v: Any) -> Any:
            return known[v] if v in known else jnp.zeros(v.aval.shape, v.aval.dtype)

        consts, xs = (list(map(read, vs)) for vs in (self.const_vars, self.x_vars))
        return jax.core.eval_jaxpr(self.jaxpr, [], *consts, *carry, *xs)


class Loop:
    """One member's step and observation. Raises `UnfusableError` if no kernel can hold them."""

    def __init__(self, step: Callable, observe: Callable, carry: PyTree, x: PyTree) -> None:
        _require_small(jax.tree.leaves(carry), 2 * MAX_SCALARS)
        if any(jax.typeof(c).manual_axis_type.varying for c in jax.tree.leaves(carry)):
            raise UnfusableError("under shard_map, kernels need check_vma=False")
        self.stages = Stage(step, carry, x), Stage(observe, carry, x)
        self.dtype = jnp.result_type(*jax.tree.leaves(carry), 1.0)
        self.params = [p for stage in self.stages for p in stage.take_params(self.dtype)]
        groups = self.params, jax.tree.leaves(carry), *(stage.select(x) for stage in self.stages)
        self.shapes = Operands(
            *([jax.ShapeDtypeStruct(a.shape, a.dtype) for a in g] for g in groups)
        )
        self.sample = jax.tree.leaves(self.stages[1].result)
        if any(a.dtype != self.dtype for a in jax.tree.leaves((self.shapes, self.sample))):
            raise UnfusableError("a step reads or writes integers, keys or mixed precisions")
        _require_small(self.shapes.params, MAX_SCALARS)
        params, state, xs, zs = self.shapes
        self.step_program = Program(lambda *a: [self.step(*a)], (params, state, xs), MAX_OPERATIONS)
        self.observe_program = Program(
            lambda *a: [self.observe(*a)], (params, state, zs), MAX_OPERATIONS
        )

    def step(
        self, params: Sequence[Array], carry: Sequence[Array], x: Sequence[Array]
    ) -> list[Array]:
        return self.stages[0](params, carry, x)

    def observe(
        self, params: Sequence[Array], carry: Sequence[Array], z: Sequence[Array]
    ) -> list[Array]:
        return self.stages[1](params[len(self.stages[0].param_vars) :], carry, z)

    def scan(self, operands: Operands, shape: tuple[int, int]) -> list[Array]:
        """The final carry and then the samples, by the scan engine."""
        step, observe = (functools.partial(f, operands.params) for f in (self.step, self.observe))
        carry, ys = scan_chunk(step, observe, list(operands.carry), operands.xs, operands.zs, shape)
        return [*carry, *ys]

    def pullbacks(self, wanted: Operands) -> tuple[Program, Program]:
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
            Program(pullback(self.step, wanted.xs), (params, carry, xs, carry), limit),
            Program(pullback(self.observe, wanted.zs), (params, carry, zs, self.sample), limit),
        )


def pick(items: Sequence[Any], wanted: Sequence[bool]) -> list[Any]:
    return [item for item, keep in zip(items, wanted) if keep]


def _require_small(arrays: Sequence[Any], limit: int) -> None:
    if scalars(arrays) > limit:
        raise UnfusableError(
            f"the system has more than {MAX_SCALARS} state variables or parameters"
        )
