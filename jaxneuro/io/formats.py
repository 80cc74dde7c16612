"""The wiring, responses, pairs, stimuli and recordings tables."""

import dataclasses
import os
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from jaxtyping import Bool

from ..core.checks import unknown
from ..models.responses import Responses
from ..models.wiring import Wiring
from .columns import Column
from .rows import FAULT
from .tables import Table, read_table

_PAIR = ["stimulated", "recorded"]
_TYPES = {"chemical": False, "electrical": True}
_SIGNS = {"+": 1, "-": -1, "": 0, "+1": 1, "1": 1, "-1": -1, "0": 0, "\N{MINUS SIGN}": -1}
_SIGNS |= {"1.0": 1, "-1.0": -1, "0.0": 0}  # as pandas writes a column with blanks
_TRUTHS = dict.fromkeys(["true", "yes", "1", "1.0"], True) | dict.fromkeys(
    ["false", "no", "0", "0.0", ""], False
)


def read_wiring(path: str | os.PathLike) -> Wiring:
    """Read `pre, post, type, weight`, and optionally `sign`, `fixed` and `tie`."""
    required, optional = ["pre", "post", "type", "weight"], ["sign", "fixed", "tie"]
    table = read_table(path, required, optional, labels=["pre", "post", "sign", "fixed", "tie"])
    ends = table.distinct_names("pre"), table.distinct_names("post")
    cells = np.array(sorted({*ends[0].words, *ends[1].words} - {""}), object)
    pre, post = (pd.Index(cells).get_indexer(words)[codes] for words, codes in ends)
    gap, weight = table.choices("type", _TYPES), table.numbers("weight")
    sign, fixed = table.choices("sign", _SIGNS), table.choices("fixed", _TRUTHS)
    labels, tie = table.distinct("tie")
    table.check(gap & (weight < 0), "weight", "is negative, which a gap junction cannot be")
    table.check(gap & (sign < 0), "sign", "is not possible for a gap junction")
    table.check((sign > 0) & (weight < 0), "weight", "is negative, but the sign is +")
    repeated = pd.Index(2 * (pre * len(cells) + post) + gap).duplicated()
    table.check(repeated, "post", "repeats an earlier row's pre, post and type. Merge the rows")
    backward = gap & (pre > post)
    pre[backward], post[backward] = post[backward], pre[backward]
    mirrored = _repeats(gap, pre, post)
    table.check(
        mirrored & ~_repeats(gap, pre, post, weight, fixed, tie),
        "post",
        "has a gap junction that an earlier row, in the other direction, describes differently",
    )
    mixed = np.isin(tie, tie[gap]) & np.isin(tie, tie[~gap]) & (labels != "")[tie]
    table.check(mixed, "tie", "joins chemical synapses to gap junctions")
    weight[sign < 0], sign[gap] = -np.abs(weight[sign < 0]), 1
    kept = ~mirrored & ~(gap & (pre == post))  # no current flows from a cell to itself
    return Wiring(
        tuple(cells),
        cells[pre[kept]],
        cells[post[kept]],
        gap[kept],
        weight[kept],
        sign[kept],
        fixed[kept],
        labels[tie[kept]],
    )


def _repeats(among: np.ndarray, *columns: np.ndarray) -> Bool[np.ndarray, " rows"]:
    """Which of some rows have the values of an earlier one of them."""
    repeats = np.zeros_like(among)
    repeats[among] = pd.DataFrame(dict(enumerate(x[among] for x in columns))).duplicated()
    return repeats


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
    when = {"trial": table.names("trial"), "time": table.numbers("time")}
    table.check(pd.DataFrame(when).duplicated(), "time", "repeats an earlier row of its trial")
    values = {cell: table.numbers(cell, np.nan) for cell in recorded}
    if all(np.isnan(column).all() for column in values.values()):
        raise ValueError(
            f"{table.source} has no values. After trial and time, it needs a column of numbers "
            "for each recorded cell."
        )
    return pd.DataFrame(when | values)


def _cell_columns(table: Table, cells: Sequence[str]) -> dict[str, Column]:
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
            raise ValueError(f"{where}: {title!r} is a second column for the cell {cell!r}.")
        columns[cell] = column
    return columns


def _is_index(place: int, title: str, column: Column) -> bool:
    """Whether an unnamed column is the row numbers that pandas and R write first."""
    first = place == 0 or title.startswith("Unnamed: 0")
    return first and bool(np.strings.isdigit(column.words)[column.codes].all())
