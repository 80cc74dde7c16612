"""Inputs as functions of absolute time.

A drive is a stimulus, a constant, a function of time, or a dict or tuple of these.
"""

import abc
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, PyTree, Real

from .arrays import array_module
from .checks import is_concrete, require, require_finite, require_positive
from .clock import Instant, as_time
from .constraints import Parameter, unwrap
from .system import Time
from .tracing import Traced


class AbstractStimulus(eqx.Module):
    """An input that the engines can follow exactly, edges included. Stimuli add with `+`.

    A step is read in two parts, so that no stage of a solver sees the next step's input: `hold`
    gives what is constant over the step, and `value` the input at a time within it.
    """

    @abc.abstractmethod
    def __call__(self, t: Real[ArrayLike, ""]) -> PyTree:
        """The input at time t, to the precision of t."""

    def on_grid(self, dt: float, origin: Instant, steps: int) -> Any:
        """Whatever `hold` and `edges` need for one run, worked out before anything is traced."""
        return None

    def hold(self, grid: Any, dt: float, origin: Instant, step: Int[Array, ""]) -> Any:
        """The mean input over one step, counted from the run's origin."""
        return None

    def edges(self, grid: Any, dt: float, origin: Instant) -> Float[Array, " edges"]:
        """Where the input jumps, in seconds from the run's origin."""
        return jnp.zeros(0)

    def between_edges(self, edges: Float[Array, " edges"], elapsed: Time) -> Any:
        """What `hold` gives, for an instant and not a step. It takes this stimulus's `edges`."""
        return None

    def value(self, held: Any, t: Time) -> PyTree:
        return held

    def __add__(self, other: Any) -> "AbstractStimulus":
        return Combined((self, other), summed=True)

    def __radd__(self, other: Any) -> "AbstractStimulus":
        return self + other


def _floats(name: str, value: Any) -> Any:
    if isinstance(value, list | tuple):
        value = array_module(value).asarray(value)
    require_finite(name, unwrap(value))
    return value if isinstance(value, eqx.Module) or eqx.is_inexact_array(value) else as_time(value)


class Constant(AbstractStimulus):
    level: Parameter

    def __init__(self, level: Any) -> None:
        self.level = _floats("drive", level)

    def __call__(self, t: Real[ArrayLike, ""]) -> Float[Array, "..."]:
        return jnp.asarray(unwrap(self.level))

    def value(self, held: None, t: Time) -> Float[Array, "..."]:
        return self(t)


class Smooth(AbstractStimulus):
    """A function of time, evaluated at every stage of the solver. It should not jump."""

    function: Traced

    def __init__(self, function: Callable[[Any], PyTree]) -> None:
        with jax.default_matmul_precision("highest"):
            self.function = Traced(function, np.zeros(()))

    def __call__(self, t: Real[ArrayLike, ""]) -> PyTree:
        return self.function(jnp.asarray(t, float))

    def value(self, held: None, t: Time) -> PyTree:
        return self(t)


class Pulse(AbstractStimulus):
    """`amplitude` over [start, stop) seconds, and zero elsewhere. The three broadcast together.

    A step with an edge inside it gets its mean input, so the pulse's area is always exact.
    """

    start: Float[ArrayLike, "..."]
    stop: Float[ArrayLike, "..."]
    amplitude: Parameter

    def __init__(self, start: Any, stop: Any, amplitude: Any = 1.0) -> None:
        self.start, self.stop = as_time(start), as_time(stop)
        self.amplitude = _floats("Pulse.amplitude", amplitude)
        shapes = [np.shape(part) for part in (self.start, self.stop, unwrap(self.amplitude))]
        try:
            np.broadcast_shapes(*shapes)
        except ValueError:
            raise ValueError(
                f"Pulse's start, stop and amplitude have shapes {shapes}, which do not broadcast."
            ) from None
        require("Pulse.start", self.start, lambda start: ~np.isnan(start), "a time")
        if is_concrete(self.start):
            require("Pulse.stop", self.stop, lambda stop: stop >= self.start, "start or later")

    def __call__(self, t: Real[ArrayLike, ""]) -> Float[Array, "..."]:
        return unwrap(self.amplitude) * (jnp.less_equal(self.start, t) & jnp.less(t, self.stop))

    def on_grid(self, dt: float, origin: Instant, steps: int) -> tuple[Instant, Instant]:
        return Instant.at(self.start, dt), Instant.at(self.stop, dt)

    def hold(
        self, grid: tuple[Instant, Instant], dt: float, origin: Instant, step: Int[Array, ""]
    ) -> Float[Array, "..."]:
        def part_before(edge: Instant) -> Array:
            whole, fraction = edge.since(origin)
            part = (whole - step) + fraction
            # Half open, so that the gradient of an edge on the grid is counted in exactly one step.
            return jnp.where(part < 0, 0, jnp.where(part < 1, part, 1))

        return part_before(grid[1]) - part_before(grid[0])

    def edges(
        self, grid: tuple[Instant, Instant], dt: float, origin: Instant
    ) -> Float[Array, " edges"]:
        times = (jnp.add(*edge.since(origin)) * dt for edge in grid)
        return jnp.stack(jnp.broadcast_arrays(*times)).ravel()

    def between_edges(self, edges: Float[Array, " edges"], elapsed: Time) -> Float[Array, "..."]:
        start, stop = edges.reshape(
            2, *jnp.broadcast_shapes(*map(np.shape, (self.start, self.stop)))
        )
        return ((start <= elapsed) & (elapsed < stop)).astype(elapsed.dtype)

    def value(self, held: Float[Array, "..."], t: Time) -> Float[Array, "..."]:
        return unwrap(self.amplitude) * held


