"""One contender of run.py: `worker.py JOB FUNCTION INPUTS`. It needs only NumPy.

The function takes the inputs, and returns the work, which takes nothing. The job's `answer` picks
what is compared from the work's first result. Each line on standard input asks for a turn.
"""

import importlib
import json
import os
import re
import resource
import sys
import time
from pathlib import Path

import numpy as np


def finished(work):
    result = work()
    return sys.modules["jax"].block_until_ready(result) if "jax" in sys.modules else result


def peak_mib():
    device = sys.modules["jax"].devices()[0] if "jax" in sys.modules else None
    if device is not None and device.platform != "cpu":
        return device.memory_stats()["peak_bytes_in_use"] / 2**20
    if (status := Path("/proc/self/status")).exists():  # Linux's rusage starts from the parent's
        return int(re.search(r"VmHWM:\s*(\d+)", status.read_text())[1]) / 2**10
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


if __name__ == "__main__":
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # so that what a peer prints is not taken for a reply
    job, name = importlib.import_module(f"jobs.{sys.argv[1]}"), sys.argv[2]
    inputs = {key: x if x.ndim else x.item() for key, x in np.load(sys.argv[3]).items()}
    inputs.pop("exact", None)
    work = getattr(job, name)(**inputs)
    result = finished(work)
    print("null", file=replies)
    print(json.dumps(np.asarray(job.answer(result), float).tolist()), file=replies)
    del result
    for _ in sys.stdin:
        times = []
        while sum(times) < 0.3:
            began = time.perf_counter()
            finished(work)
            times.append(time.perf_counter() - began)
        print(json.dumps([min(times), peak_mib()]), file=replies)
