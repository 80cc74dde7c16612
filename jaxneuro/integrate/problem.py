"""A system, its drive and its starting state, checked against each other."""

import functools
from collections.abc import Callable
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, PyTree

from ..core.arrays import all_finite, floats_as_arrays, shapes_of
from ..core.constraints import unwrap
from ..core.stimuli import AbstractStimulus, as_stimulus
from ..core.system import AbstractSystem, Time
from .trace import State, starting_state


class Problem(eqx.Module):
    """What every engine is given. `pose` makes it on the host, and `resolve` inside the program."""

    system: AbstractSystem
    drive: AbstractStimulus
    grid: Any
    state: State
    moving: tuple[bool, ...] = eqx.field(static=True, default=())
    """Which leaves of the state the solver moves. The others change only in `update`."""

    @classmethod
    def pose(
        cls,
        system: AbstractSystem,
        drive: Any,
        steps: int,
        dt: float,
        state: Any,
        start: Any,
        key: Any,
    ) -> Self:
        if not isinstance(system, AbstractSystem):
            raise ValueError(f"system must be an AbstractSystem, but is a {type(system).__name__}.")
        state, drive = starting_state(state, start, float(dt), key), as_stimulus(drive)
        grid = drive.on_grid(state.dt, state.clock, steps)
        return cls(*floats_as_arrays((system, drive)), grid, state)

    def resolve(self) -> "Problem":
        """Unwrap the constraints, once, and give the state its final structure and types."""
        system, drive = unwrap((self.system, self.drive))
        state = self.state
        y = jax.tree.map(jnp.asarray, system.initial_state() if state.y is None else state.y)
        held = drive.hold(self.grid, state.dt, state.clock, jnp.int32(0))
        rates = _rates(system, y, functools.partial(drive.value, held), given=state.y is not None)

        def typed(x: Array, rate: jax.ShapeDtypeStruct | None) -> Array:
            return x.astype(x.dtype if rate is None else jnp.result_type(x, rate.dtype, 1.0))

        y = jax.tree.unflatten(jax.tree.structure(y), map(typed, jax.tree.leaves(y), rates))
        y = _varying_like((system, drive, self.grid, state), y)
        resolved = Problem(system, drive, self.grid, state, tuple(r is not None for r in rates))
        moving = resolved.split(y)
        residue = state.residue or [jnp.zeros_like(x) for x in moving]
        residue = [r.astype(x.dtype) for r, x in zip(residue, moving)]
        state = State(y, residue, state.clock, state.steps, state.key, state.learning, state.dt)
        return eqx.tree_at(lambda problem: problem.state, resolved, state)

    @property
    def dtype(self) -> np.dtype:
        """The precision of the run."""
        return jnp.result_type(*self.split(self.state.y), 1.0)

    def split(self, y: PyTree) -> list[Array]:
        """The moving leaves of a state."""
        return [x for x, moves in zip(jax.tree.leaves(y), self.moving) if moves]

    def join(self, moving: list[Array], y: PyTree) -> PyTree:
        """The state `y`, with other moving leaves."""
        (leaves, structure), new = jax.tree.flatten(y), iter(moving)
        return structure.unflatten([next(new) if m else x for x, m in zip(leaves, self.moving)])

    def field(self, t: Time, moving: list[Array], y: PyTree, held: Any) -> list[Array]:
        """The rates of the moving leaves."""
        rates = self.system.vector_field(t, self.join(moving, y), self.drive.value(held, t))
        leaves = [r for r in per_leaf(rates, y, "vector_field") if r is not None]
        return [jnp.broadcast_to(r, x.shape).astype(x.dtype) for r, x in zip(leaves, moving)]

    def stayed_finite(self, y: PyTree, ys: PyTree = None) -> Bool[Array, ""]:
        # Samples of the state itself need no check of their own: a NaN in it never goes away.
        ys = ys if self.system.defines("observe") or self.system.defines("update") else None
        leaves = [x for x in (*self.split(y), *jax.tree.leaves(ys)) if eqx.is_inexact_array(x)]
        return all_finite(leaves)

    def ended(self, y: PyTree, residue: list[Array], steps: Any) -> State:
        """The state to go on from, some steps later."""
        old = self.state
        return State(
            y,
            residue,
            old.clock.after(steps),
            jnp.add(old.steps, steps),
            old.key,
            old.learning,
            old.dt,
        )


def _varying_like(inputs: PyTree, y: PyTree) -> PyTree:
    """Under `shard_map`, a carry that will vary between devices must do so from the start."""
    if not jax.sharding.get_abstract_mesh().manual_axes:
        return y
    zero = sum(
        jnp.zeros_like(x, bool).any() for x in jax.tree.leaves(eqx.filter(inputs, eqx.is_array))
    )
    return jax.tree.map(lambda x: jnp.where(zero, jnp.zeros_like(x), x), y)


def per_leaf(result: PyTree, y: PyTree, method: str) -> list[Any]:
    """What a method gave for each leaf of the state. One `None` stands for all leaves below it."""

    def spread(value: Any, part: PyTree) -> list[Any]:
        if value is None:
            return [None] * len(jax.tree.leaves(part))
        if not eqx.is_array(part):
            raise ValueError
        return [value]

    values, structure = jax.tree.flatten(result, is_leaf=lambda x: x is None)
    try:
        leaves = [x for pair in zip(values, structure.flatten_up_to(y)) for x in spread(*pair)]
    except ValueError:
        raise ValueError(
            f"{method} must return the state's structure, {jax.tree.structure(y)}, "
            f"but returned {structure}."
        ) from None
    for leaf, x in zip(leaves, jax.tree.leaves(y)):
        if np.shape(leaf) not in ((), x.shape):
            raise ValueError(
                f"{method} returned shape {np.shape(leaf)} for a state of shape {x.shape}. Check "
                "the shapes of the drive and the parameters, and use jax.vmap for a batch."
            )
    return leaves


def _rates(system: AbstractSystem, y: PyTree, drive_at: Callable, given: bool) -> list[Any]:
    """The shapes of the rates, leaf by leaf, or an error that says what does not fit."""

    name = type(system).__name__
    try:
        drive = drive_at(jnp.zeros(()))
    except TypeError as error:
        raise ValueError(f"The stimuli in the drive cannot be added up: {error}") from error
    try:
        rates = jax.eval_shape(lambda: system.vector_field(jnp.zeros(()), y, drive))
    except (TypeError, ValueError, IndexError) as error:
        if isinstance(error, jax.errors.JAXTypeError):
            raise
        raise ValueError(
            f"{name} cannot take a {'given ' if given else ''}state of shape {shapes_of(y)} with a "
            f"drive of shape {shapes_of(drive)}: {error}"
        ) from error
    return per_leaf(rates, y, f"{name}.vector_field")
