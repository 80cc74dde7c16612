"""Rules that train a rate network's recurrent weights, by any regression."""

from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PyTree

from ..core.fans import FanIn
from ..models.networks.feedback import Apprentice
from ..models.networks.rate import RateNetwork
from .regression import AbstractRegression, Errors, Weights
from .rules import AbstractRule, Moment


class AbstractRecurrentRule(AbstractRule):
    regression: eqx.AbstractVar[AbstractRegression]
    supervised: ClassVar[bool] = True
    heeds_mask: ClassVar[bool] = True

    def block_size(self) -> int:
        return self.regression.block_size()

    def settle(self, memory: PyTree) -> PyTree:
        return self.regression.settle(memory)


class PerNeuron(AbstractRecurrentRule):
    """Trains the readout, and with its error each plastic unit's inputs, by a regression of the
    unit's own (Sussillo & Abbott's Figs 1B and 1C). The units take the outputs in turn."""

    regression: AbstractRegression

    def plastic(self, system: RateNetwork) -> tuple[Weights, Any]:
        return self.regression.plastic(system), _synapses(system).weight

    def init(self, system: RateNetwork, moment: Moment) -> tuple[PyTree, PyTree]:
        return self.regression.init(system, moment), _begin_each(self.regression, system)

    def update(self, memory: PyTree, system: RateNetwork, moment: Moment) -> tuple[PyTree, PyTree]:
        readout, shared = self.regression.update(memory[0], system, moment)
        units = _synapses(system).source.shape[1:]
        error, mask = (jnp.resize(x, units) for x in (moment.output - moment.target, moment.mask))
        weight, own = _update_each(self.regression, memory[1], system, error, mask, moment)
        return (readout, weight), (shared, own)

    def settle(self, memory: PyTree) -> PyTree:
        return tuple(map(self.regression.settle, memory))


class OwnRates(AbstractRecurrentRule):
    """Trains each plastic unit's inputs on the error of its own rate, as in innate training.

    The target has a column for each plastic unit.
    """

    regression: AbstractRegression

    def plastic(self, system: RateNetwork) -> Any:
        return _synapses(system).weight

    def init(self, system: RateNetwork, moment: Moment) -> PyTree:
        return _begin_each(self.regression, system)

    def prediction(self, system: RateNetwork, moment: Moment) -> Float[Array, " plastic"]:
        return system.rates(moment.state)[_synapses(system).targets]

    def update(self, memory: PyTree, system: RateNetwork, moment: Moment) -> tuple[PyTree, PyTree]:
        error = self.prediction(system, moment) - moment.target
        return _update_each(self.regression, memory, system, error, moment.mask, moment)


class TeacherCurrents(AbstractRecurrentRule):
    """Trains a student's readout, and all its weights to give the teacher's currents, as in
    full-FORCE. They have the same features, so one memory serves them all."""

    regression: AbstractRegression

    def plastic(self, system: Apprentice) -> tuple[Any, Any]:
        return system.inner.recurrent, system.inner.readout

    def init(self, system: Apprentice, moment: Moment) -> PyTree:
        return self.regression.begin(jnp.hstack(self.plastic(system)))

    def update(self, memory: PyTree, system: Apprentice, moment: Moment) -> tuple[PyTree, PyTree]:
        recurrent, readout = self.plastic(system)
        x, taught = moment.state
        target = moment.target
        missing = system.inner.currents(x, target) - system.teacher.currents(taught, target)
        error, rates = jnp.append(missing, moment.output - target), system.inner.rates(x)
        change, memory = self.regression.regress(memory, rates * moment.mask, error, moment)
        return (recurrent + change[:, : len(x)], readout + change[:, len(x) :]), memory


def _synapses(system: Any) -> FanIn:
    if not isinstance(system, RateNetwork) or system.plastic is None:
        raise ValueError(
            "This rule needs a RateNetwork with plastic weights, such as "
            "RateNetwork.random(..., plastic=units) makes."
        )
    return system.plastic


def _begin_each(regression: AbstractRegression, system: RateNetwork) -> PyTree:
    return jax.vmap(regression.begin)(jnp.asarray(_synapses(system).weight).T[..., None])


def _update_each(
    regression: AbstractRegression,
    memory: PyTree,
    system: RateNetwork,
    error: Errors,
    mask: Array,
    moment: Moment,
) -> tuple[Weights, PyTree]:
    synapses = _synapses(system)
    features = synapses.presynaptic(system.rates(moment.state)) * mask
    change, memory = regression.each(memory, features, error, moment)
    return jnp.asarray(synapses.weight) + change, memory
