"""Groups of synapses, declared by name, and the constrained edges that they become."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Int, PRNGKeyArray

from ...core.arrays import array_module
from ...core.checks import is_concrete, require, require_finite, require_mask, require_nonnegative
from ...core.connectivity import Edges
from ...core.constraints import Frozen, Joined, Parameter, constrain, positive_constant
from ...core.graphs import components
from ...core.names import Names


@dataclasses.dataclass(frozen=True)
class Chemical:
    """Graded synapses. All arguments but `tau` broadcast together, one element to a synapse.

    Args:
        pre, post: cell names. If either names a population, each cell of `pre` reaches every
            other cell of `post`, and the other arguments broadcast to the shape (pre, post).
        weight: the current at full activation, in nA; or a function of a key and a shape that
            draws it, such as `jax.nn.initializers.normal(0.1)`.
        tau: the time constant in seconds, or `Positive(seconds)` to train it. With a tuple, such
            as (fast, slow), each synapse has one component for each, and `weight` is a tuple of
            the same length, or a function.
        sign: 1 for excitatory only, -1 for inhibitory only, 0 for either.
        fixed: true where training may not change the weight.
        tie: labels. Synapses with one label share their weights, component by component.
        lower, upper: bounds on the weight.
        mask: false where there is no synapse.
        reversal: makes the synapse a conductance with this reversal potential, in mV from rest.
            Its weight is then in uS, and never below zero. NaN leaves a synapse a current.
    """

    pre: Any
    post: Any
    weight: Any
    tau: Any = 0.01
    sign: Any = 0
    fixed: Any = False
    tie: Any = None
    lower: Any = -np.inf
    upper: Any = np.inf
    mask: Any = True
    reversal: Any = np.nan

    def components(self) -> list[tuple[Any, Any]]:
        """Each component's time constant and weight."""
        if not isinstance(self.tau, tuple | list):
            return [(self.tau, self.weight)]
        if callable(self.weight):
            return [(tau, self.weight) for tau in self.tau]
        if not isinstance(self.weight, tuple) or len(self.weight) != len(self.tau):
            raise ValueError(
                f"Chemical.weight must be a tuple of {len(self.tau)}, one for each tau."
            )
        return list(zip(self.tau, self.weight))


@dataclasses.dataclass(frozen=True)
class Electrical:
    """Gap junctions between cells `a` and `b`, each listed once, with conductances in uS.

    A conductance never goes below zero. The other arguments are as for `Chemical`.
    """

    a: Any
    b: Any
    conductance: Any
    fixed: Any = False
    tie: Any = None
    lower: Any = 0.0
    upper: Any = np.inf
    mask: Any = True


class Rows(NamedTuple):
    """Synapses, one to a row. All columns but `weight` are concrete."""

    source: Any
    """The presynaptic cell, plus the count of cells times the number of the time constant."""
    target: Any
    """The postsynaptic cell, plus the count of cells times the number of the receptor."""
    weight: Any
    sign: Any
    fixed: Any
    tie: Any
    lower: Any
    upper: Any
    mask: Any

    def take(self, rows: np.ndarray) -> "Rows":
        return Rows(*(column[rows] for column in self))


