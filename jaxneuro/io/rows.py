"""The header of a table, and the rows of text below it."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

MAX_BYTES = 4 * 2**30
TITLE_ROWS = 200
# Starts a field that stands for a spreadsheet cell with no usable value. The reason follows.
FAULT = "\x01"
_SYNONYMS = {"weight": "synapses"}


class Rows(NamedTuple):
    source: str
    """The file, and the sheet if it has sheets."""
    header: list[str]
    first: int
    """The number of the first row of the body, as a spreadsheet counts them."""
    body: Iterator[list[str]]
    delimiter: str = ""


def require_size(path: Path, size: int, state: str = "") -> None:
    if size > MAX_BYTES:
        raise ValueError(
            f"{path}{state} is larger than the limit for a table, {MAX_BYTES // 2**30} GiB."
        )


def places(header: Sequence[str], name: str) -> list[int]:
    """The columns that go by this name in any letter case, or else by its synonym."""
    folded = [title.strip().casefold() for title in header]
    name = name if name in folded else _SYNONYMS.get(name, name)
    return [place for place, title in enumerate(folded) if title == name]


def lacking(header: Sequence[str], required: Sequence[str]) -> list[str]:
    return [name for name in required if not places(header, name)]


def likeliest_header(rows: Iterable[list[str]], required: Sequence[str]) -> tuple[int, list[str]]:
    """The number and fields of the first row with the most required names, or else most fields."""
    return min(
        enumerate(itertools.islice(rows, TITLE_ROWS), 1),
        key=lambda numbered: shortfall(numbered[1], required),
        default=(0, []),
    )


def shortfall(header: Sequence[str], required: Sequence[str]) -> tuple[int, int]:
    """Lower for a row that is more like the header."""
    missing = len(lacking(header, required))
    return missing, -sum(map(bool, header)) if missing else 0


def require_columns(source: str, header: Sequence[str], required: Sequence[str]) -> None:
    if missing := lacking(header, required):
        found = repr(", ".join(header)[:200]) if any(header) else "nothing"
        raise ValueError(
            f"{source} has no column {' or '.join(map(repr, missing))}. It needs "
            f"{', '.join(required)}, and its header has {found}."
        )
