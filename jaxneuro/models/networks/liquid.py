"""A classifier of sequences: a fixed network, read when the sequence ends."""

from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ...core.arrays import array_module
from ...core.checks import require_finite
from ...core.printing import readable
from ...core.stimuli import Samples
from ...integrate.simulate import simulate
from .rate import RateNetwork


class LiquidState(eqx.Module):
    """The network gets each channel less `mean` and over `spread`, and a constant of one."""

    network: RateNetwork
    mean: Float[Array, " channels"]
    spread: Float[Array, " channels"]
    classes: tuple[Any, ...] = eqx.field(static=True)
    dt: float = eqx.field(static=True)

    def drive(self, rows: Float[Array, "steps channels"]) -> Samples:
        if rows.shape[1:] != self.mean.shape:
            raise ValueError(f"Sequences must have {len(self.mean)} channels, not {rows.shape[1]}.")
        standard = (rows - self.mean) / self.spread
        return Samples(jnp.pad(standard, ((0, 0), (0, 1)), constant_values=1), self.dt)

    def scores(self, sequences: Sequence[Any] | Any) -> Float[Array, "sequences classes"]:
        """Each class's readout at the end of each sequence."""
        rows, lengths = end_to_end(sequences)
        places = (np.cumsum(lengths) - lengths)[:, None] + np.arange(lengths.max())

        def at_end(rows: Array, length: Any) -> Array:
            drive, duration = self.drive(rows), len(rows) * self.dt
            return simulate(self.network, drive, duration=duration, dt=self.dt).ys[length - 1]

        return jax.vmap(at_end)(jnp.take(rows, places, 0, mode="clip"), lengths)

    def predict(self, sequences: Sequence[Any] | Any) -> np.ndarray:
        return np.array(self.classes)[np.asarray(self.scores(sequences).argmax(1))]

    __repr__ = readable


def end_to_end(sequences: Any) -> tuple[Float[Array, "steps channels"], np.ndarray]:
    """All rows of some (steps, channels) arrays, and each one's length."""
    whole = eqx.is_array(sequences) and sequences.dtype != object
    shapes = [sequences.shape[1:]] * len(sequences) if whole else list(map(np.shape, sequences))
    if len({shape[1:] for shape in shapes}) != 1 or any(len(x) != 2 or 0 in x for x in shapes):
        raise ValueError(
            "sequences must be one or more arrays of shape (steps, channels), with the same "
            f"channels, but have shapes such as {sorted(set(shapes))[:3]}."
        )
    xp = array_module(sequences)
    rows = sequences.reshape(-1, shapes[0][1]) if whole else xp.concatenate(sequences)
    require_finite("sequences", rows)
    return jnp.asarray(rows, float), np.array([shape[0] for shape in shapes])
