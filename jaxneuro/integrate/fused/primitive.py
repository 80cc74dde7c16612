"""The kernels as a JAX primitive, so that plain `vmap` and `grad` reach them.

Each enclosing `vmap` adds a leading axis to every operand, of length one where it is shared. The
kernels take all of these as one axis of members. The primitive has three modes: `forward`
differentiates to `tangent`, which is linear and transposes to `backward`. What has no kernel
(forward mode, higher derivatives, a TPU) runs as the scan.
"""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any, Literal

import jax
import jax.core
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jaxtyping import Array

from ...core.arrays import count_scalars
from ...core.platforms import JAX_VERSION
from . import kernels
from .backends import AbstractBackend, Mosaic, Xla
from .loop import Loop, Operands, pick
from .nodes import UnfusableError


def choose_backend(loop: Loop, platform: str, members: int, forced: bool) -> AbstractBackend:
    """The back end for these members, or `UnfusableError` if the scan would serve them better."""
    if platform == "cuda" and Mosaic.available() and loop.dtype == jnp.float32:
        return Mosaic()
    if forced:
        return Xla(members)
    if platform != "cpu":
        raise UnfusableError(
            "kernels need a CPU, or float32 on a Hopper or Blackwell GPU with JAX 0.11+"
        )
    if members < (12 if JAX_VERSION >= (0, 12) else 256):
        raise UnfusableError("there are too few members to fill a CPU's vectors")
    if loop.of_scalars:
        raise UnfusableError("the state is made of scalars, which the scan already runs as vectors")
    if count_scalars(loop.shapes.params) > 56:
        raise UnfusableError("a CPU is faster with this many parameters as matrices")
    return Xla(members)


@dataclasses.dataclass(frozen=True)
class Call:
    loop: Loop
    shape: tuple[int, int]
    forced: bool
    batch: tuple[int, ...] = ()
    """The lengths of the enclosing vmaps, outermost first."""
    mode: Literal["forward", "tangent", "backward"] = "forward"
    wanted: tuple[bool, ...] = ()
    """Which operands have a tangent."""

    def __call__(self, *arrays: Any) -> list[Array]:
        return rollout_p.bind(*arrays, call=self)

    def group(self, items: Sequence[Any]) -> tuple[Operands, Sequence[Any]]:
        """The operands, and whatever follows them: tangents or cotangents."""
        rest = iter(items)
        return Operands(*([next(rest) for _ in group] for group in self.loop.shapes)), list(rest)

    def by_scan(self, *arrays: Array) -> list[Array]:
        def forward(batch: tuple[int, ...], *arrays: Array) -> list[Array]:
            if not batch:
                return self.loop.scan(self.group(arrays)[0], self.shape)
            axes = tuple(0 if len(a) == batch[0] else None for a in arrays)
            inner = jax.vmap(functools.partial(forward, batch[1:]), axes, axis_size=batch[0])
            return inner(*(a[0] if axis is None else a for a, axis in zip(arrays, axes)))

        if self.mode == "forward":
            return forward(self.batch, *arrays)
        primals, extra = arrays[: len(self.wanted)], arrays[len(self.wanted) :]

        def moved(*wanted: Array) -> list[Array]:
            new = iter(wanted)
            return forward(
                self.batch, *(next(new) if w else x for x, w in zip(primals, self.wanted))
            )

        if self.mode == "tangent":
            return jax.jvp(moved, tuple(pick(primals, self.wanted)), extra)[1]
        return list(jax.vjp(moved, *pick(primals, self.wanted))[1](list(extra)))

    def by_kernel(self, backend: AbstractBackend, *arrays: Array) -> list[Array]:
        depth, members = len(self.batch), math.prod(self.batch)
        operands, cotangents = self.group(
            [
                jnp.broadcast_to(a, (*self.batch, *a.shape[depth:])).reshape(
                    members, *a.shape[depth:]
                )
                for a in arrays
            ]
        )
        if self.mode == "forward":
            results = kernels.forward(backend, self.loop, self.shape, operands)
        else:
            wanted = self.group(self.wanted)[0]
            results = kernels.backward(backend, self.loop, self.shape, operands, wanted, cotangents)
        results = [r.reshape(*self.batch, *r.shape[1:]) for r in results]
        if self.mode == "forward":
            return results
        return [
            r.sum([axis for axis in range(depth) if a.shape[axis] == 1], keepdims=True)
            for r, a in zip(results, pick(arrays, self.wanted))
        ]

    def on_platform(self, platform: str, *arrays: Array) -> list[Array]:
        members = math.prod(self.batch)
        if self.mode != "tangent" and members:
            with contextlib.suppress(UnfusableError):
                backend = choose_backend(self.loop, platform, members, self.forced)
                kernel = functools.partial(self.by_kernel, backend)
                if isinstance(backend, Mosaic) and not self.forced:
                    return Mosaic.accepted(kernel, *arrays)
                return jax.jit(kernel)(*arrays)
        return self.by_scan(*arrays)


