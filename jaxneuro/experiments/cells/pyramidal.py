"""A real CA1 pyramidal cell: its passive responses beside NEURON's, and conductances by gradient.

The recordings are synthetic. They come from known conductances on the real morphology.
"""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
import xarray as xr
from jaxtyping import Array, Float, PRNGKeyArray
from matplotlib.figure import Figure

from ... import plot
from ...core.constraints import Positive, unwrap
from ...integrate.simulate import simulate
from ...io.published import find_data
from ...io.runs import Claim, fingerprint
from ...io.swc import read_swc
from ...models.cells.cell import Cell
from ...models.cells.channels import Leak, Potassium, Sodium
from ...models.cells.morphology import Morphology
from ...plot.panels import legend
from ...training.fit import fit, squared_error
from ..experiment import Experiment, sample_times
from ..verdicts import highest

REGIONS = "soma", "apical", "basal"
NAMES = [f"{ion} {region}" for ion in ("Na", "K") for region in REGIONS] + ["leak"]
TRUTH = np.array([300.0, 60, 30, 60, 15, 10, 0.3])
"""In mS/cm², in the order of `NAMES`."""
CURRENTS = np.array([-2.0, 1.0, 3.0])
TIMES = np.array([1, 2, 5, 10, 20, 50, 100])
NEURON = np.array(
    [
        [1.8959, 0.0, 0.0],
        [2.6799, 0.0001, 0.0002],
        [4.1479, 0.0293, 0.0152],
        [5.7894, 0.2886, 0.1151],
        [7.7716, 1.2042, 0.4602],
        [9.8347, 2.9914, 1.3001],
        [10.3267, 3.5042, 1.6531],
    ]
)
"""NEURON 9.0.2's depolarisation in mV at the `TIMES` in ms, from benchmarks/neuron_references.py:
at the soma, and at the farthest apical and basal tips."""
NEURON_AREA = 32493.5
_FILE = "ca1_n120.swc"
_REMEDY = (
    "It is cell n120 of the Turner laboratory, which is among Jaxley's test files. Name its SWC "
    "file with --set data=PATH."
)


@dataclasses.dataclass(frozen=True)
class Settings:
    spacing: float = 40.0
    """Of the compartments that are fitted, in µm. The passive cell has the reader's default."""
    duration: float = 0.01
    dt: float = 5e-5
    noise: float = 0.1
    spread: float = 2.0
    """Each conductance starts up to this factor from the truth."""
    steps: int = 250
    learning_rate: float = 0.05
    data: str = ""

    @functools.cached_property
    def shapes(self) -> tuple[Morphology, Morphology]:
        """The cell at the reader's default spacing, and at that of the fit."""
        path = find_data("CA1 morphology", self.data, (_FILE, f"swc/{_FILE}"), _REMEDY)
        whole = read_swc(path)
        if {*whole.regions} != {*REGIONS}:
            raise ValueError(f"{path} must have the regions {REGIONS}, but has {whole.regions}.")
        return whole, read_swc(path, spacing=self.spacing)


def passive(shape: Morphology) -> Float[Array, "milliseconds 3"]:
    """The depolarisation by 0.1 nA into the soma."""
    tips = [0, *map(shape.site, REGIONS[1:])]
    cell = Cell(Leak(0.05, -65.0), morphology=shape, resistivity=150.0, record=tips)
    return simulate(cell, 0.1, duration=0.1, dt=2.5e-5, save_every=40).ys + 65


def active(shape: Morphology, conductances: Any) -> Cell:
    """Recorded at the soma, and a quarter of the way along the apical and the basal tree."""
    sodium, potassium = (dict(zip(REGIONS, map(Positive, conductances[i:]))) for i in (0, 3))
    channels = Sodium(sodium), Potassium(potassium), Leak(Positive(conductances[6]), -60.0)
    sites = [0, *(shape.site(region, 0.25) for region in REGIONS[1:])]
    return Cell(*channels, morphology=shape, resistivity=150.0, record=sites)


