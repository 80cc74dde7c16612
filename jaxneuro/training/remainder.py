"""Kriging of what a circuit misses: similarly wired cells tend to respond alike."""

from typing import NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from ..models.circuits.wiring import Wiring


class Measured(NamedTuple):
    """Responses by cell number, in units of their mean size."""

    recorded: Int[Array, " rows"]
    stimulated: Int[Array, " rows"]
    response: Float[Array, " rows"]
    weight: Float[Array, " rows"]
    """From 0 for a row that is left out to 1 for one of very many trials."""

    def of(self, matrix: Float[Array, "recorded stimulated"]) -> Float[Array, " rows"]:
        return matrix[self.recorded, self.stimulated]

    def misfit(self, matrix: Float[Array, "recorded stimulated"], knee: float) -> Float[Array, ""]:
        """The weighted squared error, which grows only linearly beyond the knee."""
        error = (self.of(matrix) - self.response) / knee
        return jnp.sum(self.weight * 2 * knee**2 * (jnp.sqrt(1 + error**2) - 1))


def similarities(wiring: Wiring) -> Float[np.ndarray, "5 cells cells"]:
    """Correlations between cells: none, total, by shared partners, and by short and long walks."""
    cells = len(wiring.cells)
    pre, post = wiring.ends()
    size = np.abs(wiring.weight)
    chemical, gap = links = np.zeros((2, cells, cells))
    np.add.at(
        links, (wiring.electrical.astype(int), post, pre), np.log1p(4 * size / (size.mean() or 1))
    )
    gap = gap + gap.T
    partners, graph = np.hstack([chemical, chemical.T, gap]), gap + 0.3 * (chemical + chemical.T)

    def scaled(matrix: np.ndarray, totals: np.ndarray) -> np.ndarray:
        roots = np.sqrt(np.where(totals > 0, totals, 1))
        return matrix / roots / roots[:, None]

    rates, modes = np.linalg.eigh(scaled(graph, graph.sum(1)))
    walks = [(modes * np.exp(length * rates)) @ modes.T for length in (4, 8)]
    shared, *walks = (scaled(k, k.diagonal()) for k in (partners @ partners.T, *walks))
    return np.stack([np.eye(cells), np.ones((cells, cells)), shared**3, *walks])


class Kriging(eqx.Module):
    """A Gaussian process over (recorded, stimulated) pairs, about the circuit's prediction.

    Two pairs covary by how alike their recorded cells are and how alike their stimulated cells
    are, either way round. They vary more where the expected response is large.
    """

    trend: Float[Array, " kernels"]
    """How far a pair's response follows the likeness of its own two cells."""
    trust: Float[Array, ""]
    log_covariance: Float[Array, "kernels kernels"]
    log_reciprocity: Float[Array, " kernels"]
    power: Float[Array, ""]

    @classmethod
    def start(cls, kernels: int) -> Self:
        zero = jnp.zeros(())
        return cls(
            jnp.zeros(kernels),
            zero,
            jnp.full((kernels, kernels), -4.5),
            jnp.full(kernels, -2.0),
            zero,
        )

    def __call__(
        self,
        kernels: Float[Array, "kernels cells cells"],
        circuit: Float[Array, "cells cells"],
        known: Measured,
    ) -> Float[Array, "recorded stimulated"]:
        """The prediction for every pair, given the known responses."""
        # The small factors give every field the same natural step size.
        likeness = kernels / jnp.sqrt(jnp.mean(kernels**2, (1, 2), keepdims=True) + 1e-12)
        mean = (1 + 0.2 * self.trust) * circuit + 0.1 * jnp.tensordot(self.trend, likeness, 1)
        size = (mean**2 + 0.1) ** (0.1 * self.power)
        across = jnp.tensordot(jnp.exp(self.log_covariance), kernels, 1)
        mutual = jnp.tensordot(jnp.exp(self.log_reciprocity), kernels, 1)

        def covariance(rows: Array) -> Array:
            matrix = size * jnp.zeros_like(mean).at[known.recorded, known.stimulated].add(rows)
            return size * (
                (kernels @ matrix @ across).sum(0) + mutual @ (matrix + matrix.T) @ mutual
            )

        root = jnp.sqrt(known.weight / 0.6)
        surprise = 5 * jnp.tanh((known.response - known.of(mean)) / 5)
        solved, _ = jax.scipy.sparse.linalg.cg(
            lambda x: x + root * known.of(covariance(root * x)),
            root * surprise,
            tol=1e-3,
            maxiter=60,
        )
        return mean + covariance(root * solved)
