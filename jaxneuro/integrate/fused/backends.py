"""Where the kernels run: XLA on a CPU, and Mosaic GPU on NVIDIA's Hopper and later."""

import abc
import functools
import importlib
import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from ...core.platforms import JAX_VERSION
from .nodes import UnfusableError
from .scalars import ScalarProgram

Rows = list[Any]


class AbstractBackend(abc.ABC):
    """Runs kernels over arrays whose last axis is the members."""

    @abc.abstractmethod
    def over_members(self, function: Callable[..., list[Array]], *arrays: Array) -> list[Array]:
        """Call `function` with as many lanes as `launch` can take."""

    @abc.abstractmethod
    def launch(
        self, kernel: Callable, shapes: Sequence[tuple[int, ...]], *arrays: Array
    ) -> list[Array]:
        """Call `kernel(*input references, *output references)`. `shapes` leave out the lanes."""

    @abc.abstractmethod
    def load(self, ref: Any, *index: Any) -> Rows: ...

    @abc.abstractmethod
    def store(self, ref: Any, rows: Rows, *index: Any) -> None: ...

    @abc.abstractmethod
    def run(self, program: ScalarProgram, *groups: Rows) -> list[Rows]: ...


def _pad(array: Array, lanes: int) -> Array:
    """Fill spare lanes with copies of the last member."""
    return jnp.pad(array, [(0, 0)] * (array.ndim - 1) + [(0, lanes - array.shape[-1])], "edge")


def _outputs(shapes: Sequence[tuple[int, ...]], like: Array) -> list[jax.ShapeDtypeStruct]:
    return [
        jax.ShapeDtypeStruct((*s[:-1], max(s[-1], 1), like.shape[-1]), like.dtype) for s in shapes
    ]


