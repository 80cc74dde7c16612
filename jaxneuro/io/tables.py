"""Tables as people save them, with errors that name the file, the row and the cause."""

import contextlib
import dataclasses
import itertools
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from ..core.checks import brief, unknown
from ..core.files import replacing
from . import decimals, delimited, workbooks
from .columns import Column, gather
from .rows import FAULT, Rows, name_and_unit, places, require_size

_SPOILED_NAMES = {
    r"^$": "is blank, but must be a name",
    r"[\x00-\x1f]": "has a control character, which no name may",
    r"[\u200b\u2060\ufeff]": "has an invisible character. Retype it",
    r"^#(N/A|NAME\?|(REF|VALUE|DIV/0|NUM|NULL|SPILL)!)$": "is a spreadsheet's error, not a name",
    r"^\d\.\d+E\+\d\d$": "was made a number by a spreadsheet. Format it as text and retype it",
}


@dataclasses.dataclass(frozen=True)
class Table:
    source: str
    columns: dict[str, Column]
    """By the names that were asked for. An optional column that the file lacks is blank."""
    others: list[tuple[int, str, Column]]
    """The place, title and content of each of the remaining columns."""
    rows: Int[np.ndarray, " rows"]
    """The rows' numbers in the file."""
    doubtful_marks: str
    escaped: bool
    """Whether an apostrophe before a formula only marks it as text."""
    units: dict[str, float]
    """What to divide a named column by, to have it in seconds."""

    def check(self, bad: Any, column: str, problem: str) -> None:
        """Raise for the first bad row."""
        if np.any(bad):
            row, (words, codes) = np.argmax(bad), self.columns[column]
            word = str(words[codes[row]])
            cause = word[1:] if word.startswith(FAULT) else f"{brief(word)!r} {problem}"
            raise ValueError(f"{self.source}, row {self.rows[row]}: {brief(column)} {cause}.")

    def distinct(self, column: str) -> Column:
        """The column as text, with each word once. Blank rows may have left it a blank."""
        words, codes = self.columns[column]
        self.check(np.strings.startswith(words, FAULT)[codes], column, "has no value")
        text = [*map(delimited.unescape, words.tolist())] if self.escaped else words
        merged, words = pd.factorize(np.array(text, object))
        return Column(np.asarray(words), merged.astype(codes.dtype)[codes])

    def text(self, column: str) -> np.ndarray:
        words, codes = self.distinct(column)
        return words[codes]

    def distinct_names(self, column: str, known: Sequence[str] | None = None) -> Column:
        words, codes = names = self.distinct(column)
        for pattern, problem in _SPOILED_NAMES.items():
            spoiled = np.array([*map(re.compile(pattern).search, words)], bool)
            self.check(spoiled[codes], column, problem)
        if known is not None and (strange := ~pd.Index(words).isin(list(known))[codes]).any():
            row = strange.argmax()
            problem = unknown("cell", words[codes[row]], known)
            raise ValueError(f"{self.source}, row {self.rows[row]}, column {column}: {problem}")
        return names

    def names(self, column: str, known: Sequence[str] | None = None) -> np.ndarray:
        words, codes = self.distinct_names(column, known)
        return words[codes]

    def choices(self, column: str, meanings: Mapping[str, Any]) -> np.ndarray:
        words, codes = self.distinct(column)
        choice = pd.Index(list(meanings)).get_indexer([word.casefold() for word in words])
        allowed = ", ".join(word or "blank" for word in meanings)
        self.check((choice < 0)[codes], column, f"must be one of: {allowed}")
        return np.array(list(meanings.values()))[choice][codes]

    def numbers(self, column: str, blank: float | None = None) -> Float[np.ndarray, " rows"]:
        """Finite numbers. `blank` is what an empty field stands for, if one is allowed."""
        words, codes = self.columns[column].words.tolist(), self.columns[column].codes
        self.check(
            decimals.ambiguous(words, self.doubtful_marks)[codes],
            column,
            "is ambiguous, as its mark may stand for thousands. Write it with no thousands "
            "separator or, if it is a decimal, with one more zero at the end",
        )
        values = np.fromiter(map(decimals.number, words), float, len(words))
        with np.errstate(over="ignore"):  # which is refused below
            values /= self.units.get(column, 1.0)
        if blank is not None:
            values[np.isnan(values)] = blank
        bad = ~np.isfinite(values) if blank is None else np.isinf(values)
        self.check(bad[codes], column, "is not a finite number")
        return values[codes]


def read_table(
    path: str | os.PathLike,
    required: Sequence[str],
    optional: Sequence[str] = (),
    *,
    labels: Sequence[str] = (),
) -> Table:
    """Find the header that has the required columns, and read the rows below it.

    `labels` are the columns of text, where a 1.5 says nothing about the file's decimal mark.
    """
    path = Path(path)
    require_size(path, path.stat().st_size)
    _refuse_other_spreadsheets(path)
    with (
        contextlib.nullcontext(workbooks.read_rows(path, required))
        if path.suffix.lower() in (".xlsx", ".xlsm")
        else delimited.open_rows(path, required)
    ) as rows:
        found = {name: places(rows.header, name) for name in (*required, *optional)}
        if repeated := [name for name in found if len(found[name]) > 1]:
            raise ValueError(f"{rows.source} has more than one column named {repeated[0]}.")
        _refuse_units(rows, [name for name in optional if not found[name]])
        columns, numbers = gather(rows)
    blank = Column(Column.of(np.array([""], object)).words, np.zeros(len(numbers), np.int32))
    named = {name: columns[at[0]] if at else blank for name, at in found.items()}
    others = [(i, rows.header[i], x) for i, x in enumerate(columns) if [i] not in found.values()]
    numeric = [named[name] for name in named if name not in labels] + [x for _, _, x in others]
    marks = decimals.doubtful_marks((column.words for column in numeric), rows.delimiter)
    units = {name: name_and_unit(rows.header[at[0]])[1] for name, at in found.items() if at}
    return Table(rows.source, named, others, numbers, marks, bool(rows.delimiter), units)


def write_table(path: str | os.PathLike, columns: Mapping[str, Any]) -> None:
    """Write xlsx or TSV if the name ends so, and else CSV. No text in it can run as a formula."""
    path, frame = Path(path), pd.DataFrame(columns)
    _refuse_other_spreadsheets(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as partial:
        if path.suffix.lower() == ".xlsx":
            workbooks.write(partial, frame, path)
        else:
            delimited.write(partial, frame, "\t" if path.suffix.lower() == ".tsv" else ",")


def _refuse_units(rows: Rows, absent: Sequence[str]) -> None:
    """A column such as "reversal (mV)" is surely meant, and would otherwise be ignored."""
    for name, title in itertools.product(absent, rows.header):
        if re.match(rf"{name} *[(\[]", title.casefold()):
            raise ValueError(
                f"{rows.source} has the column {brief(title)!r}. Check that it is in the unit "
                f"that {name} takes, and name it just {name}."
            )


def _refuse_other_spreadsheets(path: Path) -> None:
    if path.suffix.lower() in (".xls", ".xlsb", ".ods", ".numbers"):
        raise ValueError(f"{path}: the {path.suffix} format is not supported. Use .xlsx or .csv.")
