"""A DIVA-style speaker learns the men's vowels of Peterson & Barney (1952), and is perturbed."""

import dataclasses
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr
from jaxtyping import Array, PRNGKeyArray
from matplotlib.figure import Figure

from ... import plot
from ...core.constraints import unwrap
from ...core.tracing import digest
from ...io.published import read_vowels
from ...io.runs import Claim
from ...models.classics.speech import Speaker
from ...plot.panels import legend
from ...training.speaking import babble, practise
from ..experiment import Experiment
from ..verdicts import Verdicts

BOX = 0.25
"""A target reaches this many of the speakers' SDs either side of their mean."""
JAW = 1.0
"""Where the bite block holds the jaw. Zero is neutral."""


@dataclasses.dataclass(frozen=True)
class Settings:
    data: str = ""
    movements: int = 3000
    rounds: int = 12
    vowel: str = "E"
    """The one whose first formant is shifted."""
    shift: float = 1.3
    phase: int = 20
    """Utterances with the shift, and again after it. Five go before."""


def vowels(s: Settings) -> dict[str, Any]:
    table = read_vowels(s.data)
    men: Any = table[table["type"] == "m"].groupby("vowel", sort=False)[["f1", "f2", "f3"]]
    means, spreads = men.mean(), np.asarray(men.std())
    if not len(means) or not np.isfinite(spreads).all():
        raise ValueError("The table must have two or more rows of type m for each of its vowels.")
    return {"names": list(means.index), "means": np.asarray(means), "spreads": spreads}


def coords(s: Settings) -> dict[str, Any]:
    found = vowels(s)
    arrays = {name: (("vowel", "formant"), found[name]) for name in ("means", "spreads")}
    return {"vowel": found["names"], "formant": [1, 2, 3], **arrays}


def member(key: PRNGKeyArray, s: Settings) -> dict[str, Any]:
    names, means, spreads = vowels(s).values()
    boxes = np.stack([means - BOX * spreads, means + BOX * spreads], 1)
    babbled = babble(Speaker(dict(zip(names, boxes))), s.movements, key=key)
    practice = practise(babbled, names * s.rounds)
    speaker, onsets = practice.model, practice.ys[:, 0].reshape(s.rounds, -1, 3)

    def missed(formants: Array) -> Array:
        """The RMS distance from the means, in SDs. Vowels are on the last axis but one."""
        return jnp.sqrt(jnp.mean(((formants - means) / spreads) ** 2, (-2, -1)))

    blocked = practise(speaker.blocked("jaw", JAW), names, rate=0.0, feel=0.0, duration=1.0).ys
    shifts = np.ones((5 + 2 * s.phase, 3))
    shifts[5 : 5 + s.phase, 0] = s.shift

    def adapting(touch: Array) -> Array:
        talker = eqx.tree_at(lambda x: x.touch, speaker, touch)
        return practise(talker, [s.vowel] * len(shifts), shift=shifts, feel=0.0, rate=0.2).ys

    onset = jax.vmap(adapting)(unwrap(speaker.touch) * jnp.array([1, 0]))[:, :, 0, 0]
    return {
        "model": speaker,
        "said": onsets[-1],
        "learning": missed(onsets),
        "worst": jnp.abs((onsets[-1] - means) / spreads).max(),
        "bite": missed(blocked.swapaxes(0, 1)),
        "opposition": jnp.log(onset / onset[:, 4:5]) / -np.log(s.shift),
    }


def claims(results: xr.Dataset, s: Settings) -> list[Claim]:
    v, learning, bite = Verdicts(results), results["learning"], results["bite"]
    held, after, late = (results["opposition"][:, :, n] for n in (4 + s.phase, 6 + s.phase, -1))
    return [
        v.at_most(
            "Practice cuts the error at onset tenfold", learning[:, -1] / learning[:, 0], 0.1
        ),
        v.at_most("Every formant of every vowel is then within half an SD", "worst", 0.5),
        v.at_most(
            "A bite block's error falls to a quarter within a second",
            bite[:, -1] / bite[:, 0],
            0.25,
        ),
        v.between("A shift of F1 is partly opposed: the share", held[:, 0], 0.2, 0.8),
        v.at_least("Without touch it is opposed more, by", held[:, 1] - held[:, 0], 0.1),
        v.at_least("An after-effect outlasts it: the share, one utterance on", after[:, 0], 0.2),
        v.at_most("It then fades, to this part of itself", abs(late[:, 0] / after[:, 0]), 0.25),
    ]


def figures(results: xr.Dataset, s: Settings) -> dict[str, Figure]:
    made, panels = plot.figure("A DIVA-style speaker", 2, 2, (10, 7.5))
    chart, learning, bite, shift = panels.flat
    (f1, f2, _), (d1, d2, _) = results["means"].values.T, results["spreads"].values.T
    chart.errorbar(f2, f1, d1, d2, "none", ecolor=plot.GREY, label="men's mean and SD")
    said = results["said"].values.reshape(-1, 3)
    chart.plot(said[:, 1], said[:, 0], "o", color=plot.BLUE, markersize=4, label="the speakers")
    for name, *place in zip(results["vowel"].values, f2, f1):
        chart.annotate(name, place, (11, 6), textcoords="offset points", parse_math=False)
    chart.set(title="Vowels (X-SAMPA) at onset, after practice", xlabel="F2 (Hz)", ylabel="F1 (Hz)")
    chart.invert_xaxis()
    chart.invert_yaxis()
    error = "error (the men's SDs)"
    learning.plot(np.arange(s.rounds) + 1, results["learning"].T, color=plot.BLUE, alpha=0.5)
    learning.set(title="Practice", xlabel="round", ylabel=error, ylim=0)
    time = results["model"][0].item().dt * np.arange(1, results.sizes["step"] + 1)
    bite.plot(time, results["bite"].T, color=plot.BLUE, alpha=0.5)
    bite.set(title="First utterances with a bite block", xlabel="time (s)", ylabel=error, ylim=0)
    shift.axvspan(4.5, 4.5 + s.phase, color=plot.GREY, alpha=0.2, label=f"F1 heard x {s.shift:g}")
    shift.plot(results["opposition"].mean("seed").T, "o-", label=["with touch", "without"])
    shift.set(title="Adaptation, at onset", xlabel="utterance", ylabel="share of the shift opposed")
    legend(chart)
    legend(shift)
    return {"speech": made}


EXPERIMENT = Experiment(
    "A DIVA-style speaker babbles, learns real vowels, and copes with a bite block and a shift",
    Settings(),
    quick={"movements": 300, "rounds": 2, "phase": 2},
    seeds=8,
    source="ours, after Guenther's survey",
    member=member,
    dims={"said": ["vowel", "formant"], "learning": "round", "bite": "step"}
    | {"opposition": ["senses", "utterance"]},
    coords=coords,
    claims=claims,
    figures=figures,
    data=lambda s: {"fingerprint": digest(vowels(s))},
)
