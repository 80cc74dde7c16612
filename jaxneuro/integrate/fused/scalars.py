"""Rewrite a function of small arrays as straight-line code on scalars.

Each scalar is later held as one vector of ensemble members. Indexing, stacking and reshaping vanish
in the rewrite, and what is left is elementwise arithmetic that can stay in registers.
"""

import collections
import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array

from ...core.arrays import is_key
from ..products import Factor
from .indexing import INDEXING, index, move
from .nodes import Nodes, Operation, UnfusableError, evaluate, live_equations, numbered

ELEMENTWISE = {"abs", "add", "clamp", "div", "max", "min", "mul", "neg", "sign", "sub"}
ELEMENTWISE |= {"integer_pow", "one_minus_square", "pow", "rsqrt", "sqrt", "square"}
ELEMENTWISE |= {"atan2", "cos", "exp", "exp2", "expm1", "log", "log1p", "logistic", "sin", "tan"}
ELEMENTWISE |= {"tanh", "eq", "ge", "gt", "le", "lt", "ne", "and", "not", "or", "xor", "select_n"}
ELEMENTWISE |= {"atan", "convert_element_type"}
"""What every back end can do to a vector of members."""
_ON_INTEGERS = {"add", "sub", "mul", "neg", "rem", "max", "min", "select_n", "convert_element_type"}

_CALLS = {"jit", "closed_call", "custom_jvp_call", "custom_vjp_call", "remat2", "checkpoint"}
_UNCHANGED = {"copy", "stop_gradient", "optimization_barrier", "name", "pvary"}
_REDUCTIONS = {"sum": lax.add_p, "prod": lax.mul_p, "max": lax.max_p, "min": lax.min_p}
_REDUCTIONS |= {"and": lax.and_p, "or": lax.or_p}
_LONGEST_LOOP = 16


class ScalarProgram:
    """`function` maps groups of arrays to groups of arrays; a program, groups of scalars."""

    def __init__(self, function: Callable, groups: Sequence[Sequence[Any]], limit: int) -> None:
        builder = _Builder(limit)
        inputs = [[builder.inputs(x.shape) for x in group] for group in groups]
        closed, shapes = jax.make_jaxpr(function, return_shape=True)(*groups)
        outputs = builder.call(closed, list(itertools.chain(*inputs)))
        outputs = jax.tree.unflatten(jax.tree.structure(shapes), outputs)
        self.inputs, self.outputs = (
            [[int(i) for ids in group for i in ids.flat] for group in groups]
            for groups in (inputs, outputs)
        )
        self.nodes, self.live = builder.nodes, set(itertools.chain(*self.outputs))
        for i, node in reversed(list(enumerate(self.nodes))):
            if i in self.live and isinstance(node, Operation):
                self.live.update(node.args)
        self.size = sum(isinstance(self.nodes[i], Operation) for i in self.live)

    def reads(self, group: int) -> set[int]:
        """The positions in an input group that the outputs depend on."""
        return {position for position, i in enumerate(self.inputs[group]) if i in self.live}

    def writes(self, group: int) -> set[int]:
        """The positions in an output group that are not always zero."""
        nodes = enumerate(self.nodes[i] for i in self.outputs[group])
        return {position for position, x in nodes if not isinstance(x, np.generic) or x != 0}

    def shared(self, cost: int) -> set[int]:
        """The nodes to keep, so that no more than `cost` operations are ever repeated for one."""
        operations = {i: x for i in sorted(self.live) if isinstance(x := self.nodes[i], Operation)}
        uses = collections.Counter(
            itertools.chain(*self.outputs, *({*x.args} for x in operations.values()))
        )
        work: dict[int, set[int]] = {}
        for i, operation in operations.items():
            needed = {i}.union(*(work.get(a, ()) for a in operation.args))
            if len(needed) * (uses[i] - 1) < cost:
                work[i] = needed
        return operations.keys() - work.keys()

    def __call__(self, bind: Callable, width: int, *groups: Sequence[Any]) -> list[list[Array]]:
        """Run on vectors of `width` members, applying each operation with `bind`."""
        values = {i: x for ids, group in zip(self.inputs, groups) for i, x in zip(ids, group)}
        for i in sorted(self.live - values.keys()):
            node = self.nodes[i]
            if isinstance(node, Operation):
                values[i] = bind(
                    i, node.primitive, *(values[a] for a in node.args), **dict(node.params)
                )
            else:
                values[i] = jnp.full(width, node)
        return [[values[i] for i in group] for group in self.outputs]


