"""Published data that is not bundled: finding it, and the klinotaxis networks."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Float

from ..core.files import read_json


def find_data(
    what: str, given: str, names: Sequence[str], remedy: str, installed: Sequence[str] = ()
) -> Path:
    """The given file, or one of these names in the given folder, else an installed one's, else in
    `JAXNEURO_DATA`."""
    places = [given] if given else [*installed, os.environ.get("JAXNEURO_DATA", "")]
    folders = [Path(place).expanduser() for place in places if place]
    for folder in folders:
        for path in (folder, *(folder / name for name in names)):
            if path.is_file():
                return path
    where = f" at {' or '.join(map(str, folders))}" if folders else ""
    raise ValueError(f"Found no {what}{where}. {remedy}")


def read_genes(
    path: str | os.PathLike,
) -> tuple[Float[np.ndarray, "networks 22"], Float[np.ndarray, " networks"]]:
    """The genes and the stored values in a result file of Hironaka & Sumi, for `Klinotaxis`."""
    entries = read_json(Path(path))
    try:
        genes, values = (np.array([x[name] for x in entries], float) for name in ("gene", "value"))
    except (KeyError, TypeError, ValueError):
        genes = values = np.zeros(0)
    if genes.shape[1:] != (22,) or values.ndim != 1 or not np.all(np.abs(genes) <= 1):
        raise ValueError(
            f"{path} must be a list of networks, each with a value and a gene of 22 numbers from "
            "-1 to 1."
        )
    return genes, values
