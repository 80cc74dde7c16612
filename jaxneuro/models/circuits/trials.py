"""Trials: pulses of current, and the time courses that were recorded during them."""

import dataclasses
import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Float, Int, Shaped

from ...core.checks import require, require_finite, require_positive
from ...core.printing import fields, readable

MAX_VALUES = 2**28
"""The most that the steps of all trials, times the cells, may come to."""


class TrialBatch(NamedTuple):
    """Trials of similar length, on one grid of steps."""

    currents: Float[np.ndarray, "trials steps stimulated"]
    """The mean over each step."""
    rows: Int[np.ndarray, " samples"]
    trial: Int[np.ndarray, " samples"]
    step: Int[np.ndarray, " samples"]
    fraction: Float[np.ndarray, " samples"]
    """Of the way from the start of its step to the end."""


class Pulses(NamedTuple):
    trial: Int[np.ndarray, " pulses"]
    cell: Int[np.ndarray, " pulses"]
    """Its place among the stimulated cells."""
    start: Float[np.ndarray, " pulses"]
    stop: Float[np.ndarray, " pulses"]
    amplitude: Float[np.ndarray, " pulses"]


@dataclasses.dataclass(frozen=True)
class Trials:
    """The rows of a recordings table, with the stimuli of their trials.

    Each trial has a clock of its own, and begins at rest with its first pulse or sample.
    """

    labels: Shaped[np.ndarray, " trials"]
    stimulated: tuple[str, ...]
    pulses: Pulses
    recorded: tuple[str, ...]
    trial: Int[np.ndarray, " rows"]
    time: Float[np.ndarray, " rows"]
    values: Float[np.ndarray, "rows recorded"]
    """NaN where there is a gap."""

    @classmethod
    def of(cls, stimuli: Mapping[str, Any] | Any, recordings: Mapping[str, Any] | Any) -> Self:
        """From two DataFrames, or dicts of columns, in the form of the tables."""
        label, cell, *numbers = _columns("stimuli", stimuli, "trial cell start stop amplitude")
        row_label, time = _columns("recordings", recordings, "trial time")
        recorded = [name for name in recordings if name not in ("trial", "time")]
        values = np.array([recordings[name] for name in recorded], float).reshape(-1, len(time)).T
        start, stop, amplitude = np.array(numbers, float)
        for name, x in {"time": time, "start": start, "stop": stop, "amplitude": amplitude}.items():
            require_finite(name, x)
        require("stop", stop, lambda x: x >= start, "start or later")
        require("The recordings", values, lambda x: ~np.isinf(x), "finite or NaN")
        labels, trial = _numbered(row_label.astype(str))
        label = label.astype(str)
        used = np.isin(label, labels)
        _report_unmatched(np.unique(label[~used]), np.setdiff1d(labels, label), used.any())
        stimulated, cell = np.unique(cell[used].astype(str), return_inverse=True)
        where = _numbered(np.append(labels, label[used]))[1][len(labels) :]
        pulses = Pulses(where, cell, start[used], stop[used], amplitude[used])
        names = tuple(stimulated.tolist()), tuple(map(str, recorded))
        return cls(labels, names[0], pulses, names[1], trial, time.astype(float), values)

    def spans(self) -> Float[np.ndarray, "3 trials"]:
        """Each trial's first sample, first pulse (if it has one before its end) and last sample."""
        first, onset, last = np.full((3, len(self.labels)), [[np.inf], [np.inf], [-np.inf]])
        np.minimum.at(first, self.trial, self.time)
        np.minimum.at(onset, self.pulses.trial, self.pulses.start)
        np.maximum.at(last, self.trial, self.time)
        return np.array([first, np.minimum(onset, last), last])

    def on_grid(self, dt: float, cells: int) -> list[TrialBatch]:
        """Batches in which no trial is padded to more than three times its length."""
        require_positive("dt", dt)
        first, onset, last = self.spans()
        origin = onset - dt * np.ceil(np.maximum(onset - first, 0) / dt - 1e-6)
        steps = np.maximum(np.ceil((last - origin) / dt - 1e-6), 1)
        if steps.sum() * cells > MAX_VALUES:
            raise ValueError(
                f"At dt={dt:g} s the trials take {steps.sum():,.0f} steps of {cells:,} cells, and "
                f"the limit for their product is {MAX_VALUES:,}. Check that times are in seconds, "
                "and that the stimuli and the recordings share a clock; or give a longer dt."
            )
        group = np.floor(np.log(steps.max() / np.maximum(steps, min(64, steps.max()))) / np.log(3))
        return [
            self._batch(np.flatnonzero(group == g), int(steps[group == g].max()), origin, dt)
            for g in np.unique(group)
        ]

    def _batch(self, trials: np.ndarray, steps: int, origin: np.ndarray, dt: float) -> TrialBatch:
        def place(time: np.ndarray, trial: np.ndarray, last: int) -> tuple[np.ndarray, np.ndarray]:
            ticks = np.clip((time - origin[trial]) / dt, 0, steps)
            step = np.minimum(ticks.astype(np.int32), last)
            return step, ticks - step

        pulses = Pulses(*(x[np.isin(self.pulses.trial, trials)] for x in self.pulses))
        changes = np.zeros((len(trials), steps + 2, len(self.stimulated)))
        member = np.searchsorted(trials, pulses.trial)
        for edge, jump in ((pulses.start, pulses.amplitude), (pulses.stop, -pulses.amplitude)):
            step, fraction = place(edge, pulses.trial, steps)
            np.add.at(changes, (member, step, pulses.cell), jump * (1 - fraction))
            np.add.at(changes, (member, step + 1, pulses.cell), jump * fraction)
        rows = np.flatnonzero(np.isin(self.trial, trials))
        where = place(self.time[rows], self.trial[rows], steps - 1)
        member = np.searchsorted(trials, self.trial[rows])
        return TrialBatch(changes.cumsum(1)[:, :steps], rows, member, *where)

    __repr__ = readable

    def _shown(self) -> dict[str, Any]:
        return fields(self, but=("trial",)) | {"pulses": len(self.pulses.trial)}


def _numbered(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct labels in the order of their first use, and each label's number among them."""
    _, first, number = np.unique(labels, return_index=True, return_inverse=True)
    return labels[np.sort(first)], np.argsort(np.argsort(first))[number]


def _columns(table: str, given: Any, names: str) -> list[np.ndarray]:
    if missing := [name for name in names.split() if name not in given]:
        raise ValueError(f"The {table} have no column {missing[0]!r}.")
    columns = np.broadcast_arrays(*(np.atleast_1d(given[name]) for name in names.split()))
    if not len(columns[0]):
        raise ValueError(f"The {table} have no rows.")
    return list(columns)


def _report_unmatched(unrecorded: np.ndarray, unstimulated: np.ndarray, any_match: Any) -> None:
    def some(labels: np.ndarray) -> str:
        return ", ".join(map(repr, labels[:4].tolist())) + (", ..." if len(labels) > 4 else "")

    if (len(unrecorded) and len(unstimulated)) or not any_match:
        raise ValueError(
            f"The trials {some(unrecorded)} have stimuli but no recordings, and "
            f"{some(unstimulated)} recordings but no stimuli. Spell each trial alike in both "
            "tables, and give a control trial a pulse of amplitude 0."
        )
    if len(unrecorded):
        warnings.warn(f"Trials without recordings are left out: {some(unrecorded)}.", stacklevel=3)
    if len(unstimulated):
        warnings.warn(f"Trials without stimuli are controls: {some(unstimulated)}.", stacklevel=3)
