"""Groups of synapses, declared by cell name, and the constrained edges that they become."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np

from ..core.checks import is_concrete, require, require_finite, require_positive
from ..core.connectivity import Edges, find_cells
from ..core.constraints import constrain


@dataclasses.dataclass(frozen=True)
class Chemical:
    """Graded synapses. All arguments but `tau` broadcast together, one element to a synapse.

    Args:
        pre, post: cell names.
        weight: the current at full activation, in nA.
        tau: the time constant in seconds. With a tuple, such as (fast, slow), each synapse has
            one component for each, and `weight` is a tuple of the same length.
        sign: 1 for excitatory only, -1 for inhibitory only, 0 for either.
        fixed: true where training may not change the weight.
        tie: labels. Synapses with one label share their weights, component by component.
    """

    pre: Any
    post: Any
    weight: Any
    tau: float | tuple[float, ...] = 0.01
    sign: Any = 0
    fixed: Any = False
    tie: Any = None

    def components(self) -> list[tuple[float, Any]]:
        require_positive("Chemical.tau", self.tau)
        if not isinstance(self.tau, tuple | list):
            return [(float(self.tau), self.weight)]
        if not isinstance(self.weight, tuple) or len(self.weight) != len(self.tau):
            raise ValueError(
                f"Chemical.weight must be a tuple of {len(self.tau)}, one for each tau."
            )
        return list(zip(map(float, self.tau), self.weight))


@dataclasses.dataclass(frozen=True)
class Electrical:
    """Gap junctions between cells `a` and `b`, each listed once, with conductances in uS.

    A conductance never goes below zero. The other arguments are as for `Chemical`.
    """

    a: Any
    b: Any
    conductance: Any
    fixed: Any = False
    tie: Any = None


def chemical_edges(cells: Sequence[str], groups: Sequence[Chemical]) -> tuple[list[float], Edges]:
    """The distinct time constants, and the edges from each (time constant, cell) to the cells."""
    taus = sorted({tau for group in groups for tau, _ in group.components()})
    columns = []
    for group in groups:
        pre, post = find_cells(cells, group.pre), find_cells(cells, group.post)
        for component, (tau, weight) in enumerate(group.components()):
            require_finite("Chemical.weight", weight)
            source, tie = taus.index(tau) * len(cells) + pre, _labels(group.tie, component)
            columns.append(_flat("Chemical", source, post, weight, group.sign, group.fixed, tie))
    return taus, _edges(columns, (len(taus) * len(cells), len(cells)), diffusive=False)


def electrical_edges(cells: Sequence[str], groups: Sequence[Electrical]) -> Edges:
    columns = []
    for group in groups:
        require("Electrical.conductance", group.conductance, lambda g: g >= 0, "zero or more")
        a, b = find_cells(cells, group.a), find_cells(cells, group.b)
        tie = _labels(group.tie, 0)
        columns.append(_flat("Electrical", a, b, group.conductance, 1, group.fixed, tie))
    return _edges(columns, (len(cells), len(cells)), diffusive=True)


def _labels(tie: Any, component: int) -> np.ndarray:
    """Tie labels that differ between a synapse's components."""

    def label(x: Any) -> Any:
        return f"{x} ({component})" if component and x not in (None, "") else x

    return np.asarray(np.frompyfunc(label, 1, 1)(np.asarray(tie, object)), object)


def _flat(kind: str, *columns: Any) -> list[Any]:
    shapes = [np.shape(column) for column in columns]
    try:
        shape = np.broadcast_shapes(*shapes)
    except ValueError:
        raise ValueError(
            f"{kind}'s cells, weights, signs, fixed and tie have shapes {shapes}, "
            "which do not broadcast."
        ) from None
    return [(np if is_concrete(c) else jnp).broadcast_to(c, shape).ravel() for c in columns]


def _edges(groups: list[list[Any]], shape: tuple[int, int], diffusive: bool) -> Edges:
    source, target, weight, sign, fixed, tie = [
        (np if is_concrete(parts) else jnp).concatenate(parts) for parts in zip(*groups)
    ] or np.zeros((6, 0), int)
    tie = tie if any(label not in (None, "") for label in tie) else None
    return Edges(
        source, target, constrain(weight, sign=sign, fixed=fixed, tie=tie), shape, diffusive
    )
