"""The Rallpacks (Bhalla, Bilitch & Bower 1992): a cable, a tree and an axon."""

import dataclasses
import functools
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from jaxtyping import Float, PRNGKeyArray
from matplotlib.figure import Figure

from ... import plot
from ...analysis.spikes import spike_times
from ...core.clock import count_steps
from ...integrate.simulate import simulate
from ...io.published import find_data
from ...io.runs import Claim, fingerprint
from ...models.cells.cell import Cell
from ...models.cells.channels import Leak, Potassium, Sodium
from ...models.cells.morphology import Morphology
from ..experiment import Experiment, sample_times

CURRENT, SAMPLING, DURATION = 0.1, 5e-5, 0.25
PACKS = "cable", "tree", "axon"
LENGTHS = 32, 25.4, 20.16, 16, 12.7, 10.08, 8, 6.35, 5.04, 4
DIAMETERS = 16, 10.08, 6.35, 4, 2.52, 1.587, 1, 0.63, 0.397, 0.25
NEURON = {5e-5: (0.2362, 0.0242), 2.5e-5: (0.1402, 0.00080)}
"""NEURON 9.0.2's `error` on the axon at each step, from benchmarks/neuron_references.py: with its
default settings, and with Crank-Nicolson and exact rates."""
_FILE = "ref_axon.0.neuron"
_REMEDY = (
    f"{_FILE} and ref_axon.x.neuron are among the Rallpacks that come with GENESIS 2.4. Name their "
    "folder with --set data=PATH or JAXNEURO_DATA."
)
Traces = Float[np.ndarray, "samples 2"]


@dataclasses.dataclass(frozen=True)
class Settings:
    dt: float = 5e-5
    duration: float = DURATION
    data: str = ""

    @functools.cached_property
    def references(self) -> Float[np.ndarray, "packs samples 2"]:
        ts = sample_times("duration", self.duration, SAMPLING)
        path = find_data("Rallpack traces", self.data, (_FILE, f"rallpack/{_FILE}"), _REMEDY)
        axon = read_reference(path, len(ts))
        return np.stack([closed_form(ts, 1000, 1), closed_form(ts, 320, 16), axon])

    def __post_init__(self) -> None:
        count_steps("50 µs", SAMPLING, self.dt)


def cells() -> dict[str, Cell]:
    """Each is recorded at the injection site and at the far end."""
    cable, leak = Morphology.cable(1000, 1, 1000), Leak(0.025, -65.0)
    level = np.log2(np.arange(1, 1024)).astype(int)
    sizes = np.take(LENGTHS, level), np.take(DIAMETERS, level)
    tree = Morphology.tree(((np.arange(1023) - 1) // 2).tolist(), *sizes, spacing=32)
    made = ([leak], cable), ([leak], tree), ([leak, Sodium(), Potassium()], cable)
    return {k: Cell(*x, morphology=shape, record=[0, -1]) for k, (x, shape) in zip(PACKS, made)}


def closed_form(ts: np.ndarray, length: float, diameter: float) -> Traces:
    """The voltage at both ends of a sealed cylinder, whose sizes are in µm."""
    space = np.sqrt(4e4 * diameter * 1e-4 / (4 * 100))
    size, time = length * 1e-4 / space, ts[:, None] / 0.04
    resistance = 4 * 100 * space / (np.pi * (diameter * 1e-4) ** 2) / 1e6
    k, x = np.arange(1, 501) * np.pi / size, np.array([0, size])
    modes = np.exp(-(1 + k**2) * time) / (1 + k**2) @ np.cos(np.outer(k, x))
    response = np.cosh(size - x) / np.sinh(size) - (np.exp(-time) + 2 * modes) / size
    return -65 + CURRENT * resistance * response


def error(v: Traces, reference: Traces) -> float:
    """The RMS difference over the reference's range, averaged over the two sites."""
    return float(np.mean(np.sqrt(np.mean((v - reference) ** 2, 0)) / np.ptp(reference, axis=0)))


def read_reference(path: Path, samples: int) -> Traces:
    """In mV, from files of seconds and volts."""
    columns = []
    for file in (path, path.with_name(_FILE.replace(".0.", ".x."))):
        try:
            time, volts = np.loadtxt(file, ndmin=2)[1 : samples + 1].T
        except (OSError, ValueError) as cause:
            raise ValueError(f"Cannot read {file}: {cause} {_REMEDY}") from None
        if len(time) < samples or not np.allclose(time, SAMPLING * np.arange(1, samples + 1)):
            raise ValueError(f"{file} must have a row every 50 µs, for the whole duration.")
        columns.append(1e3 * volts)
    return np.stack(columns, 1)


def member(key: PRNGKeyArray, s: Settings) -> dict[str, Any]:
    made, every = cells(), round(SAMPLING / s.dt)
    return {"model": made["axon"]} | {
        name: simulate(cell, CURRENT, duration=s.duration, dt=s.dt, save_every=every).ys
        for name, cell in made.items()
    }


def claims(results: xr.Dataset, s: Settings) -> list[Claim]:
    ts, ours = results["time"].values, [results[name].values[0] for name in PACKS]
    cable, tree, axon = map(error, ours, s.references)
    counts, wanted = (
        np.isfinite(np.asarray(spike_times(ts, x[2]))).sum(1) for x in (ours, s.references)
    )
    found = [
        Claim("Rallpack 1, the cable, is within 0.1% of the closed form", cable, cable < 1e-3),
        Claim("Rallpack 2, the tree, is within 0.1% of the closed form", tree, tree < 1e-3),
        Claim(
            f"Rallpack 3, the axon, has the reference's {wanted[0]} and {wanted[1]} spikes (how "
            "many more or fewer)",
            np.abs(counts - wanted).sum(),
            np.array_equal(counts, wanted),
        ),
    ]
    theirs = NEURON.get(s.dt, ()) if s.duration == DURATION else ()
    ways = "as it comes", "with Crank-Nicolson and exact rates"
    return found + [
        Claim(f"Its error is no larger than NEURON's {way}, {x:.2%}", axon, axon <= x)
        for way, x in zip(ways, theirs)
    ]


def figures(results: xr.Dataset, s: Settings) -> dict[str, Figure]:
    ts, ours = results["time"].values, [results[name].values[0] for name in PACKS]
    traces, upper = plot.figure("Rallpacks, over their references in grey", 3, 1, (10, 7.5))
    errors, lower = plot.figure("Rallpacks: difference from the reference", 3, 1, (10, 7.5))
    labels = "injection site", "far end"
    for name, v, reference, *panels in zip(PACKS, ours, s.references, upper, lower):
        plot.voltages(panels[0], ts, reference, color=plot.GREY, linewidth=3, alpha=0.5)
        for panel, shown in zip(panels, (v, v - reference)):
            plot.voltages(panel, ts, shown, labels).set_title(name, fontsize=10)
        panels[1].set_ylabel("difference (mV)")
    return {"traces": traces, "errors": errors}


EXPERIMENT = Experiment(
    "A cable, a tree and an axon agree with cable theory and with the Rallpacks' traces",
    Settings(),
    quick={"duration": 0.02},
    seeds=1,
    source="Bhalla, Bilitch & Bower (1992), Rallpacks 1 to 3",
    member=member,
    data=lambda s: {"data": fingerprint({"axon": s.references[2]})},
    dims=dict.fromkeys(PACKS, ("time", "site")),
    coords=lambda s: {"time": sample_times("duration", s.duration, SAMPLING)},
    claims=claims,
    figures=figures,
)
