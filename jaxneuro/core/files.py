"""Files that are either whole or absent, and named arrays in them."""

import contextlib
import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from .arrays import to_host
from .checks import brief

PARTIAL = ".partial"
MALFORMED = (ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError)
"""What code raises when a file's content is not of the form that it expects."""


@contextlib.contextmanager
def replacing(path: str | os.PathLike) -> Iterator[Path]:
    """A temporary path to write to, which becomes `path` once it is safely on the disk."""
    path = Path(path)
    partial = path.with_name(f".{path.name}.{os.getpid()}{PARTIAL}")
    try:
        yield partial
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        reason = error.strerror or error
        raise OSError(
            error.errno, f"Could not write {path}: {reason}. Nothing was replaced"
        ) from error
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, content: Any) -> None:
    with replacing(path) as partial:
        partial.write_text(
            json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n", "utf-8"
        )


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is cut off or damaged: {error}.") from None


def write_arrays(path: str | os.PathLike, arrays: Mapping[str, Any], header: Any) -> None:
    tensors = {name: to_host(array) for name, array in arrays.items()}
    with replacing(path) as partial:
        partial.write_bytes(safetensors.numpy.save(tensors, {"jaxneuro": json.dumps(header)}))


def read_arrays(path: str | os.PathLike) -> tuple[dict[str, np.ndarray], Any]:
    """The arrays and the header that `write_arrays` wrote."""
    Path(path).open("rb").close()  # for the operating system's own account of a missing file
    try:
        with safetensors.safe_open(path, "numpy") as file:
            header = json.loads((file.metadata() or {})["jaxneuro"])
            return {name: file.get_tensor(name) for name in list(file.keys())}, header
    except (safetensors.SafetensorError, *MALFORMED) as error:
        raise ValueError(
            f"{path} is cut off, damaged or not written by jaxneuro ({brief(error, 200)})."
        ) from None
