"""Networks of threshold-linear rate units, and of shunting cells. Activity has no units."""

from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ...core.checks import require_count, require_nonnegative, require_positive
from ...core.constraints import Parameter, constant, positive_constant, unwrap
from ...core.fans import FanIn
from ...core.mapping import as_samples
from ...core.system import AbstractSystem, Time
from .units import row_detectors

Units = Float[Array, " units"]


class ThresholdNetwork(AbstractSystem):
    """tau r' = -r + max(r @ weights + drive @ afferent - threshold, 0), with `tau` in seconds.

    `weights` is a (sources, targets) matrix or a `FanIn`. Without `afferent` the drive goes
    straight to the units. `threshold` and `tau` are frozen, unless given in a wrapper.
    """

    weights: Parameter | FanIn
    afferent: Parameter | None
    threshold: Parameter
    tau: Parameter

    def __init__(
        self, weights: Any, threshold: Any = 0.0, tau: Any = 0.01, afferent: Any = None
    ) -> None:
        if isinstance(weights, FanIn):
            self.weights, units = weights, weights.units
        else:
            self.weights = square_matrix("weights", weights)
            units = len(unwrap(self.weights))
        self.afferent = None if afferent is None else _matrix("afferent", afferent, units)
        self.threshold = constant("threshold", threshold, (units,))
        self.tau = positive_constant("tau", tau, (units,))

    @classmethod
    def from_truth_table(cls, table: Any, tau: Any = 0.01) -> Self:
        """The last units settle at the table's outputs. See `McCullochPitts.from_truth_table`."""
        detectors, needed, table = row_detectors(table)
        rows, outputs = table.shape
        sources = np.broadcast_to(np.arange(rows)[:, None], table.shape)
        weights = FanIn(sources, jnp.asarray(table), rows + outputs, first=rows)
        afferent = np.pad(detectors, ((0, 0), (0, outputs)))
        return cls(weights, np.pad(needed - 1, (0, outputs)), tau, afferent)

    def initial_state(self) -> Units:
        weights = self.weights
        return jnp.zeros(weights.units if isinstance(weights, FanIn) else len(unwrap(weights)))

    def vector_field(self, t: Time, state: Units, drive: Any) -> Units:
        weights = self.weights
        recurrent = weights(state) if isinstance(weights, FanIn) else state @ unwrap(weights)
        if self.afferent is not None:
            afferent = unwrap(self.afferent)
            drive = jnp.broadcast_to(drive, len(afferent)) @ afferent
        return (jax.nn.relu(recurrent + drive - unwrap(self.threshold)) - state) / unwrap(self.tau)


def square_matrix(name: str, value: Any) -> Parameter:
    """Checked, and still in its wrapper if it has one."""
    return _matrix(name, value, len(unwrap(value)) if np.ndim(unwrap(value)) else 1)


def _matrix(name: str, value: Any, columns: int) -> Parameter:
    checked = as_samples(name, unwrap(value), columns)
    return value if isinstance(value, eqx.Module) else jnp.asarray(checked)  # pyright: ignore


class Shunting(AbstractSystem):
    """Grossberg's on-centre, off-surround field. With the drive I, and E = I + feedback f(x):

        tau x_i' = -decay x_i + (ceiling - x_i) E_i - (x_i + floor) (the sum of E_k over k != i)

    The signal is f(x) = x^power / (1 + (x / half)^power) above zero, or x^power without `half`.
    Without feedback, x_i settles at ((ceiling + floor) I_i - floor S) / (decay + S), where S is the
    total drive. With it, a pattern outlasts its drive: power 1 keeps its ratios, power 2 its
    largest entry alone, and a sigmoid those above a threshold. The drive must not be negative.

    Strong drives make it fast: keep dt below tau / (decay + S), or use a step-size controller. The
    true activity stays from -floor to ceiling, so a run that strays far outside counts as diverged.
    """

    decay: Parameter
    ceiling: Parameter
    floor: Parameter
    feedback: Parameter
    half: Parameter | None
    tau: Parameter
    units: int = eqx.field(static=True)
    power: float = eqx.field(static=True)

    def __init__(
        self,
        units: int,
        *,
        decay: Any = 1.0,
        ceiling: Any = 1.0,
        floor: Any = 0.0,
        feedback: Any = 0.0,
        power: float = 1.0,
        half: Any = None,
        tau: Any = 0.01,
    ) -> None:
        require_count("units", units)
        for name, value in {"floor": floor, "feedback": feedback}.items():
            require_nonnegative(name, unwrap(value))
        require_positive("power", power)
        self.units, self.power = int(units), float(power)
        self.floor, self.feedback = constant("floor", floor), constant("feedback", feedback)
        self.decay, self.tau = positive_constant("decay", decay), positive_constant("tau", tau)
        self.ceiling = positive_constant("ceiling", ceiling)
        self.half = None if half is None else positive_constant("half", half)

    def signal(self, state: Units) -> Units:
        raised = jnp.where(state > 0, jnp.where(state > 0, state, 1) ** self.power, 0)
        return (
            raised if self.half is None else raised / (1 + raised / unwrap(self.half) ** self.power)
        )

    def initial_state(self) -> Units:
        return jnp.zeros(self.units)

    def vector_field(self, t: Time, state: Units, drive: Any) -> Units:
        own = drive + unwrap(self.feedback) * self.signal(state)
        excited = (unwrap(self.ceiling) - state) * own
        inhibited = (state + unwrap(self.floor)) * (own.sum() - own)
        return (excited - inhibited - unwrap(self.decay) * state) / unwrap(self.tau)

    def observe(self, t: Time, state: Units, drive: Any) -> Units:
        span = unwrap(self.ceiling) + unwrap(self.floor)
        return jnp.where(jnp.abs(state) <= 2 * span, state, jnp.nan)
