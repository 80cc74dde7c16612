"""The connectome-based klinotaxis circuit of Izquierdo & Beer (2013)."""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import paramax
from jaxtyping import Array, Float, PRNGKeyArray

from ...core.checks import require_shape
from ...core.constraints import Parameter, constrain, unwrap
from ...core.system import AbstractSystem, Time
from .windows import Windows

TAU, PERIOD, SENSOR_GAIN = 0.1, 4.2, 100.0
RANGES = np.repeat([[0.1, 4.2], [-15, 15], [0, 2.5], [0, 15], [1, 3]], [2, 16, 2, 1, 1], 0)
"""What a gene's -1 and 1 stand for, in the order of `Constants`."""
Pair = Float[Array, "2"]


class Constants(NamedTuple):
    """A pair is left and right, unless it says otherwise."""

    sensor: Windows
    bias_aiy: Pair
    bias_aiz: Pair
    bias_smb: Pair
    on: Pair
    off: Pair
    aiy_to_aiz: Pair
    aiz_to_smb: Pair
    smb_to_itself: Pair
    junctions: Pair
    """Between the AIY cells, and between the AIZ cells."""
    sweep: Float[Array, ""]
    muscle: Float[Array, ""]


class Genes(paramax.AbstractUnwrappable[Constants]):
    """22 values from -1 to 1, as Hironaka & Sumi (2025) publish them."""

    free: Parameter

    def unwrap(self) -> Constants:
        x: Any = RANGES[:, 0] + (unwrap(self.free) + 1) / 2 * np.ptp(RANGES, 1)
        return Constants(Windows.of(x[0], x[1]), *x[2:20].reshape(9, 2), *x[20:])


class KlinotaxisState(NamedTuple):
    history: Float[Array, " order"]
    cells: Float[Array, "4 2"]
    """AIY, AIZ, dorsal SMB and ventral SMB, each left and right."""


class Klinotaxis(AbstractSystem):
    """ASEL and ASER, through AIY and AIZ, to the neck's SMB motor cells, which a rhythm sweeps.

        tau dy_i/dt = -y_i + sum_j w_ji sigmoid(y_j + b_j) + sum_j g_ji (y_j - y_i) + input_i

    AIY's input is on * max(d, 0) + off * max(-d, 0), where d is 100 times the rise of the mean
    concentration from one window to the next. SMB's is the head sweep, of period 4.2 s. The output
    is the turning rate in rad/s. This follows the code of Hironaka & Sumi, but for the windows,
    which are true means and held as `Windows`. With `inhibitory`, AIY can only inhibit AIZ.
    """

    constants: Genes | Constants

    def __init__(self, genes: Any, *, inhibitory: bool = False) -> None:
        if np.shape(genes) != (len(RANGES),):
            raise ValueError(f"genes must be {len(RANGES)} values, not of shape {np.shape(genes)}.")
        sign = np.where(np.isin(np.arange(len(RANGES)), (12, 13)) & inhibitory, -1, 0)
        self.constants = Genes(constrain(genes, lower=-1, upper=1, sign=sign))

    @classmethod
    def random(cls, *, spread: float = 1.0, inhibitory: bool = False, key: PRNGKeyArray) -> Self:
        """With genes drawn evenly from -spread to spread."""
        genes = jax.random.uniform(key, (len(RANGES),), minval=-spread, maxval=spread)
        return cls(
            genes.at[12:14].set(-jnp.abs(genes[12:14])) if inhibitory else genes,
            inhibitory=inhibitory,
        )

    def resolved(self) -> Constants:
        return paramax.unwrap(self.constants)

    def initial_state(self) -> KlinotaxisState:
        return self.rest(0.0)

    def rest(self, drive: Any) -> KlinotaxisState:
        return KlinotaxisState(self.resolved().sensor.rest(drive), jnp.zeros((4, 2)))

    def vector_field(self, t: Time, state: KlinotaxisState, drive: Any) -> KlinotaxisState:
        require_shape("The drive", drive, ())
        c, (aiy, aiz, *_), smb = self.resolved(), state.cells, state.cells[2:]
        rise = SENSOR_GAIN * c.sensor.observe(t, state.history, drive)
        sweep = c.sweep * jnp.sin(2 * jnp.pi / PERIOD * t) * jnp.array([[-1.0], [1.0]])
        into_aiy = jnp.where(rise > 0, c.on, -c.off) * rise + c.junctions[0] * (aiy[::-1] - aiy)
        into_aiz = c.aiy_to_aiz * _sigmoid(aiy + c.bias_aiy) + c.junctions[1] * (aiz[::-1] - aiz)
        into_smb = c.aiz_to_smb * _sigmoid(aiz + c.bias_aiz) + sweep
        into_smb += c.smb_to_itself * _sigmoid(smb + c.bias_smb)
        rates = (jnp.vstack([into_aiy, into_aiz, into_smb]) - state.cells) / TAU
        return KlinotaxisState(c.sensor.vector_field(t, state.history, drive), rates)

    def observe(self, t: Time, state: KlinotaxisState, drive: Any) -> Float[Array, ""]:
        c = self.resolved()
        dorsal, ventral = _sigmoid(state.cells[2:] + c.bias_smb).sum(1)
        return c.muscle * (dorsal - ventral)


def _sigmoid(x: Array) -> Array:
    return 0.5 + 0.5 * jnp.tanh(0.5 * x)
