"""Race jaxneuro against its peers, on the device that JAX finds.

    python benchmarks/run.py [ROW[:SIZE] ...] [--python PACKAGE=INTERPRETER ...]

Each contender has a process of its own, and they take turns. A peer runs in this environment, or
in the one that `--python` names for its package, which needs no jaxneuro. One that is not
installed is left out.

Cold is from an empty process to the first result, with no compilation cache. Warm is the best
later call. Memory is the process's peak, or on an accelerator the device's. A ratio is the peer's
time over ours. A gap is the largest difference over the largest value, from the job's exact answer
if it has one, and otherwise from ours. One beyond the row's tolerance is marked OFF. The exit
status is then 1, unless the exact answer shows that the peer is at fault.
"""

import argparse
import contextlib
import importlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

# The contenders share a GPU.
os.environ |= {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "JAX_ENABLE_COMPILATION_CACHE": "false"}


class Row(NamedTuple):
    """`job` is MODULE.PREFIX in jobs/. All contenders get the module's `inputs(size, **options)`.
    They are its functions PREFIX_NAME, named after their packages but for those in `PACKAGES`."""

    job: str
    peers: str
    tolerance: float
    sizes: tuple = (None,)
    gpu_sizes: tuple = ()
    options: Mapping = MappingProxyType({})


PACKAGES = {"scan": "jax", "diffeqsolve": "diffrax", "jaxneuro_fine": "jaxneuro"}
CELLS = "brainpy jaxley neuron jaxneuro_fine"
ROWS = {
    "rollout": Row("rollout.gradient", "diffeqsolve scan", 0.03, (16, 1024), (4096, 65536)),
    "leech-training": Row("leech.training", "brainpy", 1e-3),
    "leech-gradient": Row("leech.gradient", "scan", 1e-4, (1, 64), (1, 1024)),
    "force": Row("force.one", "scipy brainpy reservoirpy scan", 1e-3, (1000,)),
    "force-sweep": Row("force.sweep", "scan", 1e-3, (4,), (256,), {"sweep": True}),
    "cells": Row("cells.forward", CELLS, 0.03, (1000,)),
    "cable": Row("cells.forward", CELLS, 0.03, (1000,), (), {"cable": True}),
    "cells-gradient": Row("cells.gradient", "jaxley", 0.03, (1000,), (), {"slope": True}),
    "cable-gradient": Row(
        "cells.gradient", "jaxley", 0.03, (1000,), (), {"cable": True, "slope": True}
    ),
    "kohonen": Row("maps.kohonen", "minisom", 1e-4),
    "art": Row("maps.art", "artlib", 0, (0.7, 0.85)),
}


class Contender:
    """A worker, which has made its first call."""

    def __init__(self, python, job, function, inputs, stack):
        script, pipe = Path(__file__).with_name("worker.py"), subprocess.PIPE
        began, self.warm, self.spent = time.perf_counter(), np.inf, 0.0
        self.process = stack.enter_context(
            subprocess.Popen(
                [python, script, job, function, inputs], stdin=pipe, stdout=pipe, text=True
            )
        )
        self.reply()
        self.cold = time.perf_counter() - began
        self.answer = np.array(self.reply())

    def reply(self):
        if not (line := self.process.stdout.readline()):
            sys.exit(f"{self.process.args[3]} failed in {self.process.args[2]}.")
        return json.loads(line)

    def turn(self):
        print(file=self.process.stdin, flush=True)
        seconds, self.memory = self.reply()
        self.warm, self.spent = min(self.warm, seconds), self.spent + seconds
        time.sleep(0.1)  # for its threads to stop spinning


def installed(python, package):
    code = f"import importlib.util as u, sys; sys.exit(not u.find_spec({package!r}))"
    return subprocess.run([python, "-c", code], check=False).returncode == 0


def race(title, row, size, pythons):
    """Print a line for each contender, and return whether their answers agree."""
    job, prefix = row.job.split(".")
    inputs = importlib.import_module(f"jobs.{job}").inputs(size, **row.options)
    with contextlib.ExitStack() as stack:
        path, contenders = Path(stack.enter_context(tempfile.TemporaryDirectory()), "in.npz"), {}
        np.savez(path, **inputs)
        for name in ("jaxneuro", *row.peers.split()):
            package = PACKAGES.get(name, name)
            if installed(python := pythons.get(package, sys.executable), package):
                contenders[name] = Contender(python, job, f"{prefix}_{name}", path, stack)
            else:
                print(f"{package} is not installed, and is left out.", file=sys.stderr)
        for _ in range(5):
            for contender in contenders.values():
                if contender.spent < 10:
                    contender.turn()
    ours = contenders["jaxneuro"]
    wanted = np.asarray(inputs.get("exact", ours.answer))
    gaps = {
        name: np.abs(x.answer - wanted).max() / np.abs(wanted).max()
        for name, x in contenders.items()
    }
    for name, x in contenders.items():
        label = f"{title}{'' if size is None else f':{size}'}" if x is ours else ""
        ratios = "|" if x is ours else f"{x.warm / ours.warm:.2f} | {x.cold / ours.cold:.2f}"
        gap = f"{gaps[name]:.1e}{'' if gaps[name] <= row.tolerance else ' OFF'}"
        times = f"{1e3 * x.warm:,.{2 if x.warm < 0.01 else 0}f} | {x.cold:.1f} | {x.memory:,.0f}"
        print(f"| {label} | {name} | {times} | {ratios} | {gap} |", flush=True)
    return (gaps["jaxneuro"] if "exact" in inputs else np.max([*gaps.values()])) <= row.tolerance


def main():
    layout = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=layout)
    parser.add_argument("rows", nargs="*", default=ROWS, help=", ".join(ROWS))
    parser.add_argument("--python", action="append", default=[], metavar="PACKAGE=INTERPRETER")
    options = parser.parse_args()
    chosen = [text.partition(":")[::2] for text in options.rows]
    if strange := [name for name, _ in chosen if name not in ROWS]:
        parser.error(f"there is no row {strange[0]}. The rows are {', '.join(ROWS)}.")

    import jax
    from timing import machine

    print(f"{machine()}\n")
    print("| Row | Contender | Warm, ms | Cold, s | MiB | Warm ratio | Cold ratio | Gap |")
    print("|---" * 8 + "|", flush=True)
    pythons, agreed = dict(text.split("=", 1) for text in options.python), []
    for name, size in chosen:
        row = ROWS[name]
        sizes = row.sizes if jax.default_backend() == "cpu" else row.gpu_sizes or row.sizes
        agreed += [race(name, row, x, pythons) for x in ([json.loads(size)] if size else sizes)]
    return not all(agreed)


if __name__ == "__main__":
    sys.exit(main())
