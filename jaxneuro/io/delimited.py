"""CSV and TSV files."""

import contextlib
import csv
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from .rows import TITLE_ROWS, Rows, likeliest_header, require_columns, shortfall

_DELIMITERS = ",\t;|"
# Text that already has the apostrophe gets another, so that removing one is always right.
# A lone sign is no formula.
_FORMULA = re.compile(r"'*(?![+-]$)[=+\-@\t\r]")


@contextlib.contextmanager
def open_rows(path: Path, required: Sequence[str]) -> Iterator[Rows]:
    """The rows, split by whichever delimiter gives a header with the required names."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            top = list(itertools.islice(file, TITLE_ROWS))
            headers = {mark: likeliest_header(_split(top, mark), required) for mark in _DELIMITERS}
            mark = min(headers, key=lambda mark: shortfall(headers[mark][1], required))
            number, header = headers[mark]
            require_columns(str(path), header, required)
            lines = itertools.chain(top[number:], file)
            body = csv.reader(lines, delimiter=mark, strict=True, skipinitialspace=True)
            yield Rows(str(path), [unescape(x.strip()) for x in header], number + 1, body, mark)
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text. Save it as CSV UTF-8.") from None
    except csv.Error as error:
        raise ValueError(f"{path} is not a table: {error}.") from None


def _split(lines: Iterable[str], mark: str) -> Iterator[list[str]]:
    """Each line by itself, so that a stray quotation mark in a title swallows no other."""
    return (next(csv.reader([line], delimiter=mark, skipinitialspace=True)) for line in lines)


def write(path: Path, frame: pd.DataFrame, delimiter: str) -> None:
    text = {name: frame[name].map(_escape) for name in frame if frame[name].dtype.kind == "O"}
    escaped = pd.DataFrame({_escape(name): text.get(name, frame[name]) for name in frame})
    escaped.to_csv(path, sep=delimiter, index=False, float_format=_shortest)


def _shortest(number: float) -> str:
    return str(number).removesuffix(".0")


def _escape(value: Any) -> Any:
    """Add the apostrophe that keeps a spreadsheet from running text as a formula."""
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def unescape(word: str) -> str:
    return word[1:] if word.startswith("'") and _FORMULA.match(word) else word
