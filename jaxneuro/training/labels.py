"""A sweep's results as an xarray Dataset. Importing this loads pandas."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeGuard, cast

import equinox as eqx
import jax
import numpy as np
import xarray as xr
from jaxtyping import PyTree
from xarray.core import indexing

from ..core.arrays import from_host, is_key
from ..core.constraints import Frozen
from ..core.system import AbstractSystem
from ..integrate.trace import Trace
from .fit import FitResult, warn_of_trouble
from .grid import Group
from .learn import LearnResult, warn_unless_learned


class _Rows(NamedTuple):
    """One leaf of a result, for all members of a group."""

    values: np.ndarray
    dtype: Any
    last_axis: str | None = None
    """Its name, if the result knows what it stands for."""


def to_dataset(
    finished: Sequence[tuple[Group, list[np.ndarray]]],
    axes: Mapping[str, list[Any]],
    dims: Mapping[str, Any],
) -> xr.Dataset:
    """Each group comes with its result's arrays, and then the flags of the verbs that it called."""
    shape = tuple(map(len, axes.values()))
    ok = np.ones(shape, bool)
    columns: dict[str, list[tuple[np.ndarray, Any]]] = {}
    for group, outputs in finished:
        arrays = iter(outputs)
        result = jax.tree.map(
            lambda x, a=arrays: (
                _Rows(next(a), x.dtype) if isinstance(x, jax.ShapeDtypeStruct) else x
            ),
            group.shapes,
        )
        ok.flat[group.places] = _ok(result, list(arrays), len(group.places))
        for name, part in _named(result, "").items():
            columns.setdefault(name, []).append((group.places, part))
    columns.pop("ok", None)
    if clash := columns.keys() & axes.keys():
        raise ValueError(
            f"{clash.pop()!r} names both an axis of the sweep and a result. Rename one."
        )
    variables = {"ok": xr.Variable(list(axes), ok)}
    for name, parts in columns.items():
        if all(_is_numeric(part) for _, part in parts):
            data = _stacked(parts, shape)
            own = dims.get(name, _own_axes(name, parts[0][1], {*axes, *columns}))
            variables[name] = xr.Variable([*axes, *([own] if isinstance(own, str) else own)], data)
        else:
            objects = _Objects(parts, shape)
            about = {"holds": f"{objects.kind}; select one member and call .item()"}
            variables[name] = xr.Variable(list(axes), _Named(objects), about)
    return xr.Dataset(variables, {name: _labels(values) for name, values in axes.items()})


def _own_axes(name: str, part: Any, taken: set[str]) -> list[str]:
    """The default names of a variable's own axes."""
    if not _is_rows(part):
        return []
    names = [f"{name}_{i}" for i in range(part.values.ndim - 1)]
    if part.last_axis is not None and part.last_axis not in taken:
        names[-1] = part.last_axis
    return names


def _is_rows(x: Any) -> TypeGuard[_Rows]:
    return isinstance(x, _Rows)


def _is_numeric(part: Any) -> bool:
    return (_is_rows(part) and not is_key(part)) or isinstance(part, bool | int | float)


def _named(result: PyTree, prefix: str) -> dict[str, Any]:
    """Open dicts, tuples and the verbs' results into named parts. Models and states stay whole."""

    def prefixed(name: object) -> str:
        return f"{prefix}_{name}" if prefix else str(name)

    if isinstance(result, Mapping):
        parts = result
    elif isinstance(result, FitResult):
        parts = dict(vars(result))
        parts["losses"] = parts["losses"]._replace(last_axis=prefixed("step"))
    elif isinstance(result, LearnResult | Trace):
        parts = vars(result)
    elif isinstance(result, tuple | list) and not _is_rows(result):
        parts = dict(
            zip(getattr(result, "_fields", (f"result_{i}" for i in range(len(result)))), result)
        )
    else:
        return {prefix or ("model" if isinstance(result, AbstractSystem) else "result"): result}
    named = {}
    for name, part in parts.items():
        name = prefixed(name)
        whole = (isinstance(result, eqx.Module) and name.endswith("model")) or name == "model"
        named |= {name: part} if whole and not _is_rows(part) else _named(part, name)
    return named


