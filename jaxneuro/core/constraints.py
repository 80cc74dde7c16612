"""Constraints that sit on the parameter they constrain, as Paramax wrappers."""

from typing import Any, TypeAlias, TypeVar, overload

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import paramax
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PyTree

from .arrays import floats_as_arrays
from .checks import (
    is_concrete,
    require,
    require_finite,
    require_mask,
    require_nonnegative,
    require_positive,
    require_shape,
)

T = TypeVar("T")

Parameter: TypeAlias = Array | np.ndarray | paramax.AbstractUnwrappable
"""An array, or a wrapper that `unwrap` turns into one."""

Frozen = paramax.NonTrainable
"""Wraps an array, or a whole part of a model, that no optimiser may change."""


class AbstractGiven(eqx.Module):
    """A part of a model that states facts. Only those of its floats in a wrapper are trained."""


@overload
def unwrap(tree: Parameter) -> Array: ...
@overload
def unwrap(tree: T) -> T: ...
def unwrap(tree: Any) -> Any:
    """Replace every wrapper in a pytree by the value that it stands for."""
    return paramax.unwrap(tree)


class Positive(paramax.AbstractUnwrappable[Array]):
    """A value above zero, trained as its logarithm: for time constants, gains and the like."""

    log: Parameter

    def __init__(self, value: Any, lower: Any = 0.0, upper: Any = np.inf) -> None:
        require_positive("A Positive value", value)
        self.log = jnp.log(_floats("A Positive value", value))
        if np.any(lower) or np.isfinite(upper).any():
            require_nonnegative("lower", lower)
            constrain(value, lower=lower, upper=upper)  # for its checks
            high = _log_inside(upper, -1)
            low = jnp.minimum(_log_inside(lower, 1), high)
            self.log = Bounded(jnp.clip(self.log, low, high), Frozen(low), Frozen(high))

    def unwrap(self) -> Float[Array, "..."]:
        value = jnp.exp(unwrap(self.log))
        return jnp.maximum(value, jnp.finfo(value.dtype).tiny)


def _log_inside(bound: Any, inward: int) -> Float[Array, "..."]:
    """A bound's logarithm, moved by as much as rounding could take its exponential outside."""
    log = jnp.log(jnp.asarray(bound, float))
    rounding = jnp.finfo(log.dtype).eps * (3 + jnp.abs(log))
    return log + inward * jnp.where(jnp.isinf(log), 0, rounding)


def _floats(name: str, value: Any) -> Float[Array, "..."]:
    """In JAX's precision, which must hold it."""
    kind = jnp.finfo(jnp.result_type(float))
    require(name, value, lambda x: np.abs(x) <= kind.max, f"within the range of {kind.dtype}")
    return jnp.asarray(value, float)


class Bounded(paramax.AbstractUnwrappable[Array]):
    """A value in [lower, upper], which may sit on a bound and leave it. See `constrain`."""

    value: Float[Array, "..."]
    lower: Parameter
    upper: Parameter

    def unwrap(self) -> Float[Array, "..."]:
        lower, upper = unwrap(self.lower), unwrap(self.upper)
        # Unlike clip, this passes the whole gradient on a bound, and none where the bounds meet.
        inside = (lower <= self.value) & (self.value <= upper) & (lower < upper)
        return jnp.where(
            inside, self.value, jnp.clip(jax.lax.stop_gradient(self.value), lower, upper)
        )


class Masked(paramax.AbstractUnwrappable[Array]):
    """A value that is exactly zero wherever `mask` is false."""

    value: Parameter
    mask: Bool[Array, "..."]

    def __init__(self, value: Parameter, mask: Any) -> None:
        require_shape("mask", mask, jnp.shape(unwrap(value)))
        require_mask(mask)
        self.value, self.mask = value, jnp.asarray(mask, bool)

    def unwrap(self) -> Float[Array, "..."]:
        return jnp.where(self.mask, unwrap(self.value), 0)


class Tied(paramax.AbstractUnwrappable[Array]):
    """An array whose elements are drawn from fewer free values. See `constrain`."""

    free: Parameter
    index: Int[Array, "..."]

    def unwrap(self) -> Float[Array, "..."]:
        return unwrap(self.free)[self.index]


class Joined(paramax.AbstractUnwrappable[Array]):
    """Several values, each under constraints of its own, laid end to end."""

    parts: tuple[Parameter, ...]

    def unwrap(self) -> Float[Array, " values"]:
        return jnp.concatenate([jnp.zeros(0), *(jnp.ravel(unwrap(x)) for x in self.parts)])


class Shifted(paramax.AbstractUnwrappable[Array]):
    """The sum of two values, each under constraints of its own."""

    value: Parameter
    shift: Parameter

    def unwrap(self) -> Float[Array, "..."]:
        return unwrap(self.value) + unwrap(self.shift)


