"""The devices and hosts that share a sweep, and how many members fit on them."""

from collections.abc import Callable

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh

from ..core.platforms import on_cpu

MEMBERS = "members"
CACHE = 2**24


def local_mesh() -> Mesh:
    return Mesh(np.array(jax.local_devices()), (MEMBERS,))


def shareable(members: int) -> int:
    """The next count that the local devices can share equally."""
    return members + -members % jax.local_device_count()


def chunk_size(members: int, need: Callable[[int], int], resident: int, memory: int) -> int:
    """How many members to run at once.

    `need` compiles for a count of members, and gives the bytes on each device. `resident` is the
    bytes of one member that a training loop reads at every step.
    """
    devices, hosts = jax.local_device_count(), jax.process_count()
    # Beyond these a device gains no speed, and a CPU loses some once its cache overflows.
    cached = min(max(CACHE // max(resident, 1), 1), 256)
    most = (cached if on_cpu() else 65_536) * devices
    while True:
        chunks = hosts * -(-members // (most * hosts))
        size = -(-members // chunks)
        each = shareable(size) // devices
        needed = need(each * devices)
        # So does training whose working memory is far beyond the cache.
        if on_cpu() and resident and each > 16 and needed > 4 * CACHE:
            most = max(4, each * CACHE // needed) * devices
            continue
        if needed <= memory:
            return int(multihost_utils.process_allgather(size).min()) if hosts > 1 else size
        if each == 1:
            raise ValueError(
                f"One member needs {needed / 2**20:,.1f} MiB, and a device has "
                f"{memory / 2**20:,.1f} MiB for the sweep. Make the model smaller, return less "
                "(save_every thins a trace), or raise memory= if the device has more."
            )
        most = max(1, min(each - 1, int(0.95 * each * memory / needed))) * devices


def gather(results: list[np.ndarray], owner: np.ndarray) -> list[np.ndarray]:
    """Give every host all rows, each from the host that `owner` names for it."""
    if jax.process_count() == 1:
        return results
    most, mine = np.bincount(owner).max(), np.flatnonzero(owner == jax.process_index())
    for array in results:
        rows = array[np.resize(mine, most)] if len(mine) else array[:most]
        for host, theirs in enumerate(multihost_utils.process_allgather(rows)):
            array[owner == host] = theirs[: np.sum(owner == host)]
    return results


def meet(name: str) -> None:
    """Wait until every host is here."""
    if jax.process_count() > 1:
        multihost_utils.sync_global_devices(name)
