"""Principal components."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ..core.checks import require, require_count, require_finite
from ..core.matrices import eigh, qr
from ..core.printing import readable


class Components(NamedTuple):
    mean: Float[Array, " size"]
    axes: Float[Array, "size count"]
    """Orthonormal, by falling variance. Each one's largest entry is positive."""
    variance: Float[Array, " count"]
    total: Float[Array, ""]
    """The variance along all axes, those left out included."""

    @property
    def explained(self) -> Float[Array, " count"]:
        return self.variance / self.total

    def project(self, samples: Float[Array | np.ndarray, "... size"]) -> Float[Array, "... count"]:
        return jnp.matmul(samples - self.mean, self.axes, precision="highest")

    def restore(self, scores: Float[Array, "... leading"]) -> Float[Array, "... size"]:
        """The samples that these scores on the leading components stand for."""
        axes = self.axes[:, : scores.shape[-1]]
        return self.mean + jnp.matmul(scores, axes.T, precision="highest")

    __repr__ = readable


def principal_components(samples: Any, count: int | None = None) -> Components:
    """Of samples along all axes but the last, such as the trace of a `Watched` system."""
    samples = jnp.asarray(samples, float)
    if samples.ndim < 2 or samples.size < 2 * samples.shape[-1] or not samples.size:
        raise ValueError(f"samples must have two rows or more, but has shape {samples.shape}.")
    require_finite("samples", samples)
    samples = samples.reshape(-1, size := samples.shape[-1])
    count = min(samples.shape) if count is None else count
    require_count("count", count)
    require("count", count, lambda n: n <= size, f"at most the {size} columns")
    return _components(samples, int(count))


@functools.partial(jax.jit, static_argnames="count")
@jax.default_matmul_precision("highest")
def _components(samples: Float[Array, "rows size"], count: int) -> Components:
    (rows, size), basis = samples.shape, None
    centred = samples - (mean := samples.mean(0))
    if count <= rows < size:  # then work within the space that the samples span
        basis, upper = qr(centred.T)
        centred = upper.T
    variance, axes = eigh(centred.T @ centred / (rows - 1))
    variance, axes = jnp.maximum(variance[::-1], 0), axes[:, ::-1][:, :count]
    axes = axes if basis is None else basis @ axes
    signs = jnp.sign(axes[jnp.abs(axes).argmax(0), jnp.arange(count)])
    return Components(mean, axes * signs, variance[:count], variance.sum())
