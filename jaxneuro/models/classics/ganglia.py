"""Action selection in the basal ganglia (Gurney, Prescott & Redgrave 2001)."""

from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jax.tree_util import Partial
from jaxtyping import Array, Float

from ...core.checks import require_count, require_fraction
from ...core.constraints import Parameter, constant, positive_constant, unwrap
from ...core.system import AbstractSystem, Time
from ...integrate.solvers import LinearlyImplicit

Channels = Float[Array, " channels"]


class Nuclei(NamedTuple):
    d1: Channels
    d2: Channels
    stn: Channels
    gpe: Channels
    gpi: Channels


THRESHOLDS = (0.2, 0.2, -0.25, -0.2, -0.2)


class BasalGanglia(AbstractSystem):
    """The drive is each channel's salience c. The output is GPi's: a low one is selected.

    Every unit has tau a' = u - a, with `tau` in seconds, and the output clip(a - threshold, 0, 1).
    With S the STN's output summed over the channels, the inputs u are

        D1: (1 + dopamine) c      STN: c - GPe              GPi: diffuse S - D1 - pallidal GPe
        D2: (1 - dopamine) c      GPe: diffuse S - D2

    The constants are those of Humphries's code (ModelDB 83560). They are frozen, unless given in a
    wrapper. STN and GPe ring faster with more channels, so the solver takes their loop implicitly.
    """

    dopamine: Parameter
    diffuse: Parameter
    pallidal: Parameter
    tau: Parameter
    channels: int = eqx.field(static=True)

    def __init__(
        self,
        channels: int = 6,
        *,
        dopamine: Any = 0.2,
        diffuse: Any = 0.9,
        pallidal: Any = 0.3,
        tau: Any = 0.04,
    ) -> None:
        require_count("channels", channels)
        require_fraction("dopamine", unwrap(dopamine))
        self.channels, self.dopamine = int(channels), constant("dopamine", dopamine)
        self.diffuse, self.pallidal = constant("diffuse", diffuse), constant("pallidal", pallidal)
        self.tau = positive_constant("tau", tau)

    def initial_state(self) -> Nuclei:
        return Nuclei(*jnp.zeros((5, self.channels)))

    def outputs(self, state: Nuclei) -> Nuclei:
        return Nuclei(*(jnp.clip(a - level, 0, 1) for a, level in zip(state, THRESHOLDS)))

    def vector_field(self, t: Time, state: Nuclei, drive: Channels) -> Nuclei:
        y, dopamine = self.outputs(state), unwrap(self.dopamine)
        excitation = unwrap(self.diffuse) * y.stn.sum()
        inputs = Nuclei(
            d1=(1 + dopamine) * drive,
            d2=(1 - dopamine) * drive,
            stn=drive - y.gpe,
            gpe=excitation - y.d2,
            gpi=excitation - y.d1 - unwrap(self.pallidal) * y.gpe,
        )
        return Nuclei(*((u - a) / unwrap(self.tau) for u, a in zip(inputs, state)))

    def observe(self, t: Time, state: Nuclei, drive: Channels) -> Channels:
        return self.outputs(state).gpi

    def solver(self) -> LinearlyImplicit:
        return LinearlyImplicit(self)

    def resolvent(self, h: Any) -> Callable[[Nuclei, Nuclei], Nuclei]:
        """For the leaks, and the loop as it is with every channel of STN and GPe in its range."""
        return Partial(_solve, h / unwrap(self.tau), unwrap(self.diffuse))


def _solve(k: Any, diffuse: Any, x: Nuclei, _: Nuclei) -> Nuclei:
    share, spread = k / (1 + k), diffuse * k / (1 + k)
    x = Nuclei(*(part / (1 + k) for part in x))
    total = jnp.sum(x.stn - share * x.gpe) / (1 + len(x.stn) * share * spread)
    gpe = x.gpe + spread * total
    return x._replace(stn=x.stn - share * gpe, gpe=gpe)
