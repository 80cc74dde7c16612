"""How a `Speaker` learns: inverse maps from babbling, and commands from practice."""

from collections.abc import Callable, Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from ..core.checks import is_concrete, require_count, require_fraction
from ..core.clock import count_steps
from ..core.constraints import unwrap
from ..core.stimuli import Samples
from ..models.classics.speech import ARTICULATORS, REACH, Speaker, direction_features
from ..models.classics.units import LinearUnits
from .learn import LearnResult, learn
from .regression import RLS
from .rules import AbstractRule, Moment


def babble(speaker: Speaker, movements: int = 3000, *, key: PRNGKeyArray) -> Speaker:
    """Move a little from random postures, and learn which movement makes which change of sensation.

    Regressing the movement on its effect gives the least movement that has that effect.
    """
    require_count("movements", movements)
    postures, directions = jax.random.normal(key, (2, movements, len(ARTICULATORS)))
    postures, step = 0.7 * postures, 0.05

    def inverse_map(sense: Callable[[Array], Array]) -> Array:
        before, after = jax.vmap(jax.vmap(sense))(
            jnp.stack([postures, postures + step * directions])
        )
        features = jax.vmap(direction_features)(postures, (after - before) / step)
        units = LinearUnits(features.shape[1], len(ARTICULATORS))
        return learn(units, RLS(), directions, features).model.readout

    maps = inverse_map(speaker.tract.heard), inverse_map(speaker.tract.felt)
    return eqx.tree_at(lambda s: (s.auditory_map, s.somatosensory_map), speaker, maps)


class Practice(AbstractRule):
    """After an utterance, the sound's feedforward command takes over `rate` of the correction.

    Its somatosensory target moves by the share `feel` towards what was felt.
    """

    rate: Any = 0.5
    feel: Any = 1.0

    def __check_init__(self) -> None:
        for name, share in {"rate": self.rate, "feel": self.feel}.items():
            require_fraction(name, share)

    def plastic(self, system: Speaker) -> tuple[Array, Array]:
        return system.feedforward, system.felt_targets

    def block_size(self) -> int:
        return 1

    def update(self, memory: None, system: Speaker, moment: Moment) -> tuple[Any, None]:
        said, posture = moment.drive[0][:, None], system.posture(moment.state, moment.drive)
        lower, upper = unwrap(system.limits)
        correction = jnp.where(lower < upper, moment.state.correction, 0)
        commands = jnp.clip(system.feedforward + self.rate * said * correction, -REACH, REACH)
        missed = system.tract.felt(posture) - system.felt_targets
        return (commands, system.felt_targets + self.feel * said * missed), None


def practise(
    speaker: Speaker,
    sounds: Sequence[str],
    *,
    shift: Any = 1.0,
    rate: Any = 0.5,
    feel: Any = 1.0,
    duration: float = 0.4,
    **options: Any,
) -> LearnResult[Speaker]:
    """`learn` with `Practice`: say these sounds in turn, each for `duration` seconds.

    `shift` multiplies the formants that are heard, and may have a row for each utterance. With
    `feel=0` the somatosensory targets stay as they are, as a mature speaker's do, and with `rate=0`
    too nothing is learned. `ys` has the formants produced, of shape (utterances, steps, 3).
    """
    sounds = [sounds] if isinstance(sounds, str) else list(sounds)
    cues = speaker.cue(sounds, shift)
    if is_concrete(speaker.auditory_map) and not np.any(np.asarray(speaker.auditory_map)):
        raise ValueError(
            "The speaker has not babbled, so it can correct nothing. Call babble first."
        )
    steps = count_steps("duration", duration, speaker.dt)
    drive = tuple(Samples(rows, duration) for rows in cues)
    timing = {"duration": len(sounds) * duration, "every": steps, "trials": len(sounds)}
    result = learn(speaker, Practice(rate, feel), None, drive, dt=speaker.dt, **timing, **options)
    return eqx.tree_at(lambda r: r.ys, result, result.ys.reshape(len(sounds), -1, 3))
