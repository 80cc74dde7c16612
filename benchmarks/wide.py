"""Time the public functions and the commands at a usual size, and at ten times that.

    python benchmarks/wide.py [GROUP ...] [--only TEXT]

All inputs are synthetic. Growth is the warm time at the large size over that at the usual one. It
is marked if it is over twice what the job's own work grows by, as is a warm call that compiles.
"""

import argparse
import importlib
import time
import warnings

import jax
from timing import machine

GROUPS = (
    "core",
    "circuits",
    "worms",
    "networks",
    "cells",
    "classics",
    "files",
    "figures",
    "commands",
)


def timed(work, compilations):
    """The first call's seconds, the best later one's, and whether the last one compiled."""
    times = []
    while len(times) < 2 or (len(times) < 6 and sum(times[1:]) < 0.3):
        compilations.clear()
        began = time.perf_counter()
        jax.block_until_ready(work())
        times.append(time.perf_counter() - began)
    return times[0], min(times[1:]), bool(compilations)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("groups", nargs="*", default=GROUPS, help=", ".join(GROUPS))
    parser.add_argument("--only", default="", help="Time the jobs with this text in their names.")
    options, compilations = parser.parse_args(), []

    def listen(event, *_, **__):
        if event.endswith("backend_compile_duration"):
            compilations.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    warnings.simplefilter("ignore")  # runs this short learn nothing, and say so
    print(f"{machine()}\n\n| Job: what is scaled | Size | First call, s | Warm, ms", end="")
    print(" | At ten times: first call, s | Warm, ms | Growth |\n" + "|---" * 7 + "|")
    for group in options.groups:
        # A job is its usual size, a function from a size to the work, and maybe the work's growth.
        for name, (size, job, *growth) in importlib.import_module(f"sizes.{group}").JOBS.items():
            if options.only in name:
                small, large = (timed(job(n), compilations) for n in (size, 10 * size))
                marks = " STEEP" * (large[1] / small[1] > 2 * max(growth, default=10))
                marks += " COMPILES" * (small[2] or large[2])
                times = " | ".join(f"{x[0]:.2f} | {1e3 * x[1]:,.1f}" for x in (small, large))
                print(f"| {name} | {size:,} | {times} | {large[1] / small[1]:.1f}{marks} |")


if __name__ == "__main__":
    main()