def _shapes(*avals: Any, call: Call) -> list[Any]:
    if call.mode == "backward":
        return [aval.update(weak_type=False) for aval in pick(avals, call.wanted)]
    loop = call.loop
    shapes = [c.shape for c in loop.shapes.carry] + [(call.shape[0], *y.shape) for y in loop.sample]
    return [jax.core.ShapedArray((*call.batch, *shape), loop.dtype) for shape in shapes]


def _batch(arrays: Sequence[Array], axes: Sequence[Any], *, call: Call) -> tuple[list, list]:
    size = next(a.shape[axis] for a, axis in zip(arrays, axes) if axis is not None)
    # Once there are derivatives, each member needs its own copy of whatever they belong to.
    own = [*call.wanted, *[call.mode != "forward"] * (len(arrays) - len(call.wanted))]
    stacked = [
        jnp.broadcast_to(a, (size if copy else 1, *a.shape))
        if axis is None
        else jnp.moveaxis(a, axis, 0)
        for a, axis, copy in zip(arrays, axes, own)
    ]
    results = dataclasses.replace(call, batch=(size, *call.batch))(*stacked)
    return results, [0] * len(results)


def _differentiate(primals: Sequence[Array], tangents: Sequence[Any], *, call: Call) -> Any:
    if call.mode != "forward":
        return jax.jvp(call.by_scan, tuple(primals), tuple(map(ad.instantiate_zeros, tangents)))
    wanted = tuple(not isinstance(tangent, ad.Zero) for tangent in tangents)
    tangent = dataclasses.replace(call, mode="tangent", wanted=wanted)
    return call(*primals), tangent(*primals, *pick(tangents, wanted))


def _transpose(cotangents: Sequence[Any], *arrays: Any, call: Call) -> list[Array | None]:
    primals, tangents = arrays[: len(call.wanted)], arrays[len(call.wanted) :]
    backward = dataclasses.replace(call, mode="backward")
    results = backward(*primals, *map(ad.instantiate_zeros, cotangents))
    return [None] * len(primals) + [
        r if ad.is_undefined_primal(t) else None for r, t in zip(results, tangents)
    ]


def _lower(platform: str, context: Any, *arrays: Any, call: Call) -> Any:
    return mlir.lower_fun(functools.partial(call.on_platform, platform), multiple_results=True)(
        context, *arrays
    )


rollout_p = Primitive("fused_rollout")
rollout_p.multiple_results = True
rollout_p.def_impl(lambda *arrays, call: call.on_platform("cpu", *arrays))
rollout_p.def_abstract_eval(_shapes)
batching.primitive_batchers[rollout_p] = _batch
ad.primitive_jvps[rollout_p] = _differentiate
ad.primitive_transposes[rollout_p] = _transpose
mlir.register_lowering(rollout_p, functools.partial(_lower, "other"))
for _platform in ("cpu", "cuda"):
    mlir.register_lowering(rollout_p, functools.partial(_lower, _platform), platform=_platform)
