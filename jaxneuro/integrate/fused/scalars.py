"""Rewrite a function of small arrays as straight-line code on scalars.

Each scalar is later held as one vector of ensemble members. Indexing, stacking and reshaping vanish
in the rewrite, and what is left is elementwise arithmetic that can stay in registers.
"""

import collections
import functools
import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend import core
from jaxtyping import Array

from ..products import Factor

ELEMENTWISE = {"abs", "add", "clamp", "div", "max", "min", "mul", "neg", "sign", "sub"}
ELEMENTWISE |= {"integer_pow", "one_minus_square", "pow", "rsqrt", "sqrt", "square"}
ELEMENTWISE |= {"atan2", "cos", "exp", "exp2", "expm1", "log", "log1p", "logistic", "sin", "tan"}
ELEMENTWISE |= {"tanh", "eq", "ge", "gt", "le", "lt", "ne", "and", "not", "or", "xor", "select_n"}
ELEMENTWISE |= {"convert_element_type"}
"""What every back end can do to a vector of members."""

_CALLS = {"jit", "closed_call", "custom_jvp_call", "custom_vjp_call", "remat2", "checkpoint"}
_UNCHANGED = {"copy", "stop_gradient", "optimization_barrier", "name", "pvary"}
_REDUCTIONS = {"sum": lax.add_p, "prod": lax.mul_p, "max": lax.max_p, "min": lax.min_p}
_REDUCTIONS |= {"and": lax.and_p, "or": lax.or_p}
_INDEX_ARGUMENTS = {"gather": 1, "scatter": 1, "dynamic_slice": 1, "dynamic_update_slice": 2}


class UnfusableError(Exception):
    """The fused engine cannot run this. The message says why."""


class Operation(NamedTuple):
    primitive: core.Primitive
    params: tuple[tuple[str, Any], ...]
    args: tuple[int, ...]


def live_equations(jaxpr: Any) -> tuple[list[Any], set[Any]]:
    """The equations that the outputs depend on, and the variables that those read."""
    live = {v for v in jaxpr.outvars if not isinstance(v, core.Literal)}
    equations = []
    for eqn in reversed(jaxpr.eqns):
        if not live.isdisjoint(eqn.outvars):
            equations.append(eqn)
            live.update(v for v in eqn.invars if not isinstance(v, core.Literal))
    return equations[::-1], live


class Program:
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


class _Builder:
    """Evaluates a jaxpr on arrays of node numbers. Nodes are inputs, constants or operations."""

    def __init__(self, limit: int) -> None:
        self.nodes: list[Any] = []
        self.numbers: dict[Any, int] = {}
        self.limit = limit

    def afford(self, count: int) -> None:
        if len(self.nodes) + count > self.limit:
            raise UnfusableError(f"a step takes more than {self.limit:,} scalar operations")

    def add(self, key: Any, node: Any) -> int:
        if key not in self.numbers:
            self.numbers[key] = len(self.nodes)
            self.nodes.append(node)
        return self.numbers[key]

    def inputs(self, shape: tuple[int, ...]) -> np.ndarray:
        self.afford(math.prod(shape))
        return _ids((self.add(object(), None) for _ in range(math.prod(shape))), shape)

    def constants(self, value: Any, dtype: Any) -> np.ndarray:
        self.afford(np.size(value))
        value = np.asarray(value, dtype)
        return _ids((self.add((x.dtype, x.tobytes()), x) for x in value.flat), value.shape)

    def values(self, ids: np.ndarray, dtype: Any) -> np.ndarray | None:
        """The array that these nodes spell, if they are all constants."""
        nodes = [self.nodes[i] for i in ids.flat]
        known = all(isinstance(node, np.generic) for node in nodes)
        return np.array(nodes, dtype).reshape(ids.shape) if known else None

    def equals(self, i: int, value: int) -> bool:
        return isinstance(self.nodes[i], np.generic) and self.nodes[i] == value

    def apply(self, primitive: core.Primitive, *args: int, **params: Any) -> int:
        if primitive is lax.add_p or primitive is lax.mul_p:
            for one, other in (args, args[::-1]):
                if self.equals(one, primitive is lax.mul_p):
                    return other
                if self.equals(one, 0):
                    return one
        if primitive is lax.select_n_p and isinstance(self.nodes[args[0]], np.generic):
            return args[1 + int(self.nodes[args[0]])]
        operation = Operation(primitive, tuple(params.items()), args)
        return self.add(operation, operation)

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
            if any(jnp.issubdtype(v.aval.dtype, jax.dtypes.extended) for v in eqn.outvars):
                raise UnfusableError("a step draws random numbers")
            self.afford(sum(v.aval.size for v in eqn.outvars))
            env.update(zip(eqn.outvars, self.equation(eqn, [read(v) for v in eqn.invars])))
        return [read(v) for v in jaxpr.outvars]

    def equation(self, eqn: Any, args: list[np.ndarray]) -> Sequence[np.ndarray]:
        name, params, shape = eqn.primitive.name, eqn.params, eqn.outvars[0].aval.shape
        if name in _CALLS:
            return self.call(params.get("jaxpr") or params["call_jaxpr"], args)
        if name in _UNCHANGED or (name == "convert_element_type" and _same_types(eqn)):
            return args
        moved = _move(name, params, shape, args)
        if moved is not None:
            return moved
        known = [self.values(a, v.aval.dtype) for a, v in zip(args, eqn.invars)]
        if all(value is not None for value in known):
            return [self.constants(x, x.dtype) for x in _evaluate(eqn, known)]
        if name in _INDEX_ARGUMENTS or name in ("pad", "scatter-add", "scatter_add"):
            return [self.index(eqn, args, known)]
        if name == "dot_general":
            return [self.dot(args[0], args[1], params["dimension_numbers"]).reshape(shape)]
        if name.startswith("reduce_") and name[7:] in _REDUCTIONS and args[0].size:
            rows = np.moveaxis(args[0], params["axes"], range(-len(params["axes"]), 0))
            reduce, rows = _REDUCTIONS[name[7:]], rows.reshape(math.prod(shape), -1)
            return [_ids((self.fold(reduce, row) for row in rows), shape)]
        primitive = lax.add_p if name == "add_any" else eqn.primitive
        if primitive.name not in ELEMENTWISE:
            raise UnfusableError(f"a step uses the operation {name!r}")
        columns = zip(*(np.broadcast_to(a, shape).ravel().tolist() for a in args))
        params = {} if primitive is lax.add_p else params
        return [_ids((self.apply(primitive, *column, **params) for column in columns), shape)]

    def fold(self, primitive: core.Primitive, ids: Iterable[int]) -> int:
        return functools.reduce(functools.partial(self.apply, primitive), map(int, ids))

    def dot(self, a: np.ndarray, b: np.ndarray, dimensions: Any) -> np.ndarray:
        a, b = (Factor(*side).arranged(summed_last=True) for side in zip((a, b), *dimensions))
        a, b = (a, b) if a.ndim == 3 else (a[None], b[None])
        self.afford(a.size * b.shape[1])
        if not a.shape[2]:
            raise UnfusableError("a step multiplies empty arrays")
        multiply = functools.partial(self.apply, lax.mul_p, **_mul_params())
        pairs = (pair for x, y in zip(a.tolist(), b.tolist()) for pair in itertools.product(x, y))
        return _ids((self.fold(lax.add_p, map(multiply, *pair)) for pair in pairs), (-1,))

    def index(self, eqn: Any, args: list[np.ndarray], known: list[Any]) -> np.ndarray:
        """Indexing at constant positions: let the primitive itself move the node numbers."""
        name = eqn.primitive.name
        first = _INDEX_ARGUMENTS.get(name, 1)
        indices = [] if name == "pad" else [1] if "scatter" in name else range(first, len(args))
        if any(known[i] is None for i in indices):
            raise UnfusableError("a step indexes by a value that is not a constant")
        operands = [
            known[i]
            if i in indices
            else a.astype(eqn.invars[i].aval.dtype if "scatter" in name else np.int32)
            for i, a in enumerate(args)
        ]
        if name not in ("scatter-add", "scatter_add"):
            fill = {"fill_value": -1} if name == "gather" else {}
            moved = _evaluate(eqn, operands, **fill)[0].astype(np.int32)
            if (moved < 0).any():
                raise UnfusableError("a step indexes out of bounds")
            return moved
        result = args[0].copy()
        for place in np.ndindex(args[2].shape):
            probe = np.zeros_like(operands[2])
            probe[place] = 1
            for hit in np.flatnonzero(_evaluate(eqn, [0 * operands[0], operands[1], probe])[0]):
                result.flat[hit] = self.apply(lax.add_p, int(result.flat[hit]), int(args[2][place]))
        return result


