"""The superior colliculus: a neural field on the map of saccades."""

from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ...core.checks import require, require_nonnegative, require_positive, require_shape
from ...core.constraints import Frozen, Parameter, constant, positive_constant, unwrap
from ...core.mapping import as_samples
from ...core.system import AbstractSystem, Time

Sheet = Float[Array, "u v"]
Pairs = Float[Array, "... 2"]

FOVEA, SCALES = 3.0, (1.4, 1.8)
"""Ottes et al.'s (1986) A in degrees, and Bu and Bv in mm."""
NEAREST, FARTHEST = 1.0, 60.0
"""The amplitudes, in degrees, that the sheet covers with a margin."""
REST, STEEPNESS, STIMULUS = 0.5, 10.0, 1.5


def to_map(saccades: Any) -> Pairs:
    """From horizontal and vertical degrees to millimetres on the colliculus."""
    x, y = jnp.moveaxis(jnp.asarray(saccades, float), -1, 0)
    place = jnp.log(jax.lax.complex(x + FOVEA, y) / FOVEA)
    return jnp.stack([place.real, place.imag], -1) * jnp.array(SCALES)


def from_map(places: Any) -> Pairs:
    """From millimetres on the colliculus to horizontal and vertical degrees."""
    u, v = jnp.moveaxis(jnp.asarray(places) / jnp.array(SCALES), -1, 0)
    return FOVEA * jnp.stack([jnp.exp(u) * jnp.cos(v) - 1, jnp.exp(u) * jnp.sin(v)], -1)


class Colliculus(AbstractSystem):
    """One colliculus, for saccades to the right; mirror those to the left.

        tau a' = -a + excitation (G * r) - inhibition (the integral of r) + drive - 0.5

    The rate r is sigmoid(10 a), G is a Gaussian of SD `width`, and lengths are in mm. `stimulus`
    makes the drive. The output is the saccade in degrees: the mean of the sites' vectors, weighted
    by the cubes of their rates. It is zero until a hill of activity rises, and takes 10 tau.

    The map is Ottes et al.'s. The field's constants are our own choices.
    """

    excitation: Parameter
    inhibition: Parameter
    width: Parameter
    tau: Parameter
    alive: Parameter
    spacing: float = eqx.field(static=True)

    def __init__(
        self,
        *,
        excitation: Any = 4.0,
        inhibition: Any = 1.35,
        width: Any = 0.5,
        tau: Any = 0.01,
        spacing: float = 0.125,
    ) -> None:
        require("spacing", spacing, lambda mm: (mm >= 0.01) & (mm <= 0.25), "from 0.01 to 0.25 mm")
        self.excitation = constant("excitation", excitation)
        self.inhibition = constant("inhibition", inhibition)
        self.width, self.tau = positive_constant("width", width), positive_constant("tau", tau)
        self.spacing = float(spacing)
        self.alive = Frozen(jnp.ones(self.sites().shape[:2]))

    def axes(self) -> tuple[np.ndarray, np.ndarray]:
        """The grid's u and v, in mm."""
        reach = round(4 / self.spacing)
        return np.arange(-1, 5.5, self.spacing), self.spacing * np.arange(-reach, reach + 1)

    def sites(self) -> Float[np.ndarray, "u v 2"]:
        return np.stack(np.meshgrid(*self.axes(), indexing="ij"), -1)

    def _squared_distances(self, targets: Any) -> Float[Array, "u v targets"]:
        targets = as_samples("targets", [targets] if np.ndim(targets) == 1 else targets, 2)
        require_nonnegative("A target's horizontal part", targets[:, 0])
        amplitudes, covered = (targets**2).sum(1) ** 0.5, f"{NEAREST:g} to {FARTHEST:g} degrees"
        require(
            "A target's amplitude", amplitudes, lambda r: (r >= NEAREST) & (r <= FARTHEST), covered
        )
        return jnp.sum((self.sites()[:, :, None] - to_map(targets)) ** 2, -1)

    def stimulus(self, targets: Any, strengths: Any = 1.0) -> Sheet:
        """The drive from targets at these horizontal and vertical degrees: a Gaussian for each."""
        distances = self._squared_distances(targets)
        require_nonnegative("strengths", strengths)
        require_shape("strengths", strengths, distances.shape[2:])
        hills = jnp.exp(-distances / (2 * unwrap(self.width) ** 2))
        return STIMULUS * jnp.sum(jnp.asarray(strengths) * hills, -1)

    def lesioned(self, saccade: Any, radius: Any = 0.4) -> Self:
        """Silent within `radius` mm of this saccade's site."""
        require_positive("radius", radius)
        spared = (self._squared_distances(saccade) > radius**2).all(-1)
        return eqx.tree_at(lambda field: field.alive, self, Frozen(unwrap(self.alive) * spared))

    def rates(self, state: Sheet) -> Sheet:
        return unwrap(self.alive) * jax.nn.sigmoid(STEEPNESS * state)

    def initial_state(self) -> Sheet:
        return jnp.full(unwrap(self.alive).shape, -REST)

    def _blur(self, axis: np.ndarray) -> Float[Array, "n n"]:
        return self.spacing * jax.scipy.stats.norm.pdf(axis[:, None], axis, unwrap(self.width))

    def vector_field(self, t: Time, state: Sheet, drive: Sheet) -> Sheet:
        rates, (along, across) = self.rates(state), map(self._blur, self.axes())
        near = unwrap(self.excitation) * (along @ rates @ across)
        far = unwrap(self.inhibition) * self.spacing**2 * rates.sum()
        return (near - far + drive - REST - state) / unwrap(self.tau)

    def observe(self, t: Time, state: Sheet, drive: Sheet) -> Float[Array, " 2"]:
        # The cube silences the resting activity, which covers far more of the sheet than a hill.
        votes = self.spacing**2 * self.rates(state)[..., None] ** 3
        return jnp.sum(votes * from_map(self.sites()), (0, 1)) / (votes.sum() + 1e-3)
