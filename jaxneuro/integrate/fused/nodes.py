"""A graph of operations on scalars, in which an array is an array of the nodes' numbers."""

import functools
import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import lax
from jax.extend import core

from ...core.tracing import variables


class UnfusableError(Exception):
    """The fused engine cannot run this. The message says why."""


class Operation(NamedTuple):
    primitive: core.Primitive
    params: tuple[tuple[str, Any], ...]
    args: tuple[int, ...]


class Nodes:
    """Inputs, constants and operations, each kept once."""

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
        return numbered((self.add(object(), None) for _ in range(math.prod(shape))), shape)

    def constants(self, value: Any, dtype: Any) -> np.ndarray:
        self.afford(np.size(value))
        value = np.asarray(value, dtype)
        return numbered((self.add((x.dtype, x.tobytes()), x) for x in value.flat), value.shape)

    def values(self, ids: np.ndarray, dtype: Any) -> np.ndarray | None:
        """The array that these nodes spell, if they are all constants."""
        nodes = [self.nodes[i] for i in ids.flat]
        known = all(isinstance(node, np.generic) for node in nodes)
        return np.array(nodes, dtype).reshape(ids.shape) if known else None

    def equals(self, i: int, value: int) -> bool:
        return isinstance(self.nodes[i], np.generic) and bool(self.nodes[i] == value)

    def apply(self, primitive: core.Primitive, *args: int, **params: Any) -> int:
        if primitive is lax.add_p or primitive is lax.mul_p:
            for one, other in (args, args[::-1]):
                if self.equals(one, primitive is lax.mul_p):
                    return other
                if self.equals(one, 0):
                    return one
        if primitive is lax.select_n_p and isinstance(self.nodes[args[0]], np.generic):
            return args[1 + int(self.nodes[args[0]])]
        if primitive is lax.select_n_p and len({*args[1:]}) == 1:
            return args[1]
        operation = Operation(primitive, tuple(params.items()), args)
        return self.add(operation, operation)

    def fold(self, primitive: core.Primitive, ids: Iterable[int | np.integer]) -> int:
        return functools.reduce(functools.partial(self.apply, primitive), map(int, ids))

    def each(self, primitive: core.Primitive, *args: Any, **params: Any) -> np.ndarray:
        """Apply an elementwise primitive to arrays, with broadcasting."""
        arrays = np.broadcast_arrays(*args)
        columns = zip(*(a.ravel().tolist() for a in arrays))
        return numbered((self.apply(primitive, *x, **params) for x in columns), arrays[0].shape)


def numbered(numbers: Iterable[int], shape: tuple[int, ...]) -> np.ndarray:
    return np.fromiter(numbers, np.int32).reshape(shape)


def evaluate(eqn: Any, args: list[Any], **params: Any) -> list[np.ndarray]:
    if any(core.jaxprs_in_params(eqn.params)) and "scatter" not in eqn.primitive.name:
        raise UnfusableError(f"a step uses the operation {eqn.primitive.name!r}")
    with jax.ensure_compile_time_eval():
        results = eqn.primitive.bind(*args, **{**eqn.params, **params})
    return [np.asarray(x) for x in (results if eqn.primitive.multiple_results else [results])]


def live_equations(jaxpr: Any) -> tuple[list[Any], set[Any]]:
    """The equations that the outputs or an effect depend on, and the variables that those read."""
    live, equations = set(variables(jaxpr.outvars)), []
    for eqn in reversed(jaxpr.eqns):
        if eqn.effects or not live.isdisjoint(eqn.outvars):
            equations.append(eqn)
            live.update(variables(eqn.invars))
    return equations[::-1], live
