"""The cerebellar cortex of Marr (1969) and Albus (1971)."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.scipy.special import ndtri
from jaxtyping import Array, Float, Int, PRNGKeyArray

from ...core.checks import require, require_count
from ...core.constraints import Frozen, Parameter, constant, unwrap
from ...core.mapping import AbstractMapping, Sample


class MarrAlbus(AbstractMapping):
    """Mossy fibres, a fixed sparse expansion into granule cells, and linear Purkinje cells.

    Each granule cell sums `fan_in` random mossy fibres, with excitatory weights and a bias of its
    own. Golgi inhibition sets one threshold from the mean and SD of these sums, so that about the
    share `coding` of the cells is active, and scales their activity to length one. The climbing
    fibre is the error in `Delta`: at a rate of 1, one update fits that sample exactly.

    Give each input a mean near 0 and an SD near 1: a common offset makes the same cells answer
    every sample. The weights, the biases and the form of the inhibition are our own choices.
    """

    mossy: Int[Array, "fan granules"]
    synapses: Parameter
    biases: Parameter
    threshold: Parameter
    """In SDs above the mean."""
    readout: Float[Array, "granules outputs"]
    fibres: int = eqx.field(static=True)

    def __init__(
        self,
        inputs: int,
        granules: int = 2000,
        outputs: int = 1,
        *,
        fan_in: int = 4,
        coding: Any = 0.1,
        key: PRNGKeyArray,
    ) -> None:
        for name, count in {"inputs": inputs, "outputs": outputs, "fan_in": fan_in}.items():
            require_count(name, count)
        require_count("granules", granules, least=2)
        require("coding", coding, lambda share: (share > 0) & (share < 1), "between 0 and 1")
        keys, shape = jax.random.split(key, 3), (fan_in, granules)
        self.fibres, self.mossy = int(inputs), jax.random.randint(keys[0], shape, 0, inputs)
        self.synapses = Frozen(jax.random.uniform(keys[1], shape) * 2 / fan_in**0.5)
        self.biases = Frozen(0.3 * jax.random.normal(keys[2], (granules,)))
        self.threshold = constant("coding", -ndtri(jnp.asarray(coding, float)))
        self.readout = jnp.zeros((granules, outputs))

    @property
    def inputs(self) -> int:
        return self.fibres

    def features(self, sample: Sample) -> Float[Array, " granules"]:
        """The granule cells' activity."""
        sums = jnp.sum(sample[self.mossy] * unwrap(self.synapses), 0) + unwrap(self.biases)
        active = jnp.maximum(sums - sums.mean() - unwrap(self.threshold) * sums.std(), 0)
        return active * jax.lax.rsqrt(jnp.sum(active**2) + 1e-12)

    def __call__(self, sample: Sample) -> Float[Array, " outputs"]:
        return self.features(sample) @ self.readout
