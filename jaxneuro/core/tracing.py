"""Users' functions, recognised by what they compute.

`jax.jit` knows a function by its identity. It would compile an equal lambda again, and would miss
that a global variable had changed. So a user's function is traced at every call, which is quick,
and its program is what compiled code is kept under.
"""

import contextlib
import hashlib
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import equinox as eqx
import jax
import jax.core
import numpy as np
from jax.extend.core import DebugInfo, Jaxpr, Literal
from jaxtyping import Array, Bool, PyTree

from .arrays import to_host

_ABOUT = DebugInfo("jaxneuro", "program", None, None)


def digest(tree: PyTree) -> str:
    """A short fingerprint of the numbers and text in a pytree, the same in every process."""
    summary = hashlib.sha256()
    for leaf in jax.tree.leaves(tree):
        if isinstance(leaf, str):
            summary.update(leaf.encode())
        elif eqx.is_array_like(leaf):
            array = to_host(leaf if eqx.is_array(leaf) else np.asarray(leaf))
            summary.update(f"{array.dtype}{array.shape}".encode() + array.tobytes())
    return "#" + summary.hexdigest()[:16]


@jax.jit
def reported(ok: Bool[Array, ""]) -> Bool[Array, ""]:
    """Mark a verb's flag of success, so that `sweep` finds it even if the caller drops it."""
    return ok.all() & True


def reports(closed: Any) -> list[Any]:
    """The variables that `reported` has marked."""
    return [eqn.outvars[0] for eqn in closed.jaxpr.eqns if eqn.params.get("name") == "reported"]


def variables(atoms: Sequence[Any]) -> list[Any]:
    """Those that are not literals, each once."""
    return [*dict.fromkeys(v for v in atoms if not isinstance(v, Literal))]


def opened(closed: Any, extra_outputs: Sequence[Any] = ()) -> Any:
    """A jaxpr that takes its consts as its first inputs, and keeps no hold on their values."""
    jaxpr = closed.jaxpr
    inputs = [*jaxpr.constvars, *jaxpr.invars]
    return Jaxpr([], inputs, [*jaxpr.outvars, *extra_outputs], jaxpr.eqns, jaxpr.effects, _ABOUT)


def apply(eqn: Any, *inputs: Any) -> list[Any]:
    """One equation's results, from the values of its `variables`."""
    alone = Jaxpr([], variables(eqn.invars), eqn.outvars, [eqn], eqn.effects, _ABOUT)
    return jax.core.eval_jaxpr(alone, [], *inputs)


class Program:
    """A closed jaxpr without its consts, equal to any other that does the same."""

    def __init__(self, closed: Any, extra_outputs: Sequence[Any] = ()) -> None:
        self.jaxpr, self.consts = opened(closed, extra_outputs), len(closed.consts)
        self._form, self.data = _describe(self.jaxpr)
        """A fingerprint of the arrays that are built into it."""

    def __hash__(self) -> int:
        return hash(self.data)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Program) and self._key() == other._key()

    def _key(self) -> tuple[Any, ...]:
        return self.data, self.consts, self._form


class Traced(eqx.Module):
    """A function for arguments of these shapes, as a pytree of the arrays that it closes over."""

    consts: list[Any]
    program: Program = eqx.field(static=True)
    structure: Any = eqx.field(static=True)

    def __init__(self, function: Callable, *args: PyTree) -> None:
        closed, result = jax.make_jaxpr(lambda *a: function(*a), return_shape=True)(*args)
        self.consts, self.program = list(closed.consts), Program(closed)
        self.structure = jax.tree.structure(result)

    def __call__(self, *args: PyTree) -> PyTree:
        results = jax.core.eval_jaxpr(self.program.jaxpr, [], *self.consts, *jax.tree.leaves(args))
        return self.structure.unflatten(results)


_DESCRIBED: weakref.WeakKeyDictionary = weakref.WeakKeyDictionary()


def _describe(jaxpr: Any, orders: int | None = 1) -> tuple[list[Any], str]:
    """A custom derivative is a new object in each trace, so it too is known by what it computes,
    to so many `orders`. Inside a `jit`, which keeps its trace, it is known by its identity."""
    numbers: dict[Any, Any] = {v: i for i, v in enumerate((*jaxpr.constvars, *jaxpr.invars))}
    form: list[Any] = [v.aval for v in numbers]
    data: list[Any] = []

    def operand(v: Any) -> Any:
        if isinstance(v, Literal):
            data.append(v.val if eqx.is_array(v.val) else np.asarray(v.val))
            return v.aval
        return numbers[v]

    def parameter(value: Any, orders: int | None) -> Any:
        if isinstance(value, tuple) and any(hasattr(x, "eqns") for x in value):
            return [parameter(x, orders) for x in value]
        if not hasattr(value, "eqns"):
            return value
        if orders not in (known := _DESCRIBED.setdefault(value, {})):
            inner, arrays = _describe(getattr(value, "jaxpr", value), orders)
            known[orders] = inner, digest((arrays, list(getattr(value, "consts", ()))))
        data.append(known[orders][1])
        return known[orders][0]

    for eqn in jaxpr.eqns:
        params, within = eqn.params, None if eqn.primitive.name == "jit" else orders
        if eqn.primitive.name in ("custom_jvp_call", "custom_vjp_call") and orders is not None:
            # A rule that cannot be traced may never be needed, and then keeps its identity.
            with contextlib.suppress(Exception):
                params = {"call": params["call_jaxpr"], "rule": orders and _pullback(eqn)}
                within = 0
        params = {name: parameter(value, within) for name, value in sorted(params.items())}
        form.append((eqn.primitive, params, list(map(operand, eqn.invars))))
        numbers.update((v, (len(form), i)) for i, v in enumerate(eqn.outvars))
    return [form, list(map(operand, jaxpr.outvars))], digest(data)


def _pullback(eqn: Any) -> Any:
    def inexact(*inputs: Array) -> list[Array]:
        return list(filter(eqx.is_inexact_array, apply(eqn, *inputs)))

    def pulled(*inputs: Array) -> Any:
        results, pull = jax.vjp(inexact, *inputs)
        return pull(results)

    closed = jax.make_jaxpr(pulled)(*(v.aval for v in variables(eqn.invars)))
    digest(list(closed.consts))  # which raises if the rule closes over a tracer
    return closed
