"""Fixed and slow points, and their stability (Sussillo & Barak 2013)."""

from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jax.scipy.sparse.linalg import cg
from jaxtyping import Array, Bool, Complex, Float, Int, PyTree

from ..core.checks import require_count, require_finite, require_positive
from ..core.constraints import floats_as_arrays, unwrap
from ..core.memory import require_memory
from ..core.system import AbstractSystem
from .steady import flattened

Vector = Float[Array, " size"]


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


def fixed_points(
    system: AbstractSystem,
    states: PyTree,
    drive: Any = 0.0,
    *,
    apart: float = 0.005,
    steps: int = 100,
) -> FixedPoints:
    """Lower the speed from each of a stack of states, under a constant drive.

    States along the system's own trajectories serve best; `Watched` records them. Each takes up to
    `steps` of Levenberg and Marquardt's method. Points count as one unless they are `apart` times
    the spread of all the states and points from each other. As their count is not known
    beforehand, this cannot run under `jit` or `vmap`.
    """
    require_finite("drive", drive)
    require_positive("apart", apart)
    require_count("steps", steps)
    system, drive = floats_as_arrays((unwrap(system), drive))
    starts = _as_rows(states, system.initial_state())
    require_memory("The Jacobian", 32 * starts.shape[1] ** 2, "Use a smaller system.")
    ends, speed = map(np.asarray, _descend(system, starts, drive, steps))
    everything = np.vstack([starts, ends[np.isfinite(speed)]])
    size, precision = np.linalg.norm(everything, axis=1).mean(), np.finfo(ends.dtype).eps
    spread = np.linalg.norm(everything - everything.mean(0), axis=1).mean()
    kept = _distinct(ends, speed, apart * spread + precision**0.5 * size)
    if not kept:
        raise ValueError("The vector field is not finite at any of the states.")
    eigenvalues = np.array([_spectrum(system, x, drive) for x in ends[kept]])
    rounding = 30 * precision * size * np.abs(eigenvalues).max(1)
    found = jax.vmap(flattened(system, system.initial_state())[2])(ends[kept])
    return FixedPoints(found, speed[kept], speed[kept] <= rounding, eigenvalues)


def _as_rows(states: PyTree, like: PyTree) -> Float[Array, "starts size"]:
    states = np.asarray(states) if eqx.is_array(like) else states
    shapes, wanted = (jax.tree.map(np.shape, x) for x in (states, like))
    count = np.shape(jax.tree.leaves(states)[0])[:1]
    if count == (0,) or shapes != jax.tree.map(lambda x: (*(count or [1]), *np.shape(x)), like):
        raise ValueError(f"states must be a stack of states of shape {wanted}, but has {shapes}.")
    rows = jax.vmap(lambda state: ravel_pytree(state)[0] * 1.0)(states)
    require_finite("states", rows)
    return rows


def _distinct(points: np.ndarray, speed: np.ndarray, distance: float) -> list[int]:
    kept: list[int] = []
    for i in np.argsort(speed)[: np.isfinite(speed).sum()]:
        if np.all(np.linalg.norm(points[kept] - points[i], axis=1) > distance):
            kept.append(int(i))
    return kept


def _spectrum(system: AbstractSystem, x: Any, drive: Any) -> np.ndarray:
    values = np.linalg.eigvals(np.asarray(_jacobian(system, x, drive), float)).astype(complex)
    return values[np.argsort(-values.real)]


@eqx.filter_jit
@jax.default_matmul_precision("highest")
def _jacobian(system: AbstractSystem, x: Vector, drive: Any) -> Float[Array, "size size"]:
    return jax.jacfwd(flattened(system, system.initial_state())[1])(x, drive)


@eqx.filter_jit
@jax.default_matmul_precision("highest")
def _descend(system: AbstractSystem, starts: Array, drive: Any, steps: int) -> tuple[Array, Array]:
    field = flattened(system, system.initial_state())[1]
    return jax.vmap(lambda x: _slowest(lambda x: field(x, drive), x, steps))(starts)


def _slowest(field: Callable[[Vector], Vector], x: Vector, steps: int) -> tuple[Vector, Array]:
    """Each step is solved by conjugate gradients, so that no Jacobian is formed."""
    precision = jnp.finfo(x.dtype).eps

    def step(search: tuple) -> tuple:
        x, speed, damping, _, count = search
        rate, push = jax.linearize(field, x)
        pull = jax.linear_transpose(push, x)
        (slope,) = pull(rate / speed)
        ridge = damping * (slope @ slope)
        way, _ = cg(lambda v: pull(push(v))[0] + ridge * v, -slope, tol=1e-3, maxiter=25)
        moved = x + speed * way
        better = (new := jnp.linalg.norm(field(moved))) < speed
        going = (jnp.linalg.norm(moved - x) > precision * jnp.linalg.norm(x)) & (damping < 1e12)
        damping = jnp.where(better, damping / 5, damping * 10)
        return jnp.where(better, moved, x), jnp.fmin(new, speed), damping, going, count + 1

    first = x, jnp.linalg.norm(field(x)), jnp.ones((), x.dtype), jnp.array(True), 0
    return jax.lax.while_loop(lambda s: s[3] & (s[4] < steps), step, first)[:2]
