"""Adaptive resonance: ART-1, Fuzzy ART and Fuzzy ARTMAP. `Resonance` trains all three.

|.| is the sum and ^ the elementwise minimum. A category with template w may take the coded input I
if its match, |I ^ w| / |I|, reaches the vigilance. Of those that may, the one with the largest
choice, |I ^ w| / (alpha + |w|), resonates; the oldest wins a tie. A new category is made only when
none may, so an uncommitted one does not compete.
"""

import abc
from typing import Any, ClassVar, Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from ...core.checks import require_count, require_fraction, require_positive
from ...core.mapping import AbstractMapping, Sample
from ...core.memory import require_memory

Coded = Float[Array, " coded"]
Category = Int[Array, ""]

BLOCK = 128
"""Categories are searched this many at a time, so that unused room costs nothing."""


class Categories(eqx.Module):
    """What has been learned. Only the first `count` rows are in use."""

    templates: Float[Array, "room coded"]
    norms: Float[Array, " room"]
    labels: Int[Array, " room"]
    """Each category's class, in an ARTMAP."""
    count: Int[Array, ""]
    refused: Int[Array, ""]
    """How many samples found no room for their category."""

    @classmethod
    def none(cls, width: int) -> Self:
        zero = jnp.int32(0)
        return cls(jnp.zeros((1, width)), jnp.zeros(1), jnp.zeros(1, jnp.int32), zero, zero)

    def resized(self, room: int) -> "Categories":
        size = 3 * room * self.templates[0].nbytes
        require_memory(f"Room for {room:,} categories", size, "Give Resonance a capacity.")
        return _resized(self, room)


@eqx.filter_jit
def _resized(old: Categories, room: int) -> Categories:
    def fitted(x: Array) -> Array:
        return jnp.zeros((room, *x.shape[1:]), x.dtype).at[: len(x)].set(x[:room])

    lost = jnp.maximum(old.count - room, 0)
    arrays = fitted(old.templates), fitted(old.norms), fitted(old.labels)
    return Categories(*arrays, old.count - lost, old.refused + lost)


