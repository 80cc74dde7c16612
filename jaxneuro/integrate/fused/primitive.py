"""The kernels as a JAX primitive, so that plain `vmap` and `grad` reach them.

Every operand has a leading axis of members, into which each enclosing `vmap` is folded. The
primitive has three modes. `forward` differentiates to `tangent`, which is linear and transposes to
`backward`. What has no kernel (forward mode, higher derivatives, a TPU) runs as the scan.
"""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, Literal

import jax
import jax.core
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jaxtyping import Array

from . import kernels
from .backends import JAX_VERSION, AbstractBackend, Mosaic, Xla
from .loop import Loop, Operands, pick
from .scalars import UnfusableError


def choose_backend(loop: Loop, platform: str, members: int, forced: bool) -> AbstractBackend:
    """The back end for these members, or `UnfusableError` if the scan would serve them better."""
    if platform == "cuda" and Mosaic.available() and loop.dtype == jnp.float32:
        return Mosaic()
    if forced:
        return Xla()
    if platform != "cpu":
        raise UnfusableError("kernels need a CPU, or float32 on a Hopper or Blackwell GPU with JAX 0.11+")
    if members < (8 if JAX_VERSION >= (0, 12) else 64):
        raise UnfusableError("there are too few members to fill a CPU's vectors")
    return Xla()


@dataclasses.dataclass(frozen=True)
class Call:
    loop: Loop
    shape: tuple[int, int]
    forced: bool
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
        def member(*arrays: Array) -> list[Array]:
            primals, extra = arrays[: len(self.wanted)], arrays[len(self.wanted) :]

            def run(*moved: Array) -> list[Array]:
                new = iter(moved)
                operands = [next(new) if w else x for x, w in zip(primals, self.wanted)]
                return self.loop.scan(self.group(operands)[0], self.shape)

            if self.mode == "forward":
                return self.loop.scan(self.group(arrays)[0], self.shape)
            if self.mode == "tangent":
                return jax.jvp(run, tuple(pick(primals, self.wanted)), extra)[1]
            return list(jax.vjp(run, *pick(primals, self.wanted))[1](list(extra)))

        if len(arrays[0]) == 1:
            return [x[None] for x in member(*(a[0] for a in arrays))]
        return jax.vmap(member)(*arrays)

    def on_platform(self, platform: str, *arrays: Array) -> list[Array]:
        operands, cotangents = self.group(arrays)
        try:
            backend = choose_backend(self.loop, platform, len(arrays[0]), self.forced)
            if self.mode == "forward":
                return kernels.forward(backend, self.loop, self.shape, operands)
            if self.mode == "backward":
                wanted = self.group(self.wanted)[0]
                return kernels.backward(backend, self.loop, self.shape, operands, wanted, cotangents)
        except UnfusableError:
            pass
        return self.by_scan(*arrays)


def _shapes(*avals: Any, call: Call) -> list[Any]:
    if call.mode == "backward":
        return [aval.update(weak_type=False) for aval in pick(avals, call.wanted)]
    members, loop = avals[0].shape[0], call.loop
    shapes = [c.shape for c in loop.shapes.carry] + [(call.shape[0], *y.shape) for y in loop.sample]
    return [jax.core.ShapedArray((members, *shape), loop.dtype) for shape in shapes]


def _fold_vmap(arrays: Sequence[Array], axes: Sequence[Any], *, call: Call) -> tuple[list, list]:
    size = next(a.shape[axis] for a, axis in zip(arrays, axes) if axis is not None)
    stacked = [
        jnp.broadcast_to(a, (size, *a.shape)) if axis is None else jnp.moveaxis(a, axis, 0)
        for a, axis in zip(arrays, axes)
    ]
    inner = stacked[0].shape[1]
    results = call(*(a.reshape(size * inner, *a.shape[2:]) for a in stacked))
    return [r.reshape(size, inner, *r.shape[1:]) for r in results], [0] * len(results)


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
    return [None] * len(primals) + [r if ad.is_undefined_primal(t) else None for r, t in zip(results, tangents)]


def _lower(platform: str, context: Any, *arrays: Any, call: Call) -> Any:
    return mlir.lower_fun(functools.partial(call.on_platform, platform), multiple_results=True)(context, *arrays)


rollout_p = Primitive("fused_rollout")
rollout_p.multiple_results = True
rollout_p.def_impl(lambda *arrays, call: call.on_platform("cpu", *arrays))
rollout_p.def_abstract_eval(_shapes)
batching.primitive_batchers[rollout_p] = _fold_vmap
ad.primitive_jvps[rollout_p] = _differentiate
ad.primitive_transposes[rollout_p] = _transpose
mlir.register_lowering(rollout_p, functools.partial(_lower, "other"))
for _platform in ("cpu", "cuda"):
    mlir.register_lowering(rollout_p, functools.partial(_lower, _platform), platform=_platform)
