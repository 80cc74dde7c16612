"""Tables as people save them, with errors that name the file, the line and the cause."""

import csv
import dataclasses
import io
import itertools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..core.checks import unknown
from ..core.files import replacing

MAX_BYTES = 2**30
_DELIMITERS = ",\t;|"
_TITLE_LINES = 50
_FORMULA = r"[=+\-@\t\r]"


@dataclasses.dataclass(frozen=True)
class Table:
    path: Path
    frame: pd.DataFrame
    """Text, indexed by line number. An optional column that the file lacks is blank."""
    delimiter: str

    def check(self, bad: Any, column: str, problem: str) -> None:
        """Raise for the first bad row."""
        if np.any(bad):
            row = self.frame.index[np.argmax(bad)]
            raise ValueError(
                f"{self.path}, line {row}: {column} {self.frame.at[row, column]!r} {problem}."
            )

    def text(self, column: str) -> np.ndarray:
        return self.frame[column].to_numpy(object)

    def names(self, column: str, known: Sequence[str] | None = None) -> np.ndarray:
        self.check(self.text(column) == "", column, "is blank, but must name a cell")
        hidden = self.frame[column].str.contains(r"[\x00-\x1f]")
        self.check(hidden, column, "has a control character, which no cell's name may")
        strangers = self.frame[column][~self.frame[column].isin(known)] if known else ()
        if len(strangers):
            row = self.frame[column].eq(next(iter(strangers))).idxmax()
            problem = unknown("cell", self.frame.at[row, column], known or ())
            raise ValueError(f"{self.path}, line {row}, column {column}: {problem}")
        return self.text(column)

    def choices(self, column: str, meanings: Mapping[str, Any]) -> np.ndarray:
        words = self.frame[column].str.casefold()
        allowed = ", ".join(word or "blank" for word in meanings)
        self.check(~words.isin(list(meanings)), column, f"must be one of: {allowed}")
        return np.array([meanings[word] for word in words])

    def numbers(self, column: str, blank: float | None = None) -> np.ndarray:
        """Finite numbers. `blank` is what an empty field stands for, if one is allowed."""
        words = self.frame[column].str.replace("\N{MINUS SIGN}", "-")
        commas = words.str.contains(",")
        points = words.str.contains(".", regex=False)
        if self.delimiter == ";" and words[points].str.fullmatch(r"[+-]?[1-9]\d{0,2}\.\d{3}").all():
            self.check(
                points, column, "is ambiguous among semicolons: its point may mark thousands"
            )
        if commas.any():
            # A comma is a decimal one only if something in the column shows that it must be.
            grouped = words.str.fullmatch(r"[+-]?[1-9]\d{0,2}(,\d{3})+")
            if grouped[commas].all() or points.any():
                self.check(
                    commas,
                    column,
                    "is ambiguous. Write it with a decimal point and no thousands separator",
                )
            words = words.str.replace(",", ".")
        values = np.array(pd.to_numeric(words, errors="coerce"), float)
        missing = words.str.casefold().isin(["", "na", "n/a", "#n/a", "nan", "null"]).to_numpy()
        self.check(
            ~np.isfinite(values) & ~(missing & (blank is not None)),
            column,
            "is not a finite number",
        )
        return np.where(missing, blank or 0.0, values)


def read_table(
    path: str | os.PathLike, required: Sequence[str], optional: Sequence[str] = ()
) -> Table:
    """Find the header that has the required columns, and read the rows below it."""
    path = Path(path)
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"{path} is larger than the limit for a table, {MAX_BYTES // 2**30} GiB.")
    try:
        lines = io.StringIO(path.read_bytes().decode("utf-8-sig"), newline="")
    except UnicodeDecodeError as error:
        raise ValueError(
            f"{path} is not UTF-8 text (byte {error.start}). Save it as CSV UTF-8."
        ) from None
    try:
        title, delimiter, header = _find_header(path, lines, required)
        lines.seek(0)
        reader = csv.reader(
            itertools.islice(lines, title + 1, None),
            delimiter=delimiter,
            strict=True,
            skipinitialspace=True,
        )
        numbered = ((title + 1 + reader.line_num, row) for row in reader)
        rows = {line: row for line, row in numbered if "".join(row).strip()}
    except csv.Error as error:
        raise ValueError(f"{path} is not a table: {error}.") from None
    if not rows:
        raise ValueError(f"{path} has a header but no rows.")
    for line, row in rows.items():
        if "".join(row[len(header) :]).strip():
            raise ValueError(
                f"{path}, line {line}: {len(row)} fields, but the header has {len(header)}."
            )
    columns = {}
    for name in (*required, *optional):
        if header.count(name) > 1:
            raise ValueError(f"{path} has more than one column named {name}.")
        place = header.index(name) if name in header else len(header)
        columns[name] = [row[place].strip() if place < len(row) else "" for row in rows.values()]
    frame = pd.DataFrame(columns, list(rows), dtype=str)
    # Undo the apostrophe that keeps a spreadsheet from running text as a formula.
    return Table(path, frame.replace(f"^'(?={_FORMULA})", "", regex=True), delimiter)


def _find_header(
    path: Path, lines: io.StringIO, required: Sequence[str]
) -> tuple[int, str, list[str]]:
    candidates = [
        (
            number,
            delimiter,
            [
                name.strip().casefold()
                for name in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            ],
        )
        for number, line in enumerate(itertools.islice(lines, _TITLE_LINES))
        for delimiter in _DELIMITERS
    ]
    best = max(candidates, key=lambda c: len(set(required) & set(c[2])), default=(0, ",", []))
    if missing := [name for name in required if name not in best[2]]:
        raise ValueError(
            f"{path} has no column {' or '.join(map(repr, missing))}. It needs "
            f"{', '.join(required)}, and its header has {', '.join(best[2])[:200] or 'nothing'}."
        )
    return best


def write_table(path: str | os.PathLike, columns: Mapping[str, Any]) -> None:
    """Write CSV in which no text can run as a spreadsheet formula."""
    frame = pd.DataFrame(columns).replace(f"^(?={_FORMULA})", "'", regex=True)
    with replacing(path) as partial:
        frame.to_csv(partial, index=False, float_format="%.7g")
