"""The layers of a graded circuit, found from its wiring."""

import functools
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PyTree

from ...core.connectivity import Dense
from ...core.graphs import depths
from ...core.system import Layer, Layers
from ..transfer import Logistic
from .membranes import CircuitState, Membranes
from .synapses import Rows

Layout = tuple[tuple[tuple[int, ...], tuple[tuple[int, int], ...], bool], ...]
"""For each layer: its cells, the (layer, time constant) pairs that reach it, and whether it has
gap junctions."""

MIN_CELLS, MAX_LAYERS = 16, 5
"""A smaller circuit fits in one kernel, and each layer costs a loop of its own."""


def find_layout(count: int, chemical: Rows, electrical: Rows) -> Layout:
    """The layers, or none if stepping them one by one would save less than half of the work."""
    if count < MIN_CELLS:
        return ()
    (tau, pre), post = np.divmod(chemical.source, count), chemical.target
    a, b = electrical.source, electrical.target
    depth = depths(np.hstack([pre, a, b]), np.hstack([post, b, a]), count, MAX_LAYERS - 1)
    links = np.unique(np.stack([depth[post], depth[pre], tau], 1), axis=0).tolist()
    layout = tuple(
        (
            tuple(np.flatnonzero(depth == layer).tolist()),
            tuple((origin, tau) for end, origin, tau in links if end == layer),
            bool(np.any(depth[a] == layer)),
        )
        for layer in range(depth.max() + 1)
    )
    stepped = sum(
        len(cells) ** 2
        for layer, (cells, inputs, coupled) in enumerate(layout)
        if coupled or layer in dict(inputs)
    )
    return layout if len(layout) > 1 and 2 * stepped < count**2 else ()


def layers_of(whole: Membranes, layout: Layout, currents: Callable[[Any], Array]) -> Layers:
    """The circuit's layers as systems. `currents` gives each cell's current from the drive."""
    assert whole.chemical is not None
    count, members = len(whole.tau), [np.array(cells) for cells, *_ in layout]
    weights = whole.chemical.matrix().reshape(-1, count, count)
    junctions = None if whole.electrical is None else whole.electrical.matrix()
    # Weights put in by hand may not fit the layout. The run must then fail, and not ignore them.
    sound = jnp.where(_strays(weights, junctions, layout), jnp.nan, 1)

    def block(matrix: Any, origin: int, layer: int) -> Array:
        return _of_cells(_of_cells(matrix, members[layer]).mT, members[origin]).mT

    def build(layer: int) -> Layer:
        (_, inputs, coupled), cells = layout[layer], members[layer]
        take = functools.partial(jax.tree.map, lambda x: _of_cells(x, cells))
        earlier = {(j, k): Dense(block(weights[k], j, layer)) for j, k in inputs if j < layer}
        own, recurrent = block(weights, layer, layer), layer in dict(inputs)
        lanes = isinstance(whole.transfer, Logistic)
        system = Membranes(
            take(whole.tau),
            take(whole.resistance) * sound,
            take(whole.clamped),
            take(whole.transfer) if lanes else whole.transfer,
            whole.synapse_tau,
            None,
            Dense(own.reshape(-1, len(cells))) if recurrent else None,
            Dense(block(junctions, layer, layer)) if coupled else None,
        )

        def feed(states: list[CircuitState], drive: Any) -> Array:
            return sum((w(states[j].s[k]) for (j, k), w in earlier.items()), take(currents(drive)))

        return Layer(system, take, feed, None if recurrent or coupled else _lanes(system, lanes))

    def join(states: list[PyTree]) -> PyTree:
        order = np.argsort(np.hstack(members))
        return jax.tree.map(lambda *parts: _of_cells(jnp.concatenate(parts, -1), order), *states)

    return Layers([build(layer) for layer in range(len(layout))], join)


def _lanes(system: Membranes, transfer: bool) -> PyTree:
    each = jax.tree.map(lambda _: True, system)
    return eqx.tree_at(lambda m: (m.synapse_tau, m.transfer), each, (False, transfer))


def _strays(weights: Float[Array, "taus pre post"], junctions: Any, layout: Layout) -> Array:
    depth = np.zeros(weights.shape[-1], int)
    allowed = np.zeros((len(weights), len(layout), len(layout)), bool)
    for layer, (cells, inputs, _) in enumerate(layout):
        depth[list(cells)] = layer
        for origin, tau in inputs:
            allowed[tau, origin, layer] = True
    stray = jnp.any((weights != 0) & ~jnp.asarray(allowed)[:, depth][:, :, depth])
    if junctions is None:
        return stray
    coupled = jnp.diag(jnp.array([coupled for *_, coupled in layout]))
    return stray | jnp.any((junctions != 0) & ~coupled[depth][:, depth])


def _of_cells(x: Array, index: np.ndarray) -> Array:
    """`x[..., index]`, in slices if a few will do: their gradient needs no scatter."""
    runs = np.split(index, np.flatnonzero(np.diff(index) != 1) + 1)
    if len(runs) > 8:
        return x[..., index]
    return jnp.concatenate([x[..., run[0] : run[-1] + 1] for run in runs], -1)
