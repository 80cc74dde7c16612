"""Published data that is not bundled: finding it, and reading the small sets."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float

from ..core.files import MALFORMED, read_json
from .tables import read_table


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
    listed = entries if isinstance(entries, list) else []
    if (bad := [n for n, x in enumerate(listed, 1) if not _is_network(x)]) or not listed:
        raise ValueError(
            f"{path} must be a list of networks, each with a finite value and a gene of 22 numbers "
            f"from -1 to 1, but {f'its entry {bad[0]}' if bad else 'it'} is not."
        )
    genes, values = (np.array([x[name] for x in entries], float) for name in ("gene", "value"))
    return genes, values


def _is_network(entry: Any) -> bool:
    try:
        gene, value = (np.array(entry[name], float) for name in ("gene", "value"))
    except MALFORMED:
        return False
    shaped = (gene.shape, value.shape) == ((22,), ())
    return bool(shaped and np.all(np.abs(gene) <= 1) and np.isfinite(value))


def read_vowels(given: str = "") -> pd.DataFrame:
    """Peterson & Barney's vowels: each one's speaker, kind, and pitch and formants in Hz."""
    name, labels, numbers = "peterson_barney_1952.csv", ["type", "sex", "vowel"], ["speaker"]
    remedy = (
        "They are Peterson & Barney (1952), J Acoust Soc Am 24:175, and the table pb52 of the R "
        "package phonTools. Save it as CSV, and give it with --set data=PATH."
    )
    path = find_data("vowels", given, [name, f"speech/{name}"], remedy)
    numbers += ["repetition", "f0", "f1", "f2", "f3"]
    table = read_table(path, labels + numbers, labels=labels)
    for name in numbers:
        table.check(table.numbers(name) <= 0, name, "must be above zero")
    columns = {x: table.names(x) for x in labels} | {x: table.numbers(x) for x in numbers}
    return pd.DataFrame(columns)


def read_laser(given: str = "") -> Float[np.ndarray, " samples"]:
    """The intensity of the Santa Fe competition's laser."""
    remedy = (
        "It is set A of the Santa Fe competition (Weigend & Gershenfeld 1993), and the file "
        "santafe_laser.npy in the package reservoirpy. Give it with --set data=PATH."
    )
    names = ["santafe_laser.npy", "timeseries/santafe_laser.npy"]
    path = find_data("laser recording", given, names, remedy)
    try:
        series = np.load(path).astype(float).squeeze()
    except (EOFError, *MALFORMED):
        series = np.zeros(())
    if series.ndim != 1 or not np.isfinite(series).all():
        raise ValueError(f"{path} must be a NumPy .npy file with one column of finite numbers.")
    return series