class Xla(AbstractBackend):
    """Tiles of members, one after another, so that each tile's work stays in the cache."""

    def __init__(self, members: int) -> None:
        # XLA unrolls a loop of 16 lanes; longer ones repay their overhead only from 64 lanes up.
        tiles = math.ceil(members / (16 if members < 64 else 256))
        self.width = 16 * math.ceil(members / tiles / 16)

    def over_members(self, function: Callable[..., list[Array]], *arrays: Array) -> list[Array]:
        members, width = arrays[0].shape[-1], self.width
        tiles = math.ceil(members / width)
        tiled = [_pad(a, tiles * width).reshape(*a.shape[:-1], tiles, width) for a in arrays]
        results = lax.map(lambda tile: function(*tile), [jnp.moveaxis(a, -2, 0) for a in tiled])
        return [jnp.moveaxis(r, 0, -2).reshape(*r.shape[1:-1], -1)[..., :members] for r in results]

    def launch(
        self, kernel: Callable, shapes: Sequence[tuple[int, ...]], *arrays: Array
    ) -> list[Array]:
        @jax.jit
        def call(*arrays: Array) -> list[Array]:
            outputs = [jax.new_ref(jnp.zeros_like(like)) for like in _outputs(shapes, arrays[0])]
            kernel(*arrays, *outputs)
            return [jax.freeze(ref) for ref in outputs]

        return call(*arrays)

    def load(self, ref: Any, *index: Any) -> Rows:
        return list(lax.dynamic_index_in_dim(ref, *index, keepdims=False) if index else ref)

    def store(self, ref: Any, rows: Rows, *index: Any) -> None:
        if rows:
            ref[index or ...] = jnp.stack(rows)

    def run(self, program: ScalarProgram, *groups: Rows) -> list[Rows]:
        # XLA gives each output a loop of its own, and repeats shared work in all of them.
        shared = program.shared(max(4, 512 // self.width))

        def bind(i: int, primitive: Any, *args: Array, **params: Any) -> Array:
            result = primitive.bind(*args, **params)
            return lax.optimization_barrier(result) if i in shared else result

        return program(bind, self.width, *groups)


def _log1p(x: Array, **_: Any) -> Array:
    u = 1 + x  # The ratio cancels the error made in rounding this.
    return jnp.where(u == 1, x, jnp.log(u) * jnp.where(x > 1e8, 1, x / (u - 1)))


def _expm1(x: Array, **_: Any) -> Array:
    half = jnp.tanh(x / 2)
    return jnp.where(jnp.abs(x) < 1, 2 * half / (1 - half), jnp.exp(x) - 1)


def _pow(x: Array, y: Array) -> Array:
    y = y.astype(x.dtype)
    size = jnp.where(y == 0, 1, jnp.exp(y * jnp.log(jnp.abs(x))))
    odd = jnp.abs(y - 2 * lax.round(y / 2, lax.RoundingMethod.TO_NEAREST_EVEN))
    return jnp.where((x >= 0) | (odd == 0), size, jnp.where(odd == 1, -size, jnp.nan))


def _integer_pow(x: Array, *, y: int) -> Array:
    power = x ** abs(y) if abs(y) > 1 else x if y else jnp.ones_like(x)
    return 1 / power if y < 0 else power


def _convert(x: Array, *, new_dtype: Any, **_: Any) -> Array:
    if x.dtype == bool and new_dtype != x.dtype:
        return jnp.where(x, jnp.ones_like(x, new_dtype), jnp.zeros_like(x, new_dtype))
    return x.astype(new_dtype)


def _atan2(y: Array, x: Array) -> Array:
    size = jnp.abs(x) + jnp.abs(y)
    y, x = jnp.where(size == 0, 0, y / size), jnp.where(size == 0, 1, x / size)
    angle = jnp.pi / 2 * jnp.where(y < 0, -1, 1) * jnp.where(x < 0, 2 - jnp.abs(y), jnp.abs(y))
    for _ in range(2):  # Each pass cubes the error, which starts below 0.08.
        cos, sin = jnp.cos(angle), jnp.sin(angle)
        angle += (y * cos - x * sin) / (x * cos + y * sin)
    return angle


MISSING_FROM_MOSAIC: dict[str, Callable[..., Array]] = {
    "atan": lambda x: _atan2(x, jnp.ones_like(x)),
    "atan2": _atan2,
    "not": lambda x: jnp.where(x, 0.0, 1.0) != 0 if x.dtype == bool else ~x,
    "integer_pow": _integer_pow,
    "convert_element_type": _convert,
    "log1p": _log1p,
    "expm1": _expm1,
    "pow": _pow,
    "tan": lambda x, **_: jnp.sin(x) / jnp.cos(x),
}


class Mosaic(AbstractBackend):
    """One GPU thread for each member, with its state in registers for the whole chunk."""

    WIDTH = 128

    def __init__(self) -> None:
        # Imported here because it takes a third of a second, and a CPU never needs it.
        self.pallas = importlib.import_module("jax.experimental.pallas")
        gpu = importlib.import_module("jax.experimental.pallas.mosaic_gpu")
        # The default semantics infers layouts, in a time that grows as the kernel's size squared.
        lane = importlib.import_module("jax.experimental.mosaic.gpu").LoweringSemantics.Lane
        options = gpu.CompilerParams(lowering_semantics=lane)
        self.kernel = functools.partial(gpu.kernel, compiler_params=options)
        layout = gpu.Layout.WG_STRIDED((self.WIDTH,), vec_size=1)
        self.one_to_a_thread = lambda x: gpu.layout_cast(x, layout)

    @staticmethod
    @functools.cache
    def available() -> bool:
        """Whether JAX and the GPU are new enough. Lowering for a GPU that is elsewhere counts."""
        devices = [d for d in jax.local_devices() if d.platform == "gpu"]
        capable = (int(str(d.compute_capability).split(".")[0]) in (9, 10) for d in devices)
        return JAX_VERSION >= (0, 11) and all(capable)

    @staticmethod
    def accepted(function: Callable[..., list[Array]], *arrays: Array) -> list[Array]:
        """The function's result, or `UnfusableError` if its kernels do not lower.

        Mosaic GPU changes with every release of JAX. What it turns down must still run.
        """
        function = jax.jit(function)
        traced = function.trace(*(jax.ShapeDtypeStruct(a.shape, a.dtype) for a in arrays))
        try:
            traced.lower(lowering_platforms=("cuda",))
        except Exception as error:
            warnings.warn(f"Mosaic GPU refused a kernel, so XLA takes over: {error}", stacklevel=1)
            raise UnfusableError from error
        return function(*arrays)

    def over_members(self, function: Callable[..., list[Array]], *arrays: Array) -> list[Array]:
        members = arrays[0].shape[-1]
        results = function(*(_pad(a, members + -members % self.WIDTH) for a in arrays))
        return [r[..., :members] for r in results]

    def launch(
        self, kernel: Callable, shapes: Sequence[tuple[int, ...]], *arrays: Array
    ) -> list[Array]:
        def block(*refs: Any) -> None:
            lanes = self.pallas.ds(lax.axis_index("block") * self.WIDTH, self.WIDTH)
            kernel(*(ref.at[(*[slice(None)] * (ref.ndim - 1), lanes)] for ref in refs))

        grid = (arrays[0].shape[-1] // self.WIDTH,)
        outputs = _outputs(shapes, arrays[0])
        return list(self.kernel(block, out_type=outputs, grid=grid, grid_names=("block",))(*arrays))

    def load(self, ref: Any, *index: Any) -> Rows:
        return [ref[(*index, row, slice(None))] for row in range(ref.shape[-2])]

    def store(self, ref: Any, rows: Rows, *index: Any) -> None:
        for i, row in enumerate(rows):
            ref[(*index, i, slice(None))] = row

    def run(self, program: ScalarProgram, *groups: Rows) -> list[Rows]:
        def bind(_: int, primitive: Any, *args: Array, **params: Any) -> Array:
            if primitive.name in MISSING_FROM_MOSAIC:
                return MISSING_FROM_MOSAIC[primitive.name](*args, **params)
            return primitive.bind(*args, **params)

        # A constant has a layout of its own, and a loop's carry must keep one layout.
        return jax.tree.map(self.one_to_a_thread, program(bind, self.WIDTH, *groups))
