"""FORCE on signals in a table, with the time scale and the sizes taken from the table."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from ..core.checks import require_positive, unknown
from ..core.stimuli import Samples
from ..integrate.simulate import simulate
from ..models.networks.rate import RateNetwork
from ..models.wrappers import Rescaled
from .force import force

MAX_PATTERN_STEPS, FREE_LOOPS = 1_000_000, 10
STEPS_IN_TAU, _TAUS_IN_PERIOD = 10, 25

Course = tuple[Float[np.ndarray, " rows"], Float[np.ndarray, "rows signals"]]
"""A trial's times, from zero, and its values."""


class Pattern(NamedTuple):
    """Trials end to end, with a row for each step."""

    target: Float[np.ndarray, "steps outputs"]
    """At each step's end, and NaN where it is not known."""
    drive: Float[np.ndarray, "steps inputs"]
    lengths: Int[np.ndarray, " trials"]
    places: Float[np.ndarray, " rows"]
    """Where each of the table's rows lies among the steps."""
    outputs: tuple[str, ...]
    inputs: tuple[str, ...]
    dt: float
    loop: bool
    """Whether it runs on into its own beginning. If not, each trial starts afresh."""

    @classmethod
    def of(
        cls, table: Any, inputs: Sequence[str] = (), tau: float | None = None, loop: bool = False
    ) -> Self:
        """From `trial`, `time` and the signals. A trial starts one step before its first row."""
        names = [name for name in table if name not in ("trial", "time")]
        if strange := [name for name in inputs if name not in names]:
            raise unknown("input column", strange[0], names)
        outputs, inputs = [x for x in names if x not in inputs], list(dict.fromkeys(inputs))
        time, trials = np.asarray(table["time"], float), _trials(table, loop)
        values = np.stack([np.asarray(table[x], float) for x in (*outputs, *inputs)], 1)
        _require_signals(values, outputs, inputs)
        courses = [(time[rows] - time[rows[0]], values[rows]) for rows in trials]
        courses = [_closed(*courses[0])] if loop else courses
        require_positive("tau", tau := _time_scale(courses) if tau is None else tau)
        dt, spans = tau / STEPS_IN_TAU, np.array([times[-1] for times, _ in courses])
        if spans.sum() / dt > MAX_PATTERN_STEPS:
            raise ValueError(
                f"At tau={tau:.3g} s the table takes {spans.sum() / dt:,.0f} steps, and the most "
                f"is {MAX_PATTERN_STEPS:,}. Shorten it, or give a longer tau."
            )
        lengths, places = np.ceil(spans / dt - 1e-6).astype(int) + (not loop), np.empty(len(time))
        dt = float(spans[0] / lengths[0]) if loop else dt
        for rows, begin in zip(trials, np.cumsum(lengths) - lengths):
            places[rows] = begin + (time[rows] - time[rows[0]]) / dt
        steps = np.vstack([_resampled(*course, dt, n) for course, n in zip(courses, lengths)])
        target, drive = np.split(steps, [len(outputs)], 1)
        return cls(target, drive, lengths, places, tuple(outputs), tuple(inputs), dt, loop)

    @property
    def scale(self) -> Float[np.ndarray, " outputs"]:
        """Each output's SD, which is exactly zero for a constant."""
        varies = np.nanmax(self.target, 0) > np.nanmin(self.target, 0)
        return np.nanstd(self.target, 0) * varies

    def standard(self, values: Any) -> Any:
        return (values - np.nanmean(self.target, 0)) / np.where(self.scale, self.scale, np.inf)


def _trials(table: Any, loop: bool) -> list[np.ndarray]:
    """Each trial's rows, in order of time."""
    names, trial = np.unique(np.asarray(table["trial"]), return_inverse=True)
    trials = np.split(np.lexsort((table["time"], trial)), np.bincount(trial).cumsum()[:-1])
    if short := [name for name, rows in zip(names.tolist(), trials) if len(rows) < 4]:
        raise ValueError(f"Each trial needs four rows or more, and trial {short[0]!r} has fewer.")
    if loop and len(trials) > 1:
        raise ValueError(f"A loop is one trial, but the table has {len(trials)}.")
    return trials


def _closed(time: np.ndarray, values: np.ndarray) -> Course:
    """With the first row again at the end, one row's time later, unless it is there already."""
    near = 1e-4 * (np.nanmax(values, 0) - np.nanmin(values, 0))
    if np.all(np.abs(values[-1] - values[0]) <= near):
        return time, values
    return np.append(time, time[-1] + np.median(np.diff(time))), np.vstack([values, values[0]])


