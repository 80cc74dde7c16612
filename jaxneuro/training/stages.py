"""One member's function, compiled for many members and cut open at its training loops.

A function with n long loops becomes n + 1 straight stages with a loop between each two. The loops
then run in stretches on plain arrays, so a whole batch of training runs can be watched and saved.
"""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.core
import numpy as np
from jax.extend.core import Jaxpr, Literal
from jax.sharding import NamedSharding, PartitionSpec
from jaxtyping import Array

from ..core.files import from_host, is_key
from ..core.tracing import Program
from .devices import MEMBERS, local_mesh
from .loops import is_long_loop, stretches


class Position(NamedTuple):
    """How far a chunk of members has come."""

    loop: int
    done: int
    arrays: list[Any]
    """The results of the earlier loops, and then the carry of this one."""


class Stages:
    """From the program of one member. Members share its consts, and differ in its inputs."""

    def __init__(self, program: Program) -> None:
        self.jaxpr = program.jaxpr
        self.shared = self.jaxpr.invars[: program.consts]
        self.inputs = self.jaxpr.invars[program.consts :]
        self.loops = [eqn for eqn in self.jaxpr.eqns if is_long_loop(eqn)]
        self.varying = set(self.inputs)
        for eqn in self.jaxpr.eqns:
            if is_long_loop(eqn) or any(map(self._varies, eqn.invars)):
                self.varying.update(eqn.outvars)

    def host_shapes(self) -> list[jax.ShapeDtypeStruct]:
        """One member's results, as `to_host` gives them."""
        shapes = [jax.ShapeDtypeStruct(v.aval.shape, v.aval.dtype) for v in self.jaxpr.outvars]
        return [jax.eval_shape(jax.random.key_data, x) if is_key(x) else x for x in shapes]

    def _varies(self, variable: Any) -> bool:
        return not isinstance(variable, Literal) and variable in self.varying

    def _known(self, loop: int) -> list[Any]:
        """The variables at hand when a loop is to begin."""
        return [*self.inputs, *(v for eqn in self.loops[:loop] for v in eqn.outvars)]

    def _straight(self, loop: int) -> "_Piece":
        """From the inputs and the earlier loops' results to this loop's inputs, or the end."""
        eqns, outputs, own = self.jaxpr.eqns, self.jaxpr.outvars, [True] * len(self.jaxpr.outvars)
        if loop < len(self.loops):
            eqn = self.loops[loop]
            eqns = eqns[: next(i for i, other in enumerate(eqns) if other is eqn)]
            outputs, own = eqn.invars, self._own(eqn)
        known, eqns = self._known(loop), [eqn for eqn in eqns if not is_long_loop(eqn)]

        part = Jaxpr(
            [],
            [*self.shared, *known],
            list(outputs),
            eqns,
            self.jaxpr.effects,
            self.jaxpr.debug_info,
        )
        function = functools.partial(jax.core.eval_jaxpr, part, [])
        shapes = [v.aval for v in (*self.shared, *known)]
        return _Piece(function, shapes, [False] * len(self.shared) + [True] * len(known), own)

    def _own(self, eqn: Any) -> list[bool]:
        """Which of a loop's inputs each member has for itself."""
        return [self._varies(v) for v in eqn.invars[: -len(eqn.outvars)]] + [True] * len(
            eqn.outvars
        )

    def _loop(self, eqn: Any) -> "_Piece":
        def function(*arrays: Array) -> list[Array]:
            return eqn.primitive.bind(*arrays, **eqn.params)

        return _Piece(
            function, [v.aval for v in eqn.invars], self._own(eqn), [True] * len(eqn.outvars)
        )

    @functools.cached_property
    def pieces(self) -> tuple[list["_Piece"], list["_Piece"]]:
        return [self._straight(i) for i in range(len(self.loops) + 1)], list(
            map(self._loop, self.loops)
        )

    @property
    def resident(self) -> int:
        """The most bytes that a loop holds for one member."""
        own = (itertools.compress(eqn.invars, self._own(eqn)) for eqn in self.loops)
        return max(map(_bytes, own), default=0)

    def memory(self, members: int) -> int:
        """The bytes that one device needs, when all of them share this many members."""
        straights, loops = self.pieces
        held = members // local_mesh().size * _bytes(self._known(len(loops)))
        return held + max(piece.memory(members) for piece in (*straights, *loops))

    def run(
        self, inputs: list[Any], members: int, start: Position | None, seconds: float
    ) -> Iterator[tuple[float, Position]]:
        """Yield the fraction done and the position, every so many seconds; last, the results.

        `inputs` begins with the consts.
        """
        (straights, loops), saved = self.pieces, start or Position(0, 0, [])
        types = [v.aval.dtype for v in self._known(len(loops))[len(self.inputs) :]]
        resumed, results = [from_host(x, dtype) for x, dtype in zip(saved.arrays, types)], []
        for i, (straight, loop) in enumerate(zip(straights, loops)):
            size = len(self.loops[i].outvars)
            carry = resumed[len(results) : len(results) + size]
            if i >= saved.loop:
                *constants, _, count = (operands := straight(members, *inputs, *results))[:-size]
                begin, first = (saved.done, carry) if carry else (0, operands[-size:])

                def advance(
                    begin: Any,
                    end: Any,
                    carry: list,
                    loop: _Piece = loop,
                    constants: list = constants,
                ) -> list:
                    return loop(members, *constants, begin, end, *carry)

                for done, carry in stretches(advance, begin, int(count), first, seconds):
                    yield (i + done / int(count)) / len(loops), Position(i, done, results + carry)
            results = results + carry
        yield 1, Position(len(loops), 0, straights[-1](members, *inputs, *results))


