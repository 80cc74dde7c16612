"""Compartments by name, and groups of synapses between them."""

import dataclasses
import re
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from ...core.checks import require_nonnegative
from ...core.connectivity import Connections
from ...core.constraints import Parameter, constant, unwrap
from ...core.names import Names
from ...core.printing import fields
from ..circuits.synapses import Chemical, Declaration, Electrical, edges
from .release import AbstractRelease


@dataclasses.dataclass(frozen=True)
class Sites(Names):
    """Numbers the compartments of all cells. "basket[3]" is compartment 3, and "basket" is 0."""

    sizes: tuple[int, ...] = ()

    def index(self, names: Any) -> Int[np.ndarray, "..."]:
        if self.names_a_population(names) and np.ndim(names):
            return np.hstack([self.index(name) for name in np.ravel(names)])
        cells, number = _parts(names)
        cells = Names(self.cells, self.populations).index(cells)
        size = np.take(self.sizes, cells)
        if (beyond := np.ravel((number >= size) | (number < -size))).any():
            name = np.broadcast_to(names, size.shape).flat[beyond.argmax()]
            raise ValueError(
                f"There is no {name}: its compartments end at {size.flat[beyond.argmax()] - 1}."
            )
        return (np.cumsum((0, *self.sizes))[cells] + number % size).astype(np.int32)

    def names_a_population(self, names: Any) -> bool:
        return super().names_a_population(_parts(names)[0])

    def owner(self, index: np.ndarray) -> np.ndarray:
        return np.searchsorted(np.cumsum(self.sizes), index, side="right")


def _parts(names: Any) -> tuple[np.ndarray, np.ndarray]:
    def split(name: Any) -> tuple[str, int]:
        match = re.fullmatch(r"(.*)\[(-?\d{1,9})\]", str(name))
        return (match[1], int(match[2])) if match else (str(name), 0)

    cells, numbers = np.frompyfunc(split, 1, 2)(np.asarray(names, object))
    return np.asarray(cells, object), np.asarray(numbers, int)


@dataclasses.dataclass(frozen=True)
class Synapses:
    """Chemical synapses in a `Network`, with the current conductance * activation * (reversal - v).

    Args:
        pre, post: sites, such as "basket_3" or "pyramidal[120]". If either names a population,
            each cell of `pre` reaches every other cell of `post`.
        conductance: in µS, never below zero; or a function of a key and a shape that draws it.
        release: the kinetics, such as `SpikeTriggered()` or `GradedRelease()`.
        reversal: in mV.
        mask, fixed, tie, upper: as for `Chemical`.
    """

    pre: Any
    post: Any
    conductance: Any
    release: AbstractRelease
    reversal: Any = 0.0
    mask: Any = True
    fixed: Any = False
    tie: Any = None
    upper: Any = np.inf


class Projection(eqx.Module):
    """Synapses of one kind, from some compartments of a network to others."""

    sources: Int[Array, " sources"]
    targets: Int[Array, " targets"]
    edges: Connections
    release: AbstractRelease
    reversal: Parameter

    def spread(self, x: Float[Array, " targets"], like: Array) -> Float[Array, " compartments"]:
        return jnp.zeros_like(like, x.dtype).at[self.targets].add(x)

    def _shown(self) -> dict[str, Any]:
        return fields(self, but=("sources", "targets"))


def chemical(group: Synapses, sites: Sites, declaration: Declaration) -> Projection:
    if not isinstance(group.release, AbstractRelease):
        raise ValueError(f"release must be one such as SpikeTriggered(), not {group.release!r}.")
    if not callable(group.conductance):
        require_nonnegative("Synapses.conductance", group.conductance)
    limits = {"mask": group.mask, "fixed": group.fixed, "tie": group.tie, "upper": group.upper}
    declared = Chemical(group.pre, group.post, group.conductance, sign=1, **limits)
    rows = declaration.chemical([declared])[2]
    if sites.names_a_population(group.pre) or sites.names_a_population(group.post):
        rows = rows.take(np.flatnonzero(sites.owner(rows.source) != sites.owner(rows.target)))
    if not len(rows.source):
        raise ValueError(f"The Synapses from {group.pre!r} to {group.post!r} connect no cells.")
    (sources, source), (targets, target) = (np.unique(x, return_inverse=True) for x in rows[:2])
    made = edges(rows._replace(source=source, target=target), (len(sources), len(targets)))
    reversal = constant("Synapses.reversal", group.reversal)
    return Projection(jnp.asarray(sources), jnp.asarray(targets), made, group.release, reversal)


class Junctions(eqx.Module):
    """Gap junctions between compartments."""

    a: Int[Array, " junctions"]
    b: Int[Array, " junctions"]
    conductance: Parameter

    def __call__(self, v: Float[Array, " compartments"]) -> Float[Array, " compartments"]:
        """The current into each. As a matrix product, strong junctions would leak in float32."""
        across = unwrap(self.conductance) * (v[self.b] - v[self.a])
        ends, currents = jnp.append(self.a, self.b), jnp.append(across, -across)
        return jax.ops.segment_sum(currents, ends, len(v))


def electrical(
    groups: list[Electrical], sites: Sites, declaration: Declaration
) -> Junctions | None:
    rows = declaration.electrical(groups)
    if not len(rows.source):
        return None
    made = edges(rows, (sum(sites.sizes), sum(sites.sizes)))
    return Junctions(made.source, made.target, made.weight)
