"""A wiring diagram: which cells connect, and what is known of each connection."""

import dataclasses
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, Shaped

from ...core.connectivity import Edges
from ...core.constraints import limits, unwrap
from ...core.names import find_cells
from ...core.printing import readable
from .circuit import GradedCircuit
from .synapses import Chemical, Electrical


@dataclasses.dataclass(frozen=True)
class Wiring:
    """The rows of a wiring table, with each gap junction listed once. See `read_wiring`."""

    cells: tuple[str, ...]
    pre: Shaped[np.ndarray, " rows"]
    post: Shaped[np.ndarray, " rows"]
    electrical: Bool[np.ndarray, " rows"]
    weight: Float[np.ndarray, " rows"]
    """The anatomical size, negative for an inhibitory current."""
    sign: Int[np.ndarray, " rows"]
    fixed: Bool[np.ndarray, " rows"]
    tie: Shaped[np.ndarray, " rows"]
    lower: Float[np.ndarray, " rows"]
    upper: Float[np.ndarray, " rows"]
    tau: Float[np.ndarray, " rows"]
    """Of a chemical synapse, or NaN if it is not given."""
    reversal: Float[np.ndarray, " rows"]
    """Of a synapse that is a conductance, and otherwise NaN."""

    @classmethod
    def of(cls, circuit: GradedCircuit) -> Self:
        """A circuit's connections, with their present weights and their constraints."""
        groups, cells = _edges(circuit), np.array(circuit.cells, object)
        (component, pre), (receptor, post) = (
            np.divmod(np.hstack(ends), len(cells))
            for ends in zip(*((edges.source, edges.target) for edges in groups))
        )
        gap = np.arange(len(pre)) >= len(groups[0].source)
        lower, upper, group = map(np.hstack, zip(*(limits(edges.weight) for edges in groups)))
        _, group, sharing = np.unique(2 * group + gap, return_inverse=True, return_counts=True)
        fixed, reversals = lower == upper, () if circuit.reversal is None else circuit.reversal
        sign = np.where(fixed | (receptor > 0), 0, (lower >= 0).astype(int) - (upper <= 0))
        return cls(
            circuit.cells,
            cells[pre],
            cells[post],
            gap,
            _as_typed(connection_weights(circuit)),
            np.where(gap, 1, sign),
            fixed,
            np.where(sharing[group] > 1, np.char.add("t", group.astype(str)), "").astype(object),
            np.where(fixed | (lower == 0), -np.inf, _as_typed(lower)),
            np.where(fixed | (upper == 0), np.inf, _as_typed(upper)),
            np.append(_as_typed(unwrap(circuit.synapse_tau)), np.nan)[np.where(gap, -1, component)],
            np.append(np.nan, _as_typed(unwrap(reversals)))[receptor],
        )

    def circuit(
        self, weight: Any = None, *, synapse_tau: Any = 0.01, **options: Any
    ) -> GradedCircuit:
        """The circuit with this wiring and its constraints. `options` go to `GradedCircuit`.

        `weight` replaces the table's, which is otherwise read as nA and uS. `synapse_tau` is for
        the synapses that have no time constant in the table.
        """
        weight, gap = self.weight if weight is None else weight, self.electrical

        def constraints(rows: np.ndarray, *more: str) -> dict[str, Any]:
            return {x: getattr(self, x)[rows] for x in ("fixed", "tie", "lower", "upper", *more)}

        def chemical(tau: float) -> Chemical:
            rows = np.flatnonzero(~gap & (np.nan_to_num(self.tau) == tau))
            ends, limited = (self.pre[rows], self.post[rows]), constraints(rows, "sign", "reversal")
            return Chemical(*ends, weight[rows], tau or synapse_tau, **limited)

        rows = np.flatnonzero(gap)
        return GradedCircuit(
            self.cells,
            *map(chemical, np.unique(np.nan_to_num(self.tau[~gap])).tolist()),
            Electrical(self.pre[rows], self.post[rows], weight[rows], **constraints(rows)),
            **options,
        )

    def ends(self) -> Int[np.ndarray, "2 rows"]:
        """The positions of `pre` and of `post` among the cells."""
        return find_cells(self.cells, [self.pre, self.post])

    def bounds(self) -> tuple[Float[np.ndarray, " rows"], Float[np.ndarray, " rows"]]:
        """What the signs and the bounds allow, together."""
        conductance = self.electrical | ~np.isnan(self.reversal)
        return (
            np.where(conductance | (self.sign > 0), np.maximum(self.lower, 0), self.lower),
            np.where(~conductance & (self.sign < 0), np.minimum(self.upper, 0), self.upper),
        )

    __repr__ = readable

    def _shown(self) -> dict[str, Any]:
        gaps = int(self.electrical.sum())
        counts = {"chemical": len(self.pre) - gaps, "electrical": gaps}
        return {"cells": self.cells, "rows": counts, "weight": self.weight}


def connection_weights(circuit: GradedCircuit) -> Float[Array, " rows"]:
    """The weights in the order of `Wiring.of`. Unlike that, it works under `jit` and `vmap`."""
    return jnp.concatenate([unwrap(edges.weight) for edges in _edges(circuit)])


def _edges(circuit: GradedCircuit) -> tuple[Edges, Edges]:
    if not isinstance(circuit.chemical, Edges) or not isinstance(circuit.electrical, Edges):
        raise ValueError("This circuit has been unwrapped, which drops its list of connections.")
    return circuit.chemical, circuit.electrical


def _as_typed(values: Any) -> np.ndarray:
    """The shortest decimals that round to these values: 0.1, and not 0.10000000149."""
    return np.asarray(values).astype(str).astype(float)
