"""What a controller does, read from the tracks of its worms."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from ..core.arrays import replaced
from ..core.checks import require_count, require_positive
from ..core.matrices import inverse
from ..core.stimuli import Samples
from ..core.system import AbstractSystem, Time
from ..integrate.simulate import simulate
from ..models.worms.assay import Assay
from ..models.worms.loop import ClosedLoop
from ..models.worms.rules import PhaseRule, chain_derivatives, chain_rates
from ..models.worms.worm import Jitter
from ..training.behaviour import draws

LAGS = (0.2, 0.4, 0.8, 1.6)


def fit_rule(
    loop: ClosedLoop,
    assay: Assay,
    *,
    key: PRNGKeyArray,
    period: float | None = None,
    duration: float = 200.0,
    worms: int = 32,
    levels: int = 2,
    slopes: int = 3,
    harmonics: int = 2,
    jolt: float = 0.5,
) -> tuple[PhaseRule, Float[Array, ""]]:
    """A rule fitted to the controller along its own tracks, and the share of variance it explains.

    It suits what `extract_rule` cannot expand: a rectifier, or a rhythm of this `period`. A good
    fit does not show that the rule steers as well, so put it in the loop and score it anew.

    Args:
        loop, assay, key, duration, worms: the runs to fit along.
        period: of the controller's rhythm in seconds, if it has one.
        levels, slopes: how many knots, which are set at quantiles of the input and of its slope.
        harmonics: of the rhythm.
        jolt: turning noise, in rad/s. On undisturbed tracks the input is the echo of the output,
            and a rule that merely reads the echo fits well and steers badly.
    """
    for name, count in (("worms", worms), ("levels", levels), ("harmonics", harmonics)):
        require_count(name, count)
    require_count("slopes", slopes, least=2)
    require_positive("period", 1.0 if period is None else period)
    jolted = replaced(lambda x: x.body.turning_noise, loop, Jitter(jolt))
    samples = assay.runs(jolted, draws(worms, key), duration, key, every=0.1)
    sensed, command = samples.ys.sensed, samples.ys.command
    if not all(eqx.is_array(x) and x.ndim == 2 for x in (sensed, command)):
        raise ValueError("A rule needs a controller with one input and one output.")
    shape = 1 if period is None else 2 * harmonics + 1, levels, slopes + 1
    sound = jnp.argsort(~samples.ok)[jnp.arange(worms) % jnp.maximum(samples.ok.sum(), 1)]
    return _fitted(sensed[sound], command[sound], duration / sensed.shape[1], period or 1.0, shape)


@eqx.filter_jit
@jax.default_matmul_precision("highest")
def _fitted(
    sensed: Array, command: Array, dt: float, period: float, shape: tuple[int, int, int]
) -> tuple[PhaseRule, Array]:
    settled = min(int(5 / dt), sensed.shape[1] // 2)  # the start is the network's own
    rows = np.arange(settled, sensed.shape[1] - 1, max(1, round(0.3 / dt)))
    times, target = np.tile((rows + 2) * dt, len(sensed)), command[:, rows + 1].ravel()

    def attempt(lag: Array) -> tuple[PhaseRule, Array]:
        def knots(values: Array, count: int) -> Array:
            return jnp.quantile(values, jnp.linspace(0.005, 0.995, count))

        derivatives = jax.vmap(lambda x: _filtered(x, lag, dt)[rows])(sensed).reshape(-1, 3)
        ends = knots(derivatives[:, 0], shape[1]), knots(derivatives[:, 1], shape[2] - 1)
        rule = PhaseRule(jnp.zeros(shape), *ends, lag, jnp.asarray(period))
        x = jax.vmap(rule.features)(jnp.asarray(times), derivatives).reshape(len(times), -1)
        ridge = inverse(x.T @ x / len(x) + 1e-4 * jnp.eye(x.shape[1]))
        fitted = ridge @ (target @ x) / len(x)
        fitted += ridge @ ((target - x @ fitted) @ x) / len(x)  # against rounding and shrinkage
        explained = 1 - jnp.mean((target - x @ fitted) ** 2) / jnp.maximum(target.var(), 1e-30)
        return eqx.tree_at(lambda r: r.coefficients, rule, fitted.reshape(shape)), explained

    tried = jax.lax.map(attempt, jnp.maximum(jnp.array(LAGS), dt))
    return jax.tree.map(lambda x: x[jnp.nanargmax(tried[1])], tried)


class _Filters(AbstractSystem):
    lag: Float[Array, ""]

    def initial_state(self) -> Float[Array, "2"]:
        return jnp.zeros(2)

    def vector_field(self, t: Time, state: Float[Array, "2"], drive: Any) -> Float[Array, "2"]:
        return chain_rates(state, drive, self.lag)


def _filtered(
    sensed: Float[Array, " samples"], lag: Array, dt: float
) -> Float[Array, "samples-1 3"]:
    """The derivatives as a rule would have them, at each sample but the first."""
    between = Samples((sensed[1:] + sensed[:-1]) / 2, dt)
    duration, first = (len(sensed) - 1) * dt, jnp.full(2, sensed[0])
    trace = simulate(_Filters(lag), between, duration=duration, dt=dt, state=first, engine="scan")
    return jax.vmap(chain_derivatives, (0, 0, None))(trace.ys, sensed[1:], lag)


def turning_by_bearing(
    positions: Float[Any, "worms samples coordinates"],
    interval: float,
    bins: int = 12,
    beyond: float = 0.5,
) -> tuple[Float[np.ndarray, " bins"], Float[Array, " bins"]]:
    """The mean turning of the path in rad/s, by the bearing of the origin in radians.

    Left is positive. The samples are `interval` seconds apart, which should be a whole cycle of
    any head sweep. Only those `beyond` this distance count, and a bin without any is zero.
    """
    edges = np.linspace(-np.pi, np.pi, bins + 1)
    return (edges[1:] + edges[:-1]) / 2, _turning(jnp.asarray(positions), interval, edges, beyond)


@jax.jit
def _turning(positions: Array, interval: Any, edges: Any, beyond: Any) -> Float[Array, " bins"]:
    place = positions[..., 0] + 1j * positions[..., 1]
    course, far = jnp.diff(place), jnp.abs(place[:, 1:-1]) > beyond
    turn = jnp.angle(course[:, 1:] * course[:, :-1].conj()) / interval
    bearing = jnp.angle(-place[:, 1:-1] * course[:, :-1].conj())
    total, count = (jnp.histogram(bearing, edges, weights=1.0 * x * far)[0] for x in (turn, 1))
    return total / jnp.maximum(count, 1)
