"""The wiring table."""

import os
import warnings

import numpy as np
import pandas as pd
from jaxtyping import Bool

from ..models.circuits.circuit import GradedCircuit
from ..models.circuits.wiring import Wiring
from .tables import Table, read_table, write_table

_TYPES = {"chemical": False, "electrical": True}
_SIGNS = {"+": 1, "-": -1, "": 0, "+1": 1, "1": 1, "-1": -1, "0": 0, "\N{MINUS SIGN}": -1}
_SIGNS |= {"1.0": 1, "-1.0": -1, "0.0": 0}  # as pandas writes a column with blanks
_TRUTHS = dict.fromkeys(["true", "yes", "1", "1.0"], True) | dict.fromkeys(
    ["false", "no", "0", "0.0", ""], False
)
_NUMBERS = {"lower": -np.inf, "upper": np.inf, "tau": np.nan, "reversal": np.nan}
"""The optional columns of numbers, and what a blank stands for."""


def read_wiring(path: str | os.PathLike) -> Wiring:
    """Read `pre, post, type, weight` and maybe `sign, fixed, tie, lower, upper, tau, reversal`."""
    required, optional = ["pre", "post", "type", "weight"], ["sign", "fixed", "tie"]
    table = read_table(path, required, [*optional, *_NUMBERS], labels=["pre", "post", *optional])
    ends = table.distinct_names("pre"), table.distinct_names("post")
    cells = np.array(sorted({*ends[0].words, *ends[1].words} - {""}), object)
    pre, post = (pd.Index(cells).get_indexer(words)[codes] for words, codes in ends)
    gap, weight = table.choices("type", _TYPES), table.numbers("weight")
    sign, fixed = table.choices("sign", _SIGNS), table.choices("fixed", _TRUTHS)
    labels, tie = table.distinct("tie")
    lower, upper, tau, reversal = (_optional(table, *column) for column in _NUMBERS.items())
    current = ~gap & np.isnan(reversal)
    table.check(~current & (weight < 0), "weight", "is negative, which a conductance cannot be")
    table.check(gap & (sign < 0), "sign", "is not possible for a gap junction")
    table.check((sign > 0) & (weight < 0), "weight", "is negative, but the sign is +")
    table.check(sign * reversal < 0, "sign", "contradicts the reversal, which is in mV from rest")
    table.check(tau <= 0, "tau", "must be above zero")
    for name, column in {"tau": tau, "reversal": reversal}.items():
        table.check(gap & ~np.isnan(column), name, "is not possible for a gap junction")
    inhibitory = current & (sign < 0)
    weight[inhibitory], sign[gap] = -np.abs(weight[inhibitory]), 1
    outside = (weight < lower) | (weight > upper)
    table.check(outside, "weight", "is not within lower and upper, once it has its sign")
    alike = pd.Index(2 * (pre * len(cells) + post) + gap).duplicated(keep=False)
    repeated = _repeats(alike, pre, post, gap, tau, reversal)
    table.check(repeated, "post", "repeats an earlier row's pre, post and type. Merge the rows")
    backward = gap & (pre > post)
    pre[backward], post[backward] = post[backward], pre[backward]
    mirrored = _repeats(gap, pre, post)
    table.check(
        mirrored & ~_repeats(gap, pre, post, weight, fixed, tie, lower, upper),
        "post",
        "has a gap junction that an earlier row, in the other direction, describes differently",
    )
    mixed = np.isin(tie, tie[gap]) & np.isin(tie, tie[~gap]) & (labels != "")[tie]
    table.check(mixed, "tie", "joins chemical synapses to gap junctions")
    dropped = mirrored | gap & (pre == post)  # no current flows from a cell to itself
    kept = ~dropped if dropped.any() else slice(None)
    columns = gap, weight, sign, fixed, labels[tie], lower, upper, tau, reversal
    return Wiring(tuple(cells), *(x[kept] for x in (cells[pre], cells[post], *columns)))


def write_wiring(path: str | os.PathLike, circuit: GradedCircuit | Wiring) -> None:
    """Write the connections with their weights and constraints. Cells' constants have no place."""
    wiring = circuit if isinstance(circuit, Wiring) else Wiring.of(circuit)
    if lone := sorted({*wiring.cells} - {*wiring.pre, *wiring.post}):
        warnings.warn(
            f"{path} has no row for {len(lone)} unconnected cells: {lone[:5]}.", stacklevel=2
        )
    write_table(path, wiring_columns(wiring))


def wiring_columns(wiring: Wiring) -> dict[str, np.ndarray]:
    numbers = {name: getattr(wiring, name) for name in _NUMBERS}
    return {
        "pre": wiring.pre,
        "post": wiring.post,
        "type": np.where(wiring.electrical, "electrical", "chemical"),
        "weight": wiring.weight,
        "sign": np.array(["", "+", "-"])[wiring.sign * ~wiring.electrical],
        "fixed": np.where(wiring.fixed, "true", ""),
        "tie": wiring.tie,
    } | {k: np.where(np.isinf(x), np.nan, x) for k, x in numbers.items() if np.isfinite(x).any()}


def _optional(table: Table, column: str, blank: float) -> np.ndarray:
    """A column of blanks takes no memory."""
    values = table.numbers(column, np.nan)
    if np.isnan(values).all():
        return np.broadcast_to(blank, values.shape)
    return np.where(np.isnan(values), blank, values)


def _repeats(among: np.ndarray, *columns: np.ndarray) -> Bool[np.ndarray, " rows"]:
    """Which of some rows have the values of an earlier one of them."""
    repeats = np.zeros_like(among)
    repeats[among] = pd.DataFrame(dict(enumerate(x[among] for x in columns))).duplicated()
    return repeats
