"""Numbers with a decimal point or a decimal comma."""

import math
import re
from collections.abc import Iterable

import numpy as np

_MISSING = {"", "na", "n/a", "#n/a", "null", "none"}
_SIGN = "[-+\N{MINUS SIGN}]?"
_THOUSAND = _SIGN + r"[1-9]\d{0,2}[%s]\d{3}"
_DECIMAL = _SIGN + r"\d*[%s]\d+([eE][-+]?\d+)?"
_GROUPED = re.compile(
    _SIGN + r"[1-9]\d{0,2}(?P<mark>[.,'\s])\d{3}((?P=mark)\d{3})*((?!(?P=mark))[.,]\d+)?"
)


def number(word: str) -> float:
    """NaN for a word that says that the value is missing, and infinity for any other text.

    One point or comma is the decimal mark. Thousands are read where they must be so: 1,234.5.
    """
    try:  # float would read 1_2 as 12
        return float(word.replace(",", ".").replace("\N{MINUS SIGN}", "-").replace("_", "?"))
    except ValueError:
        if grouped := _GROUPED.fullmatch(word):
            return number(word.replace(grouped["mark"], ""))
        return math.nan if word.casefold() in _MISSING else math.inf


def doubtful_marks(columns: Iterable[np.ndarray], delimiter: str) -> str:
    """Those of the point and the comma that may mark thousands in a file with these words.

    A mark is surely the decimal one if the file has a number such as 0,5 that shows it to be, and
    none that shows the other to be. With no such number it is the point, except among semicolons.
    """
    proofs = {m: re.compile(f"\n(?!{_THOUSAND % m}\n){_DECIMAL % m}\n") for m in ".,"}
    shown = set()
    for words in columns:
        text = "\n".join(["", *words.tolist(), ""])
        shown |= {m for m in {*proofs} - shown if m in text and proofs[m].search(text)}
    if not shown and delimiter != ";":
        return ","
    return "".join({*proofs} - shown) if len(shown) == 1 else ".,"


def ambiguous(words: list[str], marks: str) -> np.ndarray:
    """Which words, such as 1,234, have one of these marks where it could stand for thousands."""
    text, pattern = "".join(words), re.compile(_THOUSAND % marks)
    if not any(mark in text for mark in marks):
        return np.zeros(len(words), bool)
    return np.array([pattern.fullmatch(word) is not None for word in words])
