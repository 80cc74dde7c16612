"""The shape of a directed graph, from its list of edges."""

import numpy as np
from jaxtyping import Int

Nodes = Int[np.ndarray, " edges"]


def components(source: Nodes, target: Nodes, count: int, strong: bool) -> Int[np.ndarray, " count"]:
    """A number that nodes share if a path joins them: one each way, if `strong`."""
    from scipy.sparse import coo_array, csgraph  # not at the top, because it is slow to load

    graph = coo_array((np.ones(len(source), bool), (source, target)), (count, count))
    return csgraph.connected_components(graph, connection="strong" if strong else "weak")[1]


def depths(source: Nodes, target: Nodes, count: int, most: int) -> Int[np.ndarray, " count"]:
    """The longest path to each node, up to `most`, where a loop of nodes counts as one node."""
    loop = components(source, target, count, strong=True)
    onward = loop[source] != loop[target]
    source, target, depth = loop[source[onward]], loop[target[onward]], np.zeros(count, int)
    for _ in range(most):
        np.maximum.at(depth, target, depth[source] + 1)
    return np.minimum(depth, most)[loop]