class _Builder(Nodes):
    """Evaluates a jaxpr on arrays of node numbers."""

    def call(self, closed: Any, args: list[np.ndarray]) -> list[np.ndarray]:
        jaxpr = getattr(closed, "jaxpr", closed)
        if jaxpr.effects:
            raise UnfusableError("a step has side effects, such as printing or a callback")
        equations, live = live_equations(jaxpr)
        env = dict(zip(jaxpr.invars[len(jaxpr.invars) - len(args) :], args))
        for v, const in zip(jaxpr.constvars, getattr(closed, "consts", ())):
            if v in live:
                env[v] = self.constants(const, v.aval.dtype)

        def read(v: Any) -> np.ndarray:
            return self.constants(v.val, v.aval.dtype) if hasattr(v, "val") else env[v]

        for eqn in equations:
            if any(is_key(v.aval) for v in eqn.outvars):
                raise UnfusableError("a step makes random keys of its own")
            self.afford(sum(v.aval.size for v in eqn.outvars))
            env.update(zip(eqn.outvars, self.equation(eqn, [read(v) for v in eqn.invars])))
        return [read(v) for v in jaxpr.outvars]

    def equation(self, eqn: Any, args: list[np.ndarray]) -> Sequence[np.ndarray]:
        name, params, shape = eqn.primitive.name, eqn.params, eqn.outvars[0].aval.shape
        if name in _CALLS:
            return self.call(params.get("jaxpr") or params["call_jaxpr"], args)
        if name == "scan" and 0 < params["length"] <= _LONGEST_LOOP:
            return self.unrolled(eqn, args)
        if name == "custom_linear_solve":
            edges = np.cumsum(params["const_lengths"])
            return self.call(params["jaxprs"].solve, args[edges[1] : edges[2]] + args[edges[3] :])
        if name in _UNCHANGED or (name == "convert_element_type" and _same_types(eqn)):
            return args
        moved = move(name, params, shape, args)
        if moved is not None:
            return moved
        known = [self.values(a, v.aval.dtype) for a, v in zip(args, eqn.invars)]
        if all(value is not None for value in known):
            return [self.constants(x, x.dtype) for x in evaluate(eqn, known)]
        if name in INDEXING:
            return [index(self, eqn, args)]
        if name == "dot_general":
            return [self.dot(args[0], args[1], params["dimension_numbers"]).reshape(shape)]
        if name.startswith("reduce_") and name[7:] in _REDUCTIONS and args[0].size:
            rows = np.moveaxis(args[0], params["axes"], range(-len(params["axes"]), 0))
            reduce, rows = _REDUCTIONS[name[7:]], rows.reshape(math.prod(shape), -1)
            return [numbered((self.fold(reduce, row) for row in rows), shape)]
        primitive = lax.add_p if name == "add_any" else eqn.primitive
        whole = jnp.issubdtype(eqn.outvars[0].aval.dtype, jnp.integer)
        if primitive.name not in (_ON_INTEGERS if whole else ELEMENTWISE):
            raise UnfusableError(f"a step uses the operation {name!r}")
        return [self.each(primitive, *args, **({} if primitive is lax.add_p else params))]

    def unrolled(self, eqn: Any, args: list[np.ndarray]) -> list[np.ndarray]:
        """A short scan. What it scans over, or stacks, has one more axis than in its body."""
        body, length = eqn.params["jaxpr"], eqn.params["length"]
        scanned = [a.ndim > like.ndim for a, like in zip(args, body.in_avals)]
        carried = sum(v.aval.ndim == like.ndim for v, like in zip(eqn.outvars, body.out_avals))
        fixed, xs = args[: scanned.count(False)], args[scanned.count(False) :]
        consts, carry, ys = fixed[: len(fixed) - carried], fixed[len(fixed) - carried :], {}
        for i in range(length)[:: -1 if eqn.params["reverse"] else 1]:
            results = self.call(body, [*consts, *carry, *(x[i, ...] for x in xs)])
            carry, ys[i] = results[:carried], results[carried:]
        return [*carry, *map(np.stack, zip(*(ys[i] for i in range(length))))]

    def dot(self, a: np.ndarray, b: np.ndarray, dimensions: Any) -> np.ndarray:
        a, b = (Factor(*side).arranged(summed_last=True) for side in zip((a, b), *dimensions))
        a, b = (a, b) if a.ndim == 3 else (a[None], b[None])
        self.afford(a.size * b.shape[1])
        if not a.shape[2]:
            raise UnfusableError("a step multiplies empty arrays")
        multiply = functools.partial(self.apply, lax.mul_p, **_mul_params())
        pairs = (pair for x, y in zip(a.tolist(), b.tolist()) for pair in itertools.product(x, y))
        return numbered((self.fold(lax.add_p, map(multiply, *pair)) for pair in pairs), (-1,))


def _same_types(eqn: Any) -> bool:
    return eqn.invars[0].aval.dtype == eqn.outvars[0].aval.dtype


@functools.cache
def _mul_params() -> dict[str, Any]:
    return dict(jax.make_jaxpr(lax.mul)(1.0, 1.0).eqns[0].params)
