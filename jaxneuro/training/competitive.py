"""Rules for maps and for adaptive resonance, in which the winners of a competition learn."""

import dataclasses
from typing import Any, ClassVar, Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from ..core.checks import (
    is_concrete,
    require,
    require_count,
    require_positive,
    require_positive_fraction,
    unknown,
)
from ..core.mapping import as_labels
from ..models.classics.art import ART1, AbstractART, Categories, FuzzyARTMAP
from ..models.classics.maps import CorticalMap, SelfOrganisingMap
from .lessons import Lesson
from .rules import AbstractSampleRule, Moment


def _require_kind(rule: Any, model: Any, kind: type, name: str) -> None:
    if not isinstance(model, kind):
        raise ValueError(f"{type(rule).__name__} trains {name}, not a {type(model).__name__}.")


class Malsburg(AbstractSampleRule):
    """Von der Malsburg's rule: add rate x y to each weight, and restore each cell's sum."""

    rate: Any = 0.05

    def __check_init__(self) -> None:
        require_positive("rate", self.rate)

    def plastic(self, system: CorticalMap) -> Float[Array, "inputs cells"]:
        _require_kind(self, system, CorticalMap, "a CorticalMap")
        return system.afferent

    def block_size(self) -> int:
        return 8

    def update(self, memory: None, system: CorticalMap, moment: Moment) -> tuple[Array, None]:
        grown = system.afferent + self.rate * jnp.outer(moment.drive, moment.output)
        return grown * (system.afferent.sum(0) / grown.sum(0)), None


class Kohonen(AbstractSampleRule):
    """dw = rate exp(-d^2 / 2 radius^2) (x - w), where d is a unit's distance from the winner.

    Over `steps` samples, by default the whole run, `rate` and `radius` fall to their final values:
    by a constant factor, or with `decay="inverse"` as 1 / (a + b t). The radius is in units of the
    grid, and starts by default at half its longest side.
    """

    rate: Any = 0.5
    radius: Any = None
    final_rate: Any = 0.01
    final_radius: Any = 0.5
    steps: Any = None
    decay: str = eqx.field(static=True, default="exponential")

    def __check_init__(self) -> None:
        require_positive_fraction("rate", self.rate)
        require_positive_fraction("final_rate", self.final_rate)
        for name in ("radius", "final_radius", "steps"):
            if getattr(self, name) is not None:
                require_positive(name, getattr(self, name))
        if self.decay not in (known := ("exponential", "inverse")):
            raise unknown("decay", self.decay, known)

    def plastic(self, system: SelfOrganisingMap) -> Float[Array, "inputs units"]:
        _require_kind(self, system, SelfOrganisingMap, "a SelfOrganisingMap")
        return system.weights

    def prepared(self, model: SelfOrganisingMap, lesson: Lesson) -> tuple[Self, SelfOrganisingMap]:
        rows = lesson.rows if lesson.mask is None else jnp.maximum(jnp.sum(lesson.mask), 1)
        steps = rows * lesson.repeats if self.steps is None else self.steps
        radius = max(model.shape) / 2 if self.radius is None else self.radius
        return dataclasses.replace(self, steps=1.0 * steps, radius=1.0 * radius), model

    def init(self, system: SelfOrganisingMap, moment: Moment) -> Array:
        return jnp.int32(0)

    def _falling(self, first: Any, last: Any, seen: Array) -> Array:
        done = jnp.minimum(seen / self.steps, 1)
        if self.decay == "inverse":
            return first / (1 + done * (first / last - 1))
        return first * (last / first) ** done

    def update(
        self, memory: Array, system: SelfOrganisingMap, moment: Moment
    ) -> tuple[Array, Array]:
        rate = self._falling(self.rate, self.final_rate, memory)
        radius = self._falling(self.radius, self.final_radius, memory)
        pull = rate * system.neighbourhood(moment.output, radius)
        return system.weights + pull * (moment.drive[:, None] - system.weights), memory + 1


class Resonance(AbstractSampleRule):
    """The category that resonates learns w <- w - rate (w - I ^ w). A new one starts at I.

    A `FuzzyARTMAP` takes its classes, numbered from 0, as the target.

    The model grows as it needs: room is made for a category for each sample (two, with repeats),
    and outside `jit` and `vmap` the unused room is dropped again. `capacity` fixes the room
    instead. A run that finds no room raises, or where it is traced has a false `ok`.
    """

    heeds_mask: ClassVar[bool] = True

    rate: Any = 1.0
    capacity: int | None = eqx.field(static=True, default=None)

    def __check_init__(self) -> None:
        require_positive_fraction("rate", self.rate)
        if self.capacity is not None:
            require_count("capacity", self.capacity)

    def plastic(self, system: AbstractART) -> tuple[Array, ...]:
        _require_kind(self, system, AbstractART, "ART1, FuzzyART or FuzzyARTMAP")
        old = system.categories
        return old.templates, old.norms, old.labels, old.count, old.refused

    def prepared(self, model: AbstractART, lesson: Lesson) -> tuple[Self, AbstractART]:
        name, supervised = type(model).__name__, isinstance(model, FuzzyARTMAP)
        if supervised != (lesson.target is not None):
            raise ValueError(f"{name} {'needs a' if supervised else 'takes no'} target of classes.")
        if supervised:
            as_labels("target", lesson.target, lesson.rows)
        if isinstance(model, ART1):
            require("rate", self.rate, lambda rate: rate == 1, "1 for ART1's binary templates")
        room = len(model.categories.norms) + lesson.rows * min(lesson.repeats, 2)
        return self, _with_room(model, self.capacity or room)

    def update(self, memory: None, system: AbstractART, moment: Moment) -> tuple[Any, None]:
        old = system.categories
        coded = system.coded(moment.drive)
        category = moment.output
        label = 0
        if isinstance(system, FuzzyARTMAP) and moment.target is not None:
            label = moment.target[0].astype(jnp.int32)
            category = system.tracked(moment.drive, label)
        taught, room = moment.mask.all(), len(old.norms)
        new, fits, w = category == old.count, category < room, old.templates[category]
        template = jnp.where(new, coded, self.rate * jnp.minimum(coded, w) + (1 - self.rate) * w)
        row = jnp.where(taught, category, room)
        rows = zip(self.plastic(system), (template, template.sum(), label))
        arrays = [array.at[row].set(value, mode="drop") for array, value in rows]
        return (*arrays, old.count + (taught & new & fits), old.refused + (taught & ~fits)), None

    def finished(self, model: AbstractART) -> tuple[AbstractART, Bool[Array, ""]]:
        found: Categories = model.categories
        if not is_concrete(found):
            return model, found.refused == 0
        if found.refused:
            raise ValueError(
                f"{type(model).__name__} ran out of categories: it has room for "
                f"{len(found.norms)}, and needed more {int(found.refused)} times. Raise "
                "Resonance's capacity, or lower the vigilance."
            )
        return _with_room(model, max(int(np.asarray(found.count)), 1)), jnp.array(True)


def _with_room(model: AbstractART, room: int) -> AbstractART:
    return eqx.tree_at(lambda art: art.categories, model, model.categories.resized(room))
