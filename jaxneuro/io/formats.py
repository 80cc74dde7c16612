"""The responses, pairs, stimuli, recordings and target tables."""

import dataclasses
import os
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..core.checks import brief, unknown
from ..models.circuits.responses import Responses
from .columns import Column
from .rows import FAULT
from .tables import Table, read_table

_PAIR = ["stimulated", "recorded"]


def read_responses(path: str | os.PathLike, cells: Sequence[str] | None = None) -> Responses:
    """Read `stimulated, recorded, response` and maybe `trials`. A blank response is skipped."""
    table = read_table(path, [*_PAIR, "response"], ["trials"], labels=_PAIR)
    response, trials = table.numbers("response", np.nan), table.numbers("trials", 1.0)
    known = ~np.isnan(response)
    table.check(known & (trials <= 0), "trials", "must be above zero")
    columns = table.names("stimulated", cells), table.names("recorded", cells), response, trials
    return Responses(*(column[known] for column in columns))


def read_pairs(path: str | os.PathLike, cells: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Read `stimulated, recorded`."""
    table = read_table(path, _PAIR, labels=_PAIR)
    return table.names("stimulated", cells), table.names("recorded", cells)


def read_stimuli(path: str | os.PathLike, cells: Sequence[str]) -> pd.DataFrame:
    """Read `trial, cell, start, stop, amplitude`, with times in seconds."""
    labels, numbers = ["trial", "cell"], ["start", "stop", "amplitude"]
    table = read_table(path, labels + numbers, labels=labels)
    stimuli = pd.DataFrame(
        {"trial": table.names("trial"), "cell": table.names("cell", cells)}
        | {name: table.numbers(name) for name in numbers}
    )
    table.check(stimuli["stop"] < stimuli["start"], "stop", "is before the start")
    return stimuli


def read_recordings(path: str | os.PathLike, cells: Sequence[str]) -> pd.DataFrame:
    """Read `trial, time` and a column for each recorded cell, named as in `cells`.

    Rows keep the file's order, and a blank becomes NaN.
    """
    table = read_table(path, ["trial", "time"], labels=["trial"])
    recorded = _cell_columns(table, cells)
    table = dataclasses.replace(table, columns=table.columns | recorded)
    when = _when(table)
    values = {cell: table.numbers(cell, np.nan) for cell in recorded}
    if all(np.isnan(column).all() for column in values.values()):
        raise ValueError(
            f"{table.source} has no values. After trial and time, it needs a column of numbers "
            "for each recorded cell."
        )
    return pd.DataFrame(when | values)


def read_times(path: str | os.PathLike) -> pd.DataFrame:
    """Read `trial, time`."""
    return pd.DataFrame(_when(read_table(path, ["trial", "time"], labels=["trial"])))


def read_target(path: str | os.PathLike) -> pd.DataFrame:
    """Read `time`, maybe `trial`, and a column for each signal. A blank becomes NaN."""
    table = read_table(path, ["time"], ["trial"], labels=["trial"])
    signals = _cell_columns(table, [title for _, title, _ in table.others], "signal")
    if not signals:
        raise ValueError(f"{table.source} needs a column for each signal, beside time.")
    if not table.columns["trial"].filled().any():
        signals["trial"] = Column.of(np.full(len(table.rows), "1", object))
    table = dataclasses.replace(table, columns=table.columns | signals)
    return pd.DataFrame(
        _when(table) | {x: table.numbers(x, np.nan) for x in signals if x != "trial"}
    )


def _when(table: Table) -> dict[str, np.ndarray]:
    when = {"trial": table.names("trial"), "time": table.numbers("time")}
    table.check(pd.DataFrame(when).duplicated(), "time", "repeats an earlier row of its trial")
    return when


def _cell_columns(table: Table, cells: Sequence[str], kind: str = "cell") -> dict[str, Column]:
    spellings: dict[str, list[str]] = {}
    for cell in cells:
        spellings.setdefault(cell.casefold(), []).append(cell)
    columns = {}
    for place, title, column in table.others:
        where = f"{table.source}, column {place + 1} of the header"
        if re.fullmatch(r"(Unnamed: [\d.]+)?", title):  # pandas' name for a column without one
            if column.filled().any() and not _is_index(place, title, column):
                row = table.rows[column.filled().argmax()]
                raise ValueError(f"{where} has no name, but row {row} has a value there.")
            continue
        if title.startswith(FAULT):
            raise ValueError(f"{where} {title[1:]}.")
        alike = spellings.get(title.casefold(), [])
        if not alike:
            raise ValueError(f"{where}: {unknown('cell', title, cells)}")
        if len(alike) > 1 and title not in alike:
            raise ValueError(f"{where}: {title!r} could be {' or '.join(map(repr, alike))}.")
        if (cell := title if title in alike else alike[0]) in columns:
            raise ValueError(f"{where} is a second column for the {kind} {brief(cell)!r}.")
        columns[cell] = column
    return columns


def _is_index(place: int, title: str, column: Column) -> bool:
    """Whether an unnamed column is the row numbers that pandas and R write first."""
    first = place == 0 or title.startswith("Unnamed: 0")
    return first and bool(np.strings.isdigit(column.words)[column.codes].all())
