"""The shape of a cell: a tree of tapering cables, cut into compartments."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int

from ...core.checks import (
    require,
    require_count,
    require_fraction,
    require_positive,
    require_shape,
    unknown,
)
from ...core.printing import readable
from ...core.trees import Parents

MAX_COMPARTMENTS = 200_000
OTHER = "other"


class Frusta(NamedTuple):
    """Points in µm, each joined to its parent by a truncated cone. Parents come first."""

    parent: Int[np.ndarray, " points"]
    position: Float[np.ndarray, "points 3"]
    length: Float[np.ndarray, " points"]
    """Zero for a point that is joined to its parent by neither membrane nor resistance."""
    radii: Float[np.ndarray, "points 2"]
    """At the parent's end, and at the point's own."""
    region: np.ndarray
    sphere: float = 0.0
    """The radius of a sphere at the root."""


class Morphology(eqx.Module):
    """A tree of compartments, of which number 0 is the root: the soma, if there is one.

    A compartment is centred on a node, and there is a node at every fork, tip and border between
    regions. It owns the membrane up to half way to each neighbour, so it may lie in two regions.
    Make one with `cable`, `tree` or `jaxneuro.io.read_swc`. Lengths are in µm.
    """

    parents: Parents = eqx.field(static=True)
    regions: tuple[str, ...] = eqx.field(static=True)
    spans: tuple[tuple[int, int], ...] = eqx.field(static=True)
    """For each region, a range of compartments that holds all of it."""
    area: Float[np.ndarray, " compartments"]
    shares: Float[np.ndarray, "regions compartments"]
    bore: Float[np.ndarray, " compartments"]
    """Cross-section over length, on the way to the parent: the conductance times resistivity."""
    position: Float[np.ndarray, "compartments 3"]
    radius: Float[np.ndarray, " compartments"]
    distance: Float[np.ndarray, " compartments"]
    """From the root, along the tree."""

    @classmethod
    def cable(cls, length: float, diameter: float, compartments: int = 100) -> Self:
        """A uniform cylinder with sealed ends, which has a compartment at each end."""
        require_count("compartments", compartments, least=2)
        require_positive("length", length)
        return cls.tree([-1], length, diameter, spacing=length / (compartments - 1))

    @classmethod
    def tree(
        cls,
        parents: Sequence[int],
        lengths: Any,
        diameters: Any,
        regions: Any = "dendrite",
        *,
        soma: float | None = None,
        spacing: float = 20.0,
    ) -> Self:
        """Cylinders, each of which starts at the end of an earlier one, or at the root for -1.

        `soma` is the diameter of a sphere at the root. Nodes are at most `spacing` apart.
        """
        count, above = len(parents), np.asarray(parents)
        earlier = "-1 or the number of an earlier branch"
        require("parents", above, lambda p: (p % 1 == 0) & (p >= -1) & (p < range(count)), earlier)
        for name, value in {"lengths": lengths, "diameters": diameters, "regions": regions}.items():
            require_shape(name, value, (count,))
        sizes = {"lengths": lengths, "diameters": diameters, "soma": 1 if soma is None else soma}
        for name, value in sizes.items():
            require_positive(name, value)
        above, length = np.append(0, above + 1).astype(int), np.append(0, np.ones(count) * lengths)
        radius = np.append(1, np.ones(count) * diameters) / 2
        region = np.append("soma", np.broadcast_to(regions, count))
        radii = np.stack([radius, radius], 1)
        frusta = Frusta(above, _fanned(above, length), length, radii, region, (soma or 0) / 2)
        return cls.of(frusta, spacing)

    @classmethod
    def of(cls, frusta: Frusta, spacing: float) -> Self:
        """Cut each unbranched stretch into equal parts, no longer than `spacing`."""
        require_positive("spacing", spacing)
        stretches = _stretches(frusta)
        parts = [math.ceil(frusta.length[x].sum() / spacing * (1 - 1e-9)) for x in stretches]
        if (count := 1 + sum(parts)) > MAX_COMPARTMENTS:
            raise ValueError(
                f"The morphology would have {count:,} compartments, and the most is "
                f"{MAX_COMPARTMENTS:,}. Lengths are in µm; check them, or raise spacing."
            )
        names: list[str] = sorted(
            {*map(str, frusta.region[1:]), *(["soma"] if frusta.sphere else [])}
        )
        areas, parents, nodes = np.zeros((len(names), count)), [0], np.zeros((count, 6))
        nodes[0] = *frusta.position[0], frusta.sphere or frusta.radii[:2, 0][-1], 0, 0
        if frusta.sphere:
            areas[names.index("soma"), 0] = 4 * np.pi * frusta.sphere**2
        node_at = {0: 0}
        for points, n in zip(stretches, parts):
            own = [node_at[frusta.parent[points[0]]], *range(len(parents), len(parents) + n)]
            area, nodes[own[1:]] = _cut(frusta, points, n)
            areas[names.index(frusta.region[points[0]]), own] += area
            nodes[own[1:], 4] += nodes[own[0], 4]
            parents += own[:-1]
            node_at[points[-1]] = own[-1]
        if not areas.any():
            raise ValueError("The morphology has no membrane: it needs a soma or some length.")
        names, areas = [x for x, a in zip(names, areas) if a.any()], areas[areas.any(1)]
        spans = tuple((int(x[0]), int(x[-1]) + 1) for x in map(np.flatnonzero, areas))
        area, (radius, distance, bore) = areas.sum(0), nodes[:, 3:].T.copy()
        shape = area, areas / area, bore, nodes[:, :3].copy(), radius, distance
        return cls(tuple(parents), tuple(names), spans, *shape)

    def __len__(self) -> int:
        return len(self.parents)

    def nearest(self, position: Any) -> int:
        """The compartment nearest to a point (x, y, z)."""
        require_shape("position", position, (3,))
        return int(np.linalg.norm(np.subtract(self.position, position), axis=1).argmin())

    def site(self, region: str, fraction: float = 1.0) -> int:
        """The compartment at a fraction of the way from the root to a region's farthest point."""
        require_fraction("fraction", fraction)
        distance, inside = np.asarray(self.distance), self.shares[self._number(region)] > 0
        path = [int(np.where(inside, distance, -1).argmax())]
        while path[-1]:
            path.append(self.parents[path[-1]])
        return path[np.abs(distance[path] - fraction * distance[path[0]]).argmin()]

    def span(self, value: Any) -> slice:
        """A range of compartments outside which a value by region is absent."""
        if not isinstance(value, Mapping) or OTHER in value:
            return slice(0, len(self))
        begins, ends = zip(*(self.spans[self._number(region)] for region in value))
        return slice(min(begins), max(ends))

    def spread(self, value: Any) -> Any:
        """A value by region, as its mean over each compartment. Regions left out count as zero."""
        if not isinstance(value, Mapping):
            return value
        rows = {x: self._number(x) for x in value if x != OTHER}
        rows |= {OTHER: [i for i, x in enumerate(self.regions) if x not in rows]}
        shares = jnp.asarray(self.shares)
        return sum(x * shares[np.array(rows[k], int, ndmin=1)].sum(0) for k, x in value.items())

    def _number(self, region: str) -> int:
        if region not in self.regions:
            raise unknown("region", region, self.regions)
        return self.regions.index(region)

    __repr__ = readable

    def _shown(self) -> dict[str, Any]:
        return {"compartments": len(self), "regions": self.regions, "distance": self.distance}


