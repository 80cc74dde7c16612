"""What the members of an ensemble agree on, and what would best settle the rest."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from ..core.printing import fields, readable
from ..models.circuits.circuit import GradedCircuit
from ..models.circuits.recorded import circuit_of
from ..models.circuits.wiring import Wiring, connection_weights
from .ensemble import Ensemble
from .probes import pulse_responses
from .symmetry import Symmetry

if TYPE_CHECKING:
    import pandas


@dataclasses.dataclass(frozen=True)
class Solutions:
    """An ensemble's weights, with interchangeable cells matched between members. See `compare`."""

    wiring: Wiring
    weights: Float[np.ndarray, "members rows"]
    starts: Float[np.ndarray, "starts rows"]
    interchangeable: list[list[str]]

    def connections(self, tolerance: float = 0.15) -> "pandas.DataFrame":
        """Each connection's mean, spread (SD) and sign agreement, and a verdict.

        fixed:  it was not fitted.
        pinned: its spread is under half of the starts', and under `tolerance` times its size. A
                weight near zero counts as half of the typical size.
        sign:   it is not pinned, but 95% of members agree on a sign that they were free to choose,
                and its mean is over twice its spread.
        open:   the data leave it open.
        """
        import pandas as pd  # not at the top, so that importing jaxneuro stays light

        wiring, (lower, upper) = self.wiring, self.wiring.bounds()
        mean, spread = self.weights.mean(0), self.weights.std(0, ddof=1)
        agreement, at_first = (
            np.maximum((x > 0).mean(0), (x < 0).mean(0)) for x in (self.weights, self.starts)
        )
        narrow = spread < tolerance * np.maximum(np.abs(mean), _typical(wiring, self.weights) / 2)
        pinned = narrow & (spread < self.starts.std(0, ddof=1) / 2)
        turned = np.sign(self.starts.mean(0)) != np.sign(mean)
        chosen = (lower < 0) & (upper > 0) & ((at_first < 0.9) | turned)
        signed = chosen & (agreement >= 0.95) & (np.abs(mean) > 2 * spread)
        return pd.DataFrame(
            {
                "pre": wiring.pre,
                "post": wiring.post,
                "type": np.where(wiring.electrical, "electrical", "chemical"),
                "tau": wiring.tau,
                "mean": mean,
                "spread": spread,
                "sign_agreement": agreement,
                "verdict": np.select(
                    [wiring.fixed, pinned, signed], ["fixed", "pinned", "sign"], "open"
                ),
            }
        )

    def points(self) -> Float[np.ndarray, "members rows"]:
        """The fitted weights, scaled so that a typical member has a length of one."""
        free = ~self.wiring.fixed
        return (self.weights / _typical(self.wiring, self.weights))[:, free] / free.sum() ** 0.5

    def distances(self) -> Float[np.ndarray, "members members"]:
        """Between `points`: zero for the same network, and about 1.4 for unrelated ones."""
        from scipy.spatial import distance

        return distance.squareform(distance.pdist(self.points()))

    def clusters(self) -> Int[np.ndarray, " members"]:
        """A cluster for each member, numbered from the largest.

        Ward's tree is cut where the mean silhouette is highest. If that is under 0.7, or the
        clusters are within 0.1 of each other, there is one cluster.
        """
        from scipy.cluster import hierarchy

        distances, tree = self.distances(), hierarchy.linkage(self.points(), "ward")
        best, score = np.zeros(len(distances), int), 0.7
        for count in range(2, min(len(distances) // 2, 10) + 1):
            labels = np.unique(hierarchy.fcluster(tree, count, "maxclust"), return_inverse=True)[1]
            if labels.any() and (found := _silhouette(distances, labels)) > score:
                best, score = labels, found
        return np.argsort(np.argsort(-np.bincount(best), kind="stable"))[best]

    __repr__ = readable

    def _shown(self) -> dict[str, Any]:
        verdicts = self.connections()["verdict"].value_counts().to_dict()
        return {"members": len(self.weights), "verdicts": verdicts} | fields(self, but=("starts",))


def compare(fitted: Ensemble, starts: Ensemble, *, known: Any) -> Solutions:
    """Lay fitted circuits side by side.

    Args:
        fitted: circuits that fit the data equally well.
        starts: the circuits before fitting. Only beside their spread does a small one show the
            hand of the data, so they should be spread over all that is plausible.
        known: the cells that were stimulated or recorded. Other cells are interchangeable if
            swapping them keeps the wiring, the constraints and the constants.
    """
    if min(len(fitted), len(starts)) < 2:
        raise ValueError("compare needs two or more members, and ten or more to mean much.")
    fitted, starts = (Ensemble(circuit_of(x.stacked)) for x in (fitted, starts))
    circuit = fitted[0]
    for ends in zip(_ends(fitted), _ends(starts)):
        if ends[0].shape[1:] != ends[1].shape[1:] or np.ptp(np.vstack(ends), 0).any():
            raise ValueError("All members, fitted and starts, must have the same connections.")
    wiring, constants = Wiring.of(circuit), np.asarray(fitted.map(_constants))
    names = np.where(
        np.isin(circuit.cells, circuit.names(known)), np.arange(len(circuit.cells)), -1
    )
    # A constant that differs between members was fitted, and goes wherever its cell goes.
    given = np.where(np.ptp(constants, 0) == 0, constants[0], np.nan)
    symmetry = Symmetry(wiring, np.column_stack([names, *given]))
    weights, before = (np.asarray(x.map(connection_weights), float) for x in (fitted, starts))
    return Solutions(
        wiring,
        _matched(symmetry, weights, _typical(wiring, weights)),
        _matched(symmetry, before, _typical(wiring, before)),
        [[circuit.cells[i] for i in cells] for cells in symmetry.classes],
    )


def disagreement(
    ensemble: Ensemble, stimuli: Sequence[Mapping[str, Any]], recorded: Any = None, **timing: Any
) -> Float[Array, "stimuli recorded"]:
    """The SD between members of each response in mV, as a root mean square over time."""
    courses = pulse_responses(ensemble, stimuli, recorded, samples=20, **timing)
    return jnp.sqrt(courses.var(0).mean(1))


def next_experiment(
    ensemble: Ensemble, stimuli: Sequence[Mapping[str, Any]], recorded: Any = None, **timing: Any
) -> "pandas.DataFrame":
    """The possible experiments, with the one that the ensemble disagrees on most in the first row.

    The arguments are those of `pulse_responses`. Offer only cells that can be found again in the
    animal: an interchangeable cell is a different one in each member.
    """
    import pandas as pd

    spread = np.asarray(disagreement(ensemble, stimuli, recorded, **timing))
    stimulus, cell = np.unravel_index(np.argsort(-spread, None, "stable"), spread.shape)
    return pd.DataFrame(
        {
            "stimulus": [stimuli[i] for i in stimulus.tolist()],
            "recorded": np.array(circuit_of(ensemble[0]).names(recorded), object)[cell],
            "disagreement": spread[stimulus, cell],
        }
    )


def _ends(circuits: Ensemble) -> list[Int[Array, "members edges"]]:
    groups = circuits.stacked.chemical, circuits.stacked.electrical
    return [
        getattr(edges, end, jnp.zeros((1, 0))) for edges in groups for end in ("source", "target")
    ]


def _constants(circuit: GradedCircuit) -> Float[Array, "constants cells"]:
    m, rest = circuit.membranes(), jnp.zeros(len(circuit.cells))
    transfer = [m.transfer(rest + v) for v in (-10, 1, 10)]
    clamped = jax.tree.leaves(m.clamped)
    return jnp.stack([m.tau, m.resistance, circuit.holding(), *transfer, *clamped])


def _typical(wiring: Wiring, weights: np.ndarray) -> Float[np.ndarray, " rows"]:
    """The root mean square of the fitted weights that have the same units as each row's."""
    kind = np.where(wiring.electrical, 2, ~np.isnan(wiring.reversal))
    squares = np.bincount(kind, (weights**2).mean(0) * ~wiring.fixed)
    typical = np.sqrt(squares / np.maximum(np.bincount(kind, ~wiring.fixed), 1))
    return np.where(typical > 0, typical, 1)[kind]


def _matched(symmetry: Symmetry, weights: np.ndarray, unit: np.ndarray) -> np.ndarray:
    """Each member matched to the first, and then twice to the mean."""
    reference = weights[0]
    for _ in range(3 if symmetry.classes else 0):
        weights = np.array([w[symmetry.match(w / unit, reference / unit)] for w in weights])
        reference = weights.mean(0)
    return weights


def _silhouette(distances: np.ndarray, labels: np.ndarray) -> float:
    own = labels[:, None] == np.arange(labels.max() + 1)
    totals, sizes = distances @ own, own.sum(0)
    within = totals[own] / np.maximum(sizes[labels] - 1, 1)
    nearest = np.where(own, np.inf, totals / sizes).min(1)
    distinct = (sizes[labels] > 1) & (nearest > 0.1)
    return float(np.mean(distinct * (nearest - within) / np.maximum(np.fmax(nearest, within), 0.1)))
