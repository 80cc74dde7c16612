"""One member's function, compiled for many members and cut open at its training loops.

A function with n long loops becomes n + 1 straight stages with a loop between each two. The loops
then run in stretches on plain arrays, so a whole batch of training runs can be watched and saved.
"""

import functools
import itertools
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import jax
import jax.core
from jax.extend.core import Jaxpr, Literal

from ..core.arrays import from_host, is_key
from ..core.tracing import Program
from .devices import local_mesh
from .loops import is_long_loop, stretches
from .pieces import Piece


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

    def _straight(self, loop: int) -> Piece:
        """From the inputs and the earlier loops' results to this loop's inputs, or the end."""
        eqns, outputs, own = self.jaxpr.eqns, self.jaxpr.outvars, [True] * len(self.jaxpr.outvars)
        if loop < len(self.loops):
            eqn = self.loops[loop]
            eqns = eqns[: next(i for i, other in enumerate(eqns) if other is eqn)]
            outputs, own = eqn.invars, self._own(eqn)
        known, eqns = self._known(loop), [eqn for eqn in eqns if not is_long_loop(eqn)]
        whole, inputs = self.jaxpr, [*self.shared, *known]
        part = Jaxpr([], inputs, list(outputs), eqns, whole.effects, whole.debug_info)
        function = functools.partial(jax.core.eval_jaxpr, part, [])
        own_inputs = [False] * len(self.shared) + [True] * len(known)
        return Piece(function, [v.aval for v in inputs], own_inputs, own)

    def _own(self, eqn: Any) -> list[bool]:
        """Which of a loop's inputs each member has for itself."""
        carried = len(eqn.outvars)
        return [self._varies(v) for v in eqn.invars[:-carried]] + [True] * carried

    def _loop(self, eqn: Any) -> Piece:
        function = functools.partial(eqn.primitive.bind, **eqn.params)
        shapes = [v.aval for v in eqn.invars]
        return Piece(function, shapes, self._own(eqn), [True] * len(eqn.outvars))

    @functools.cached_property
    def pieces(self) -> tuple[list[Piece], list[Piece]]:
        straights = [self._straight(i) for i in range(len(self.loops) + 1)]
        return straights, [self._loop(eqn) for eqn in self.loops]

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
                advance = functools.partial(_advance, loop, members, constants)
                for done, carry in stretches(advance, begin, int(count), first, seconds):
                    yield (i + done / int(count)) / len(loops), Position(i, done, results + carry)
            results = results + carry
        yield 1, Position(len(loops), 0, straights[-1](members, *inputs, *results))


@functools.lru_cache(maxsize=8)
def staged(program: Program) -> Stages:
    """The stages of a program, with whatever has been compiled for an equal one."""
    return Stages(program)


def _advance(loop: Piece, members: int, constants: list, begin: Any, end: Any, carry: list) -> list:
    return loop(members, *constants, begin, end, *carry)


def _bytes(variables: Iterable[Any]) -> int:
    return sum(v.aval.size * v.aval.dtype.itemsize for v in variables)
