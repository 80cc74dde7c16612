"""Rows of text as compact columns, so that a table of many millions of rows fits in memory."""

import csv
import itertools
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from jaxtyping import Int, Shaped

from .rows import Rows

_BATCH = 2**22  # fields that are held as Python strings at one time
_SPARE, _SPARE_FOR_EACH = 2**24, 100  # blanks that may fill up short rows, and more for each field


class Column(NamedTuple):
    """Row i holds `words[codes[i]]`, so work on a word is not repeated for each of its rows."""

    words: Shaped[np.ndarray, " words"]
    codes: Int[np.ndarray, " rows"]

    @classmethod
    def of(cls, fields: np.ndarray) -> Self:
        codes, words = pd.factorize(fields)
        return cls(np.strings.strip(np.array(words, np.dtypes.StringDType())), codes.astype("i4"))

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        starts = itertools.accumulate((len(part.words) for part in parts), initial=0)
        codes = [part.codes + start for part, start in zip(parts, starts)]
        return cls(np.concatenate([part.words for part in parts]), np.concatenate(codes))

    def filled(self) -> np.ndarray:
        return (self.words != "")[self.codes]


def gather(rows: Rows) -> tuple[list[Column], Int[np.ndarray, " rows"]]:
    """The columns without the blank rows, and the numbers of the rows that are left."""
    batches = [[Column.of(fields) for fields in batch.T] for batch in _batches(rows)]
    columns = [Column.joined(list(parts)) for parts in zip(*batches)]
    kept = np.flatnonzero(np.any([column.filled() for column in columns], 0))
    if not len(kept):
        raise ValueError(f"{rows.source} has a header but no rows.")
    return [Column(words, codes[kept]) for words, codes in columns], rows.first + kept


def _batches(rows: Rows) -> Iterator[Shaped[np.ndarray, "rows columns"]]:
    width, number, spare = len(rows.header), rows.first, _SPARE
    while True:
        fields: list[str] = []
        try:
            for row in itertools.islice(rows.body, _BATCH // width + 1):
                fields += row if len(row) == width else _resized(row, width)
                if (spare := spare + _SPARE_FOR_EACH * len(row) - width) < 0:
                    raise ValueError(
                        f"{rows.source} is {width:,} columns wide, and nearly all empty. Delete "
                        "what lies far to the right of the table, or far below it."
                    )
        except csv.Error as error:
            raise ValueError(
                f"{rows.source}, row {number + len(fields) // width}: {error}. "
                "Check its delimiters and quotation marks."
            ) from None
        if not fields:
            return
        if "\0" in "".join(fields):  # where pandas would take a word to end
            place = next(i for i, field in enumerate(fields) if "\0" in field)
            raise ValueError(f"{rows.source}, row {number + place // width}: has a NUL character.")
        yield np.array(fields, object).reshape(-1, width)
        number += len(fields) // width


def _resized(row: list[str], width: int) -> list[str]:
    if "".join(row[width:]).strip():
        raise csv.Error(f"{len(row)} fields, but the header has {width}")
    return row[:width] + [""] * (width - len(row))
