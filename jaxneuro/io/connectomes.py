"""The bundled connectomes of C. elegans."""

import importlib.resources
import re
from collections.abc import Collection

import numpy as np

from ..core.checks import unknown
from ..models.circuits.wiring import Wiring
from .wiring import read_wiring

_FILES = {
    "cook2019": "cook2019_herm_edges.csv",
    "varshney2011": "varshney2011_edges.csv",
    "white1986": "aconnectome_white_1986_whole.csv",
}
# Body muscles, glia, the canal cells, and the other tissues, whose names have small letters.
_NOT_A_NEURON = re.compile(r"BWM|M[DV][LR]\d\d|GLR|CAN|.*[a-z]")


def connectome(name: str = "cook2019", *, neurons_only: bool = False) -> Wiring:
    """The wiring of `cook2019`, `varshney2011` or `white1986`. None of them gives signs.

    `neurons_only` leaves out muscles and other tissues, and the two CAN cells, as White's table
    and the atlas of responses do.

    Example:
        >>> len(connectome("cook2019").cells), len(connectome(neurons_only=True).cells)
        (473, 300)
    """
    if name not in _FILES:
        raise unknown("connectome", name, _FILES)
    file = importlib.resources.files("jaxneuro") / "data" / _FILES[name]
    with importlib.resources.as_file(file) as path:
        wiring = read_wiring(path)
    neurons = [cell for cell in wiring.cells if not _NOT_A_NEURON.match(cell)]
    return among(wiring, neurons) if neurons_only else wiring


def among(wiring: Wiring, cells: Collection[str], *, autapses: bool = True) -> Wiring:
    """These cells, and the connections between them."""
    kept = np.isin(wiring.pre, list(cells)) & np.isin(wiring.post, list(cells))
    kept &= autapses | (wiring.pre != wiring.post)
    columns = {name: column[kept] for name, column in vars(wiring).items() if name != "cells"}
    return Wiring(tuple(sorted(cells)), **columns)