class AbstractART(AbstractMapping):
    """Its answer is the category that resonates, or `count` if it would make a new one."""

    domain: ClassVar[str] = "from 0 to 1"

    categories: eqx.AbstractVar[Categories]
    vigilance: eqx.AbstractVar[Array]
    alpha: eqx.AbstractVar[Array]

    def __check_init__(self) -> None:
        require_fraction("vigilance", self.vigilance)
        require_positive("alpha", self.alpha)

    @abc.abstractmethod
    def coded(self, sample: Sample) -> Coded:
        """The input as the categories see it."""

    def accepts(self, values: Any) -> Any:
        return (values >= 0) & (values <= 1)

    @property
    def count(self) -> Int[Array, ""]:
        """How many categories there are."""
        return self.categories.count

    def search(self, coded: Coded, vigilance: Any) -> tuple[Category, Float[Array, ""]]:
        """The category that resonates at this vigilance, or else `count`; and its match."""
        templates, norms = self.categories.templates, self.categories.norms
        size, total = min(BLOCK, len(norms)), coded.sum()

        def block(number: Array, best: tuple[Array, ...]) -> tuple[Array, ...]:
            first = jnp.minimum(number * size, len(norms) - size)
            w, norm = (jax.lax.dynamic_slice_in_dim(x, first, size) for x in (templates, norms))
            # |w| - |I ^ w| and 1 - choice are small, so float32 keeps digits that decide the order.
            lost = jnp.maximum(w - coded, 0).sum(1)
            # A template that is the input matches fully, however the two sums were rounded.
            same = (lost == 0) & (norm >= total * (1 - 1e-6))
            match = jnp.where(same, 1, (norm - lost) / jnp.maximum(total, 1))
            allowed = (match >= vigilance) & (first + jnp.arange(size) < self.count)
            cost = jnp.where(allowed, (self.alpha + lost) / (self.alpha + norm), jnp.inf)
            i = cost.argmin()
            found = cost[i], (first + i).astype(jnp.int32), match[i]
            return tuple(jnp.where(cost[i] < best[0], *pair) for pair in zip(found, best))

        nothing = jnp.full((), jnp.inf, coded.dtype), self.count, jnp.ones((), coded.dtype)
        return jax.lax.fori_loop(0, -(-self.count // size), block, nothing)[1:]

    def __call__(self, sample: Sample) -> Category:
        return self.search(self.coded(sample), self.vigilance)[0]

    def nearest(self, sample: Sample) -> Category:
        """The category of the largest choice, whatever its match."""
        return self.search(self.coded(sample), -1.0)[0]


class ART1(AbstractART):
    """Clusters binary patterns (Carpenter & Grossberg 1987). Templates are ANDs of their members.

    `alpha` is L - 1, where the bottom-up weights are L w / (L - 1 + |w|). Patterns that are all
    zero get a category of their own.
    """

    domain: ClassVar[str] = "0 or 1"

    categories: Categories
    vigilance: Array
    alpha: Array

    def __init__(self, inputs: int, vigilance: Any, alpha: Any = 1.0) -> None:
        self.categories, self.vigilance, self.alpha = _fresh(inputs, 1, vigilance, alpha)

    @property
    def inputs(self) -> int:
        return self.categories.templates.shape[-1]

    def accepts(self, values: Any) -> Any:
        return (values == 0) | (values == 1)

    def coded(self, sample: Sample) -> Coded:
        return sample


class AbstractFuzzy(AbstractART):
    """With complement coding, I = (x, 1 - x), so that each category is a box."""

    @property
    def inputs(self) -> int:
        return self.categories.templates.shape[-1] // 2

    def coded(self, sample: Sample) -> Coded:
        return jnp.concatenate([sample, 1 - sample])

    def boxes(self) -> tuple[Float[Array, "room inputs"], Float[Array, "room inputs"]]:
        """Each category's lowest and highest corner."""
        lower, complement = jnp.split(self.categories.templates, 2, axis=1)
        return lower, 1 - complement


class FuzzyART(AbstractFuzzy):
    """Clusters points of the unit cube into boxes (Carpenter, Grossberg & Rosen 1991).

    A box's sides add up to at most inputs * (1 - vigilance).

    Example:
        >>> import jaxneuro as jn
        >>> jn.learn(jn.FuzzyART(1, 0.8), jn.Resonance(), drive=[0.1, 0.9, 0.2]).ys.tolist()
        [0, 1, 0]
    """

    categories: Categories
    vigilance: Array
    alpha: Array

    def __init__(self, inputs: int, vigilance: Any, alpha: Any = 1e-3) -> None:
        self.categories, self.vigilance, self.alpha = _fresh(inputs, 2, vigilance, alpha)


class FuzzyARTMAP(AbstractFuzzy):
    """A classifier whose boxes each carry a class (Carpenter et al. 1992, in the simplified form).

    Its answer is the class of the nearest box, or -1 before any learning. While it learns, a box of
    the wrong class raises the vigilance just above its own match, and the search goes on.
    """

    categories: Categories
    vigilance: Array
    alpha: Array

    def __init__(self, inputs: int, vigilance: Any = 0.0, alpha: Any = 1e-3) -> None:
        self.categories, self.vigilance, self.alpha = _fresh(inputs, 2, vigilance, alpha)

    def __call__(self, sample: Sample) -> Int[Array, ""]:
        return jnp.where(self.count > 0, self.categories.labels[self.nearest(sample)], -1)

    def tracked(self, sample: Sample, label: Int[Array, ""]) -> Category:
        """The category that resonates and has this label, or else `count`."""
        coded, labels = self.coded(sample), self.categories.labels
        return jax.lax.while_loop(
            lambda found: (found[0] < self.count) & (labels[found[0]] != label),
            lambda found: self.search(coded, found[1] + 1e-6),
            self.search(coded, self.vigilance),
        )[0]


def _fresh(inputs: int, copies: int, vigilance: Any, alpha: Any) -> tuple[Categories, Array, Array]:
    require_count("inputs", inputs)
    return (
        Categories.none(copies * inputs),
        jnp.asarray(vigilance, float),
        jnp.asarray(alpha, float),
    )
