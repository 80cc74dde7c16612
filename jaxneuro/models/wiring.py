"""A wiring diagram: which cells connect, and what is known of each connection."""

import dataclasses
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int, Shaped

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
    """The anatomical size, negative for an inhibitory synapse."""
    sign: Int[np.ndarray, " rows"]
    fixed: Bool[np.ndarray, " rows"]
    tie: Shaped[np.ndarray, " rows"]

    def circuit(
        self, weight: Any = None, *, synapse_tau: float = 0.01, **options: Any
    ) -> GradedCircuit:
        """The circuit with this wiring and its constraints. `options` go to `GradedCircuit`.

        `weight` replaces the table's, which is otherwise read as nA and uS.
        """
        weight = self.weight if weight is None else weight
        c, e = np.flatnonzero(~self.electrical), np.flatnonzero(self.electrical)
        return GradedCircuit(
            self.cells,
            Chemical(
                self.pre[c],
                self.post[c],
                weight[c],
                synapse_tau,
                self.sign[c],
                self.fixed[c],
                self.tie[c],
            ),
            Electrical(self.pre[e], self.post[e], weight[e], self.fixed[e], self.tie[e]),
            **options,
        )
