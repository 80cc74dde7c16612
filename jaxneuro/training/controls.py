"""What a fit is judged against: responses that it has not seen, and wiring that is wrong."""

import dataclasses

import numpy as np
from jaxtyping import Int

from ..models.circuits.responses import Responses
from ..models.circuits.wiring import Wiring

_SWAPS = 20  # tried for each connection


def split(
    responses: Responses, folds: int, seed: int
) -> tuple[Int[np.ndarray, " training"], Int[np.ndarray, " held_out"]]:
    """The rows to train on and to hold out. Seeds 0 to `folds` - 1 hold out each row once.

    Each further run of `folds` seeds does so for a new partition. Rows that repeat a pair stay
    together. The larger training sets lose a row or so, so that one compiled program fits all.
    """
    ends = np.array([responses.stimulated, responses.recorded], str).T
    pairs, pair = np.unique(ends, axis=0, return_inverse=True)
    if not 2 <= folds <= len(pairs) // 3:
        raise ValueError(
            f"folds must be 2 or more and leave each fold 3 of the {len(pairs)} measured pairs, "
            f"but is {folds}."
        )
    fold = np.random.default_rng(seed // folds).permutation(len(pairs))[pair.ravel()] % folds
    held_out = fold == seed % folds
    fewest = len(fold) - np.bincount(fold).max()
    return np.flatnonzero(~held_out)[:fewest], np.flatnonzero(held_out)


def shuffled(wiring: Wiring, seed: int) -> Wiring:
    """The wiring after many swaps of a-b and c-d for a-d and c-b, within each type.

    Every cell keeps its numbers of inputs, outputs and gap junctions, so hubs stay hubs, and a
    synapse's weight stays with its presynaptic cell. No swap repeats a pair or makes an autapse.
    """
    rng, pre, post = np.random.default_rng(seed), wiring.pre.copy(), wiring.post.copy()
    for gap in (False, True):
        if (rows := wiring.electrical == gap).any():
            pre[rows], post[rows] = zip(*_swapped([*zip(pre[rows], post[rows])], gap, rng))
    return dataclasses.replace(wiring, pre=pre, post=post)


def _swapped(
    edges: list[tuple[str, str]], undirected: bool, rng: np.random.Generator
) -> list[tuple[str, str]]:
    identity = frozenset if undirected else tuple
    taken = set(map(identity, edges))
    for i, j, flip in rng.integers(
        [len(edges), len(edges), 2], size=(_SWAPS * len(edges), 3)
    ).tolist():
        (a, b), (c, d) = edges[i], edges[j][:: -1 if undirected and flip else 1]
        if a != d and c != b and taken.isdisjoint(new := {identity((a, d)), identity((c, b))}):
            taken -= {identity(edges[i]), identity(edges[j])}
            taken |= new
            edges[i], edges[j] = (a, d), (c, b)
    return edges