def _stretches(frusta: Frusta) -> list[list[int]]:
    """The points of each unbranched stretch within one region, depth first."""
    children: list[list[int]] = [[] for _ in frusta.parent]
    for point, parent in enumerate(frusta.parent[1:].tolist(), 1):
        children[parent].append(point)
    stretches, waiting = [], children[0][::-1]
    while waiting:
        points = [waiting.pop()]
        region = frusta.region[points[0]]
        while len(onward := children[points[-1]]) == 1 and frusta.region[onward[0]] == region:
            points.append(onward[0])
        stretches.append(points)
        waiting += onward[::-1]
    return stretches


def _cut(frusta: Frusta, points: list[int], parts: int) -> tuple[np.ndarray, np.ndarray]:
    """A stretch's area at each node; and its new nodes' (x, y, z, radius, distance, bore)."""
    length, (near, far) = frusta.length[points], frusta.radii[points].T
    side = np.pi * (near + far) * np.hypot(length, far - near)
    if not parts:
        return side.sum(keepdims=True), np.zeros((0, 6))
    ends = np.cumsum(length)
    # The nodes, and the borders half way between them.
    at = np.linspace(0, ends[-1], 2 * parts + 1)[1:]
    cone = np.searchsorted(ends, at)
    part = 1 - (ends[cone] - at) / length[cone]
    radius = near[cone] + part * (far - near)[cone]

    def up_to(whole: np.ndarray, fraction: np.ndarray) -> np.ndarray:
        return np.cumsum(whole)[cone] - whole[cone] * (1 - fraction)

    area = up_to(side, part * (near[cone] + radius) / (near + far)[cone])
    resistance = up_to(length / (np.pi * near * far), part * far[cone] / radius)
    begin, end = (frusta.position[x][cone] for x in (frusta.parent[points], points))
    along = np.column_stack([begin + part[:, None] * (end - begin), radius, at])[1::2]
    bore = 1 / np.diff(resistance[1::2], prepend=0)
    return np.diff(area[::2], prepend=0, append=side.sum()), np.column_stack([along, bore])


def _fanned(parent: np.ndarray, length: np.ndarray) -> np.ndarray:
    """Positions to draw by: children share out the wedge of directions that their parent has."""
    position, siblings = np.zeros((len(parent), 3)), np.bincount(parent[1:])
    edge, wedge = np.full(len(parent), -np.pi / 2), np.full(len(parent), np.pi)
    for point, above in enumerate(parent[1:].tolist(), 1):
        edge[point], wedge[point] = edge[above], wedge[above] / siblings[above]
        edge[above] += wedge[point]
        angle = edge[point] + wedge[point] / 2
        position[point, :2] = length[point] * np.array([np.cos(angle), np.sin(angle)])
        position[point] += position[above]
    return position
