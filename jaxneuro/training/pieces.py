"""A function of one member, compiled for many that the local devices share."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec
from jaxtyping import Array

from .devices import MEMBERS, local_mesh


class Piece:
    """`own` and `own_results` say which arrays each member has for itself. The rest are shared."""

    def __init__(
        self, function: Callable, shapes: Sequence[Any], own: list[bool], own_results: list[bool]
    ) -> None:
        self.function, self.shapes, self.own, self.own_results = function, shapes, own, own_results
        self.executables: dict[int, Any] = {}

    def __call__(self, members: int, *arrays: Any) -> list[Array]:
        typed = [
            x if isinstance(x, jax.Array) else np.asarray(x, like.dtype)
            for x, like in zip(arrays, self.shapes)
        ]
        return self._compiled(members)(*jax.device_put(typed, self._shardings()))

    def memory(self, members: int) -> int:
        """The bytes on each device."""
        needs = self._compiled(members).memory_analysis()
        return needs.argument_size_in_bytes + needs.output_size_in_bytes + needs.temp_size_in_bytes

    def _shardings(self) -> list[NamedSharding]:
        return [NamedSharding(local_mesh(), spec) for spec in _specs(self.own)]

    def _compiled(self, members: int) -> Any:
        if members not in self.executables:
            shapes = [
                jax.ShapeDtypeStruct((members,) * own + x.shape, x.dtype, sharding=sharding)
                for x, own, sharding in zip(self.shapes, self.own, self._shardings())
            ]
            self.executables[members] = jax.jit(self._batched()).lower(*shapes).compile()
        return self.executables[members]

    def _batched(self) -> Callable:
        batched = jax.vmap(self.function, tuple(_axes(self.own)), _axes(self.own_results))
        if local_mesh().size == 1:
            return batched
        # Members need nothing from each other, and no compiler can split a fused kernel.
        ins, outs = tuple(_specs(self.own)), _specs(self.own_results)
        return jax.shard_map(
            batched, mesh=local_mesh(), in_specs=ins, out_specs=outs, check_vma=False
        )


def _axes(own: list[bool]) -> list[int | None]:
    return [0 if mine else None for mine in own]


def _specs(own: list[bool]) -> list[PartitionSpec]:
    return [PartitionSpec(MEMBERS) if mine else PartitionSpec() for mine in own]