def _ids(numbers: Iterable[int], shape: tuple[int, ...]) -> np.ndarray:
    return np.fromiter(numbers, np.int32).reshape(shape)


def _same_types(eqn: Any) -> bool:
    return eqn.invars[0].aval.dtype == eqn.outvars[0].aval.dtype


@functools.cache
def _mul_params() -> dict[str, Any]:
    return dict(jax.make_jaxpr(lax.mul)(1.0, 1.0).eqns[0].params)


def _evaluate(eqn: Any, args: list[Any], **params: Any) -> list[np.ndarray]:
    if any(core.jaxprs_in_params(eqn.params)) and "scatter" not in eqn.primitive.name:
        raise UnfusableError(f"a step uses the operation {eqn.primitive.name!r}")
    with jax.ensure_compile_time_eval():
        results = eqn.primitive.bind(*args, **{**eqn.params, **params})
    return [np.asarray(x) for x in (results if eqn.primitive.multiple_results else [results])]


def _move(
    name: str, params: dict[str, Any], shape: tuple[int, ...], args: list[np.ndarray]
) -> Sequence[np.ndarray] | None:
    """The common rearrangements, in NumPy, where they need no compiling."""
    match name:
        case "reshape" if params["dimensions"] is None:
            return [args[0].reshape(shape)]
        case "squeeze":
            return [args[0].reshape(shape)]
        case "broadcast_in_dim":
            sizes = dict(zip(params["broadcast_dimensions"], args[0].shape))
            return [
                np.broadcast_to(
                    args[0].reshape([sizes.get(i, 1) for i in range(len(shape))]), shape
                )
            ]
        case "slice":
            strides = params["strides"] or itertools.repeat(1)
            return [
                args[0][
                    (*map(slice, params["start_indices"], params["limit_indices"], strides), ...)
                ]
            ]
        case "transpose":
            return [args[0].transpose(params["permutation"])]
        case "rev":
            return [np.flip(args[0], params["dimensions"])]
        case "concatenate":
            return [np.concatenate(args, params["dimension"])]
        case "stack":
            return [np.stack(args, params["axis"])]
        case "unstack":
            return [np.asarray(x) for x in np.moveaxis(args[0], params["axis"], 0)]
        case "split":
            return np.split(args[0], np.cumsum(params["sizes"])[:-1], params["axis"])
        case "pad" if all(
            min(low, high) >= 0 == gap for low, high, gap in params["padding_config"]
        ):
            return [
                np.pad(args[0], [c[:2] for c in params["padding_config"]], constant_values=args[1])
            ]
    return None
