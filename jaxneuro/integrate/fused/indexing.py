"""Operations that only move scalars about, done on the numbers of their nodes."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jax import lax

from .nodes import Nodes, UnfusableError, evaluate

INDEXING = {"gather", "scatter", "scatter-add", "dynamic_slice", "dynamic_update_slice", "pad"}
LONGEST = 16
"""The longest axis that a variable may index, for each of its places costs a comparison."""


def move(
    name: str, params: dict[str, Any], shape: tuple[int, ...], args: list[np.ndarray]
) -> Sequence[np.ndarray] | None:
    """The common rearrangements, in NumPy, where they need no compiling."""
    match name:
        case "reshape" if params["dimensions"] is None:
            return [args[0].reshape(shape)]
        case "squeeze":
            return [args[0].reshape(shape)]
        case "broadcast_in_dim":
            sizes = dict(zip(params["broadcast_dimensions"], args[0].shape))
            return [
                np.broadcast_to(
                    args[0].reshape([sizes.get(i, 1) for i in range(len(shape))]), shape
                )
            ]
        case "slice":
            strides = params["strides"] or itertools.repeat(1)
            return [
                args[0][
                    (*map(slice, params["start_indices"], params["limit_indices"], strides), ...)
                ]
            ]
        case "transpose":
            return [args[0].transpose(params["permutation"])]
        case "rev":
            return [np.flip(args[0], params["dimensions"])]
        case "concatenate":
            return [np.concatenate(args, params["dimension"])]
        case "stack":
            return [np.stack(args, params["axis"])]
        case "unstack":
            return [np.asarray(x) for x in np.moveaxis(args[0], params["axis"], 0)]
        case "split":
            return np.split(args[0], np.cumsum(params["sizes"])[:-1], params["axis"])
        case "pad" if all(
            min(low, high) >= 0 == gap for low, high, gap in params["padding_config"]
        ):
            return [
                np.pad(args[0], [c[:2] for c in params["padding_config"]], constant_values=args[1])
            ]
    return None


def index(nodes: Nodes, eqn: Any, args: list[np.ndarray]) -> np.ndarray:
    """The result of one of `INDEXING`. A variable index chooses among those of all its values."""
    name = eqn.primitive.name
    places = {"pad": [], "dynamic_update_slice": range(2, len(args))}.get(
        name, [1] if "scatter" in name else range(1, len(args))
    )
    known = {i: nodes.values(args[i], eqn.invars[i].aval.dtype) for i in places}
    unknown = [i for i, value in known.items() if value is None]
    if not unknown:
        return _at(nodes, eqn, args, known)
    where, dtype = args[unknown[0]], eqn.invars[unknown[0]].aval.dtype
    dims: Any = eqn.params.get("dimension_numbers")
    if "dynamic" in name:
        axes = [places.index(i) for i in unknown]
    else:
        axes = dims.start_index_map if name == "gather" else dims.scatter_dims_to_operand_dims
    if len(axes) > 1 or (length := args[0].shape[axes[0]]) > LONGEST:
        raise UnfusableError(f"a step indexes several axes, or over {LONGEST} places, by variables")

    def chosen(where: Any, args: list[np.ndarray]) -> np.ndarray:
        def at(value: int) -> np.ndarray:
            everywhere = np.full(args[unknown[0]].shape, value, dtype)
            return _at(nodes, eqn, args, known | {unknown[0]: everywhere})

        return _choice(nodes, where, dtype, length, at)

    if name == "gather":
        return chosen(np.expand_dims(where[..., 0], dims.offset_dims), args)
    if "dynamic" in name:
        return chosen(where, args)
    if where.size > 1 and name == "scatter":
        raise UnfusableError("a step sets several places that variables choose")
    result, zero = args[0], nodes.constants(0, eqn.invars[0].aval.dtype)
    rows = np.expand_dims(np.arange(where.size).reshape(where.shape[:-1]), dims.update_window_dims)
    for row, place in enumerate(where.flat):
        result = chosen(place, [result, where, np.where(rows == row, args[2], zero)])
    return result


def _choice(
    nodes: Nodes, where: Any, dtype: Any, length: int, at: Callable[[int], np.ndarray]
) -> np.ndarray:
    """`at(where)`. The values -1 and `length` stand for all that are out of range."""
    values = range(0 if np.issubdtype(dtype, np.unsignedinteger) else -1, length + 1)
    result = before = at(values[0])
    for value in values[1:]:
        reached, here = nodes.each(lax.ge_p, where, nodes.constants(value, dtype)), at(value)
        result = nodes.each(lax.select_n_p, reached, result, np.where(here == before, result, here))
        before = here
    return result


def _at(nodes: Nodes, eqn: Any, args: list[np.ndarray], indices: dict[int, Any]) -> np.ndarray:
    """Indexing at constant positions: let the primitive itself move the node numbers."""
    name, dtype = eqn.primitive.name, eqn.invars[0].aval.dtype
    carrier = dtype if "scatter" in name else np.int32
    operands = [indices[i] if i in indices else a.astype(carrier) for i, a in enumerate(args)]
    if name == "gather":
        moved, fill = evaluate(eqn, operands, fill_value=-1)[0], eqn.params["fill_value"]
        return moved if fill is None else np.where(moved < 0, nodes.constants(fill, dtype), moved)
    if "scatter" not in name:
        return evaluate(eqn, operands)[0]
    result = args[0].copy()
    for place in np.ndindex(args[2].shape):
        probe, new = np.zeros_like(operands[2]), int(args[2][place])
        probe[place] = 1
        hits = evaluate(eqn, [np.zeros_like(operands[0]), operands[1], probe])[0]
        for hit in np.flatnonzero(hits):
            old = int(result.flat[hit])
            result.flat[hit] = new if name == "scatter" else nodes.apply(lax.add_p, old, new)
    return result
