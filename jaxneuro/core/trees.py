"""Linear systems on a tree, solved in linear time and logarithmic depth.

Hines's elimination visits one node at a time, which suits neither a GPU nor a CPU's vectors. Here
the unbranched stretches are cut into short chains, which are all eliminated at once. The nodes
between the chains form a smaller tree, which is treated likewise until only the root is left.
"""

import functools
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

Nodes = Float[Array, "*nodes"]
"""A vector; or a scalar, for a tree that is only a root."""
Parents = tuple[int, ...]
"""Each node's parent, which comes before it. The root is its own."""

LONGEST_CHAIN = 12
_SHORT_CIRCUIT = 1e18
"""The coupling of the nodes that pad a chain, which pass everything on unchanged."""


class TreeMatrix(eqx.Module):
    """The matrix that takes x to `shunt * x - flow(parents, coupling, x)`, factorised.

    A node's `coupling` is to its parent. Pivots are sums of shunts and couplings, never
    differences, so float32 keeps its precision however tightly the nodes are coupled.
    """

    parents: Parents = eqx.field(static=True)
    coupling: Nodes
    shunt: Nodes
    factors: Any

    def __init__(self, parents: Parents, coupling: Nodes, shunt: Nodes) -> None:
        self.parents, self.coupling, self.shunt = parents, coupling, shunt
        self.factors = _factorise(_plan(parents), *jax.lax.stop_gradient((coupling, shunt)))

    def __call__(self, x: Nodes) -> Nodes:
        return self.shunt * x - flow(self.parents, self.coupling, x)

    def solve(self, b: Nodes) -> Nodes:
        """The matrix is symmetric, so a gradient is one more solve with the same factors."""
        if len(self.parents) == 1:
            return b / self.shunt
        substitute = functools.partial(_substitute, _plan(self.parents), self.factors)
        return jax.lax.custom_linear_solve(
            lambda x: self(x), b, lambda _, b: substitute(b), symmetric=True
        )


def flow(parents: Parents, coupling: Nodes, x: Nodes) -> Nodes:
    """Each node's sum over its neighbours of coupling * (x there - x here)."""
    if len(parents) == 1:
        return jnp.zeros_like(x)
    above = np.array(parents, np.int32)
    # Most nodes follow their parent directly, and need no indexing.
    follows = above[1:] == np.arange(len(above) - 1)
    along = padded(jnp.where(follows, coupling[1:], 0) * (x[1:] - x[:-1]), 1, 1)
    total = along[1:] - along[:-1]
    if follows.all():
        return total
    heads = np.flatnonzero(~follows) + 1
    across = _at_nodes(coupling, heads) * (_at_nodes(x, heads) - _at_nodes(x, above[heads]))
    return _add_at_nodes(total, np.append(above[heads], heads), jnp.append(across, -across))


def padded(x: Float[Array, " n"], before: int, after: int) -> Float[Array, " m"]:
    """`jnp.pad`, as a copy. Fused into other work, a pad keeps a CPU from using its vectors."""
    if not before and not after:
        return x
    zeros = jnp.zeros_like(x, shape=before + len(x) + after)
    return jax.lax.optimization_barrier(jax.lax.dynamic_update_slice(zeros, x, (before,)))


class _Level(NamedTuple):
    """One round of elimination. An index past the end stands for no node."""

    chains: Int[np.ndarray, "length chains"]
    """The nodes of each chain, from the far end toward the root."""
    kept: Int[np.ndarray, " kept"]
    up: Int[np.ndarray, " chains"]
    """The kept node from which each chain hangs, counted among the kept."""
    down: Int[np.ndarray, " chains"]
    """The kept node that hangs from each chain."""
    above: Int[np.ndarray, " kept"]
    """The chain from which each kept node hangs."""
    order: Int[np.ndarray, " nodes"]
    """Where each node is, with the chains and then the kept nodes laid end to end."""


@functools.lru_cache(maxsize=64)
def _plan(parents: Parents) -> list[_Level]:
    levels, above = [], np.array(parents)
    while len(above) > 1:
        level, above = _level(above)
        levels.append(level)
    return levels


