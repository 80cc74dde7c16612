"""What is taught at each step of `learn`: targets, masks, trials and repeats, checked."""

from typing import Any, NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PyTree

from ..core.arrays import array_module, shapes_of
from ..core.checks import is_concrete, require, require_count, require_mask
from ..core.clock import MAX_STEPS, count_steps


class Row(NamedTuple):
    """One step of a lesson."""

    number: Int[Array, ""]
    """Within its pass."""
    target: Float[Array, " outputs"] | None
    known: Bool[Array, "..."]
    """Whether the target is given."""
    taught: Bool[Array, "..."]
    """Whether it is given, and the warm-up is over."""
    trial: Int[Array, ""] | None
    """The trial that begins with this step, or -1."""

    def only(self, inside: Bool[Array, " steps"]) -> "Row":
        """For a stack of rows: nothing is taught at the steps that are not inside the run."""
        return self._replace(taught=(self.taught.T & inside).T)


class Lesson(eqx.Module):
    target: Float[ArrayLike, "rows outputs"] | None
    mask: Bool[ArrayLike, "rows ..."] | None
    firsts: Int[ArrayLike, " trials"] | None
    """The row at which each trial begins."""
    rows: int = eqx.field(static=True)
    repeats: int = eqx.field(static=True)
    warm_up: int = eqx.field(static=True)

    @classmethod
    def of(
        cls,
        target: Any,
        mask: Any,
        duration: float | None,
        dt: float,
        trials: Any,
        repeats: int,
        warm_up: float,
    ) -> Self:
        steps = None if duration is None else count_steps("duration", duration, dt)
        target = None if target is None else _as_columns(target)
        if (rows := steps if target is None else len(target)) is None:
            raise ValueError("learn needs a target, or else a duration.")
        if steps not in (None, rows):
            raise ValueError(f"target has {rows} rows, but duration={duration:g} is {steps} steps.")
        require_count("repeats", repeats)
        require(
            "repeats", repeats, lambda n: n <= MAX_STEPS // rows, f"{MAX_STEPS // rows} at most"
        )
        mask = _checked_mask(mask, (rows,) if target is None else target.shape)
        if target is not None:
            target = _known(target, mask)
        waiting = count_steps("warm_up", warm_up, dt) if warm_up else 0
        return cls(target, mask, _firsts(trials, rows), rows, int(repeats), waiting)

    @property
    def steps(self) -> int:
        return self.rows * self.repeats

    @property
    def has_gaps(self) -> bool:
        return self.mask is not None or self.warm_up > 0

    def row(self, step: Int[Array, ""]) -> Row:
        passes, number = jnp.divmod(step, self.rows)
        known = jnp.array(True) if self.mask is None else jnp.asarray(self.mask)[number]
        target = None if self.target is None else jnp.asarray(self.target)[number]
        if self.firsts is None:
            return Row(number, target, known, known & (step >= self.warm_up), None)
        firsts = jnp.asarray(self.firsts)
        trial = jnp.searchsorted(firsts, number, side="right") - 1
        since = number - firsts[trial]
        begun = jnp.where(since == 0, passes * len(firsts) + trial, -1)
        return Row(number, target, known, known & (since >= self.warm_up), begun)

    def taught(self) -> Bool[Array, " steps"]:
        """The steps at which anything is taught."""
        return jax.vmap(lambda step: self.row(step).taught.any())(jnp.arange(self.steps))

    def blank_trace(self, output: PyTree, save_every: int) -> PyTree:
        """Room for the outputs that a run keeps."""
        samples = self.steps // save_every
        return jax.tree.map(lambda y: jnp.zeros((samples, *y.shape), y.dtype), output)

    def trace_places(
        self, steps: Int[Array, " steps"], inside: Bool[Array, " steps"], save_every: int
    ) -> Int[Array, " steps"]:
        """Where each step's output goes in that trace: beyond its end, if it is not kept."""
        sample, off = jnp.divmod(steps + 1, save_every)
        return jnp.where(inside & (off == 0), sample - 1, self.steps)

    def spread(self) -> Float[Array, ""]:
        """The target's SD about each column's mean; its size if it is constant; or else one."""
        assert self.target is not None
        target = jnp.asarray(self.target, float)
        known = None if self.mask is None else jnp.reshape(self.mask, (self.rows, -1))
        variance, power = jnp.nanmean(target.var(0, where=known)), jnp.mean(target**2, where=known)
        return jnp.sqrt(jnp.where(variance > 1e-8 * power, variance, jnp.where(power, power, 1)))

    def require_starts(self, starts: PyTree, state: PyTree) -> None:
        if self.firsts is None:
            raise ValueError("starts are the states that trials start from, so give trials too.")
        counts = sorted({np.size(self.firsts), np.size(self.firsts) * self.repeats})
        shapes = shapes_of(starts)
        if all(shapes != jax.tree.map(lambda x, n=n: (n, *x.shape), state) for n in counts):
            raise ValueError(
                f"starts must stack {' or '.join(map(str, counts))} states of shape "
                f"{shapes_of(state)}, one for each trial, but has shape {shapes}."
            )


def stored(trace: PyTree, places: Int[Array, " steps"], outputs: PyTree) -> PyTree:
    """The trace with a block's outputs in their places. See `Lesson.trace_places`."""

    def store(kept: Array, new: Array) -> Array:
        return kept.at[places].set(new.reshape(len(places), *kept.shape[1:]), mode="drop")

    return jax.tree.map(store, trace, outputs)


def _as_columns(target: Any) -> Any:
    target = target if eqx.is_array(target) else np.asarray(target)
    if target.ndim not in (1, 2) or not target.size:
        raise ValueError(f"target must have shape (steps, outputs), but has {target.shape}.")
    return target.reshape(len(target), -1)


def _checked_mask(mask: Any, shape: tuple[int, ...]) -> Any:
    """With no axis for the outputs, if all are masked alike."""
    if mask is None:
        return None
    mask = np.asarray(mask) if is_concrete(mask) else mask
    if mask.shape not in (shape[:1], (shape[0], 1), shape):
        raise ValueError(f"mask must have shape {shape[:1]} or {shape}, but has {mask.shape}.")
    require_mask(mask)
    mask = mask.astype(bool).reshape(shape[0], -1)
    alike = mask.shape[1] == 1 or (is_concrete(mask) and (mask == mask[:, :1]).all())
    return mask[:, 0] if alike else mask


def _known(target: Any, mask: Any) -> Any:
    """The target, with zero for whatever is masked."""
    if mask is not None:
        xp = array_module((target, mask))
        target = xp.where(mask.reshape(len(target), -1), target, 0)
    require("target", target, np.isfinite, "finite, unless mask= is false there")
    return target


def _firsts(trials: Any, rows: int) -> np.ndarray | None:
    if trials is None:
        return None
    if not np.ndim(trials):
        require_count("trials", trials)
        if rows % trials:
            raise ValueError(f"The {rows} steps cannot be split into {trials} equal trials.")
        trials = np.full(trials, rows // trials)
    require("trials", trials, lambda n: (n >= 1) & (n % 1 == 0), "whole numbers of steps")
    if np.sum(trials) != rows:
        raise ValueError(f"The trials have {np.sum(trials)} steps in all, but the run has {rows}.")
    return (np.cumsum(trials) - trials).astype(np.int32)
