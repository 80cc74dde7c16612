"""The wiring, responses and pairs tables."""

import os
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..models.responses import Responses
from ..models.wiring import Wiring
from .tables import read_table

_TYPES = {"chemical": False, "electrical": True}
_SIGNS = {"+": 1, "-": -1, "": 0, "+1": 1, "1": 1, "-1": -1, "0": 0, "\N{MINUS SIGN}": -1}
_TRUTHS = dict.fromkeys(["true", "yes", "1", "1.0"], True) | dict.fromkeys(
    ["false", "no", "0", "0.0", ""], False
)


def read_wiring(path: str | os.PathLike) -> Wiring:
    """Read `pre, post, type, weight`, and optionally `sign`, `fixed` and `tie`."""
    table = read_table(path, ["pre", "post", "type", "weight"], ["sign", "fixed", "tie"])
    pre, post, gap = table.names("pre"), table.names("post"), table.choices("type", _TYPES)
    weight, sign, tie = table.numbers("weight"), table.choices("sign", _SIGNS), table.text("tie")
    table.check(gap & (weight < 0), "weight", "is negative, which a gap junction cannot be")
    table.check(gap & (sign < 0), "sign", "is not possible for a gap junction")
    table.check((sign > 0) & (weight < 0), "weight", "is negative, but the sign is +")
    rows = pd.DataFrame(
        {
            "pre": np.where(gap & (pre > post), post, pre),
            "post": np.where(gap & (pre > post), pre, post),
            "gap": gap,
            "weight": np.where(sign < 0, -np.abs(weight), weight),
            "sign": np.where(gap, 1, sign),
            "fixed": table.choices("fixed", _TRUTHS),
            "tie": tie,
        }
    )
    repeated = pd.DataFrame({"pre": pre, "post": post, "gap": gap}).duplicated()
    table.check(repeated, "post", "repeats an earlier row's pre, post and type. Merge the rows")
    mirrored = rows.duplicated(["pre", "post", "gap"]).to_numpy()
    table.check(
        mirrored & ~rows.duplicated(),
        "post",
        "has a gap junction that an earlier row, in the other direction, describes differently",
    )
    mixed = np.isin(tie, list({*tie[gap]} & {*tie[~gap]}))
    table.check(mixed & (tie != ""), "tie", "joins chemical synapses to gap junctions")
    rows = rows[~mirrored & ~(gap & (pre == post))]  # no current flows from a cell to itself
    return Wiring(tuple(sorted({*pre, *post})), *(np.array(rows[column]) for column in rows))


def read_responses(path: str | os.PathLike, cells: Sequence[str] | None = None) -> Responses:
    """Read `stimulated, recorded, response` and maybe `trials`. A blank response is skipped."""
    table = read_table(path, ["stimulated", "recorded", "response"], ["trials"])
    response, trials = table.numbers("response", np.nan), table.numbers("trials", 1.0)
    known = ~np.isnan(response)
    table.check(known & (trials <= 0), "trials", "must be above zero")
    columns = table.names("stimulated", cells), table.names("recorded", cells), response, trials
    return Responses(*(column[known] for column in columns))


def read_pairs(path: str | os.PathLike, cells: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Read `stimulated, recorded`."""
    table = read_table(path, ["stimulated", "recorded"])
    return table.names("stimulated", cells), table.names("recorded", cells)
