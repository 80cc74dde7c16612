"""What the survey's experiments share: claims that every seed must meet, and small measures."""

from typing import Any

import jax.numpy as jnp
import numpy as np
import xarray as xr
from jaxtyping import Array, Float

from ...io.runs import Claim
from ...models.classics.units import binary_inputs

PAIRS, XOR = binary_inputs(2), np.array([0.0, 1, 1, 0])


class Verdicts:
    """Makes claims about a run's results. A member that failed makes every claim fail."""

    def __init__(self, results: xr.Dataset) -> None:
        self.results = results

    def _values(self, measure: Any) -> np.ndarray:
        values = self.results[measure] if isinstance(measure, str) else measure
        return np.asarray(values, float) + (0 if self.results["ok"].all() else np.nan)

    def at_most(self, claim: str, measure: Any, limit: float) -> Claim:
        """The measure is a result's name, or values. The claim's value is the worst."""
        worst = self._values(measure).max()
        return Claim(claim, worst, worst <= limit)

    def at_least(self, claim: str, measure: Any, limit: float) -> Claim:
        worst = self._values(measure).min()
        return Claim(claim, worst, worst >= limit)

    def between(self, claim: str, measure: Any, low: float, high: float) -> Claim:
        """The claim's value is the one farthest from the middle."""
        values = self._values(measure).ravel()
        worst = values[np.abs(values - (low + high) / 2).argmax()]
        return Claim(claim, worst, low <= worst <= high)


def alignment(a: Array, b: Array) -> Float[Array, "..."]:
    """The size of the cosine between the columns of two arrays."""
    return jnp.abs((a * b).sum(0)) / jnp.linalg.norm(a, axis=0) / jnp.linalg.norm(b, axis=0)


def legend(*panels: Any, **options: Any) -> None:
    for panel in panels:
        panel.legend(frameon=False, fontsize="small", **options)
