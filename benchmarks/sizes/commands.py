"""The command line. The first call has an empty compilation cache, and the later ones its own."""

import os
import subprocess
import sys

from . import fresh, recordings
from .files import responses, table, target, wiring


def command(*words, out=None):
    """The work returns what it wrote, if `out` gives that a suffix."""
    cache = os.environ | {"XDG_CACHE_HOME": str(fresh())}

    def work():
        written = [] if out is None else ["--out", fresh(out)]
        line = [sys.executable, "-m", "jaxneuro", *map(str, [*words, *written])]
        subprocess.run(line, check=True, capture_output=True, env=cache)
        return line[-1]

    return work


def repeated(*words):
    return 1, lambda n: lambda: [command(*words)() for _ in range(n)]


def fit_responses(cells):
    tables = "--wiring", wiring(cells), "--responses", table(responses(cells))
    return command("fit", *tables, "--seeds", 2, out="")


def fit_recordings(trials):
    stimuli, recorded = map(table, recordings(trials))
    tables = "--wiring", wiring(8), "--stimuli", stimuli, "--recordings", recorded
    return command("fit", *tables, "--seeds", 2, "--steps", 100, out="")


JOBS = {
    "--help: times": repeated("--help"),
    "list: times": repeated("list"),
    "run chemotaxis --quick: seeds": (
        2,
        lambda n: command("run", "chemotaxis", "--quick", "--seeds", n, out=""),
    ),
    "fit --responses, all pairs: cells": (15, fit_responses, 1000),
    "predict --pairs, all pairs: cells": (
        15,
        lambda n: command(
            "predict", fit_responses(n)(), "--pairs", table(responses(n)), out=".csv"
        ),
        100,
    ),
    "fit --recordings: trials": (4, fit_recordings),
    "predict --stimuli: trials": (
        100,
        lambda n: command(
            "predict", fit_recordings(4)(), "--stimuli", table(recordings(n)[0]), out=".csv"
        ),
    ),
    "force, 300 units: rows": (
        200,
        lambda n: command("force", "--target", target(n, 2), "--units", 300, "--seeds", 2, out=""),
    ),
}
