"""FORCE learning and its relatives, each a use of `learn`."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PRNGKeyArray

from ..core.arrays import replaced
from ..core.checks import require_count
from ..core.constraints import unwrap
from ..integrate.simulate import simulate
from ..integrate.trace import State
from ..models.networks.feedback import Apprentice
from ..models.networks.rate import RateNetwork
from ..models.wrappers import Watched
from .learn import LearnResult, System, learn
from .recurrent import OwnRates, PerNeuron, TeacherCurrents
from .regression import RLS


def force(
    system: System,
    target: Any,
    drive: Any = None,
    *,
    dt: float,
    alpha: Any = 1.0,
    forgetting: float = 1.0,
    every: int = 2,
    **options: Any,
) -> LearnResult[System]:
    """FORCE learning, as in Sussillo & Abbott (2009): recursive least squares every second step.

    It trains the readout, and a `RateNetwork`'s plastic weights if it has any. `target` has shape
    (steps, outputs). `options` go to `learn`.

    Example:
        >>> import jax, jax.numpy as jnp, jaxneuro as jn
        >>> net = jn.RateNetwork.random(300, key=jax.random.key(0))
        >>> target = jnp.sin(jnp.arange(3000) / 30)[:, None]
        >>> result = jn.force(net, target, dt=1e-3)
        >>> jn.simulate(result.model, duration=1.0, dt=1e-3, state=result.state).ys.shape
        (1000, 1)
    """
    rule = RLS(alpha, forgetting)
    if isinstance(system, RateNetwork) and system.plastic is not None:
        rule = PerNeuron(_for_small_matrices(rule))
    return learn(system, rule, target, drive, dt=dt, every=every, **options)


def echo_state(
    system: System, target: Any, drive: Any = None, **options: Any
) -> LearnResult[System]:
    """Echo-state training (Jaeger & Haas 2004): the target is fed back in place of the output, and
    the readout is the ridge regression, with penalty `alpha`, on every step's rates.

    `options` go to `force`. Give a `warm_up`, in which the network forgets how it started.
    """
    return force(system, target, drive, **{"mix": 1.0, "every": 1} | options)


def full_force(
    teacher: RateNetwork,
    target: Any,
    drive: Any = None,
    *,
    dt: float,
    student: RateNetwork | None = None,
    alpha: Any = 1.0,
    every: int = 2,
    state: Any = None,
    starts: Any = None,
    **options: Any,
) -> LearnResult[RateNetwork]:
    """full-FORCE (DePasquale et al. 2018): train all weights of a network that has no feedback.

    The teacher is fed the target, and the student learns to produce the teacher's currents by
    itself. A hint is one more column of the target. The student starts with the teacher's inputs
    and no weights, unless it is given, and the teacher starts from the student's state. Unlike
    the authors' updates, ours come at regular times. `options` go to `learn`.
    """
    if not isinstance(teacher, RateNetwork) or teacher.feedback is None or teacher.taps is not None:
        raise ValueError("teacher must be a RateNetwork with feedback, and without taps.")
    if np.ndim(options.get("mask", True)) > 1:
        raise ValueError("full_force takes a mask of shape (steps,), the same for all outputs.")
    if student is None:
        empty = jnp.zeros(2 * unwrap(teacher.start).shape), None, None
        student = replaced(lambda n: (n.recurrent, n.feedback, n.plastic), teacher, empty)
    if isinstance(state, State):
        state = dataclasses.replace(state, y=(state.y,) * 2, residue=state.residue * 2)
    elif state is not None:
        state = state, state
    options |= {"state": state, "starts": None if starts is None else (starts, starts)}
    pair, rule = Apprentice(student, teacher), TeacherCurrents(RLS(alpha))
    result: Any = learn(pair, rule, target, drive, dt=dt, every=every, mix=1.0, **options)
    alone = dataclasses.replace(result.state, y=result.state.y[0], residue=result.state.residue[:1])
    return dataclasses.replace(result, model=result.model.inner, state=alone)


def innate(
    network: RateNetwork,
    drive: Any,
    *,
    duration: float,
    dt: float,
    warm_up: float,
    repeats: int = 30,
    alpha: Any = 1.0,
    every: int = 2,
    key: PRNGKeyArray,
    **options: Any,
) -> LearnResult[RateNetwork]:
    """Innate training (Laje & Buonomano 2013): make a chaotic network's own response reliable.

    The plastic units' response to the drive is recorded once, without noise. In each of `repeats`
    trials, from random states and with the network's noise, they learn to repeat it after
    `warm_up`, by which time the drive should have set the state. `options` go to `learn`.
    """
    require_count("repeats", repeats)
    rule, keys = OwnRates(_for_small_matrices(RLS(alpha))), jax.random.split(key)
    rule.plastic(network)
    quiet = Watched(replaced(lambda n: n.noise_size, network, None), _plastic_rates)
    target = simulate(quiet, drive, duration=duration, dt=dt).ys
    starts = jax.random.uniform(keys[0], (repeats, *unwrap(network.start).shape), minval=-1)
    options |= {"trials": 1, "starts": starts, "repeats": repeats, "key": keys[1]}
    return learn(network, rule, target, drive, dt=dt, every=every, warm_up=warm_up, **options)


def _plastic_rates(network: Any, state: Any) -> Any:
    return network.rates(state)[network.plastic.targets]


def _for_small_matrices(rule: RLS) -> RLS:
    """A long block of pending updates would outweigh one unit's matrix."""
    return dataclasses.replace(rule, block=8)
