"""The nonlinear chemotaxis network of Ferrée, Marcotte & Lockery (NIPS 9)."""

from typing import Any, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from ...core.checks import require_count, require_finite, require_shape
from ...core.constraints import Parameter, Positive, positive_constant, unwrap
from ...core.system import AbstractSystem, Time


class TanhNetwork(AbstractSystem):
    """Saturating cells. The first senses, and the last two are a motor pair that a rhythm sweeps.

        tau dV/dt = -V + tanh(slope * weights @ V) + [gain * drive, 0, ..., wave, -wave]
        wave = sweep * sin(2 pi t / period),   output = 0.4 (V_dorsal - V_ventral) / sweep

    The paper leaves the size of the voltages free, and here they saturate at 1 mV. The drive is a
    concentration in mM, and the output a turning rate in rad/s. With `sweep=None` there is no
    rhythm, and the output is V_dorsal - V_ventral.
    """

    weights: Parameter
    slope: Parameter
    gain: Parameter
    sweep: Parameter | None
    tau: Parameter
    period: Parameter

    def __init__(
        self, weights: Any, slope: Any, gain: Any, sweep: Any, tau: Any = 0.5, period: Any = 4.2
    ) -> None:
        cells = len(unwrap(weights))
        require_count("The number of cells", cells, least=3)
        require_shape("weights", unwrap(weights), (cells, cells))
        require_finite("weights", unwrap(weights))
        self.weights, self.slope = weights, positive_constant("slope", slope)
        self.gain = positive_constant("gain", gain)
        self.tau = positive_constant("tau", tau, (cells,))
        self.sweep = None if sweep is None else positive_constant("sweep", sweep)
        self.period = positive_constant("period", period)

    @classmethod
    def random(
        cls, cells: int = 12, *, rhythm: bool = True, tau: Any = 0.5, key: PRNGKeyArray
    ) -> Self:
        """With the weights, the slope, the gain and the sweep open to training."""
        weights = 0.7 / cells**0.5 * jax.random.normal(key, (cells, cells))
        return cls(weights, Positive(1.0), Positive(1.0), Positive(0.2) if rhythm else None, tau)

    def initial_state(self) -> Float[Array, " cells"]:
        return jnp.zeros(len(unwrap(self.weights)))

    def vector_field(
        self, t: Time, state: Float[Array, " cells"], drive: Any
    ) -> Float[Array, " cells"]:
        require_shape("The drive", drive, ())
        inputs = jnp.zeros_like(state).at[0].set(unwrap(self.gain) * drive)
        if self.sweep is not None:
            wave = unwrap(self.sweep) * jnp.sin(2 * jnp.pi / unwrap(self.period) * t)
            inputs += wave * jnp.zeros_like(state).at[-2:].set(jnp.array([1.0, -1.0]))
        synaptic = jnp.tanh(unwrap(self.slope) * (unwrap(self.weights) @ state))
        return (synaptic + inputs - state) / unwrap(self.tau)

    def observe(self, t: Time, state: Float[Array, " cells"], drive: Any) -> Float[Array, ""]:
        return (state[-2] - state[-1]) * (1 if self.sweep is None else 0.4 / unwrap(self.sweep))