def _level(parents: np.ndarray) -> tuple[_Level, np.ndarray]:
    """A round of elimination, and the parents in the tree that it leaves."""
    count = len(parents)
    fork = np.bincount(parents[1:], minlength=count) > 1
    fork[0] = True
    depth, head = np.zeros(count, int), np.arange(count)
    for node in np.flatnonzero(~fork & ~fork[parents]).tolist():
        depth[node] = depth[parents[node]] + 1

    def cost(length: int) -> int:
        place = depth[~fork] % (length + 1)
        return int(length * np.sum(place == 0) + 8 * np.sum(place == length))

    length = min(range(1, LONGEST_CHAIN + 1), key=cost)
    place = depth % (length + 1)
    keep = fork | (place == length)
    for step in range(1, length):
        head[place == step] = head[parents[place == step]]
    kept, gone, tops = (np.flatnonzero(x) for x in (keep, ~keep, ~keep & (place == 0)))
    number, chain = np.cumsum(keep) - 1, np.searchsorted(tops, head)
    order = np.where(keep, length * len(tops) + number, (length - 1 - place) * len(tops) + chain)
    chains = np.full(length * len(tops), count)
    chains[order[gone]] = gone
    above = np.where(keep[parents[kept]], len(tops), chain[parents[kept]])
    down = np.full(len(tops) + 1, len(kept))
    down[above] = np.arange(len(kept))
    up = number[parents[tops]]
    remaining = np.where(keep[parents[kept]], number[parents[kept]], np.append(up, 0)[above])
    return _Level(chains.reshape(length, -1), kept, up, down[:-1], above, order), remaining


def _at_nodes(x: Array, index: np.ndarray, absent: Any = 0) -> Array:
    """`x[index]`, with `absent` where the index stands for no node."""
    # Without the barrier, XLA would fuse the work that makes x into this loop, which is scalar.
    known, x = index < len(x), jax.lax.optimization_barrier(x)
    found = x.at[np.where(known, index, 0).astype(np.uint32)].get(mode="promise_in_bounds")
    return found if known.all() else jnp.where(known, found, absent)


def _add_at_nodes(x: Array, index: np.ndarray, values: Array) -> Array:
    return x.at[index.astype(np.uint32)].add(values, mode="promise_in_bounds")


def _passed_on(level: _Level, x: Array, upward: Array, downward: Array) -> Array:
    """The kept nodes' values, with what the chains pass to their two ends."""
    own = _at_nodes(x, level.kept) + _at_nodes(downward, level.above)
    if len(np.unique(level.up)) < len(level.up):
        return _add_at_nodes(own, level.up, upward)
    below = np.full(len(level.kept), len(level.up))
    below[level.up] = np.arange(len(level.up))
    return own + _at_nodes(upward, below)


def _factorise(levels: list[_Level], coupling: Nodes, shunt: Nodes) -> tuple[list[Any], Array]:
    """For each eliminated node: the inverse of its pivot, and its shares to either end."""

    def eliminate(carry: tuple[Array, ...], node: tuple[Array, Array]) -> tuple[Any, Any]:
        (upward, downward, through), (own, onward) = carry, node
        own += upward
        inverse = 1 / (own + onward + through)
        up, down = onward * inverse, through * inverse
        return (up * own, downward + down * own, up * through), (inverse, up, down)

    factors = []
    for level in levels:
        kept, zero = _at_nodes(coupling, level.kept), jnp.zeros_like(shunt, shape=len(level.up))
        nodes = _at_nodes(shunt, level.chains), _at_nodes(coupling, level.chains, _SHORT_CIRCUIT)
        first = zero, zero, _at_nodes(kept, level.down)
        (upward, downward, through), factor = jax.lax.scan(eliminate, first, nodes)
        shunt = _passed_on(level, shunt, upward, downward)
        coupling = _at_nodes(through, level.above, kept)
        factors.append(factor)
    return factors, 1 / shunt


def _substitute(levels: list[_Level], factors: tuple[list[Any], Array], b: Nodes) -> Nodes:
    if not levels:
        return b * factors[1]
    level, (inverse, up, down) = levels[0], factors[0][0]

    def inward(upward: Array, node: tuple[Array, Array]) -> tuple[Array, Array]:
        own = node[0] + upward
        return node[1] * own, own

    def outward(parent: Array, node: tuple[Array, Array]) -> tuple[Array, Array]:
        x = node[0] + node[1] * parent
        return x, x

    zero = jnp.zeros_like(b, shape=len(level.up))
    upward, own = jax.lax.scan(inward, zero, (_at_nodes(b, level.chains), up))
    remaining = _passed_on(level, b, upward, (down * own).sum(0))
    kept = _substitute(levels[1:], (factors[0][1:], factors[1]), remaining)
    own = inverse * own + down * _at_nodes(kept, level.down)
    x = jax.lax.scan(outward, _at_nodes(kept, level.up), (own, up), reverse=True)[1]
    return _at_nodes(jnp.append(x, kept), level.order)
