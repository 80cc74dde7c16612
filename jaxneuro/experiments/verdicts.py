"""Claims about the worst seed. A member that failed makes each of them fail."""

from typing import Any

import numpy as np
import xarray as xr
from jaxtyping import Float

from ..io.runs import Claim


def _values(results: xr.Dataset, measure: Any) -> Float[np.ndarray, "..."]:
    values = results[measure] if isinstance(measure, str) else measure
    return np.asarray(values, float) + (0 if results["ok"].all() else np.nan)


def highest(results: xr.Dataset, measure: Any) -> float:
    """Of a result's name, or of values. It is NaN if a member failed, which xarray would skip."""
    return float(_values(results, measure).max())


def lowest(results: xr.Dataset, measure: Any) -> float:
    return float(_values(results, measure).min())


class Verdicts:
    """Makes claims that all values of a measure must meet. A claim's value is the worst."""

    def __init__(self, results: xr.Dataset) -> None:
        self.results = results

    def at_most(self, claim: str, measure: Any, limit: float) -> Claim:
        return Claim(claim, worst := highest(self.results, measure), worst <= limit)

    def at_least(self, claim: str, measure: Any, limit: float) -> Claim:
        return Claim(claim, worst := lowest(self.results, measure), worst >= limit)

    def between(self, claim: str, measure: Any, low: float, high: float) -> Claim:
        values = _values(self.results, measure).ravel()
        worst = values[np.abs(values - (low + high) / 2).argmax()]
        return Claim(claim, worst, low <= worst <= high)
