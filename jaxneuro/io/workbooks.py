"""Excel workbooks, through openpyxl."""

import contextlib
import datetime
import math
import warnings
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from ..core.checks import brief
from ..core.files import MALFORMED
from .rows import FAULT, Rows, lacking, likeliest_header, require_columns, require_size, shortfall

_MAX_ROWS, _MAX_COLUMNS = 2**20, 2**14
# openpyxl has no error of its own for a damaged file. XML parsers raise SyntaxError.
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, SyntaxError, *MALFORMED)


def _openpyxl(path: Path) -> Any:
    try:
        import openpyxl
    except ImportError:
        raise ValueError(
            f"{path} is an Excel workbook, which needs openpyxl: pip install 'jaxneuro[xlsx]'."
        ) from None
    return openpyxl


def read_rows(path: Path, required: Sequence[str]) -> Rows:
    """The rows of the one sheet that has a header with the required names."""
    with _opened(path) as sheets:
        headers = {name: likeliest_header(_rows(*pair), required) for name, pair in sheets.items()}
        fitting = [name for name, (_, header) in headers.items() if not lacking(header, required)]
        name = min(headers, key=lambda name: shortfall(headers[name][1], required))
        number, header = headers[name]
        body = list(_rows(*sheets[name]))[number:] if len(fitting) == 1 else []
    if len(fitting) > 1:
        raise ValueError(
            f"{path} is ambiguous: the sheets {' and '.join(map(repr, fitting))} each have the "
            f"columns {', '.join(required)}. Save the one to use in a file of its own."
        )
    require_columns(source := f"{path}, sheet {name!r}", header, required)
    while body and not body[-1]:  # rows that have nothing but a format
        body.pop()
    unnamed = [""] * (max(map(len, body), default=0) - len(header))
    return Rows(source, header + unnamed, number + 1, iter(body))


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[dict[str, tuple[Any, Any]]]:
    """Each sheet twice: with its formulas, and with the results that were saved for them."""
    load = _openpyxl(path).load_workbook
    with path.open("rb") as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # about styles, which we do not need
        with _undamaged(path):
            unpacked = sum(part.file_size for part in zipfile.ZipFile(file).infolist())
        require_size(path, unpacked, ", once unpacked,")
        with _undamaged(path):
            books = (load(file, read_only=True, data_only=x).worksheets for x in (False, True))
            yield {sheet.title: (sheet, results) for sheet, results in zip(*books)}


@contextlib.contextmanager
def _undamaged(path: Path) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        reason = brief(str(error).partition("\n")[0], 200)
        raise ValueError(
            f"{path} is damaged, has a password or is not an xlsx workbook ({reason})."
        ) from None


def _rows(sheet: Any, results: Any) -> Iterator[list[str]]:
    for view in (sheet, results):
        view.reset_dimensions()  # some programs state them wrongly, which would hide rows
    saved = enumerate(results.iter_rows())  # parsed only as far as there are formulas
    for number, cells in enumerate(sheet.iter_rows()):
        if number >= _MAX_ROWS:
            raise ValueError(f"it has a row beyond a sheet's {_MAX_ROWS:,}")
        values = cells
        if any(cell.data_type == "f" for cell in cells):
            values = next(row for at, row in saved if at == number)
        row = [_text(value, cell.data_type == "f") for cell, value in zip(cells, values)]
        while row and not row[-1]:
            row.pop()
        yield row


def _text(cell: Any, formula: bool) -> str:
    """A cell as its CSV file would have it, but with all of a number's digits."""
    match value := cell.value:
        case None if formula and cell.data_type != "str":
            return f"{FAULT}is a formula with no saved result. Open and save the file in Excel"
        case None:
            return ""
        case bool():
            return str(value).upper()
        case datetime.date() | datetime.time() | datetime.timedelta():
            return f"{FAULT}is stored as a date or time, {value}. Format it as text and retype it"
        case int() | float() if abs(value) >= 1e15 or "E+" in cell.number_format:
            return f"{value:.16E}"
        case int() | float() if value == int(value):
            padded = set(cell.number_format) == {"0"}  # as the format 000 shows 7 as 007
            return str(int(value)).zfill(len(cell.number_format) if padded else 0)
        case _:
            return str(value).strip()


def write(path: Path, frame: pd.DataFrame, name: Path) -> None:
    """Write to `path` the workbook that will be called `name`."""
    openpyxl = _openpyxl(name)
    if len(frame) >= _MAX_ROWS or frame.shape[1] > _MAX_COLUMNS:
        raise ValueError(
            f"{name} would have {len(frame):,} rows and {frame.shape[1]:,} columns, which is more "
            "than a sheet holds. Write a .csv file."
        )
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()

    def stored(value: Any) -> Any:
        if isinstance(value, float) and not math.isfinite(value):
            return None if math.isnan(value) else str(value)
        if not isinstance(value, str):
            return value
        cell = openpyxl.cell.WriteOnlyCell(sheet, value)
        cell.data_type, cell.number_format = "s", "@"  # text now, and after it is edited
        return cell

    # By way of text, so that a float32 0.1 does not show as 0.100000001.
    short = frame.select_dtypes("float32").astype(str).astype(float)
    frame = pd.DataFrame(dict(frame.items()) | dict(short.items()))
    sheet.append([stored(title) for title in frame])
    for row in frame.itertuples(index=False, name=None):
        sheet.append([stored(value) for value in row])
    book.save(path)
