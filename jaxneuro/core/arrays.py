"""What every layer does with arrays, and with pytrees of them."""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, PyTree

from .checks import is_concrete

T = TypeVar("T")


def array_module(tree: PyTree) -> Any:
    """NumPy for concrete values, which then stay on the host, and `jax.numpy` for traced ones."""
    return np if is_concrete(tree) else jnp


def is_key(array: Any) -> bool:
    return jnp.issubdtype(array.dtype, jax.dtypes.prng_key)


def to_host(array: Any) -> np.ndarray:
    """Any array, random keys included, as NumPy. safetensors would scramble one not in C order."""
    return np.asarray(jax.random.key_data(array) if is_key(array) else array, order="C")


def from_host(array: np.ndarray, dtype: Any) -> Any:
    """Undo `to_host`, for an array that had this type."""
    if jnp.issubdtype(dtype, jax.dtypes.prng_key):
        return jax.random.wrap_key_data(jnp.asarray(array), dtype=dtype)
    return jnp.asarray(array)


def floats_as_arrays(tree: T) -> T:
    """Turn Python floats into arrays, so that they are traced and trained like any parameter."""
    return jax.tree.map(lambda x: np.asarray(x) if isinstance(x, float) else x, tree)


def firm(tree: PyTree) -> PyTree:
    """Arrays of definite types. A weak type would change in a loop's first step."""
    return jax.tree.map(lambda x: jnp.asarray(x, jnp.result_type(x)), tree)


def all_finite(tree: PyTree) -> Bool[Array, ""]:
    return jnp.array([jnp.isfinite(x).all() for x in jax.tree.leaves(tree)], bool).all()


def count_scalars(tree: PyTree) -> int:
    return sum(math.prod(x.shape) for x in jax.tree.leaves(tree))


def shapes_of(tree: PyTree) -> PyTree:
    return jax.tree.map(np.shape, tree)


def replaced(where: Callable[[Any], Any], tree: T, new: Any) -> T:
    """`eqx.tree_at`, where the part may be `None`."""
    return eqx.tree_at(where, tree, new, is_leaf=lambda x: x is None)
