"""How much a device can hold."""

import contextlib
import os
from pathlib import Path

import jax
import psutil


def device_memory() -> int:
    """The bytes that a job may use on each device."""
    stats = jax.local_devices()[0].memory_stats()
    if stats and "bytes_limit" in stats:
        return int(0.9 * (stats["bytes_limit"] - stats["bytes_in_use"]))
    # The total and not what is free, so that one machine always chooses one chunk size.
    limits = [psutil.virtual_memory().total, int(os.environ.get("SLURM_MEM_PER_NODE", 0)) * 2**20]
    with contextlib.suppress(OSError, ValueError):
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return min(filter(None, limits)) // 2 // jax.local_device_count()


def require_memory(what: str, size: float, remedy: str) -> None:
    """Refuse to make something of this many bytes, if it would not fit."""
    if size > (room := device_memory()):
        raise ValueError(
            f"{what} would need {size / 2**30:,.1f} GiB of memory, and this device has "
            f"{room / 2**30:,.1f} GiB for it. {remedy}"
        )
