"""Cells that the wiring cannot tell apart, and their matching between fits."""

from typing import Any

import numpy as np
from jaxtyping import Float, Int

from ..models.circuits.wiring import Wiring

MAX_INTERCHANGEABLE = 2000


class Symmetry:
    """The ways of relabelling cells that leave a wiring and its constraints as they are."""

    def __init__(self, wiring: Wiring, features: Float[np.ndarray, "cells features"]) -> None:
        """Cells that differ in any of their `features` are never exchanged."""
        self.gap, self.count = wiring.electrical, len(wiring.cells)
        self.ends = wiring.ends()
        fixed = np.where(wiring.fixed, wiring.weight, np.nan)
        self.kind = _ranks(self.gap, fixed, wiring.tau, wiring.reversal, *wiring.bounds())
        # Each connection as each of its two ends sees it.
        self.cell, self.partner = self.ends.ravel(), self.ends[::-1].ravel()
        self.role = np.append(2 * self.kind, 2 * self.kind + ~self.gap)
        colour = self._refined(_ranks(*features.T))
        sizes = np.bincount(colour)
        if sizes.max() > MAX_INTERCHANGEABLE:
            raise ValueError(
                f"{sizes.max():,} cells are interchangeable, and at most "
                f"{MAX_INTERCHANGEABLE:,} can be matched. Name more of them as known."
            )
        self.alone = sizes[colour] == 1
        anchors = np.bincount(colour[self.cell], self.alone[self.partner], len(sizes)) / sizes
        order = [c for c in np.argsort(-anchors, kind="stable") if sizes[c] > 1]
        self.classes = [np.flatnonzero(colour == c) for c in order]
        self.views = [np.flatnonzero(colour[self.cell] == c) for c in order]

    def _refined(self, colour: np.ndarray) -> Int[np.ndarray, " cells"]:
        """Split the colours until the cells of each have like connections to like cells."""
        while True:
            seen = _ranks(self.role, colour[self.partner])
            marks = np.random.default_rng(0).integers(2**31, size=len(seen) + 1)
            finer = _ranks(colour, np.bincount(self.cell, marks[seen], self.count))
            if finer.max() == colour.max():
                return colour
            colour = finer

    def match(self, weights: np.ndarray, reference: np.ndarray) -> Int[np.ndarray, " rows"]:
        """The order of `weights` that relabels the cells to be most like the `reference`."""
        from scipy.optimize import linear_sum_assignment  # not at the top: it is slow to load

        same = np.arange(self.count)
        label = np.where(self.alone, same, -1)
        # Keeping the wiring outweighs any gain in likeness.
        bonus = 1 + np.linalg.norm(weights) * np.linalg.norm(reference)
        for cells, views in zip(self.classes, self.views):
            views = views[label[self.partner[views]] >= 0]
            ours, theirs = self._profiles(cells, views, (weights, label), (reference, same))
            score = (ours[0] @ theirs[0].T + 2 * bonus * ours[1] @ theirs[1].T).toarray()
            label[cells] = cells[linear_sum_assignment(score, maximize=True)[1]]
        before, after = self._codes(same), self._codes(label)
        old, new, rows = np.lexsort(before), np.lexsort(after), np.arange(len(weights))
        if np.array_equal(before[:, old], after[:, new]):
            rows[old] = new
        return rows

    def _profiles(self, cells: np.ndarray, views: np.ndarray, *labelled: Any) -> list[list[Any]]:
        """For each (weights, labels): the cells' weights by role and partner, and where any are."""
        from scipy.sparse import csr_array

        slots = np.hstack([label[self.partner[views]] for _, label in labelled])
        columns = _ranks(np.tile(self.role[views], len(labelled)), slots).reshape(len(labelled), -1)
        rows, shape = np.searchsorted(cells, self.cell[views]), (len(cells), columns.size + 1)
        return [
            [
                csr_array((values, (rows, column)), shape)
                for values in (weights[views % len(weights)], np.ones(len(views)))
            ]
            for (weights, _), column in zip(labelled, columns)
        ]

    def _codes(self, label: np.ndarray) -> Int[np.ndarray, "3 rows"]:
        ends = label[self.ends]
        return np.vstack([np.where(self.gap, np.sort(ends, 0), ends), self.kind])


def _ranks(*columns: np.ndarray) -> Int[np.ndarray, " rows"]:
    """A number from zero up, which rows share if they are equal in every column."""
    rank = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        values, own = np.unique(column, return_inverse=True)
        rank = np.unique(rank * len(values) + own, return_inverse=True)[1]
    return rank
