"""The header of a table, and the rows of text below it."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

MAX_BYTES = 4 * 2**30
TITLE_ROWS = 200
# Starts a field that stands for a spreadsheet cell with no usable value. The reason follows.
FAULT = "\x01"
_SYNONYMS = {"weight": "synapses"}
_PER_SECOND = dict.fromkeys(["s", "sec", "secs", "second", "seconds"], 1.0)
_PER_SECOND |= dict.fromkeys(["ms", "msec", "millisecond", "milliseconds"], 1e3)
_PER_SECOND |= dict.fromkeys(["min", "minute", "minutes"], 1 / 60)
_TIMED = re.compile(rf"(time|start|stop|tau)[ _(\[/]+({'|'.join(_PER_SECOND)})[ )\]]*")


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
    """The columns with this name in any letter case, or else with its synonym or with a unit."""
    folded = [title.strip().casefold() for title in header]
    if name not in folded:
        name, folded = _SYNONYMS.get(name, name), [name_and_unit(x)[0] for x in folded]
    return [place for place, title in enumerate(folded) if title == name]


def name_and_unit(title: str) -> tuple[str, float]:
    """For a title such as "Time (ms)", its name and how many of its unit make a second."""
    timed = _TIMED.fullmatch(title.strip().casefold())
    return (timed[1], _PER_SECOND[timed[2]]) if timed else (title, 1.0)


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
