"""A folder in which long work is saved as it goes, by one run at a time."""

import contextlib
import dataclasses
import functools
import os
import shutil
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import filelock
import jax
import jax.core
import numpy as np

from ..core.checks import require_positive
from ..core.files import PARTIAL, read_arrays, read_json, write_arrays, write_json
from ..core.tracing import Program, digest


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    """Where to save progress, and the most seconds of work that a crash may cost."""

    folder: str | os.PathLike
    every: float = 30.0

    def __post_init__(self) -> None:
        require_positive("Checkpoint.every", self.every)


Folder: TypeAlias = Checkpoint | str | os.PathLike | None
PROGRAM = "the code or the data that it uses"


@functools.lru_cache(maxsize=16)
def program_digest(program: Program) -> str:
    """A fingerprint of what a program computes, the same in every process."""
    shapes = [jax.ShapeDtypeStruct(v.aval.shape, v.aval.dtype) for v in program.jaxpr.invars]
    traced = jax.jit(functools.partial(jax.core.eval_jaxpr, program.jaxpr, [])).trace(*shapes)
    return digest((traced.lower(lowering_platforms=("cpu",)).as_text(), program.data))


@contextlib.contextmanager
def claimed(folder: Path, identity: dict[str, Any]) -> Iterator[None]:
    """Hold a folder that is new, or was made by a run with the same identity."""
    record, made = folder / "run.json", not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    if any(not entry.name.startswith(".") for entry in folder.iterdir()) and not record.exists():
        raise ValueError(f"{folder} already holds other files. Choose a new or empty folder.")
    lock = filelock.FileLock(folder / f".lock-{jax.process_index()}")
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise ValueError(
            f"{folder} is in use by a live run. Wait for it, or choose another folder."
        ) from None
    with contextlib.ExitStack() as stack:
        stack.callback(lock.release)
        if record.exists():
            _compare(folder, read_json(record), identity)
        else:
            write_json(record, identity)
        if jax.process_count() == 1:
            for leftover in folder.rglob(f".*{PARTIAL}"):
                leftover.unlink()
        try:
            yield
        except ValueError:
            # Bad input that saved nothing must not bind the folder to itself.
            if not any(folder.rglob("*.safetensors")):
                stack.close()
                shutil.rmtree(folder) if made else record.unlink(missing_ok=True)
            raise


def _compare(folder: Path, old: dict[str, Any], new: dict[str, Any]) -> None:
    def change(name: str) -> str:
        was, now = str(old.get(name)), str(new.get(name))
        opaque = now.startswith("#") or max(len(was), len(now)) > 80
        return f"{name} differs" if opaque else f"{name} was {was} and is now {now}"

    names = [name for name in {**old, **new} if old.get(name) != new.get(name)]
    if names:
        # The program's fingerprint changes along with nearly everything else.
        named = [name for name in names if name != PROGRAM] or names
        raise ValueError(
            f"{folder} was made by a different run: {'; '.join(map(change, named))}. "
            "Repeat that run exactly to resume it, or choose another folder."
        )


class Keeper:
    """Says when to save, and saves. Without a folder, it does neither."""

    def __init__(self, checkpoint: Checkpoint | None) -> None:
        self.folder = None if checkpoint is None else Path(checkpoint.folder)
        self.every = np.inf if checkpoint is None else checkpoint.every
        self.saved = self.ticked = time.monotonic()
        self.signal: int | None = None

    def tick(self, save: Callable[[], None], last: bool = False) -> None:
        """Call between pieces of work. It saves if one more piece might overrun the interval."""
        now = time.monotonic()
        due = now - self.saved + now - self.ticked >= self.every
        if self.folder and (due or last or self.signal):
            save()
            self.saved = time.monotonic()
            self.stop_if_asked()
        self.ticked = time.monotonic()

    def stop_if_asked(self) -> None:
        if self.signal == signal.SIGINT:
            raise KeyboardInterrupt
        if self.signal:
            raise SystemExit(128 + self.signal)

    def write(self, name: str, arrays: Sequence[Any], header: Any) -> None:
        if self.folder:
            write_arrays(
                self.folder / f"{name}.safetensors",
                {str(i): x for i, x in enumerate(arrays)},
                header,
            )

    def read(self, pattern: str) -> Iterator[tuple[list[np.ndarray], Any]]:
        for path in sorted(self.folder.glob(f"{pattern}.safetensors")) if self.folder else ():
            try:
                arrays, header = read_arrays(path)
            except ValueError as error:
                raise ValueError(
                    f"{error} Delete that file to resume from the other checkpoints."
                ) from None
            yield [arrays[str(i)] for i in range(len(arrays))], header

    def remove(self, name: str) -> None:
        if self.folder:
            (self.folder / f"{name}.safetensors").unlink(missing_ok=True)


@contextlib.contextmanager
def keeping(checkpoint: Folder, identity: Callable[[], dict[str, Any]]) -> Iterator[Keeper]:
    """A keeper for the folder. Meanwhile Ctrl-C and SIGTERM wait for the next `tick`, once."""
    if checkpoint is None:
        yield Keeper(None)
        return
    checkpoint = checkpoint if isinstance(checkpoint, Checkpoint) else Checkpoint(checkpoint)
    keeper = Keeper(checkpoint)

    def ask_to_stop(number: int, _: Any) -> None:
        keeper.stop_if_asked()
        keeper.signal = number

    with (
        claimed(Path(checkpoint.folder), identity() | {"jax": jax.__version__}),
        contextlib.ExitStack() as stack,
    ):
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                stack.callback(
                    signal.signal, number, signal.signal(number, ask_to_stop) or signal.SIG_DFL
                )
        yield keeper
        keeper.stop_if_asked()
