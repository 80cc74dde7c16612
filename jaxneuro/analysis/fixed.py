"""Fixed and slow points, and their stability (Sussillo & Barak 2013)."""

import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import equinox as eqx
import jax
import numpy as np
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Bool, Complex, Float, Int, PyTree

from ..core.arrays import floats_as_arrays, shapes_of
from ..core.checks import require_count, require_finite, require_positive
from ..core.constraints import unwrap
from ..core.memory import require_memory
from ..core.printing import fields, readable
from ..core.system import AbstractSystem
from .steady import flattened


class FixedPoints(NamedTuple):
    """Distinct points, the slowest first."""

    states: PyTree
    """A stack of states."""
    speed: Float[np.ndarray, " points"]
    """The length of the vector field there, per second."""
    fixed: Bool[np.ndarray, " points"]
    """True where the speed is zero to within rounding. The others are slow points."""
    eigenvalues: Complex[np.ndarray, "points size"]
    """Of the whole vector field's Jacobian, feedback included, by falling real part."""

    @property
    def unstable(self) -> Int[np.ndarray, " points"]:
        """How many directions lead away from each point."""
        return (self.eigenvalues.real > 0).sum(1)

    @property
    def attracts(self) -> Bool[np.ndarray, " points"]:
        return self.fixed & (self.unstable == 0)

    __repr__ = readable

    def _shown(self) -> dict[str, Any]:
        return fields(self) | {"unstable": self.unstable, "attracts": self.attracts}


def fixed_points(
    system: AbstractSystem,
    states: PyTree,
    drive: Any = 0.0,
    *,
    apart: float = 0.005,
    steps: int = 300,
) -> FixedPoints:
    """Lower the speed from each of a stack of states, under a constant drive.

    States along the system's own trajectories serve best; `Watched` records them. A search that
    has not ended after `steps` is left out, with a warning. Points count as one unless they are
    `apart` times the states' spread from each other. The count of points is not known beforehand,
    so this cannot run under `jit` or `vmap`. Its time grows as the cube of the state's size.
    """
    require_finite("drive", drive)
    require_positive("apart", apart)
    require_count("steps", steps)
    system, drive = floats_as_arrays((unwrap(system), drive))
    starts = np.asarray(_as_rows(states, system.initial_state()))
    require_memory("The Jacobian", 48 * starts.shape[1] ** 2, "Use a smaller system.")
    precision, size = np.finfo(starts.dtype).eps, np.linalg.norm(starts, axis=1).mean()
    near = apart * np.linalg.norm(starts - starts.mean(0), axis=1).mean() + precision**0.5 * size

    def look(x: np.ndarray) -> _Point:
        x = x.astype(starts.dtype)
        rate, jacobian = (np.asarray(y, float) for y in _linearised(system, x, drive))
        sizes = np.abs(x) + np.abs(starts).mean(0) + precision * size
        return _Point(x, rate, jacobian, 2 * precision * np.abs(jacobian) @ sizes)

    found: list[tuple[np.ndarray, Any, Any, np.ndarray]] = []
    unfinished = 0
    for start in starts:
        for step, point in enumerate(_descent(look, start)):
            if step == steps or any(np.linalg.norm(point.x - x) <= near for x, *_ in found):
                unfinished += step == steps
                break
        else:
            found.append(point.summary())  # pyright: ignore[reportPossiblyUnboundVariable]
    if unfinished:
        message = f"{unfinished} of {len(starts)} searches had not ended after {steps} steps."
        if not found:
            raise ValueError(f"{message} Raise steps, or start from other states.")
        warnings.warn(f"{message} They are left out.", stacklevel=2)
    points, *rest = map(np.array, zip(*sorted(found, key=lambda point: point[1])))
    return FixedPoints(jax.vmap(flattened(system, system.initial_state())[2])(points), *rest)


class _Point(NamedTuple):
    x: Float[np.ndarray, " size"]
    rate: Float[np.ndarray, " size"]
    jacobian: Float[np.ndarray, "size size"]
    rounding: Float[np.ndarray, " size"]
    """The rates that rounding the state could cause."""

    @property
    def speed(self) -> Any:
        """Beyond rounding, lest that of a fast variable hide the motion of a slow one."""
        return np.linalg.norm(np.maximum(np.abs(self.rate) - self.rounding, 0))

    def summary(self) -> tuple[np.ndarray, Any, Any, np.ndarray]:
        values = np.linalg.eigvals(self.jacobian).astype(complex)
        fixed = np.all(np.abs(self.rate) <= 16 * self.rounding)
        return self.x, np.linalg.norm(self.rate), fixed, values[np.argsort(-values.real)]


def _descent(look: Callable[[np.ndarray], _Point], start: np.ndarray) -> Iterator[_Point]:
    """Levenberg and Marquardt's steps, solved in float64, until the speed falls no further."""
    here, damping = look(start), 1e-2
    if not np.isfinite(here.speed):
        raise ValueError("The vector field, or its derivative, is not finite at one of the states.")
    yield here
    while here.speed > 0 and damping < 1e6:
        normal = here.jacobian.T @ here.jacobian
        ridge = np.diag(damping * np.maximum(np.diag(normal), 1e-12 * normal.max()) + 1e-300)
        there = look(here.x - np.linalg.solve(normal + ridge, here.rate @ here.jacobian))
        better = there.speed < (1 - 1e-6) * here.speed and np.isfinite(there.rounding).all()
        here, damping = (there, max(damping / 10, 1e-14)) if better else (here, damping * 30)
        yield here


def _as_rows(states: PyTree, like: PyTree) -> Float[Array, "starts size"]:
    states = np.asarray(states) if eqx.is_array(like) else states
    shapes, wanted = shapes_of(states), shapes_of(like)
    count = np.shape(jax.tree.leaves(states)[0])[:1]
    if count == (0,) or shapes != jax.tree.map(lambda x: (*(count or [1]), *np.shape(x)), like):
        raise ValueError(f"states must be a stack of states of shape {wanted}, but has {shapes}.")
    rows = jax.vmap(lambda state: ravel_pytree(state)[0] * 1.0)(states)
    require_finite("states", rows)
    return rows


@eqx.filter_jit
@jax.default_matmul_precision("highest")
def _linearised(system: AbstractSystem, x: Any, drive: Any) -> tuple[Array, Array]:
    field = flattened(system, system.initial_state())[1]
    return field(x, drive), jax.jacfwd(field)(x, drive)
