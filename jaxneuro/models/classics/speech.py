"""A vocal tract of tubes, and a speaker in the style of DIVA (Guenther 1995) that controls it."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from ...core.checks import require, require_count, require_nonnegative, require_positive, unknown
from ...core.constraints import Frozen, Parameter, constant, positive_constant, unwrap
from ...core.delay import DelayLine
from ...core.mapping import as_samples
from ...core.matrices import eigh
from ...core.system import AbstractSystem, Time

Posture = Float[Array, " articulators"]
Formants = Float[Array, " 3"]
Cue = tuple[Float[Array, " sounds"], Formants]

SOUND = 35_000.0
"""Its speed, in cm/s."""
ARTICULATORS = ("jaw", "larynx", "root", "pharynx", "back", "body", "blade", "tip", "lips")
REACH = 2.5
"""How far an articulator can move either way."""
AUDITORY_DELAY, SOMATOSENSORY_DELAY = 0.05, 0.02


class Tract(eqx.Module):
    """Lossless tubes of equal length, closed at the glottis and open at the lips.

    `length` is in cm. Each articulator adds a fixed shape to the logarithm of the areas: the jaw
    opens the mouth and narrows the throat, and the others each widen one place. The shapes are our
    own, and are not fitted to anatomy.

    Example:
        >>> import jax.numpy as jnp, jaxneuro as jn
        >>> jn.Tract().formants(jnp.zeros(9)).round().tolist()
        [500.0, 1500.0, 2500.0]
    """

    length: Parameter
    tubes: int = eqx.field(static=True)

    def __init__(self, length: Any = 17.5, tubes: int = 16) -> None:
        require_count("tubes", tubes, least=8)
        self.length, self.tubes = positive_constant("length", length), int(tubes)

    def log_areas(self, posture: Posture, places: int | None = None) -> Float[Array, " places"]:
        """Relative to the neutral tube, from glottis to lips: in each tube, or at fewer places."""
        along, centres = ((np.arange(n) + 0.5) / n for n in (places or self.tubes, 8))
        bulges = np.exp(-(((along - centres[:, None]) / 0.1) ** 2))
        return jnp.sum(posture[:, None] * np.vstack([-np.cos(np.pi * along), bulges]), 0)

    def formants(self, posture: Posture) -> Formants:
        return self.resonances(jnp.exp(self.log_areas(posture)))

    def resonances(self, areas: Float[Array, " tubes"]) -> Formants:
        """The lowest three, in Hz, exactly. First derivatives are exact too.

        At each junction the flow is continuous, which for the pressures p and tubes of length l is
        A[i] (p[i] - p[i+1]) + A[i-1] (p[i] - p[i-1]) = (1 - cos kl) (A[i] + A[i-1]) p[i].
        """
        masses = areas + jnp.append(0, areas[:-1])
        coupling = jnp.diag(areas[:-1] / jnp.sqrt(masses[:-1] * masses[1:]), 1)
        vectors = eigh(jax.lax.stop_gradient(-coupling - coupling.T))[1][:, :3]
        p = vectors / jax.lax.stop_gradient(jnp.sqrt(masses))[:, None]
        # The Rayleigh quotient is stationary at a mode, so the mode needs no gradient.
        drops = jnp.diff(p, axis=0, append=0.0)
        value = jnp.sum(areas[:, None] * drops**2, 0) / jnp.sum(masses[:, None] * p**2, 0)
        return SOUND * len(areas) / unwrap(self.length) * jnp.arcsin(jnp.sqrt(value / 2)) / jnp.pi

    def heard(self, posture: Posture) -> Formants:
        return jnp.log(self.formants(posture))

    def felt(self, posture: Posture) -> Float[Array, " 8"]:
        return self.log_areas(posture, 8)


def direction_features(posture: Posture, change: Float[Array, " senses"]) -> Float[Array, " n"]:
    """What an inverse map reads: a wanted change of sensation, gated by the posture."""
    return jnp.outer(jnp.append(1, posture), change).ravel()


class Utterance(NamedTuple):
    correction: Posture
    """The feedback command."""
    auditory: DelayLine
    somatosensory: DelayLine


class Speaker(AbstractSystem):
    """Holds a vowel: posture = its feedforward command + a correction from two delayed loops.

        correction' = hearing G_a (error of log formants) + touch G_s (error of felt shape)

    The errors arrive after 50 and 20 ms, and the gains are per second. The auditory error is zero
    inside a sound's target: `targets` gives each name its lowest and highest F1 to F3, in Hz.
    `babble` learns the inverse maps G, and `practise` the feedforward commands and felt targets.
    The drive comes from `cue`, the step must be `dt`, and the output is the formants produced.

    It is DIVA-style, not a replication: there are no movements between sounds, no pitch and no
    neurons, and the gains are our own.
    """

    tract: Tract
    targets: Parameter
    feedforward: Float[Array, "sounds articulators"]
    felt_targets: Float[Array, "sounds 8"]
    auditory_map: Float[Array, "features articulators"]
    somatosensory_map: Float[Array, "more_features articulators"]
    limits: Parameter
    hearing: Parameter
    touch: Parameter
    sounds: tuple[str, ...] = eqx.field(static=True)
    dt: float = eqx.field(static=True)

    def __init__(
        self,
        targets: Mapping[str, Any],
        tract: Tract | None = None,
        *,
        hearing: Any = 6.0,
        touch: Any = 3.0,
        dt: float = 0.005,
    ) -> None:
        require_count("The count of targets", len(targets))
        boxes = jnp.stack([_box(name, box) for name, box in targets.items()])
        self.tract, self.targets = tract or Tract(), Frozen(boxes)
        self.sounds, count, moving = tuple(map(str, targets)), len(targets), len(ARTICULATORS)
        self.feedforward, self.felt_targets = jnp.zeros((count, moving)), jnp.zeros((count, 8))
        self.auditory_map = jnp.zeros((3 * (moving + 1), moving))
        self.somatosensory_map = jnp.zeros((8 * (moving + 1), moving))
        self.limits = Frozen(REACH * jnp.outer(jnp.array([-1, 1]), jnp.ones(moving)))
        self.hearing, self.touch = constant("hearing", hearing), constant("touch", touch)
        require_positive("dt", dt)
        self.dt = float(dt)

    def cue(self, sounds: str | Sequence[str], shift: Any = 1.0) -> tuple[Any, Any]:
        """The drive to say a sound, or one row for each of several.

        The speaker hears its formants multiplied by `shift`.
        """
        names = [sounds] if isinstance(sounds, str) else list(sounds)
        require_count("The count of sounds", len(names))
        if strange := [name for name in names if name not in self.sounds]:
            raise unknown("sound", strange[0], self.sounds)
        require_positive("shift", shift)
        if np.shape(shift) not in ((), (3,), (len(names), 3)):
            raise ValueError(
                f"shift must have shape (3,) or ({len(names)}, 3), but has {np.shape(shift)}."
            )
        chosen = np.eye(len(self.sounds))[[self.sounds.index(name) for name in names]]
        rows = chosen, jnp.broadcast_to(jnp.asarray(shift, float), (len(names), 3))
        return (rows[0][0], rows[1][0]) if isinstance(sounds, str) else rows

    def blocked(self, articulator: str, at: Any) -> Self:
        """With one articulator held still, as a bite block holds the jaw."""
        if articulator not in ARTICULATORS:
            raise unknown("articulator", articulator, ARTICULATORS)
        require("at", at, lambda x: abs(x) <= REACH, f"from -{REACH} to {REACH}")
        limits = unwrap(self.limits).at[:, ARTICULATORS.index(articulator)].set(at)
        return eqx.tree_at(lambda speaker: speaker.limits, self, Frozen(limits))

    def posture(self, state: Utterance, drive: Cue) -> Posture:
        if not isinstance(drive, tuple):
            raise ValueError("Speaker's drive must come from its method cue(sound).")
        return jnp.clip(drive[0] @ self.feedforward + state.correction, *unwrap(self.limits))

    def initial_state(self) -> Utterance:
        return Utterance(
            jnp.zeros(len(ARTICULATORS)),
            DelayLine(jnp.zeros(3), delay=AUDITORY_DELAY, dt=self.dt),
            DelayLine(jnp.zeros(8), delay=SOMATOSENSORY_DELAY, dt=self.dt),
        )

    def vector_field(self, t: Time, state: Utterance, drive: Cue) -> Any:
        posture = self.posture(state, drive)
        by_ear = direction_features(posture, state.auditory.read()) @ self.auditory_map
        by_feel = direction_features(posture, state.somatosensory.read()) @ self.somatosensory_map
        rate: Any = unwrap(self.hearing) * by_ear + unwrap(self.touch) * by_feel
        return state._replace(correction=rate, auditory=None, somatosensory=None)

    def update(
        self, t: Time, state: Utterance, drive: Cue, dt: float, key: PRNGKeyArray | None
    ) -> Utterance:
        posture, (chosen, shift) = self.posture(state, drive), drive
        heard = self.tract.heard(posture) + jnp.log(shift)
        box = jnp.log(jnp.tensordot(chosen, unwrap(self.targets), 1))
        missed = chosen @ self.felt_targets - self.tract.felt(posture)
        return Utterance(
            state.correction,
            state.auditory.push(jnp.clip(heard, *box) - heard, dt),
            state.somatosensory.push(missed, dt),
        )

    def observe(self, t: Time, state: Utterance, drive: Cue) -> Formants:
        return self.tract.formants(self.posture(state, drive))

    def solver(self) -> diffrax.AbstractSolver[Any]:
        return diffrax.Euler()


def _box(name: str, box: Any) -> Float[Array, "2 3"]:
    """A target as its lowest and highest formants. Three formants alone are both."""
    box = as_samples(f"The target {name!r}", [box] if np.ndim(box) == 1 else box, 3)
    require_positive(f"The target {name!r}", box)
    if len(box) > 2:
        raise ValueError(f"The target {name!r} must have one or two rows, but has {len(box)}.")
    require_nonnegative(f"The width of the target {name!r}", box[-1] - box[0])
    return jnp.asarray(box)[np.array([0, -1])]
