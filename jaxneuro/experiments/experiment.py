"""What an experiment consists of."""

import abc
import dataclasses
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import xarray as xr
from jaxtyping import Float, PRNGKeyArray

from ..core.checks import require_count, require_positive, unknown
from ..core.clock import count_steps
from ..io.runs import Claim, Outcome
from ..training.checkpoints import Checkpoint
from ..training.sweep import sweep

Work = Callable[[Checkpoint], Outcome]


@dataclasses.dataclass(frozen=True)
class AbstractExperiment(abc.ABC):
    about: str
    settings: Any
    """A dataclass of positive numbers and text, at their defaults."""
    quick: Mapping[str, Any]
    """The changes that make a smoke test."""
    seeds: int
    source: str
    """A short citation for the claims. It begins with "ours" if no publication makes them."""

    @abc.abstractmethod
    def plan(self, settings: Any, seeds: int) -> tuple[dict[str, Any], Work]:
        """What identifies the run, and its work. Outside data is read here, before any folder."""

    def configured(self, changes: Mapping[str, Any]) -> Any:
        """The settings with some changes, which may be given as text."""
        defaults, parsed = dataclasses.asdict(self.settings), {}
        for name, value in changes.items():
            if name not in defaults:
                raise unknown("setting", name, defaults)
            if isinstance(defaults[name], str):
                parsed[name] = str(value)
                continue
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


@dataclasses.dataclass(frozen=True)
class Experiment(AbstractExperiment):
    """One function, swept over the seeds."""

    member: Callable[..., dict[str, Any]]
    """From a key and the settings, one seed's results, with its `model` among them."""
    dims: Mapping[str, Any]
    """The names of the results' own axes."""
    claims: Callable[[xr.Dataset, Any], list[Claim]]
    figures: Callable[[xr.Dataset, Any], dict[str, Any]]

    coords: Callable[[Any], Mapping[str, Any]] | None = None
    grid: Callable[[Any], Mapping[str, Any]] | None = None
    """Further arguments of `member`. The models that are kept are those of the first point."""
    data: Callable[[Any], Mapping[str, str]] | None = None
    """Reads the outside data, and gives the fingerprint by which the run knows its own folder."""
    then: Callable[[xr.Dataset, Any], xr.Dataset] | None = None
    """Adds the results that cannot be had under `jit`."""

    def plan(self, settings: Any, seeds: int) -> tuple[dict[str, Any], Work]:
        grid = self.grid(settings) if self.grid else {}

        def member(key: PRNGKeyArray, **point: Any) -> dict[str, Any]:
            return self.member(key, settings, **point)

        def work(checkpoint: Checkpoint) -> Outcome:
            dataset = sweep(member, seeds, grid, dims=self.dims, checkpoint=checkpoint)
            dataset = dataset.assign_coords(self.coords(settings) if self.coords else {})
            dataset = self.then(dataset, settings) if self.then else dataset
            claims, figures = self.claims(dataset, settings), self.figures(dataset, settings)
            model = dataset["model"].isel(dict.fromkeys(grid, 0), drop=True)
            return Outcome(dataset.assign(model=model, ok=dataset["ok"].all(grid)), claims, figures)

        return {**dataclasses.asdict(settings), **(self.data(settings) if self.data else {})}, work


def listed(kind: str, setting: str, known: Iterable[str]) -> list[str]:
    """The names in a setting that lists some of the known ones, with commas between."""
    names = [name.strip() for name in setting.split(",")]
    if strange := [name for name in names if name not in known]:
        raise unknown(kind, strange[0], known)
    return names


def sample_times(name: str, duration: float, dt: float) -> Float[np.ndarray, " samples"]:
    """Those of `simulate`, in float64. An error calls the duration by this name."""
    return dt * np.arange(1, count_steps(name, duration, dt) + 1)
