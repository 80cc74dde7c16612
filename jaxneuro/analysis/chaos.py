"""Lyapunov spectra."""

import dataclasses
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float, PRNGKeyArray

from ..core.arrays import floats_as_arrays
from ..core.checks import is_concrete, require, require_count
from ..core.clock import count_steps
from ..core.matrices import qr
from ..core.stimuli import as_stimulus
from ..core.system import AbstractSystem
from ..integrate.simulate import simulate
from ..integrate.trace import DivergenceError, State


class Spectrum(NamedTuple):
    exponents: Float[Array, " count"]
    """Per second, the largest first."""

    @property
    def entropy(self) -> Float[Array, ""]:
        """The sum of the positive exponents, in nats per second; NaN if some may be missing."""
        return jnp.where(self.exponents[-1] > 0, jnp.nan, jnp.maximum(self.exponents, 0).sum())

    @property
    def dimension(self) -> Float[Array, ""]:
        """Kaplan and Yorke's; NaN if the exponents are too few for their sum to turn negative."""
        totals = jnp.cumsum(jnp.append(0, self.exponents))
        whole = jnp.sum(totals[1:] >= 0)
        return whole + totals[whole] / -jnp.append(self.exponents, jnp.nan)[whole]


def lyapunov(
    system: AbstractSystem,
    drive: Any = None,
    *,
    duration: float,
    dt: float,
    count: int = 1,
    warm_up: float | None = None,
    every: int = 10,
    state: Any = None,
    key: PRNGKeyArray | None = None,
) -> Spectrum:
    """The `count` largest Lyapunov exponents of the system's steps, averaged over `duration`.

    Directions are carried along by the steps' derivatives, and made orthonormal again after
    `every` steps. They and the state first settle for `warm_up`, by default a fifth as long.
    A delay line counts as state. The timing of a reset does not enter the derivative.
    """
    require_count("count", count)
    require_count("every", every)
    intervals = -(-count_steps("duration", duration, dt) // every)
    if warm_up is None:
        waiting = intervals * every // 5
    else:
        waiting = count_steps("warm_up", warm_up, dt) if warm_up else 0
    first = simulate(system, drive, duration=dt, dt=dt, state=state, key=key).state
    size = ravel_pytree(eqx.filter(first.y, eqx.is_inexact_array))[0].size
    require("count", count, lambda n: n <= size, f"at most the state's {size} numbers")
    problem = floats_as_arrays((system, as_stimulus(drive)))
    exponents = _exponents(*problem, first, count, every, -(-waiting // every), intervals)
    if is_concrete(exponents) and jnp.isnan(exponents).any():
        raise DivergenceError(
            f"{type(system).__name__} diverged, or outran its drive. Try a smaller dt or every."
        )
    return Spectrum(exponents)


@eqx.filter_jit
def _exponents(
    system: Any, drive: Any, state: State, count: int, every: int, waiting: int, intervals: int
) -> Array:
    span, (x, unravel) = every * state.dt, ravel_pytree(eqx.filter(state.y, eqx.is_inexact_array))

    def interval(carry: tuple[State, Array, Array], _: None) -> tuple[tuple, Array]:
        state, x, frame = carry

        def flow(x: Array) -> tuple[Array, State]:
            begun = dataclasses.replace(state, y=eqx.combine(unravel(x), state.y))
            ended = simulate(
                system,
                drive,
                duration=span,
                dt=state.dt,
                save_every=every,
                state=begun,
                engine="scan",
            ).state
            return ravel_pytree(eqx.filter(ended.y, eqx.is_inexact_array))[0], ended

        carried = jax.vmap(lambda v: jax.jvp(flow, (x,), (v,), has_aux=True), 1, (None, 1, None))
        x, frame, state = carried(frame)
        frame, stretch = qr(frame)
        return (state, x, frame), jnp.log(jnp.abs(jnp.diag(stretch)))

    # Any frame in general position gives the same exponents.
    frame = qr(jax.random.normal(jax.random.key(0), (len(x), count), x.dtype))[0]
    (_, x, _), growth = jax.lax.scan(interval, (state, x, frame), None, waiting + intervals)
    exponents = jnp.sort(growth[waiting:].mean(0) / span, descending=True)
    return jnp.where(jnp.isfinite(x).all(), exponents, jnp.nan)
