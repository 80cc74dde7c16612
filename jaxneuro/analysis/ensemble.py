"""Many fits of one model, treated as one thing."""

from collections.abc import Callable, Iterator
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PyTree

from ..core.platforms import on_cpu
from ..core.printing import readable


class Ensemble(eqx.Module):
    """Models of one form. The virtual experiments take an ensemble wherever they take a circuit.

    Example:
        >>> import jaxneuro as jn
        >>> pairs = jn.Ensemble.of(jn.GradedCircuit("AB", jn.Chemical("A", "B", w)) for w in (1, 2))
        >>> pairs.map(lambda circuit: circuit.weights().sum()).tolist()
        [1.0, 2.0]
    """

    stacked: PyTree
    """One model with a leading axis of members on every array, as `vmap` returns it."""

    @classmethod
    def of(cls, models: Any) -> Self:
        """From any iterable of models, or from a variable of a sweep, such as `results.model`."""
        members = list(np.ravel(models) if hasattr(models, "dims") else models)
        forms = {jax.tree.structure(member) for member in members}
        shapes = {tuple(map(np.shape, jax.tree.leaves(member))) for member in members}
        if len(forms) != 1 or len(shapes) != 1:
            problem = "differ in their cells or their shapes" if members else "are none"
            raise ValueError(f"An ensemble needs models of one form, but these {problem}.")
        return cls(jax.tree.map(_stacked, *members))

    def __len__(self) -> int:
        return len(jax.tree.leaves(eqx.filter(self.stacked, eqx.is_array))[0])

    def __getitem__(self, which: Any) -> Any:
        """One member; or an ensemble, for a slice, an array of numbers or a mask."""
        rows = np.arange(len(self))[which]
        taken = jax.tree.map(lambda x: x[rows] if eqx.is_array(x) else x, self.stacked)
        return Ensemble(taken) if rows.ndim else taken

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))

    def map(self, function: Callable[[Any], PyTree]) -> PyTree:
        """`function` of each member, with a leading axis of members. A few run at a time."""
        count = len(self)
        size = min(count, 4 if on_cpu() else 256)
        # The last chunk is filled up, so that all have one shape and compile once.
        chunks = np.resize(np.arange(count), (-(-count // size), size))
        results = [eqx.filter_vmap(function)(self[rows].stacked) for rows in chunks]
        return jax.tree.map(
            lambda *x: jnp.concatenate(x)[:count] if eqx.is_array(x[0]) else x[0], *results
        )

    __repr__ = readable

    def _shown(self) -> dict[str, Any]:
        return {"members": len(self), "first": self[0]}


def _stacked(*leaves: Any) -> Any:
    """One leaf of all members. What is not an array, and is the same in all, stays as it is."""
    if any(map(eqx.is_array, leaves)):
        return jnp.array(leaves)
    others = [x for x in leaves if x != leaves[0]]
    if others and not any(isinstance(x, float) for x in leaves):
        raise ValueError(
            "An ensemble's models may differ in arrays and floats only, but have "
            f"{leaves[0]!r} and {others[0]!r}."
        )
    return jnp.array(leaves) if others else leaves[0]


def each(models: Any, function: Callable[[Any], PyTree]) -> PyTree:
    """`function` of a model, or of each member of an ensemble."""
    return models.map(function) if isinstance(models, Ensemble) else function(models)


def first(models: Any) -> Any:
    """A model, or one that shows the form of an ensemble's."""
    return models[0] if isinstance(models, Ensemble) else models
