"""Reading and writing."""

import json

import numpy as np

import jaxneuro as jn
from jaxneuro import io

from . import RNG, call, circuit, fresh, names, normal, recordings, sines


def table(columns, suffix=".csv"):
    io.write_table(path := fresh(suffix), columns)
    return path


def text(lines):
    (path := fresh()).write_text("\n".join(lines) + "\n")
    return path


def wiring(cells, suffix=".csv"):
    io.write_wiring(path := fresh(suffix), circuit(cells))
    return path


def responses(cells):
    """All pairs."""
    stimulated, recorded = (x.ravel() for x in np.meshgrid(names(cells), names(cells)))
    return {"stimulated": stimulated, "recorded": recorded, "response": normal(cells**2)}


def target(rows, signals=10):
    return table(
        {"time": np.arange(rows) / 100} | dict(zip(names(signals), sines(rows, signals).T))
    )


def swc(points):
    parents = [i if i % 30 else RNG.integers(1, i) for i in range(1, points)]
    rows = zip(range(2, points + 1), normal(points, 3).cumsum(0), parents)
    return text(["1 1 0 0 0 5 -1", *(f"{i} 3 {x} {y} {z} 0.5 {p}" for i, (x, y, z), p in rows)])


def skeleton(bones):
    root = [":root", "order TX TY TZ RX RY RZ", "axis XYZ", "position 0 0 0", "orientation 0 0 0"]
    bone = "begin\nname {}\ndirection 0 1 0\nlength 1\naxis 0 0 0 XYZ\ndof rx rz\nend"
    links = map(" ".join, zip(["root", *names(bones)], names(bones)))
    parts = [":bonedata", *map(bone.format, names(bones)), ":hierarchy", "begin", *links, "end"]
    return text([":units", "angle deg", *root, *parts])


def motion(frames):
    frame = "\n".join(["{0}", "root 0 0 0 {1} 0 0", *(f"{x} {{1}} 2.5" for x in names(30))])
    lines = (frame.format(i + 1, 20 * np.sin(i / 20)) for i in range(frames))
    return text([":FULLY-SPECIFIED", ":DEGREES", *lines]), io.read_skeleton(skeleton(30))


def genes(count):
    return text([json.dumps([{"value": 0.5, "gene": [0.123456] * 22}] * count)])


JOBS = {
    "connectome: times": (1, lambda n: lambda: [io.connectome("cook2019") for _ in range(n)]),
    "read_wiring: cells": (10_000, lambda n: call(io.read_wiring, wiring(n))),
    "read_wiring, xlsx: cells": (500, lambda n: call(io.read_wiring, wiring(n, ".xlsx"))),
    "Wiring.circuit: cells": (10_000, lambda n: jn.Wiring.of(circuit(n)).circuit),
    "write_wiring: cells": (
        10_000,
        lambda n: call(lambda c: io.write_wiring(fresh(".csv"), c), circuit(n)),
    ),
    "write_table: trials": (200, lambda n: call(table, recordings(n)[1])),
    "write_table, xlsx: trials": (20, lambda n: call(table, recordings(n)[1], ".xlsx")),
    "read_responses, all pairs: cells": (
        100,
        lambda n: call(io.read_responses, table(responses(n)), names(n)),
        100,
    ),
    "read_pairs, all pairs: cells": (
        100,
        lambda n: call(io.read_pairs, table(responses(n)), names(n)),
        100,
    ),
    "read_stimuli: trials": (
        10_000,
        lambda n: call(io.read_stimuli, table(recordings(n, 2)[0]), names(3)),
    ),
    "read_recordings: trials": (
        200,
        lambda n: call(io.read_recordings, table(recordings(n)[1]), names(3)),
    ),
    "read_recordings: cells": (
        100,
        lambda n: call(io.read_recordings, table(recordings(10, cells=names(n))[1]), names(n)),
    ),
    "read_target: rows": (10_000, lambda n: call(io.read_target, target(n))),
    "read_swc: points": (5000, lambda n: call(io.read_swc, swc(n))),
    "read_skeleton: bones": (30, lambda n: call(io.read_skeleton, skeleton(n))),
    "read_motion: frames": (500, lambda n: call(io.read_motion, *motion(n))),
    "read_genes: networks": (100, lambda n: call(io.read_genes, genes(n))),
}
