"""Self-organising maps: von der Malsburg's recurrent sheet, and Kohonen's shortcut to it."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from ...core.checks import require_count, require_positive
from ...core.constraints import Frozen, unwrap
from ...core.fans import FanIn
from ...core.mapping import AbstractMapping, Sample, as_labels, as_samples
from ...core.memory import require_memory
from ...integrate.simulate import simulate
from .networks import ThresholdNetwork


def _axial(radius: int) -> tuple[Int[np.ndarray, "cells 2"], Int[np.ndarray, " cells"]]:
    """A hexagon's cells on two axes 60 degrees apart, and their steps from its centre."""
    cells = np.indices((2 * radius + 1,) * 2).reshape(2, -1).T - radius
    steps = np.maximum(abs(cells).max(1), abs(cells.sum(1)))
    return cells[steps <= radius], steps[steps <= radius]


def hexagon(radius: int) -> Float[np.ndarray, "cells 2"]:
    """The places of a hexagon of cells, one apart, with this many rings around its centre."""
    require_count("radius", radius, least=0)
    return _axial(radius)[0] @ np.array([[1, 0], [0.5, 0.75**0.5]])


def _lateral(radius: int) -> FanIn:
    """The excitatory cells come first, and then an inhibitory cell under each."""
    (cells, _), (offsets, steps) = _axial(radius), _axial(2)
    count, steps = len(cells), steps[:, None]
    # Beyond the edge, and for an empty place, a source is the count of all units.
    numbers = np.full((2 * radius + 5,) * 2, 2 * count)
    numbers[*(cells + radius + 2).T] = np.arange(count)
    near = numbers[*np.moveaxis(cells + offsets[:, None] + radius + 2, -1, 0)]
    sources = np.hstack([np.minimum(near + count * (steps == 2), 2 * count), near])
    by_steps = np.array([[0, 0.4, -0.3], [0.286, 0.286, 0]])
    weights = np.repeat(by_steps.T[steps[:, 0]], count, 1)
    return FanIn(sources, Frozen(jnp.asarray(weights)), 2 * count)


class CorticalMap(AbstractMapping):
    """Von der Malsburg's (1973) sheet of threshold-linear cells, which `Malsburg` trains.

    The cells lie at `hexagon(radius)`. Each excites its neighbours, and the inhibitory cells under
    itself and them; those inhibit the cells two steps away. The answer to a sample is the
    excitatory cells' rates after it has been held for ten time constants, from rest.

    The thresholds are 1. `drive` is a cell's mean input from a sample whose values sum to 1, so
    choose it near 1 over a typical sample's sum. The constants are modelled on the paper's,
    but have not been checked against it.
    """

    domain: ClassVar[str] = "zero or more"

    afferent: Float[Array, "inputs cells"]
    cortex: ThresholdNetwork

    def __init__(self, inputs: int, drive: Any, radius: int = 7, *, key: PRNGKeyArray) -> None:
        require_count("inputs", inputs)
        require_count("radius", radius, least=2)
        require_positive("drive", drive)
        cells = 3 * radius * (radius + 1) + 1
        require_memory(f"A sheet of {cells:,} cells", 8 * cells * (inputs + 200), "Lower radius.")
        weights = jax.random.uniform(key, (inputs, cells))
        self.afferent = drive * weights / weights.mean(0)
        # With slower inhibition the whole sheet oscillates.
        threshold, tau = np.repeat([[1.0, 0.0], [0.01, 0.0025]], cells, 1)
        self.cortex = ThresholdNetwork(_lateral(radius), threshold, tau)

    @property
    def inputs(self) -> int:
        return len(self.afferent)

    def accepts(self, values: Any) -> Any:
        return values >= 0

    def __call__(self, sample: Sample) -> Float[Array, " cells"]:
        drive = jnp.pad(sample @ self.afferent, (0, cells := self.afferent.shape[1]))
        trace = simulate(self.cortex, drive, duration=0.1, dt=0.002, save_every=50, engine="scan")
        return trace.ys[0, :cells]


class SelfOrganisingMap(AbstractMapping):
    """Kohonen's (1984) map, which `Kohonen` trains. Its answer is the nearest unit's number.

    The units form a grid of this `shape`, in any number of dimensions, and are numbered row by row.
    """

    weights: Float[Array, "inputs units"]
    shape: tuple[int, ...] = eqx.field(static=True)

    def __init__(self, prototypes: Any) -> None:
        """From an array with the grid's axes, and then one for the inputs."""
        if len(shape := np.shape(prototypes)) < 2:
            raise ValueError(f"prototypes must have shape (*grid, inputs), but has {shape}.")
        self.shape = shape[:-1]
        rows = jnp.asarray(prototypes).reshape(math.prod(self.shape), shape[-1])
        self.weights = jnp.asarray(as_samples("prototypes", rows), float).T

    @classmethod
    def sampled(cls, samples: Any, shape: int | Sequence[int], *, key: PRNGKeyArray) -> Self:
        """A map whose units start at samples drawn at random."""
        samples, shape = jnp.asarray(as_samples("samples", samples)), tuple(np.atleast_1d(shape))
        for side in shape:
            require_count("Each side of shape", side)
        size = 16 * math.prod(shape) * samples.shape[1]
        require_memory(f"A map of {math.prod(shape):,} units", size, "Use a smaller shape.")
        return cls(samples[jax.random.randint(key, shape, 0, len(samples))])

    @property
    def inputs(self) -> int:
        return len(self.weights)

    @property
    def prototypes(self) -> Float[Array, "*grid inputs"]:
        return self.weights.T.reshape(*self.shape, -1)

    def places(self) -> Float[Array, "dimensions units"]:
        """Each unit's place on the grid."""
        return jnp.indices(self.shape, float).reshape(len(self.shape), -1)

    def distances(self, sample: Sample) -> Float[Array, " units"]:
        """Squared, from a sample to each unit."""
        return jnp.sum((unwrap(self.weights) - sample[:, None]) ** 2, 0)

    def __call__(self, sample: Sample) -> Int[Array, ""]:
        return self.distances(sample).argmin()

    def neighbourhood(self, unit: Int[Array, ""], radius: Any) -> Float[Array, " units"]:
        places = self.places()
        return jnp.exp(-jnp.sum((places - places[:, unit, None]) ** 2, 0) / (2 * radius**2))

    def _errors(self, sample: Sample) -> tuple[Array, Array]:
        distances, places = self.distances(sample), self.places()
        first = distances.argmin()
        second = distances.at[first].set(jnp.inf).argmin()
        return jnp.sqrt(distances[first]), jnp.abs(places[:, first] - places[:, second]).max() > 1

    def errors(self, samples: Any) -> tuple[Float[Array, ""], Float[Array, ""]]:
        """The quantisation error, which is the mean distance to the nearest unit; and the
        topographic error, the share of samples whose two nearest units do not touch."""
        distances, apart = self.each("_errors", samples)
        return distances.mean(), apart.mean()

    def votes(self, samples: Any, labels: Any, classes: int) -> Int[Array, " units"]:
        """Each unit's class: that of most samples that it wins, or else of its nearest sample.

        `som.votes(...)[som.predict(new)]` classifies.
        """
        samples = self.checked(samples)
        labels = as_labels("labels", labels, len(samples), classes)
        wins = jnp.zeros((self.weights.shape[1], classes)).at[self.predict(samples), labels].add(1)
        nearest = SelfOrganisingMap(samples).predict(self.weights.T)
        return (wins + 0.5 * jax.nn.one_hot(labels[nearest], classes)).argmax(1)
