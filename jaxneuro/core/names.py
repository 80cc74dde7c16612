"""Cells by name: alone, in populations, and in mirror pairs."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Int

from .checks import is_concrete, unknown
from .constraints import Joined, Parameter, Tied, unwrap

Populations = tuple[tuple[str, tuple[int, ...]], ...]
Mirror = tuple[str, str] | Mapping[str, str]


def bilateral(*names: str) -> list[str]:
    """Each name with `_L` and then with `_R`."""
    return [f"{name}_{side}" for name in names for side in "LR"]


def find_cells(cells: Sequence[str], names: Any) -> Int[np.ndarray, "..."]:
    """The position of a cell, or of each of an array of cells."""
    return Names(tuple(cells)).index(names)


@dataclasses.dataclass(frozen=True)
class Names:
    cells: tuple[str, ...]
    populations: Populations = ()

    @classmethod
    def of(cls, cells: Iterable[object] | Mapping[str, Iterable[object]]) -> Self:
        """From the cells' names, or from each population's. Populations may overlap."""
        if not isinstance(cells, Mapping):
            return cls(_distinct(cells, "cells"))
        members = {
            str(name): _distinct([x] if isinstance(x, str) else x, f"The population {name!r}")
            for name, x in cells.items()
        }
        every = _distinct(dict.fromkeys(x for group in members.values() for x in group), "cells")
        return cls(every).grouped(members)

    def grouped(self, members: Mapping[str, Sequence[str]]) -> Self:
        """The same cells, in these populations."""
        if clash := members.keys() & set(self.cells):
            raise ValueError(f"{min(clash)!r} names both a population and a cell. Rename one.")
        populations = ((k, tuple(find_cells(self.cells, x).tolist())) for k, x in members.items())
        return dataclasses.replace(self, populations=tuple(populations))

    def index(self, names: Any) -> Int[np.ndarray, "..."]:
        """Positions, in the shape of `names`; or in one list, if a population is among them."""
        names = np.asarray(names, object)
        known = {name: i for i, name in enumerate(self.cells)} | dict(self.populations)
        try:
            found = [known[str(name)] for name in names.flat]
        except KeyError as missing:
            raise unknown("cell", missing.args[0], known) from None
        if self.names_a_population(names):
            return np.hstack(found).astype(np.int32)
        return np.array(found, np.int32).reshape(names.shape)

    def names_a_population(self, names: Any) -> bool:
        populations = dict(self.populations)
        return bool(populations) and any(str(x) in populations for x in np.ravel(names))

    def mirrored(self, mirror: Mirror) -> tuple["Names", Int[np.ndarray, " cells"]]:
        """Each cell's mirror image. What a pair's names have in common becomes a population."""
        stems: dict[str, Any] = {}
        if isinstance(mirror, Mapping):
            pairs = list(mirror.items())
        elif isinstance(mirror, tuple | list) and len(set(mirror)) == len(mirror) == 2:
            (left, right), cells = mirror, set(self.cells)
            found = (cell.removesuffix(left) for cell in self.cells if cell.endswith(left))
            stems = {stem: (stem + left, stem + right) for stem in found if stem + right in cells}
            pairs = list(stems.values())
        else:
            raise ValueError(
                f"mirror must be two suffixes, such as ('_L', '_R'), or a dict from left to right "
                f"cells, but is {mirror!r}."
            )
        both = find_cells(self.cells, _distinct(np.ravel(pairs), f"The cells paired by {mirror=}"))
        image = np.arange(len(self.cells))
        image[both] = both.reshape(-1, 2)[:, ::-1].ravel()
        taken = {*self.cells, *dict(self.populations)}
        new = [x for x in zip(stems, map(tuple, both.reshape(-1, 2).tolist())) if x[0] not in taken]
        return Names(self.cells, (*self.populations, *new)), image

    def per_cell(
        self, name: str, value: Any, check: Callable, image: np.ndarray | None, default: float
    ) -> Parameter:
        """A constant given once, for each cell, or in a dict by name, where a later entry wins."""
        count = len(self.cells)
        if not isinstance(value, Mapping):
            value = check(name, value, (count,))
            if image is None or np.size(unwrap(value)) == 1:
                return value
            parts, index = [value], np.arange(count)
        else:
            parts, index, size = [check(name, default)], np.zeros(count, int), 1
            for cells, part in value.items():
                where = np.ravel(self.index(cells))
                parts.append(check(f"{name} of {cells}", part, where.shape))
                index[where] = size + np.arange(np.size(unwrap(parts[-1])))
                size += np.size(unwrap(parts[-1]))
        joined = Joined(tuple(parts))
        if image is not None:
            index = np.where(index == 0, index[image], index) if len(parts) > 1 else index
            values = unwrap(joined)[index]
            if is_concrete(values) and (differ := np.flatnonzero(values != values[image])).size:
                pair = " and ".join(self.cells[i] for i in (differ[0], image[differ[0]]))
                raise ValueError(f"{name} differs between {pair}, which mirror each other.")
            index = np.minimum(index, index[image])
        return Tied(joined, jnp.asarray(index, jnp.int32))


def _distinct(names: Iterable[object], subject: str) -> tuple[str, ...]:
    """Names as text, each used once."""
    cells = tuple(map(str, names))
    repeated = [name for name, count in Counter(cells).items() if count > 1]
    if repeated or not cells:
        problem = f"{repeated[0]!r} appears more than once" if repeated else "there are none"
        raise ValueError(f"{subject} must be distinct names, but {problem}.")
    return cells