def _ok(result: PyTree, flags: list[np.ndarray], members: int) -> np.ndarray:
    """False where a verb failed, or a result has a false `ok` or is not finite."""

    def is_whole(x: Any) -> bool:  # bounds may be infinite, and a verb knows best how it did
        return isinstance(x, _Rows | Frozen | FitResult | LearnResult | Trace)

    for path, part in jax.tree.leaves_with_path(result, is_whole):
        fields = vars(part) if isinstance(part, FitResult | LearnResult | Trace) else {}
        if isinstance(part, FitResult):
            warn_of_trouble(*(fields[x].values for x in ("losses", "ok", "exploded", "dropped")))
        if isinstance(part, LearnResult) and part.error is not None:
            warn_unless_learned(fields["error"].values)
        if fields:
            flags.append(fields["ok"].values)
        elif _is_rows(part):
            is_flag = jax.tree_util.keystr(path[-1:], simple=True) == "ok"
            flags.append(part.values if is_flag else np.isfinite(part.values))
    return np.all([np.ones(members), *(x.all(tuple(range(1, x.ndim))) for x in flags)], 0)


def _stacked(parts: list[tuple[np.ndarray, Any]], shape: tuple[int, ...]) -> np.ndarray:
    """One array for all groups. Where their shapes differ, the smaller are padded with NaN."""
    blocks = [part.values if _is_rows(part) else np.array([part]) for _, part in parts]
    sizes = {block.shape[1:] for block in blocks}
    if len({len(size) for size in sizes}) > 1:
        raise ValueError(
            f"A result must keep its number of axes across the grid, but has shapes {sizes}."
        )
    largest, dtype = tuple(map(max, zip(*sizes))), np.result_type(*blocks)
    if len(sizes) == 1 and sum(len(places) for places, _ in parts) == np.prod(shape):
        data = np.empty((np.prod(shape), *largest), dtype)
    else:
        data = np.full((np.prod(shape), *largest), np.nan, np.promote_types(dtype, np.float32))
    for (places, _), block in zip(parts, blocks):
        data[(places, *map(slice, block.shape[1:]))] = block
    return data.reshape(*shape, *largest)


def _labels(values: list[Any]) -> list[Any]:
    plain = all(np.isscalar(value) for value in values)
    return values if plain else [getattr(value, "__name__", None) or str(value) for value in values]


class _Named(indexing.LazilyIndexedArray):
    """`_Objects`, which a printed Dataset calls by their class."""

    __slots__ = ()

    def _repr_inline_(self, max_width: int) -> str:
        return cast(_Objects, self.array).kind[:max_width]


class _Objects(xr.backends.BackendArray):  # pyright: ignore[reportAttributeAccessIssue]
    """An array of pytrees, each put together only when it is asked for."""

    def __init__(self, parts: list[tuple[np.ndarray, Any]], shape: tuple[int, ...]) -> None:
        self.shape, self.dtype = shape, np.dtype(object)
        self.kind = "key" if _is_rows(first := parts[0][1]) else type(first).__name__
        self.rows = {
            int(place): (part, row) for places, part in parts for row, place in enumerate(places)
        }

    def __getitem__(self, key: Any) -> np.ndarray:
        return indexing.explicit_indexing_adapter(
            key, self.shape, indexing.IndexingSupport.BASIC, self._members
        )

    def _members(self, key: tuple) -> np.ndarray:
        places = np.asarray(np.arange(np.prod(self.shape)).reshape(self.shape)[key])
        members = np.empty(places.shape, object)
        for index in np.ndindex(places.shape):
            part, row = self.rows.get(int(places[index]), (None, 0))

            def leaf(x: Any, row: int = row) -> Any:
                return from_host(x.values[row], x.dtype) if _is_rows(x) else x

            members[index] = jax.tree.map(leaf, part, is_leaf=_is_rows)
        return members
