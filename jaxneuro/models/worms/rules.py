"""Rules: what a network computes, as a function of its input's time derivatives.

A rule is a controller itself. It takes the derivatives from a chain of filters, of time constant
`lag`, so a run's step must be below twice that.
"""

import math
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ...core.checks import require_count, require_positive, require_shape
from ...core.constraints import Frozen
from ...core.matrices import exponential, inverse
from ...core.printing import fields
from ...core.system import AbstractSystem, Time

Chain = Float[Array, " filters"]


def chain_rates(chain: Chain, drive: Any, lag: Any) -> Chain:
    require_shape("The drive", drive, ())
    return -jnp.diff(jnp.append(drive, chain)) / lag


def chain_derivatives(chain: Chain, drive: Any, lag: Any) -> Float[Array, " filters+1"]:
    """The last filter's value and its time derivatives."""
    values = jnp.append(drive, chain)
    return jnp.stack([jnp.diff(values, n)[-1] / (-lag) ** n for n in range(len(values))])


class Linearisation(NamedTuple):
    """dx/dt = a x + b u and y = c x + d u, for small changes about a resting state."""

    a: Float[Array, "states states"]
    b: Float[Array, " states"]
    c: Float[Array, " states"]
    d: Float[Array, ""]


class Rule(AbstractSystem):
    """output = bias + z . u + u . q u, where u[n] is the nth time derivative of (input - at).

    `q`, the second-order Volterra terms, may be absent. With a leading axis of rising operating
    points on every array, the output is interpolated between the nearest two points' rules.
    """

    bias: Float[Array, "*points"]
    z: Float[Array, "*points terms"]
    at: Float[Array, "*points"]
    q: Float[Array, "*points terms terms"] | None
    source: Frozen | None
    """The `Linearisation` that it was extracted from."""
    lag: float = eqx.field(static=True)

    def __init__(
        self, bias: Any, z: Any, at: Any = 0.0, q: Any = None, source: Any = None, lag: float = 0.05
    ) -> None:
        self.bias, self.z, self.at = (jnp.asarray(x, float) for x in (bias, z, at))
        if (
            self.at.ndim > 1
            or not self.bias.shape == self.z.shape[:-1] == self.at.shape
            or not self.z.ndim
        ):
            raise ValueError("A Rule needs one bias, and one row of z, for each operating point.")
        require_positive("lag", lag)
        self.q, self.source, self.lag = None if q is None else jnp.asarray(q, float), source, lag

    def truncated(self, order: int, *, quadratic: bool = True) -> "Rule":
        require_count("order", order, least=0)
        q = self.q[..., : order + 1, : order + 1] if quadratic and self.q is not None else None
        return Rule(self.bias, self.z[..., : order + 1], self.at, q, self.source, self.lag)

    def impulse_response(self, times: Any) -> Float[Array, "*points times"]:
        """The source's kernel c exp(a t) b. What passes straight through, d, is not in it."""

        def kernel(s: Linearisation) -> Array:
            return jax.vmap(lambda t: s.c @ exponential(s.a * t) @ s.b)(jnp.asarray(times, float))

        with jax.default_matmul_precision("highest"):
            return self._at_each_point(kernel, self._source())

    def mismatch(self, period: float = 60.0) -> Float[Array, "*points terms"]:
        """For each order: how far the rule's response to slow inputs is from its source's.

        It is the relative RMS error over sine waves, evenly from 0 Hz up to this period in seconds.
        """
        require_positive("period", period)
        rates = 2j * np.pi / period * np.linspace(0, 1, 17)

        def errors(s: Linearisation, z: Array) -> Array:
            exact = jax.vmap(lambda p: s.c @ inverse(p * jnp.eye(len(s.a)) - s.a) @ s.b + s.d)(
                rates
            )
            sums = jnp.cumsum(z[:, None] * rates ** np.arange(len(z))[:, None], 0)
            return jnp.linalg.norm(sums - exact, axis=1) / jnp.maximum(
                jnp.linalg.norm(exact), 1e-30
            )

        with jax.default_matmul_precision("highest"):
            return self._at_each_point(errors, self._source(), self.z)

    def _source(self) -> Linearisation:
        if self.source is None:
            raise ValueError("This Rule was not extracted from a system, so it has no kernel.")
        source: Any = self.source
        return source.tree if isinstance(source, Frozen) else source  # as it is once unwrapped

    def _at_each_point(self, function: Any, *arrays: Any) -> Array:
        return (jax.vmap(function) if self.at.ndim else function)(*arrays)

    def initial_state(self) -> Chain:
        return self.rest(self.at.ravel()[0])

    def rest(self, drive: Any) -> Chain:
        return jnp.full(max(self.z.shape[-1] - 1, 1), drive, self.z.dtype)

    def vector_field(self, t: Time, state: Chain, drive: Any) -> Chain:
        return chain_rates(state, drive, self.lag)

    def observe(self, t: Time, state: Chain, drive: Any) -> Float[Array, ""]:
        late, count = chain_derivatives(state, drive, self.lag), len(state)
        # The filters' delay is made up for from the higher derivatives, as far as there are any.
        slopes = [
            sum(math.comb(count, k) * self.lag**k * x for k, x in enumerate(late[n:]))
            for n in range(1, self.z.shape[-1])
        ]
        u = jnp.stack(jnp.broadcast_arrays(drive - self.at, *slopes), -1)
        gains = self.z if self.q is None else self.z + jnp.sum(self.q * u[..., None, :], -1)
        local = self.bias + jnp.sum(gains * u, -1)
        return local[0] + jnp.diff(local) @ _ramps(drive, self.at) if self.at.ndim else local

    def _shown(self) -> dict[str, Any]:
        return fields(self, but=("source",))