def member(key: PRNGKeyArray, s: Settings) -> dict[str, Any]:
    def traces(cell: Cell) -> Float[Array, "currents samples 3"]:
        return jax.vmap(lambda x: simulate(cell, x, duration=s.duration, dt=s.dt).ys)(CURRENTS)

    def loss(cell: Cell, recorded: Array) -> Array:
        return jnp.log(squared_error(traces(cell), recorded))

    shape, (start_key, noise_key) = s.shapes[1], jax.random.split(key)
    guess = TRUTH * s.spread ** jax.random.uniform(start_key, TRUTH.shape, minval=-1)
    clean = traces(active(shape, TRUTH))
    recorded = clean + s.noise * jax.random.normal(noise_key, clean.shape)
    schedule = optax.cosine_decay_schedule(s.learning_rate, s.steps)
    adam = optax.adam(schedule, b2=0.99)
    result = fit(active(shape, guess), loss, recorded, steps=s.steps, optimiser=adam)
    values = [x.conductance for x in unwrap(result.model).channels]
    found = jnp.array([x[r] for x in values[:2] for r in REGIONS] + values[2:])
    return {
        "model": result.model,
        "error": jnp.abs(found / TRUTH - 1).max(),
        "start": guess,
        "found": found,
        "losses": jnp.exp(result.losses / 2),
        "recorded": recorded,
        "fitted": traces(result.model),
    }


def coords(s: Settings) -> dict[str, Any]:
    return {
        "time": sample_times("duration", s.duration, s.dt),
        "truth": ("conductance", TRUTH),
        "passive": (("millisecond", "site"), np.asarray(passive(s.shapes[0]))),
    }


def _is_neurons(shape: Morphology) -> bool:
    """Whether this is the cell that NEURON was given."""
    return abs(float(shape.area.sum()) / NEURON_AREA - 1) < 1e-3


def claims(results: xr.Dataset, s: Settings) -> list[Claim]:
    gap = np.abs((results["passive"].values[TIMES - 1] - NEURON) / NEURON[-1]).max()
    worst = highest(results, "error")
    agreement = Claim(
        "Passive responses at the soma and two tips agree with NEURON's within 1% of their size "
        "(the largest difference)",
        gap,
        gap < 0.01,
    )
    recovery = Claim(
        "From synthetic noisy traces, every seed recovers all seven conductances within 5% (the "
        "largest error)",
        worst,
        worst < 0.05,
    )
    return [agreement] * _is_neurons(s.shapes[0]) + [recovery]


def figures(results: xr.Dataset, s: Settings) -> dict[str, Figure]:
    shape = s.shapes[0]
    cell, (drawing, steps) = plot.figure("A CA1 pyramidal cell", 1, 2, (11, 5))
    plot.morphology(drawing, shape).set_title(f"{len(shape)} compartments")
    order = [REGIONS.index(region) for region in shape.regions]  # for the drawing's colours
    labels = np.array(["soma", "apical tip", "basal tip"])[order].tolist()
    plot.voltages(steps, 1e-3 * np.arange(1, 101), results["passive"].values[:, order], labels)
    if _is_neurons(shape):
        steps.plot(TIMES, NEURON, "o", color="black", mfc="none")
    steps.set(title="passive, 0.1 nA at the soma; circles are NEURON's", ylabel="change (mV)")
    first = results.isel(seed=0)
    fits, panels = plot.figure("Seed 0, over its synthetic recordings in grey", 2, 3, (13, 7))
    for panel, current, recorded, v in zip(panels[0], CURRENTS, first["recorded"], first["fitted"]):
        plot.voltages(panel, first["time"], recorded.values, color=plot.GREY, linewidth=3)
        plot.voltages(panel, first["time"], v.values[:, order]).set_title(f"{current:g} nA")
    legend(panels[0, -1], beside=True, handles=panels[0, -1].lines[3:], labels=shape.regions)
    plot.training_curves(panels[1, 0], results["losses"], "RMS error (mV)").set_title("all seeds")
    for panel, name in zip(panels[1, 1:], ("start", "found")):
        panel.axvline(1, color=plot.GREY)
        panel.plot(results[name].values.T / TRUTH[:, None], NAMES, "o", color=plot.BLUE, alpha=0.6)
        panel.set(title=name, xlabel="conductance / truth")
        panel.locator_params(axis="x", nbins=4)
    return {"cell": cell, "fit": fits}


EXPERIMENT = Experiment(
    "A real CA1 cell responds as in NEURON, and gradients recover its conductances",
    Settings(),
    quick={"spacing": 200.0, "duration": 0.003, "steps": 3},
    seeds=4,
    source="ours, beside NEURON",
    member=member,
    data=lambda s: {"data": fingerprint({"area": s.shapes[0].area, "bore": s.shapes[0].bore})},
    dims={"start": "conductance", "found": "conductance", "losses": "step"}
    | dict.fromkeys(("recorded", "fitted"), ("current", "time", "site")),
    coords=coords,
    claims=claims,
    figures=figures,
)
