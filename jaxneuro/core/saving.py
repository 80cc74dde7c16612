"""Models in safetensors files: arrays by name, and a description of what holds them."""

import dataclasses
import os
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PyTree

from .arrays import floats_as_arrays, is_key
from .checks import brief
from .files import MALFORMED, read_arrays, write_arrays
from .migrations import upgraded

VERSION = 2
_CLASSES: dict[str, type] = {}
_ABSENT = object()
_TYPES = {"bool", "bfloat16", "float16", "float32", "float64", "complex64"}
_TYPES |= {f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)}


def register(*classes: type) -> None:
    """Name the only classes that `load` may construct unasked."""
    _CLASSES.update({cls.__name__: cls for cls in classes})


def save(path: str | os.PathLike, model: PyTree) -> None:
    """Write a model with its constraints, or a state, or any pytree of such things."""
    arrays: dict[str, Any] = {}
    description = _describe(model, "model", arrays)
    write_arrays(path, arrays, {"version": VERSION, "model": description})


def load(path: str | os.PathLike, like: PyTree = _ABSENT) -> Any:
    """Read what `save` wrote. No code in the file is run.

    Classes and functions that are not jaxneuro's are taken from `like`, a model of the same form.
    """
    arrays, header = read_arrays(path)
    try:
        if header["version"] > VERSION:
            raise ValueError(
                f"it has format version {header['version']}, and this jaxneuro reads up to "
                f"version {VERSION}. Upgrade jaxneuro."
            )
        if lost := arrays.keys() - set(jax.tree.leaves(header["model"])):
            raise ValueError(f"it is damaged, as its array {min(lost)} has no place in the model.")
        return _build(upgraded(header["model"], header["version"]), "model", arrays, like)
    except ValueError as error:
        raise ValueError(f"Cannot load {path}: {brief(error, 600)}") from None
    except MALFORMED as error:
        raise ValueError(
            f"Cannot load {path}: it is not a whole saved model ({brief(repr(error), 200)})."
        ) from None


def _field_names(cls: type) -> list[str] | None:
    if dataclasses.is_dataclass(cls):
        return [field.name for field in dataclasses.fields(cls)]
    return list(cls._fields) if hasattr(cls, "_fields") else None


def _describe(node: Any, name: str, arrays: dict[str, Any]) -> Any:
    if eqx.is_array(node) and not isinstance(node, str):
        if not is_key(node) and node.dtype.name not in _TYPES:
            raise ValueError(f"Cannot save {name}, an array of type {node.dtype.name}.")
        while name in arrays:  # dict keys can spell one name twice
            name += "'"
        arrays[name] = node
        if is_key(node):
            return {"array": name, "key": str(jax.random.key_impl(node))}
        return {"array": name, "numpy": not isinstance(node, jax.Array)}
    if node is None or isinstance(node, bool | int | float | str):
        return node
    if (fields := _field_names(type(node))) is not None:
        ours = _CLASSES.get(type(node).__name__) is type(node)
        described = {f: _describe(getattr(node, f), f"{name}.{f}", arrays) for f in fields}
        return {"class" if ours else "foreign": type(node).__name__, "fields": described}
    if type(node) in (tuple, list):
        return {
            type(node).__name__: [_describe(x, f"{name}.{i}", arrays) for i, x in enumerate(node)]
        }
    if type(node) is dict:
        return {
            "dict": [
                [_describe(k, name, arrays), _describe(x, f"{name}.{k}", arrays)]
                for k, x in node.items()
            ]
        }
    if hasattr(type(node), "__array__"):
        raise ValueError(
            f"Cannot save {name}, a {type(node).__name__}. Save the arrays or the models in it."
        )
    # Some other kind of node, or a function: keep the arrays in it, and take its form from `like`.
    leaves = jax.tree.leaves_with_path(eqx.filter(floats_as_arrays(node), eqx.is_array))
    described = {
        (key := jax.tree_util.keystr(path)): _describe(x, name + key, arrays) for path, x in leaves
    }
    return {"foreign": getattr(node, "__name__", type(node).__name__), "leaves": described}


def _build(saved: Any, name: str, arrays: dict[str, np.ndarray], like: Any) -> Any:
    def child(saved: Any, key: Any, get: Any) -> Any:
        try:
            template = like if like is _ABSENT else get(like, key)
        except (AttributeError, LookupError, TypeError):
            raise ValueError(f"the file has {name}.{key}, and `like` does not.") from None
        return _build(saved, f"{name}.{key}", arrays, template)

    def item(container: Any, key: Any) -> Any:
        return container[key]

    if not isinstance(saved, dict):
        return saved
    if "array" in saved:
        return _array(saved, name, arrays, like)
    for kind in (tuple, list):
        if isinstance(saved.get(kind.__name__), list):
            return kind(child(x, i, item) for i, x in enumerate(saved[kind.__name__]))
    if "dict" in saved:
        return {
            (key := _build(k, name, arrays, _ABSENT)): child(x, key, item) for k, x in saved["dict"]
        }
    if "foreign" in saved and like is _ABSENT:
        raise ValueError(
            f"{name} is a {saved['foreign']}, which is not jaxneuro's. "
            "Pass like=, a model of the same form."
        )
    if "leaves" in saved:
        return _refilled(like, saved["leaves"], name, arrays)
    cls = type(like) if "foreign" in saved else _CLASSES.get(saved["class"])
    if cls is None:
        raise ValueError(f"{name} is a {saved['class']}, which this jaxneuro does not know.")
    if set(_field_names(cls) or ()) != set(saved["fields"]):
        raise ValueError(
            f"{name} has the fields {list(saved['fields'])}, "
            f"but {cls.__name__} has {_field_names(cls)}."
        )
    fields = {field: child(x, field, getattr) for field, x in saved["fields"].items()}
    if issubclass(cls, tuple):
        return cls(**fields)
    instance = object.__new__(cls)
    for field, value in fields.items():
        object.__setattr__(instance, field, value)
    return instance


def _array(saved: dict[str, Any], name: str, arrays: dict[str, np.ndarray], like: Any) -> Any:
    array = arrays[saved["array"]]
    if saved.get("transposed"):
        array = array.mT
    if "key" in saved:
        return jax.random.wrap_key_data(jnp.asarray(array), impl=saved["key"])
    if like is not _ABSENT and getattr(like, "shape", ()) != array.shape:
        raise ValueError(
            f"{name} has shape {array.shape}, but in `like` {getattr(like, 'shape', ())}."
        )
    return array if saved["numpy"] else jnp.asarray(array)


def _refilled(like: Any, leaves: dict[str, Any], name: str, arrays: dict[str, np.ndarray]) -> Any:
    """`like` with the saved arrays. A Python float stays as it is where the file has none."""
    own = {jax.tree_util.keystr(path): x for path, x in jax.tree.leaves_with_path(like)}
    keys = {k for k, x in own.items() if eqx.is_array(x) or (isinstance(x, float) and k in leaves)}
    if keys != leaves.keys():
        raise ValueError(f"{name} and `like` differ in {sorted(keys ^ leaves.keys())}.")

    def fill(path: Any, x: Any) -> Any:
        key = jax.tree_util.keystr(path)
        return _array(leaves[key], name + key, arrays, x) if key in keys else x

    return jax.tree.map_with_path(fill, like)
