"""A fixed network tells sequences of real vowels apart by their order (Buonomano 2009)."""

import dataclasses
import functools
import itertools
from typing import Any, cast

import jax.numpy as jnp
import numpy as np
import xarray as xr
from jaxtyping import Float, PRNGKeyArray
from matplotlib.figure import Figure

from ... import plot
from ...core.tracing import digest
from ...io.published import read_vowels
from ...io.runs import Claim
from ...training.liquid import liquid_state
from ..experiment import Experiment
from ..verdicts import highest, lowest

VOWELS = ["i", "A", "u"]
ORDERS = np.array(list(itertools.permutations(range(len(VOWELS)))))
FRAME, FRAMES, GAINS = 0.005, 20, [0.9, 0.0, 1.5, 3.0]
"""Seconds in a frame, and frames in an unwarped vowel."""


@dataclasses.dataclass(frozen=True)
class Settings:
    units: int = 300
    sequences: int = 1200
    warp: float = 1.5
    noise: float = 0.1
    data: str = ""

    @functools.cached_property
    def formants(self) -> Float[np.ndarray, "speakers vowels 3"]:
        """Logarithms of the first three, from each speaker's first reading."""
        table = (
            cast(Any, read_vowels(self.data))
            .groupby(["speaker", "vowel"])[["f1", "f2", "f3"]]
            .first()
        )
        wide = table.unstack().swaplevel(axis=1).reindex(columns=VOWELS, level=0).dropna()
        if len(wide) < 2 or wide.shape[1] != 3 * len(VOWELS):
            raise ValueError(f"The table needs the vowels {VOWELS} from two speakers or more.")
        return np.log(np.stack([wide[vowel].to_numpy() for vowel in VOWELS], 1))


def spoken(s: Settings, half: int) -> tuple[list[np.ndarray], np.ndarray]:
    """Synthetic sequences of real vowels, from every second speaker. Each vowel is stretched or
    shortened by up to `warp`, and each frame's formants are off by about the share `noise`."""
    random, speakers = np.random.default_rng(half), s.formants[half::2]
    labels, sequences = np.arange(s.sequences) % len(ORDERS), []
    for label in labels:
        lengths = np.ceil(FRAMES * s.warp ** random.uniform(-1, 1, len(VOWELS))).astype(int)
        clean = np.repeat(random.choice(speakers)[ORDERS[label]], lengths, 0)
        sequences.append(clean + s.noise * random.normal(size=clean.shape))
    return sequences, labels


def member(key: PRNGKeyArray, s: Settings, gain: Any) -> dict[str, Any]:
    liquid = liquid_state(*spoken(s, 0), dt=FRAME, units=s.units, gain=gain, key=key)
    sequences, labels = spoken(s, 1)
    random = np.random.default_rng(2)
    scrambled = [random.permutation(x) for x in sequences]
    heard, blind = (liquid.scores(x).argmax(1) for x in (sequences, scrambled))
    return {
        "model": liquid,
        "accuracy": jnp.mean(heard == labels),
        "scrambled": jnp.mean(blind == labels),
        "confusion": jnp.zeros((len(ORDERS),) * 2).at[labels, heard].add(1),
    }


def claims(results: xr.Dataset, s: Settings) -> list[Claim]:
    mean, liquid = results["accuracy"].mean("seed"), results.sel(gain=0.9)
    worst, blind = lowest(liquid, "accuracy"), highest(liquid, "scrambled")
    lone, chaotic = (mean.sel(gain=0.9) - mean.sel(gain=gain) for gain in (0.0, 3.0))
    return [
        Claim(
            "It names 90% of the orders, from new speakers (the worst seed)", worst, worst >= 0.9
        ),
        Claim(
            "With the frames scrambled it is near chance, 1 in 6 (the best)", blind, blind < 0.25
        ),
        Claim("It beats unconnected units, by 2 points or more", lone, lone >= 0.02),
        Claim("It beats a chaotic network, of gain 3, by as much", chaotic, chaotic >= 0.02),
    ]


def figures(results: xr.Dataset, s: Settings) -> dict[str, Figure]:
    names = [" ".join(np.array(VOWELS)[order]) for order in ORDERS]
    inputs, panels = plot.figure(
        "Three of the test sequences: synthetic, from real vowels' formants",
        1,
        3,
        (10, 3),
        sharey=True,
    )
    for panel, name, sequence in zip(panels, names, spoken(s, 1)[0]):
        panel.plot(FRAME * np.arange(len(sequence)), np.exp(sequence), color=plot.BLUE)
        panel.set(title=name, xlabel="time (s)", ylabel="formants (Hz)")
    scores, (left, right) = plot.figure(
        "Synthetic sequences, from speakers that training has not heard", 1, 2, (10, 4)
    )
    plot.conditions(left, results["accuracy"].sortby("gain"), "share named rightly", 0.9)
    counts = results["confusion"].sel(gain=0.9).sum("seed")
    scores.colorbar(right.pcolormesh(names, names, counts, cmap=plot.SEQUENTIAL), label="sequences")
    right.set(xlabel="heard, at a gain of 0.9", ylabel="spoken")
    return {"sequences": inputs, "accuracy": scores}


EXPERIMENT = Experiment(
    "A fixed network tells warped, noisy sequences of real vowels apart by their order",
    Settings(),
    quick={"units": 30, "sequences": 24},
    seeds=5,
    source="ours, after Buonomano (2009)",
    member=member,
    grid=lambda _: {"gain": GAINS},
    data=lambda s: {"fingerprint": digest(s.formants)},
    dims={"confusion": ("spoken", "heard")},
    claims=claims,
    figures=figures,
)
