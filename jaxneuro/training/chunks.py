"""Run a sweep's members a chunk at a time, and pick up where a checkpoint left off."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from ..core.arrays import to_host
from .checkpoints import Keeper
from .devices import chunk_size, gather, shareable
from .stages import Position, Stages


def run_members(
    stages: Stages,
    consts: list[Any],
    inputs: list[np.ndarray],
    chunk: int | None,
    memory: int,
    keeper: Keeper,
    name: str,
    report: Callable[[float], None],
) -> list[np.ndarray]:
    """The results of all members. Hosts take the chunks in turn, and meet only at the end."""
    members, hosts, host = len(inputs[0]), jax.process_count(), jax.process_index()
    # A resumed run keeps its chunks, because their size can change a result's last bits.
    size = next((size for _, size in keeper.read(f"{name}-chunk")), chunk)
    size = min(size or chunk_size(members, stages.memory, stages.resident, memory), members)
    keeper.write(f"{name}-chunk", [], size)
    rows = [np.arange(begin, min(begin + size, members)) for begin in range(0, members, size)]
    results = [np.zeros((members, *x.shape), x.dtype) for x in stages.host_shapes()]
    finished, unsaved = set(), []
    for arrays, numbers in keeper.read(f"{name}-done-*"):
        finished.update(numbers)
        done = np.concatenate([rows[n] for n in numbers])
        for result, array in zip(results, arrays):
            result[done] = array

    def save(number: int, position: Position | None) -> None:
        if unsaved:
            done = np.concatenate([rows[n] for n in unsaved])
            keeper.write(f"{name}-done-{unsaved[0]}", [result[done] for result in results], unsaved)
            while unsaved:
                keeper.remove(f"{name}-running-{unsaved.pop()}")
        if position is not None:
            arrays = [to_host(x)[:size] for x in position.arrays]
            keeper.write(f"{name}-running-{number}", arrays, position[:2])

    mine = range(host, len(rows), hosts)
    todo = [number for number in mine if number not in finished]
    for count, number in enumerate(todo, len(mine) - len(todo)):
        # Spare places repeat members, so that every chunk has one shape and compiles once.
        filled, start = np.resize(rows[number], shareable(size)), None
        for arrays, header in keeper.read(f"{name}-running-{number}"):
            start = Position(
                header[0], header[1], [x[np.resize(np.arange(size), len(filled))] for x in arrays]
            )
        for part, position in stages.run(
            [*consts, *(x[filled] for x in inputs)], len(filled), start, keeper.every / 2
        ):
            report((count + part) / len(mine))
            if position.loop < len(stages.loops):
                keeper.tick(lambda n=number, p=position: save(n, p))
                continue
            for result, array in zip(results, position.arrays):
                result[rows[number]] = to_host(array)[: len(rows[number])]
            unsaved.append(number)
            keeper.tick(lambda n=number: save(n, None), last=number == todo[-1])
    return gather(results, np.arange(members) // size % hosts)