class Declaration:
    """Turns groups of synapses into edges, for some cells and their mirror images."""

    def __init__(self, names: Names, image: np.ndarray | None, key: PRNGKeyArray | None) -> None:
        self.names, self.image, self.key, self.draws = names, image, key, 0
        self.count = len(names.cells)

    def chemical(self, groups: Sequence[Chemical]) -> tuple[Parameter, Parameter | None, Rows]:
        """The distinct time constants, the distinct reversal potentials, and the synapses."""
        given = [tau for group in groups for tau, _ in group.components()]
        checked = {_identity(x): positive_constant("Chemical.tau", x) for x in given}
        # Numbers in rising order, and then what is trained, in the order given.
        taus = sorted(checked, key=lambda x: x if isinstance(x, float) else np.inf)
        for group in groups:
            require("Chemical.reversal", group.reversal, lambda x: ~np.isinf(x), "finite")
        reversals = np.unique(np.hstack([np.nan, *(np.ravel(g.reversal) for g in groups)]))[:-1]
        parts = [part for group in groups for part in self._components(group, taus, reversals)]
        return (
            Joined(tuple(checked[tau] for tau in taus)),
            Frozen(jnp.asarray(reversals, float)) if len(reversals) else None,
            self._finished(parts, junctions=False),
        )

    def electrical(self, groups: Sequence[Electrical]) -> Rows:
        parts = []
        for g in groups:
            if not callable(g.conductance):
                require_nonnegative("Electrical.conductance", g.conductance)
            a, b, mask = self._ends(g.a, g.b, g.mask, junctions=True)
            given = Rows(a, b, g.conductance, 1, g.fixed, _labels(g.tie), g.lower, g.upper, mask)
            parts.append(self._flat("Electrical", given))
        return self._finished(parts, junctions=True)

    def _components(self, g: Chemical, taus: list[Any], reversals: np.ndarray) -> Iterator[Rows]:
        pre, post, mask = self._ends(g.pre, g.post, g.mask, junctions=False)
        current = np.isnan(g.reversal)
        if np.any(~current & (np.multiply(g.sign, g.reversal) < 0)):
            raise ValueError("Chemical.sign contradicts reversal, which is measured from rest.")
        receptor = np.where(current, 0, 1 + np.searchsorted(reversals, g.reversal))
        for component, (tau, weight) in enumerate(g.components()):
            source = taus.index(_identity(tau)) * self.count + pre
            sign, tie = np.where(current, g.sign, 1), _labels(g.tie, component)
            given = Rows(source, post, weight, sign, g.fixed, tie, g.lower, g.upper, mask)
            yield self._flat("Chemical", given, receptor)

    def _ends(self, pre: Any, post: Any, mask: Any, junctions: bool) -> tuple[Any, Any, Any]:
        a, b = self.names.index(pre), self.names.index(post)
        require_mask(mask)
        if not self.names.names_a_population(pre) and not self.names.names_a_population(post):
            return a, b, mask
        a, b = a.reshape(-1, 1), b.ravel()
        twice = (a > b) & np.isin(a, b) & np.isin(b, a) & junctions
        _broadcast("The populations and the mask", twice, mask)
        return a, b, np.logical_and(mask, (a != b) & ~twice)

    def _flat(self, kind: str, given: Rows, receptor: Any = 0) -> Rows:
        drawn = callable(given.weight)
        columns = given._replace(weight=0.0 if drawn else given.weight)
        shape = _broadcast(f"{kind}'s cells, weights and constraints", *columns, receptor)
        weight = self._draw(kind, given, shape) if drawn else given.weight
        require_finite(f"{kind}'s weight", weight)
        columns = given._replace(weight=weight, target=given.target + self.count * receptor)
        return Rows(*(array_module(c).broadcast_to(c, shape).ravel() for c in columns))

    def _draw(self, kind: str, given: Rows, shape: tuple[int, ...]) -> Any:
        if self.key is None:
            raise ValueError(f"{kind}'s weights are drawn, so give key=jax.random.key(seed).")
        self.draws += 1
        weight = given.weight(jax.random.fold_in(self.key, self.draws), shape)
        signed = jnp.where(np.equal(given.sign, 0), weight, np.asarray(given.sign) * abs(weight))
        return jnp.clip(signed, np.asarray(given.lower), np.asarray(given.upper))

    def _finished(self, parts: list[Rows], junctions: bool) -> Rows:
        rows = _stacked(parts)
        if self.image is not None and len(rows.source):
            rows = self._symmetric(rows, self.image, junctions)
        return rows if rows.mask.all() else rows.take(np.flatnonzero(rows.mask))

    def _symmetric(self, rows: Rows, image: np.ndarray, junctions: bool) -> Rows:
        """Add the mirror images that are missing, and tie each synapse to its own."""

        def reflected(rows: Rows) -> Rows:
            source, target = (x - x % self.count + image[x % self.count] for x in rows[:2])
            return rows._replace(source=source, target=target)

        def codes(rows: Rows) -> Int[np.ndarray, " rows"]:
            high, low = np.sort(rows[:2], 0) if junctions else rows[:2]
            return high.astype(np.int64) * 2**32 + low

        def refuse(bad: np.ndarray, problem: str) -> None:
            if bad.any():
                raise ValueError(f"The connection {self._label(rows, bad.argmax())} {problem}.")

        masked = codes(rows)[rows.mask == 0]
        rows = rows.take(np.flatnonzero(rows.mask))
        lacking = ~np.isin(codes(reflected(rows)), codes(rows))
        refuse(lacking & np.isin(codes(reflected(rows)), masked), "has a masked mirror image")
        rows = _stacked([rows, reflected(rows.take(np.flatnonzero(lacking)))])
        distinct, first, place = np.unique(codes(rows), return_index=True, return_inverse=True)
        own = np.arange(len(place))
        refuse(first[place] != own, "is declared twice, so its mirror image is ambiguous")
        partner = first[np.searchsorted(distinct, codes(reflected(rows)))]
        leaders: dict[Any, int] = {}
        leader = [i if x is None else leaders.setdefault(x, i) for i, x in enumerate(rows.tie)]
        group = components(np.append(own, own), np.append(partner, leader), len(own), strong=False)
        labels = [f"{self._label(rows, i)} ({i})" for i in np.unique(group, return_index=True)[1]]
        return rows._replace(tie=np.array(labels, object)[group])

    def _label(self, rows: Rows, row: Any) -> str:
        return " to ".join(self.names.cells[end[row] % self.count] for end in rows[:2])


def edges(rows: Rows, shape: tuple[int, int], diffusive: bool = False) -> Edges:
    weight = constrain(
        rows.weight,
        sign=rows.sign,
        fixed=rows.fixed,
        lower=rows.lower,
        upper=rows.upper,
        tie=None if all(label is None for label in rows.tie) else rows.tie,
    )
    return Edges(rows.source, rows.target, weight, shape, diffusive)


def _identity(tau: Any) -> float | int:
    """Synapses share a time constant if it is the same number, or one and the same wrapper."""
    plain = is_concrete(tau) and eqx.is_array_like(tau) and not np.ndim(tau)
    return float(tau) if plain else id(tau)


def _labels(tie: Any, component: int = 0) -> np.ndarray:
    """Tie labels that differ between a synapse's components, and are `None` if blank."""

    def label(x: Any) -> Any:
        return None if x in (None, "") else f"{x} ({component})" if component else x

    return np.asarray(np.frompyfunc(label, 1, 1)(np.asarray(tie, object)), object)


def _broadcast(subject: str, *columns: Any) -> tuple[int, ...]:
    shapes = list(dict.fromkeys(np.shape(column) for column in columns))
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        raise ValueError(f"{subject} have shapes {shapes}, which do not broadcast.") from None


def _stacked(parts: list[Rows]) -> Rows:
    columns = [array_module(column).concatenate(column) for column in zip(*parts)]
    return Rows(*columns or np.zeros((len(Rows._fields), 0), int))
