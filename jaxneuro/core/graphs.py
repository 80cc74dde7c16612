"""The shape of a directed graph, from its list of edges."""

from typing import Any

import numpy as np
from jaxtyping import Int

Nodes = Int[np.ndarray, " edges"]


def components(source: Nodes, target: Nodes, count: int, strong: bool) -> Int[np.ndarray, " count"]:
    """A number that nodes share if a path joins them: one each way, if `strong`."""
    from scipy.sparse import csgraph

    graph = _graph(source, target, count)
    return csgraph.connected_components(graph, connection="strong" if strong else "weak")[1]


def depths(source: Nodes, target: Nodes, count: int, most: int) -> Int[np.ndarray, " count"]:
    """The longest path to each node, up to `most`, where a loop of nodes counts as one node."""
    loop = components(source, target, count, strong=True)
    onward = loop[source] != loop[target]
    source, target, depth = loop[source[onward]], loop[target[onward]], np.zeros(count, int)
    for _ in range(most):
        np.maximum.at(depth, target, depth[source] + 1)
    return np.minimum(depth, most)[loop]


def hops(source: Nodes, target: Nodes, count: int, first: Nodes) -> Int[np.ndarray, " count"]:
    """The shortest path to each node from any of the `first`. Nodes out of reach come last."""
    from scipy.sparse import csgraph

    steps = csgraph.dijkstra(_graph(source, target, count), indices=first, min_only=True)
    return np.unique(steps, return_inverse=True)[1]


def _graph(source: Nodes, target: Nodes, count: int) -> Any:
    from scipy.sparse import csr_array  # not at the top, because SciPy is slow to load

    ends = source.astype(np.int32), target.astype(np.int32)
    return csr_array((np.ones(len(source), bool), ends), (count, count))
