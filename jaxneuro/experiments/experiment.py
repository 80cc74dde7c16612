"""What an experiment consists of."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import xarray as xr
from jaxtyping import PRNGKeyArray
from matplotlib.figure import Figure

from ..core.checks import require_count, require_positive, unknown
from ..io.runs import Claim


@dataclasses.dataclass(frozen=True)
class Experiment:
    about: str
    settings: Any
    """A dataclass of positive numbers, at their defaults."""
    quick: Mapping[str, Any]
    """The changes that make a smoke test."""
    seeds: int
    member: Callable[[PRNGKeyArray, Any], dict[str, Any]]
    """One seed's results, with its `model` among them."""
    dims: Mapping[str, Any]
    """The names of the results' own axes."""
    coords: Callable[[Any], Mapping[str, Any]]
    claims: Callable[[xr.Dataset, Any], list[Claim]]
    figures: Callable[[xr.Dataset, Any], dict[str, Figure]]

    def configured(self, changes: Mapping[str, Any]) -> Any:
        """The settings with some changes, which may be given as text."""
        defaults, parsed = dataclasses.asdict(self.settings), {}
        for name, value in changes.items():
            if name not in defaults:
                raise unknown("setting", name, defaults)
            try:
                number = float(value)
            except (TypeError, ValueError):
                raise ValueError(
                    f"The setting {name} must be a number, but is {value!r}."
                ) from None
            if isinstance(defaults[name], int):
                require_count(name, number := int(number) if number.is_integer() else number)
            require_positive(name, number)
            parsed[name] = number
        return dataclasses.replace(self.settings, **parsed)