def _require_signals(values: np.ndarray, outputs: list[str], inputs: list[str]) -> None:
    for name, column in zip((*outputs, *inputs), values.T):
        if np.isnan(column).all() or (name in inputs and np.isnan(column).any()):
            raise ValueError(f"The column {name} has blanks, in an input or throughout.")
    if not any(np.nanmax(x) > np.nanmin(x) for x in values.T[: len(outputs)]):
        raise ValueError("The table needs an output that varies.")


def _resampled(time: np.ndarray, values: np.ndarray, dt: float, steps: int) -> np.ndarray:
    """A step is NaN if its nearest row is blank, and it is not the nearest step to another row."""
    grid, columns = dt * np.arange(steps), []
    for x in values.T:
        near = np.interp(grid, time, known := ~np.isnan(x)) >= 0.5
        near[np.minimum(np.rint(time[known] / dt).astype(int), steps - 1)] = True
        columns.append(np.where(near, _filled(grid, time, x), np.nan))
    return np.stack(columns, 1)


def _filled(grid: np.ndarray, time: np.ndarray, x: np.ndarray) -> np.ndarray:
    known = ~np.isnan(x)
    return np.interp(grid, time[known], x[known]) if known.any() else np.full(len(grid), np.nan)


def _time_scale(courses: list[Course]) -> float:
    """The tau at which the frequency that bounds 80% of the signals' power is an easy one."""
    gaps = np.concatenate([np.diff(time) for time, _ in courses])
    spacing = max(np.median(gaps), gaps.mean() / 10)
    even = np.vstack([_resampled(t, x, spacing, round(t[-1] / spacing) + 1) for t, x in courses])
    steps = np.arange(len(even))
    even = np.stack([_filled(steps, steps, x) for x in even.T], 1)
    standard = (even - even.mean(0)) / np.where(np.ptp(even, 0), even.std(0), np.inf)
    # Mirrored, the signals have no jump from their end to their start.
    power = (np.abs(np.fft.rfft(np.vstack([standard, standard[::-1]]), axis=0)) ** 2).sum(1)
    # White noise would make any signal look fast, so its level is taken off.
    power = np.maximum(power - 10 * np.median(power), 0).cumsum()
    period = 2 * len(even) * spacing / max(np.searchsorted(power, 0.8 * power[-1]), 2)
    return float(f"{period / _TAUS_IN_PERIOD:.2g}")


def force_pattern(
    pattern: Pattern, *, units: int, gain: Any, repeats: int, key: PRNGKeyArray
) -> Rescaled:
    """A network that makes the pattern from its starting state, in the table's units."""
    target, dt, known = pattern.standard(pattern.target), pattern.dt, ~np.isnan(pattern.target)
    net = RateNetwork.random(
        units,
        gain=gain,
        outputs=len(pattern.outputs),
        inputs=len(pattern.inputs),
        feedback=1.5 / np.count_nonzero(pattern.scale) ** 0.5,
        tau=STEPS_IN_TAU * dt,
        key=key,
    )
    if pattern.inputs:
        size = np.abs(pattern.drive).max(0)[:, None]
        net = eqx.tree_at(lambda n: n.inputs, net, 2 / np.where(size, size, 1) * net.inputs)
    result = force(
        net,
        target,
        _drive(pattern.drive, dt),
        dt=dt,
        mask=None if known.all() else known,
        trials=None if pattern.loop else pattern.lengths,
        repeats=repeats,
        save_every=len(target),
    )
    start = result.state.y if pattern.loop else net.initial_state()
    net = eqx.tree_at(lambda n: n.start.tree, result.model, start)
    units_of_table = jnp.asarray(np.nanmean(pattern.target, 0)), jnp.asarray(pattern.scale)
    return Rescaled(net, *units_of_table, pattern.outputs, pattern.inputs)


def performed(model: Rescaled, pattern: Pattern) -> Float[Array, "steps outputs"]:
    """The free run of each trial from the model's starting state, or the last of some loops."""
    lengths, dt, passes = pattern.lengths, pattern.dt, FREE_LOOPS if pattern.loop else 1
    places = (np.cumsum(lengths) - lengths)[:, None] + np.tile(np.arange(lengths.max()), passes)

    def trial(drive: Any) -> Array:
        return simulate(model, _drive(drive, dt), duration=len(drive) * dt, dt=dt).ys

    outputs = jax.vmap(trial)(pattern.drive.take(places, 0, mode="clip"))[:, -lengths.max() :]
    return outputs[np.arange(lengths.max()) < lengths[:, None]]


def _drive(rows: Any, dt: float) -> Samples | None:
    return Samples(rows, dt) if rows.shape[1] else None