class Samples(AbstractStimulus):
    """Row k of `values` over [start + k dt, start + (k + 1) dt) seconds.

    The spacing need not be the solver's step: each step gets its mean input. A run must stay
    within the samples. Outside them a step's input is NaN, so a traced run that strays is flagged.
    """

    values: Parameter
    start: Float[ArrayLike, ""]
    dt: float = eqx.field(static=True)

    def __init__(self, values: Any, dt: float, start: Any = 0.0) -> None:
        require_positive("Samples.dt", dt)
        require_finite("Samples.start", start)
        self.values, self.dt = _floats("Samples.values", values), float(dt)
        self.start = as_time(start)
        if not np.ndim(unwrap(self.values)) or not len(unwrap(self.values)):
            raise ValueError("Samples.values must have one row per sample, but has no rows.")

    def __call__(self, t: Real[ArrayLike, ""]) -> Float[Array, "..."]:
        origin = Instant.at(jnp.subtract(t, self.start), self.dt)
        return self._row(origin.since(Instant.at(0.0, self.dt))[0])

    def _row(self, index: Array) -> Array:
        return jnp.take(jnp.asarray(unwrap(self.values)), index, axis=0, mode="clip")

    def on_grid(self, dt: float, origin: Instant, steps: int) -> Instant:
        if is_concrete((origin, self.start)):
            begin, first = origin.seconds(dt), float(np.asarray(self.start))
            end, last = begin + steps * dt, first + len(unwrap(self.values)) * self.dt
            if begin < first - dt / 4 or end > last + dt / 4:
                raise ValueError(
                    f"Samples cover {first:g} to {last:g} s, but the run goes from {begin:g} to "
                    f"{end:g} s. Add rows, shorten the run or set Samples(start=...)."
                )
        return Instant.at(self.start, dt)

    def hold(
        self, grid: Instant, dt: float, origin: Instant, step: Int[Array, ""]
    ) -> Float[Array, "..."]:
        # In ticks of which a row has `row` and a step `width`, the arithmetic is exact.
        ratio = Fraction(self.dt / dt).limit_denominator(int((2**30 * dt / self.dt) ** 0.5) + 1)
        row, width = ratio.numerator, ratio.denominator
        whole, fraction = origin.since(grid)
        cycles, steps = jnp.divmod(whole + step - (fraction < 0), row)
        rows, tick = jnp.divmod(steps * width, row)
        first, begin = cycles * width + rows, tick + fraction % 1 * width
        reach = np.arange((2 * (row + width) - 2) // row, dtype=np.int32)
        share = jnp.clip(begin + width - reach * row, 0, row) - jnp.clip(
            begin - reach * row, 0, row
        )
        outside = (first + reach < 0) | (first + reach >= len(unwrap(self.values)))
        strayed = jnp.sum(share * outside) > width / 4
        share = jnp.where(strayed, jnp.nan, share / width)
        return jnp.sum(jnp.moveaxis(self._row(first + reach), 0, -1) * share, axis=-1)

    def edges(self, grid: Instant, dt: float, origin: Instant) -> Float[Array, " edges"]:
        rows = np.arange(len(unwrap(self.values)) + 1)
        return jnp.add(*grid.since(origin)) * dt + rows * self.dt

    def between_edges(self, edges: Float[Array, " edges"], elapsed: Time) -> Float[Array, "..."]:
        strayed = (elapsed < edges[0] - self.dt / 4) | (elapsed > edges[-1] + self.dt / 4)
        row = self._row(jnp.searchsorted(edges, elapsed, side="right") - 1)
        return row + jnp.where(strayed, jnp.nan, 0)


class Combined(AbstractStimulus):
    """A pytree of stimuli, whose values are added up or kept in the same structure."""

    parts: tuple[AbstractStimulus, ...]
    structure: Any = eqx.field(static=True)

    def __init__(self, tree: PyTree, *, summed: bool) -> None:
        parts, structure = jax.tree.flatten(tree, is_leaf=_is_single)
        self.parts = tuple(map(as_stimulus, parts))
        self.structure = None if summed else structure

    def _join(self, values: list[PyTree]) -> PyTree:
        return sum(values) if self.structure is None else self.structure.unflatten(values)

    def __call__(self, t: Real[ArrayLike, ""]) -> PyTree:
        return self._join([part(t) for part in self.parts])

    def on_grid(self, dt: float, origin: Instant, steps: int) -> list[Any]:
        return [part.on_grid(dt, origin, steps) for part in self.parts]

    def hold(self, grid: list[Any], dt: float, origin: Instant, step: Int[Array, ""]) -> list[Any]:
        return [part.hold(own, dt, origin, step) for part, own in zip(self.parts, grid)]

    def edges(self, grid: list[Any], dt: float, origin: Instant) -> PyTree:
        return [part.edges(own, dt, origin) for part, own in zip(self.parts, grid)]

    def between_edges(self, edges: PyTree, elapsed: Time) -> list[Any]:
        return [part.between_edges(own, elapsed) for part, own in zip(self.parts, edges)]

    def value(self, held: list[Any], t: Time) -> PyTree:
        return self._join([part.value(own, t) for part, own in zip(self.parts, held)])

    def __add__(self, other: Any) -> AbstractStimulus:
        return Combined(
            (*self.parts, other) if self.structure is None else (self, other), summed=True
        )


def _is_single(drive: Any) -> bool:
    if isinstance(drive, list):
        return not any(map(callable, drive))  # a list of numbers is one vector
    return not isinstance(drive, dict | tuple)


def as_stimulus(drive: Any) -> AbstractStimulus:
    """Any drive as one stimulus."""
    if isinstance(drive, AbstractStimulus):
        return drive
    if not _is_single(drive):
        return Combined(drive, summed=False)
    return Smooth(drive) if callable(drive) else Constant(0.0 if drive is None else drive)
