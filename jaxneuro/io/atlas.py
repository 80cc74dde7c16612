"""The atlas of signal propagation in C. elegans (Randi, Sharma, Dvali & Leifer 2023)."""

import importlib.util
import os
from pathlib import Path
from typing import Any

import numpy as np

from ..core.checks import brief
from ..core.files import MALFORMED
from ..models.circuits.responses import Responses
from .published import find_data

MAX_BYTES = 2**28
_KINDS = {"neuron_ids": "SO", "wt/dFF": "fiu", "wt/occ1": "fiu"}
"""The arrays that are read, and NumPy's codes for what they may hold: text, or real numbers."""
_IN_A_FOLDER = (
    "funatlas.h5",
    "data/funatlas.h5",
    "worm_atlas/funatlas.h5",
    "responses.csv",
    "worm_atlas/responses.csv",
)
_REMEDY = (
    "The atlas of Randi et al. 2023 (Nature 623:406) is published as funatlas.h5 in the package "
    "wormneuroatlas on PyPI. Install it with pip install 'jaxneuro[atlas]', or give that file or a "
    "responses table with --set data=PATH or JAXNEURO_DATA."
)


def find_atlas(given: str = "") -> Path:
    """The file or folder that is given, else the installed package's, else `JAXNEURO_DATA`'s."""
    # Importing the package would go online. Finding it runs none of its code.
    package = importlib.util.find_spec("wormneuroatlas")
    installed = (package and package.submodule_search_locations) or []
    return find_data("atlas", given, _IN_A_FOLDER, _REMEDY, list(installed))


def read_atlas(path: str | os.PathLike) -> Responses:
    """The wild type's mean dF/F in `funatlas.h5`, for each measured pair of different neurons.

    The two AWC cells are left out, because the atlas names them by function and not by side.
    """
    names, response, trials = _arrays(Path(path))
    if names.ndim != 1 or not response.shape == trials.shape == names.shape * 2:
        raise ValueError(
            f"{path} names {names.size} neurons, but its wt/dFF and wt/occ1 have shapes "
            f"{response.shape} and {trials.shape}."
        )
    if len({*names} - {""}) < len(names):
        raise ValueError(f"{path} has a blank or repeated name in neuron_ids.")
    if not np.all(np.isfinite(trials) & (trials >= 0)):
        raise ValueError(f"{path} has a value in wt/occ1 that is no count of trials.")
    sided = ~np.isin(names, ["AWCON", "AWCOF"])
    measured = np.isfinite(response) & (trials > 0) & np.outer(sided, sided)
    np.fill_diagonal(measured, False)
    stimulated, recorded = np.nonzero(measured.T)  # the file has [recorded, stimulated]
    columns = (x[recorded, stimulated].astype(float) for x in (response, trials))
    return Responses(names[stimulated], names[recorded], *columns)


def _arrays(path: Path) -> list[np.ndarray]:
    try:
        import h5py
    except ImportError:
        raise ValueError(f"Reading {path} needs h5py: pip install 'jaxneuro[atlas]'.") from None
    with path.open("rb") as file:
        try:
            with h5py.File(file) as atlas:
                return [_array(name, atlas[name]) for name in _KINDS]
        except (OSError, *MALFORMED) as error:
            raise ValueError(
                f"{path} is not a whole funatlas.h5, with {', '.join(_KINDS)}: {brief(error, 200)}."
            ) from None


def _array(name: str, dataset: Any) -> np.ndarray:
    if dataset.dtype.kind not in _KINDS[name] or dataset.nbytes > MAX_BYTES:
        raise ValueError(f"its {name} has the type {dataset.dtype} and the shape {dataset.shape}")
    return np.asarray((dataset.asstr() if dataset.dtype.kind in "SO" else dataset)[...])