@functools.lru_cache(maxsize=8)
def staged(program: Program) -> Stages:
    """The stages of a program, with whatever has been compiled for an equal one."""
    return Stages(program)


def _bytes(variables: Iterable[Any]) -> int:
    return sum(v.aval.size * v.aval.dtype.itemsize for v in variables)


class _Piece:
    """A function of one member, compiled for a count of members that the local devices share."""

    def __init__(
        self,
        function: Callable,
        shapes: Sequence[Any],
        own: Sequence[bool],
        own_results: Sequence[bool],
    ) -> None:
        self.function, self.shapes, self.own, self.own_results = function, shapes, own, own_results
        self.executables: dict[int, Any] = {}

    def compiled(self, members: int) -> Any:
        if members not in self.executables:
            mesh, sides = local_mesh(), (self.own, self.own_results)
            axes_in, axes_out = ([0 if own else None for own in side] for side in sides)
            specs_in, specs_out = (
                [PartitionSpec(MEMBERS) if own else PartitionSpec() for own in side]
                for side in sides
            )
            batched = jax.vmap(self.function, tuple(axes_in), axes_out)
            if mesh.size > 1:
                # Members need nothing from each other, and no compiler can split a fused kernel.
                batched = jax.shard_map(
                    batched,
                    mesh=mesh,
                    in_specs=tuple(specs_in),
                    out_specs=specs_out,
                    check_vma=False,
                )
            shapes = [
                jax.ShapeDtypeStruct(
                    (members, *x.shape) if own else x.shape,
                    x.dtype,
                    sharding=NamedSharding(mesh, spec),
                )
                for x, own, spec in zip(self.shapes, self.own, specs_in)
            ]
            self.executables[members] = (
                jax.jit(batched).lower(*shapes).compile(),
                [s.sharding for s in shapes],
            )
        return self.executables[members]

    def memory(self, members: int) -> int:
        needs = self.compiled(members)[0].memory_analysis()
        return needs.argument_size_in_bytes + needs.output_size_in_bytes + needs.temp_size_in_bytes

    def __call__(self, members: int, *arrays: Any) -> list[Array]:
        executable, shardings = self.compiled(members)
        arrays = tuple(
            x if isinstance(x, jax.Array) else np.asarray(x, like.dtype)
            for x, like in zip(arrays, self.shapes)
        )
        return executable(*jax.device_put(list(arrays), shardings))
