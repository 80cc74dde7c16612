"""Morphologies in the SWC format: id, type, x, y, z, radius and parent, one point to a line."""

import os
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..core.checks import require_positive
from ..models.cells.morphology import Frusta, Morphology
from . import decimals

MAX_BYTES = 64 * 2**20
MAX_TYPES, MIN_RADIUS = 256, 1e-6
SOMA = 1
REGIONS = {0: "undefined", SOMA: "soma", 2: "axon", 3: "basal", 4: "apical"}
_COLUMNS = "id", "type", "x", "y", "z", "radius", "parent"


class _Point(NamedTuple):
    """In an order that sorts siblings by what they are, and not by their ids."""

    type: int
    position: tuple[float, ...]
    radius: float
    id: int
    parent: int
    line: int


def read_swc(path: str | os.PathLike, *, spacing: float = 20.0, scale: float = 1.0) -> Morphology:
    """Read a cell, with its nodes at most `spacing` µm apart. `scale` is the µm in a file's unit.

    Its regions are soma, axon, basal, apical, undefined, and "type_5" and so on. The order and the
    ids of the points make no difference. A soma of one point, or of NeuroMorpho's three, is a
    sphere; any other is a stack of cones. As in NEURON, a neurite has no membrane between its first
    point and a sphere's centre or a stack's side, and leaves a stack's end at its own radius.
    """
    path = Path(path)
    require_positive("scale", scale)
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"{path} is larger than {MAX_BYTES >> 20} MB, the most that is read.")
    try:
        # Only comments hold anything but ASCII, and they are in any encoding.
        lines = path.read_text("utf-8-sig", errors="replace").split("\n")
        rows = ((n, line.partition("#")[0].strip()) for n, line in enumerate(lines, 1))
        points = _ordered([_point(number, text, scale) for number, text in rows if text])
        return Morphology.of(_frusta(points), spacing)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _point(line: int, text: str, scale: float) -> _Point:
    fields = re.split(r"\s*,\s*|\s+", text)
    # Extended SWC adds up to five columns. With commas, more than seven means decimal commas.
    if not 7 <= len(fields) <= (7 if "," in text else 12):
        raise ValueError(
            f"line {line} has {len(fields)} values, but needs 7: {', '.join(_COLUMNS)}. Decimals "
            "take a point, and comments start with #."
        )
    id, type, x, y, z, radius, parent = (_number(line, *x) for x in zip(_COLUMNS, fields))
    if radius <= 0:
        raise ValueError(f"line {line} has the radius {radius:g}, which must be above zero.")
    if scale * radius < MIN_RADIUS:
        raise ValueError(
            f"line {line} has a radius of {scale * radius:g} µm, which is less than an atom's. "
            "For a file in other units, give scale."
        )
    position = scale * x, scale * y, scale * z
    return _Point(int(type), position, scale * radius, int(id), int(parent), line)


def _number(line: int, column: str, text: str) -> float:
    whole = column in ("id", "type", "parent")
    number = decimals.number(text)
    if not abs(number) < 2**53 or (whole and not number.is_integer()):
        expected = "a whole number" if whole else "a finite number"
        raise ValueError(f"line {line} has the {column} {text[:20]!r}, which must be {expected}.")
    return number


def _ordered(points: list[_Point]) -> list[_Point]:
    """The points depth first, after checking that they form one tree."""
    by_id: dict[int, _Point] = {}
    for point in points:
        if (first := by_id.setdefault(point.id, point)) is not point:
            raise ValueError(f"line {point.line} repeats the id {point.id} of line {first.line}.")
    if not points:
        raise ValueError("there are no points.")
    if (types := len({point.type for point in points})) > MAX_TYPES:
        raise ValueError(
            f"its points are of {types:,} types, and the most is {MAX_TYPES}. The columns must "
            f"be {', '.join(_COLUMNS)}."
        )
    children: dict[int, list[_Point]] = {id: [] for id in by_id}
    roots = []
    for point in points:
        if point.parent in by_id:
            children[point.parent].append(point)
        elif point.parent in (-1, 0):
            roots.append(point)
        else:
            raise ValueError(f"line {point.line} has the parent {point.parent}, which is missing.")
    if len(roots) > 1:
        raise ValueError(
            f"line {roots[1].line} has no parent, and nor has line {roots[0].line}. A cell has one "
            "root: join the pieces, or remove one."
        )
    ordered, waiting = [], roots
    while waiting:
        ordered.append(waiting.pop())
        waiting += sorted(children.pop(ordered[-1].id), reverse=True)
    if children:
        id = next(iter(children))
        while children.pop(id, None) is not None:  # climb from what is left until it repeats
            id = by_id[id].parent
        raise ValueError(f"line {by_id[id].line} is in a cycle: point {id} descends from itself.")
    return ordered


def _frusta(points: list[_Point]) -> Frusta:
    row = {point.id: i for i, point in enumerate(points)}
    parent = np.array([row.get(point.parent, 0) for point in points])
    type, position, radius = (np.array(column) for column in list(zip(*points))[:3])
    length, soma = np.linalg.norm(position - position[parent], axis=1), type == SOMA
    stack = np.flatnonzero(soma & soma[parent])[int(soma[0]) :]
    sphere = soma[0] and _is_sphere(np.flatnonzero(soma), parent, position, radius)
    neighbours = np.bincount(np.append(stack, parent[stack]), minlength=len(points))
    if (lone := soma & (neighbours == 0))[1:].any():
        raise ValueError(
            f"line {points[1 + lone[1:].argmax()].line} is a soma of one point that is not the "
            "root. Give it the parent -1, and turn its own parent into its child."
        )
    leaving, has_children = soma[parent] & ~soma, np.isin(np.arange(len(points)), parent[1:])
    inside = leaving & has_children & (sphere | (neighbours[parent] != 1)) | soma & sphere
    radii = np.column_stack([np.where(leaving | inside, radius, radius[parent]), radius])
    region = np.array([REGIONS.get(x, f"type_{x}") for x in type.tolist()])
    return Frusta(parent, position, length * ~inside, radii, region, radius[0] * sphere)


def _is_sphere(soma: np.ndarray, parent: np.ndarray, position: np.ndarray, radius: Any) -> bool:
    """One point; or a centre and two more of its radius, which lie that far to either side."""
    if len(soma) != 3 or parent[soma].any():
        return len(soma) == 1
    offsets = position[soma[1:]] - position[0]
    sizes = [
        *radius[soma],
        *np.linalg.norm(offsets, axis=1),
        np.linalg.norm(np.diff(offsets.T)) / 2,
    ]
    return np.allclose(sizes, radius[0], rtol=0.02, atol=0.02)
