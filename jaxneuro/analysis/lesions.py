"""Surgery on a circuit, by name. Each function returns a new circuit, or a new ensemble.

A name may be a cell's or a population's. In place of names, a mask over the cells may be given.
It may be traced, so that `vmap` runs many lesions at once.
"""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool

from ..core.arrays import replaced
from ..core.checks import is_concrete, require_finite, require_shape
from ..core.connectivity import Edges, without
from ..core.constraints import Frozen, Shifted, unwrap
from ..models.circuits.circuit import GradedCircuit
from ..models.circuits.recorded import RecordedCircuit, circuit_of
from .ensemble import Ensemble, first


def _surgery(change: Callable[..., GradedCircuit]) -> Callable[..., Any]:
    """Let a change to a circuit reach into a `RecordedCircuit`, and into an ensemble of either."""

    @functools.wraps(change)
    def anywhere(models: Any, *args: Any, **options: Any) -> Any:
        def one(model: GradedCircuit | RecordedCircuit) -> Any:
            changed = change(circuit_of(model), *args, **options)
            return (
                _with(model, "circuit", changed) if isinstance(model, RecordedCircuit) else changed
            )

        changed = one(first(models))  # on concrete values, so that they are checked
        return (
            Ensemble(eqx.filter_vmap(one)(models.stacked))
            if isinstance(models, Ensemble)
            else changed
        )

    return anywhere


@_surgery
def ablate(circuit: GradedCircuit, cells: Any) -> GradedCircuit:
    """Without any of these cells' synapses and gap junctions. The cells keep their columns."""
    gone = _mask(circuit, cells)
    return _severed(circuit, lambda pre, post: gone[pre] | gone[post], ("chemical", "electrical"))


@_surgery
def cut(circuit: GradedCircuit, pre: Any, post: Any, *, electrical: bool = False) -> GradedCircuit:
    """Without the chemical synapses from `pre` to `post`, or else their gap junctions."""
    a = _mask(circuit, pre)
    b = _mask(circuit, post)
    kind = "electrical" if electrical else "chemical"

    def between(i: Any, j: Any) -> Array:
        return a[i] & b[j] | (a[j] & b[i] & electrical)

    edges, count = getattr(circuit, kind), len(circuit.cells)
    if isinstance(edges, Edges):
        found = between(edges.source % count, edges.target % count).any()
        if is_concrete(found) and not found:
            raise ValueError(f"There is no {kind} connection from {pre!r} to {post!r} to cut.")
    return _severed(circuit, between, (kind,))


@_surgery
def clamp(circuit: GradedCircuit, voltages: Mapping[str, Any]) -> GradedCircuit:
    """With these cells held at these voltages, in mV from rest, whatever current they get."""
    count = len(circuit.cells)
    held, level = unwrap(circuit.clamped) or (jnp.zeros(count, bool), jnp.zeros(count))
    for name, voltage in voltages.items():
        cells = circuit.index(name)
        require_finite(f"The voltage of {name}", voltage)
        require_shape(f"The voltage of {name}", voltage, cells.shape)
        held, level = held.at[cells].set(True), jnp.asarray(level).at[cells].set(voltage)
    return _with(circuit, "clamped", (held, Frozen(level)))


@_surgery
def inject(circuit: GradedCircuit, currents: Mapping[str, Any]) -> GradedCircuit:
    """With these steady currents added, in nA. A current that changes is a drive of `simulate`."""
    for name, current in currents.items():
        require_finite(f"The current of {name}", current)
    added = Frozen(circuit.currents(currents))
    return _with(circuit, "bias", added if circuit.bias is None else Shifted(circuit.bias, added))


def _mask(circuit: GradedCircuit, cells: Any) -> Bool[Array, " cells"]:
    if eqx.is_array(cells) and cells.dtype == bool:
        require_shape("A mask over the cells", cells, (len(circuit.cells),))
        return jnp.broadcast_to(cells, len(circuit.cells))
    return jnp.isin(np.arange(len(circuit.cells)), circuit.index(cells))


def _severed(circuit: GradedCircuit, between: Callable, kinds: tuple[str, ...]) -> GradedCircuit:
    def dropped(source: Any, target: Any) -> Array:
        return between(source % len(circuit.cells), target % len(circuit.cells))

    for kind in kinds:
        circuit = _with(
            circuit, kind, without(getattr(circuit, kind), dropped, kind == "electrical")
        )
    return circuit


def _with(model: Any, field: str, value: Any) -> Any:
    return replaced(lambda c: getattr(c, field), model, value)
