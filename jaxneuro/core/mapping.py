"""The protocol of models that answer one sample at a time, and the checks on their data."""

import abc
from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PyTree

from .arrays import array_module
from .checks import require, require_finite
from .constraints import unwrap
from .printing import readable

Sample = Float[Array, " inputs"]
Batch = Float[Array, "samples inputs"]


class AbstractMapping(eqx.Module):
    """A model without time, written for one sample. `learn` takes its data as a plain array.

    Example:
        >>> import jax, jax.numpy as jnp, jaxneuro as jn
        >>> class Gain(jn.AbstractMapping):
        ...     readout: jax.Array
        ...     inputs = 1
        ...     def features(self, sample):
        ...         return sample
        ...     def __call__(self, sample):
        ...         return sample @ self.readout
        >>> gain = jn.learn(Gain(jnp.zeros((1, 1))), jn.Delta(1.0), [3.0], [1.0]).model
        >>> gain.predict([2.0]).tolist()
        [[6.0]]
    """

    domain: ClassVar[str] = "finite"
    """What `accepts` asks, in words."""

    @property
    @abc.abstractmethod
    def inputs(self) -> int:
        """How many values a sample has."""

    @abc.abstractmethod
    def __call__(self, sample: Sample) -> PyTree:
        """The answer to one sample."""

    def accepts(self, values: Any) -> Any:
        """For each value, of a NumPy or JAX array, whether it is in the model's range."""
        return abs(values) < np.inf

    def checked(self, samples: Any) -> Batch:
        """The samples as an array, or an error that says what is wrong with them."""
        samples = as_samples("samples", samples, self.inputs)
        require(f"{type(self).__name__}'s samples", samples, self.accepts, self.domain)
        return jnp.asarray(samples, float)

    def predict(self, samples: Any) -> PyTree:
        """The answer to each row of a (samples, inputs) array, learning nothing."""
        return self.each("__call__", samples)

    def each(self, method: str, samples: Any) -> PyTree:
        """A method of one sample, applied to each row."""
        return _each(self, method, self.checked(samples))

    __repr__ = readable


@eqx.filter_jit
@jax.default_matmul_precision("highest")
def _each(model: AbstractMapping, method: str, samples: Batch) -> PyTree:
    one = getattr(unwrap(model), method)
    if len(samples) <= 256:
        return jax.vmap(one)(samples)
    # In batches of one size, so that memory is bounded and the model is compiled only once.
    padded = jnp.pad(samples, ((0, -len(samples) % 256), (0, 0)), "edge")
    answers = jax.lax.map(lambda sample: one(sample), padded, batch_size=256)
    return jax.tree.map(lambda x: x[: len(samples)], answers)


def as_samples(name: str, values: Any, width: int | None = None) -> Any:
    """Finite numbers of shape (samples, width). A vector is one column."""
    try:
        array = array_module(values).asarray(values, float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be an array of numbers: {error}") from None
    if not array.size:
        raise ValueError(f"{name} is empty: it has shape {array.shape}.")
    columns = array[:, None] if array.ndim == 1 else array
    if columns.ndim != 2 or width not in (None, columns.shape[1]):
        raise ValueError(
            f"{name} must have shape (samples, {width or 'features'}), but has {array.shape}."
        )
    require_finite(name, columns)
    return columns


def as_labels(name: str, values: Any, samples: int, classes: int = 2**24) -> Array:
    """One class for each sample, numbered from 0."""
    labels = as_samples(name, values, 1)[:, 0]
    require_rows(name, labels, samples)
    expected = f"whole numbers from 0 to {classes - 1}"
    require(name, labels, lambda n: (n >= 0) & (n < classes) & (n % 1 == 0), expected)
    return jnp.asarray(labels, jnp.int32)


def require_rows(name: str, values: Any, samples: int) -> None:
    if len(values) != samples:
        raise ValueError(f"{name} has {len(values)} rows, but there are {samples} samples.")