class PhaseRule(AbstractSystem):
    """A table of the output by the input's level and slope, for each phase of a rhythm.

    The output is piecewise linear in the filtered level and slope, between the knots `levels` and
    `slopes`, and has a term in the second derivative. Every coefficient is a Fourier series in
    the phase 2 pi t / `period`. See `fit_rule`.
    """

    coefficients: Float[Array, "waves levels terms"]
    levels: Float[Array, " levels"]
    slopes: Float[Array, " slopes"]
    lag: Float[Array, ""]
    period: Float[Array, ""]

    def features(
        self, t: Time, derivatives: Float[Array, "3"]
    ) -> Float[Array, "waves levels terms"]:
        level, slope, bend = derivatives
        phases = 2 * jnp.pi * t / self.period * jnp.arange(1, len(self.coefficients) // 2 + 1)
        waves = jnp.hstack([1, jnp.cos(phases), jnp.sin(phases)])
        span = jnp.maximum(self.slopes[-1] - self.slopes[0], 1e-20)
        change = jnp.hstack([1, _ramps(slope, self.slopes), jnp.tanh(self.lag * bend / span)])
        return waves[:, None, None] * jnp.append(1, _ramps(level, self.levels))[:, None] * change

    def output(self, t: Any, level: Any, slope: Any, bend: Any = 0.0) -> Float[Array, ""]:
        return jnp.sum(self.coefficients * self.features(t, jnp.array([level, slope, bend])))

    def initial_state(self) -> Chain:
        return self.rest(self.levels[0])

    def rest(self, drive: Any) -> Chain:
        return jnp.full(2, drive, self.coefficients.dtype)

    def vector_field(self, t: Time, state: Chain, drive: Any) -> Chain:
        return chain_rates(state, drive, self.lag)

    def observe(self, t: Time, state: Chain, drive: Any) -> Float[Array, ""]:
        return self.output(t, *chain_derivatives(state, drive, self.lag))


def _ramps(x: Any, knots: Float[Array, " knots"]) -> Float[Array, " knots-1"]:
    """How far x has come from each knot to the next, from 0 to 1."""
    return jnp.clip((x - knots[:-1]) / jnp.maximum(jnp.diff(knots), 1e-20), 0, 1)
