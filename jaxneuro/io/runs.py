"""Run folders. `summary.json` is written last, so a folder that has one is finished."""

import dataclasses
import importlib.metadata
import itertools
import math
import os
import platform
import shutil
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

import jax
import numpy as np
import xarray as xr

from ..core.files import read_json, replacing, write_json
from ..core.printing import readable
from ..core.tracing import digest
from ..saved import load, save
from ..training.checkpoints import Checkpoint, claimed
from ..training.devices import meet
from .tables import write_table


class Claim(NamedTuple):
    """A statement, the figure that this run measured for it, and whether it holds."""

    claim: str
    value: Any
    holds: Any


class Outcome(NamedTuple):
    dataset: xr.Dataset
    """From `sweep`, with a variable `model`."""
    claims: list[Claim]
    figures: dict[str, Any]
    """Matplotlib's figures and animations."""
    tables: Mapping[str, Any] = MappingProxyType({})


@dataclasses.dataclass(frozen=True)
class Run:
    """A finished run folder."""

    folder: Path

    def __post_init__(self) -> None:
        object.__setattr__(self, "folder", Path(self.folder))
        if not (self.folder / "summary.json").is_file():
            begun = (self.folder / "run.json").exists()
            cause = "is unfinished. Repeat its command" if begun else "has no summary.json"
            raise ValueError(f"{self.folder} is not a finished run: it {cause}.")

    @property
    def summary(self) -> dict[str, Any]:
        return read_json(self.folder / "summary.json")

    @property
    def results(self) -> xr.Dataset:
        return xr.load_dataset(self.folder / "results.nc", engine="scipy")

    def model(self, seed: int) -> Any:
        return load(_model_path(self.folder, seed))

    def __repr__(self) -> str:
        summary = self.summary
        members = [member["ok"] for member in summary["members"]]
        lines = [summary["about"], f"{self.folder}: {sum(members)} of {len(members)} members ok"]
        for claim in summary["claims"]:
            verdict = "Holds" if claim["holds"] else "DOES NOT HOLD"
            lines.append(f"  {verdict}: {claim['claim']}: {readable(claim['value'])}")
        return "\n".join(lines)

    def require(self, *names: str, wanted: str, outputs: Iterable[Any]) -> None:
        """Refuse to predict from another kind of run, or to replace a file."""
        if (name := self.summary.get("name")) not in names:
            hint = {"fit": " Give --pairs.", "fit-recordings": " Give --stimuli."}.get(
                str(name), ""
            )
            raise ValueError(f"{self.folder} was not fitted to {wanted}.{hint}")
        paths = [Path(path) for path in outputs if path is not None]
        for number, path in enumerate(paths):
            if path.exists() or path in paths[:number]:
                raise ValueError(f"{path} already exists. Choose another name, or delete it.")


def fingerprint(columns: Any) -> str:
    """What identifies a table, given as a dict or DataFrame."""
    arrays = (np.asarray(columns[name]) for name in columns)
    return digest(
        [np.array([*columns]), *(x.astype(str) if x.dtype == object else x for x in arrays)]
    )


def complete_run(
    out: str | os.PathLike | None,
    name: str,
    about: str,
    settings: dict[str, Any],
    work: Callable[[Checkpoint], Outcome],
    every: float,
) -> Run:
    """Do the work, or what is left of it, and write the folder. A finished one is left as it is."""
    if out is None and jax.process_count() > 1:
        raise ValueError("Several hosts must be given their common folder, with --out.")
    identity = {"name": name, **settings}
    folder = Path(out) if out is not None else next(_default_folders(name, identity))
    with claimed(folder, identity):
        if (folder / "summary.json").exists():
            warnings.warn(f"{folder} already holds this run, and is left as it is.", stacklevel=3)
        else:
            outcome = work(Checkpoint(folder / "checkpoints", every))
            if jax.process_index() == 0:
                _write(folder, {"name": name, "about": about, "settings": settings}, outcome)
            meet("written")
        shutil.rmtree(folder / "checkpoints", ignore_errors=True)
    return Run(folder)


def _default_folders(name: str, identity: dict[str, Any]) -> Iterator[Path]:
    """runs/NAME, runs/NAME-2, ...: those that are new, or hold this run unfinished."""
    for number in itertools.count(1):
        folder = Path("runs", name if number == 1 else f"{name}-{number}")
        unfinished = (folder / "run.json").exists() and not (folder / "summary.json").exists()
        if not folder.exists() or (unfinished and read_json(folder / "run.json") == identity):
            yield folder


def _model_path(folder: Path, seed: int) -> Path:
    return folder / "models" / f"seed-{seed}.safetensors"


def _write(folder: Path, heading: dict[str, Any], outcome: Outcome) -> None:
    dataset, seeds = outcome.dataset, outcome.dataset["seed"].values.tolist()
    (folder / "models").mkdir(exist_ok=True)
    for row, seed in enumerate(seeds):
        save(_model_path(folder, seed), dataset["model"][row].item())
    numbers = dataset.drop_vars([k for k, x in dataset.items() if x.dtype == object]).assign_attrs(
        about=heading["about"]
    )
    with replacing(folder / "results.nc") as partial:
        numbers.to_netcdf(partial, engine="scipy")
    for name, figure in outcome.figures.items():
        if hasattr(figure, "savefig"):
            with replacing(folder / f"{name}.png") as partial:
                figure.savefig(partial, format="png", dpi=130)
        else:  # an animation, whose format only its name can set
            figure.save(folder / f"{name}.gif", writer="pillow", dpi=90)
    for name, table in outcome.tables.items():
        write_table(folder / f"{name}.csv", table)
    scalars = {str(name): x.values for name, x in numbers.items() if x.dims == ("seed",)}
    packages = ("jaxneuro", "jax", "diffrax", "equinox", "optax", "numpy")
    versions = {name: importlib.metadata.version(name) for name in packages}
    summary = heading | {
        "versions": versions
        | {"python": platform.python_version(), "device": jax.local_devices()[0].device_kind},
        "members": [
            {"seed": seed} | {name: _plain(x[row]) for name, x in scalars.items()}
            for row, seed in enumerate(seeds)
        ],
        "claims": [
            {"claim": c.claim, "value": _plain(c.value), "holds": bool(c.holds)}
            for c in outcome.claims
        ],
    }
    write_json(folder / "summary.json", summary)


def _plain(number: Any) -> Any:
    """A number as JSON has it, with null for one that is not finite."""
    number = np.asarray(number).item()
    return number if math.isfinite(number) else None