def constrain(
    value: Any,
    *,
    sign: Any = 0,
    lower: Any = -np.inf,
    upper: Any = np.inf,
    fixed: Any = False,
    mask: Any = True,
    tie: Any = None,
) -> Parameter:
    """A trainable array under constraints, each given for the whole array or element by element.

    Args:
        value: where training starts. It must obey the signs and bounds.
        sign: 1 for zero or above, -1 for zero or below, 0 for either.
        lower, upper: bounds, which the value may reach.
        fixed: true where the value may not change.
        mask: false where the value is absent, and so zero.
        tie: labels. Elements with one label share one value, which starts at their mean, or at the
            value of a fixed one. `None` and "" leave an element on its own.

    Example:
        >>> import jaxneuro as jn
        >>> jn.unwrap(jn.constrain([1.0, 3.0, 5.0], sign=1, tie=["a", "a", None])).tolist()
        [2.0, 2.0, 5.0]
    """
    shape = np.shape(value)
    given = {"sign": sign, "lower": lower, "upper": upper, "fixed": fixed, "mask": mask, "tie": tie}
    for name, constraint in given.items():
        require_shape(name, constraint, shape)
    require_finite("value", value)
    require("sign", sign, lambda s: np.isin(s, (-1, 0, 1)), "1, -1 or 0")
    require_mask(mask)
    absent = ~np.asarray(mask, bool)
    lower = np.where(np.equal(sign, 1), np.maximum(lower, 0), lower)
    upper = np.where(np.equal(sign, -1), np.minimum(upper, 0), upper)
    require("lower", lower, lambda low: low <= upper, "at most upper, and allow the sign")

    def within(x: np.ndarray) -> np.ndarray:
        precision = x.dtype if x.dtype.kind == "f" else float
        return absent | (lower.astype(precision) <= x) & (x <= upper.astype(precision))

    require("value", value, within, "within its sign and bounds")
    value = jnp.where(absent, 0, _floats("value", value))
    pinned = np.logical_or(fixed, absent)
    lower, upper = (jnp.where(pinned, value, bound.astype(float)) for bound in (lower, upper))
    if tie is None:
        return Bounded(value, Frozen(lower), Frozen(upper))
    return _tie(
        value, lower, upper, np.where(absent, np.full(shape, None), np.asarray(tie, object))
    )


def _tie(value: Array, lower: Array, upper: Array, labels: np.ndarray) -> Tied:
    groups: dict[Any, int] = {}
    index = np.array(
        [groups.setdefault(object() if x in (None, "") else x, len(groups)) for x in labels.flat],
        np.int32,
    )
    lower = jax.ops.segment_max(lower.ravel(), index, len(groups))
    upper = jax.ops.segment_min(upper.ravel(), index, len(groups))
    clash = lower > upper
    if is_concrete(clash) and clash.any():
        raise ValueError(
            f"The values tied as {list(groups)[int(clash.argmax())]!r} cannot be equal: "
            "their signs, bounds or fixed values exclude each other."
        )
    mean = jax.ops.segment_sum(value.ravel(), index, len(groups)) / np.bincount(index)
    free = Bounded(jnp.clip(mean, lower, upper), Frozen(lower), Frozen(upper))
    return Tied(free, jnp.asarray(index.reshape(labels.shape)))


def limits(vector: Parameter) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each element's lower and upper bound, and a number that tied elements share."""
    if isinstance(vector, Tied):
        lower, upper, group = (x[np.asarray(vector.index)] for x in limits(vector.free))
        return lower, upper, group
    if isinstance(vector, Masked):
        (lower, upper, group), kept = limits(vector.value), np.asarray(vector.mask)
        alone = -1 - np.arange(len(group))
        return np.where(kept, lower, 0), np.where(kept, upper, 0), np.where(kept, group, alone)
    value = np.asarray(unwrap(vector))
    if isinstance(vector, Bounded):
        ends = unwrap(vector.lower), unwrap(vector.upper)
    else:
        ends = (value, value) if isinstance(vector, Frozen) else (-np.inf, np.inf)
    lower, upper = (np.broadcast_to(end, value.shape) for end in ends)
    return lower, upper, np.arange(len(value))


def constant(name: str, value: Any, shape: tuple[int, ...] = ()) -> Parameter:
    """A model's checked constant: frozen, unless it comes in a wrapper of its own to be trained."""
    require_finite(name, unwrap(value))
    require_shape(name, unwrap(value), shape)
    wrapped = isinstance(value, paramax.AbstractUnwrappable)
    return value if wrapped else Frozen(_floats(name, value))


def positive_constant(name: str, value: Any, shape: tuple[int, ...] = ()) -> Parameter:
    require_positive(name, unwrap(value))
    return constant(name, value, shape)


def partition(model: T) -> tuple[T, T]:
    """Split a model into what an optimiser may change, and the rest. `eqx.combine` joins them."""

    def is_wrapper(node: PyTree) -> bool:
        return isinstance(node, paramax.AbstractUnwrappable)

    def trained(part: PyTree) -> PyTree:
        if not isinstance(part, AbstractGiven):
            return eqx.is_inexact_array
        return jax.tree.map(lambda x: is_wrapper(x) and trained(x), part, is_leaf=is_wrapper)

    model = floats_as_arrays(model)
    filters = jax.tree.map(trained, model, is_leaf=lambda x: isinstance(x, AbstractGiven | Frozen))
    return eqx.partition(model, filters, is_leaf=lambda x: isinstance(x, Frozen))


def project(model: T) -> T:
    """Move stored values back within their bounds, so that the next gradient can reach them."""

    def inside(node: PyTree | ArrayLike) -> PyTree:
        return Bounded(node.unwrap(), node.lower, node.upper) if isinstance(node, Bounded) else node

    return jax.tree.map(inside, model, is_leaf=lambda x: isinstance(x, Bounded))
