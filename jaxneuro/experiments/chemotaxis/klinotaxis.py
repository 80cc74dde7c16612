"""The klinotaxis circuit: an outside check on published networks, and then networks of our own."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr
from jaxtyping import Float, PRNGKeyArray

from ... import plot
from ...analysis.tracks import fit_rule, turning_by_bearing
from ...core.constraints import unwrap
from ...core.stimuli import Samples
from ...core.system import AbstractSystem
from ...integrate.simulate import simulate
from ...io.published import find_data, read_genes
from ...io.runs import Claim, fingerprint
from ...models.worms.assay import Assay
from ...models.worms.fields import ConicalField
from ...models.worms.klinotaxis import PERIOD, RANGES, Klinotaxis
from ...models.worms.loop import ClosedLoop
from ...models.worms.worm import Worm
from ...plot.panels import legend
from ...training.behaviour import draws, fit_behaviour
from ..experiment import Experiment
from .plate import keeping


@dataclasses.dataclass(frozen=True)
class Settings:
    starts: int = 8
    steps: int = 100  # for every start, and then for the best
    assays: int = 64
    duration: float = 500.0
    data: str = ""
    """The folder of the published networks."""

    @functools.cached_property
    def published(self) -> tuple[Float[np.ndarray, "6 22"], Float[np.ndarray, "3"]]:
        """The genes of the three best networks and then of the variants, and the stored scores."""
        names = _FILE, f"klinotaxis_networks/{_FILE}"
        path = find_data("klinotaxis networks", self.data, names, _REMEDY)
        (genes, stored), (variants, _) = map(read_genes, (path, path.with_stem(f"{path.stem}_0")))
        if len(genes) < 3 or len(variants) <= max(REVERSAL):
            raise ValueError(f"{path} needs 3 networks or more, and its variants 16. {_REMEDY}")
        best = np.argsort(-stored, kind="stable")[:3]
        return np.vstack([genes[best], variants[REVERSAL]]), stored[best]


ASSAY = Assay(0.025, "chemotaxis_index", distance=(4.5, 4.5), strength=(0.01, 0.38))
GOOD, PUBLISHED_RATE, PUBLISHED_ROLLOUTS = 0.75, 0.43, 609_000
HORIZONS, PAIRS = (5 * PERIOD, 10 * PERIOD), 2
REVERSAL = [0, 9, 15]
"""The variants in which ASER's synapses on AIY are ever more excitatory."""
DIMS = {"turning": "bearing", "tracks": ("worm", "cycle", "axis")}
_FILE = "Result_aiy_aiz_negative.json"
_REMEDY = (
    f"Hironaka & Sumi (2025) publish {_FILE} and its _0 variants in the GitHub repository "
    "118-Oganesson/c_elegans_chemotaxis. Give their folder with --set data=PATH or JAXNEURO_DATA."
)


def on_cone(controller: AbstractSystem) -> ClosedLoop:
    return ClosedLoop(controller, Worm(ConicalField(1.0)))


def train(key: PRNGKeyArray, starts: int, steps: Any, **method: Any) -> ClosedLoop:
    start_key, key = jax.random.split(key)
    weak = functools.partial(Klinotaxis.random, spread=0.1, inhibitory=True)
    loops = [on_cone(weak(key=own)) for own in jax.random.split(start_key, starts)]
    options = {"horizons": HORIZONS, "steps": steps, "pairs": PAIRS, "learning_rate": 0.1}
    return fit_behaviour(loops, ASSAY, key=key, **options | method).model


def rollouts(starts: int, steps: int, cost: int = 3) -> int:
    """Of `train`, at this cost for each run of a step. A gradient counts as three."""
    return 2 * PAIRS * (cost * steps * (starts + 1) + starts)


def test(controller: AbstractSystem, key: PRNGKeyArray, s: Settings) -> dict[str, Any]:
    """The published assay, which counts a negative index as zero."""
    runs = ASSAY.runs(on_cone(controller), draws(s.assays, key), s.duration, key, every=PERIOD / 42)
    cycles = runs.ys.body[:, ::42, :2]
    return {
        "index": jnp.nan_to_num(ASSAY.score(runs, s.duration)).clip(0).mean(),
        "turning": turning_by_bearing(cycles, PERIOD)[1],
        "tracks": cycles[:: max(1, s.assays // 8)],
    }


def window_error(genes: Float[np.ndarray, "22"], s: Settings) -> float:
    """The sensor's relative RMS error against exact windows, along a track of this network."""
    network = Klinotaxis(genes)
    recent, earlier = RANGES[0, 0] + (genes[:2] + 1) / 2 * np.ptp(RANGES[0])
    run = ASSAY.run(on_cone(network), np.array([0.3, 0, 0.5]), s.duration, every=ASSAY.dt)
    sensed, dt = np.asarray(run.ys.sensed, float), ASSAY.dt
    held = Samples((sensed[1:] + sensed[:-1]) / 2, dt)
    sensor = network.resolved().sensor
    ours = simulate(
        sensor, held, duration=(len(sensed) - 1) * dt, dt=dt, state=sensor.rest(sensed[0])
    ).ys
    times, area = dt * np.arange(len(sensed)), dt * np.append(0, np.cumsum(unwrap(held.values)))
    now, between, first = (np.interp(times - x, times, area) for x in (0, recent, recent + earlier))
    exact, late = (
        (now - between) / recent - (between - first) / earlier,
        times[1:] > recent + earlier,
    )
    return float(np.linalg.norm((ours - exact[1:])[late]) / np.linalg.norm(exact[1:][late]))


def member(key: PRNGKeyArray, s: Settings) -> dict[str, Any]:
    training_key, rule_key, test_key = jax.random.split(key, 3)
    loop = train(training_key, s.starts, s.steps)
    span = {"duration": min(s.duration, 100.0), "levels": 1, "slopes": 11, "harmonics": 4}
    rule, explained = fit_rule(loop, ASSAY, period=PERIOD, key=rule_key, **span)
    ruled = {"rule": rule, "explained": explained, "rule_index": test(rule, test_key, s)["index"]}
    return {"model": loop} | test(loop.controller, test_key, s) | ruled


def then(results: xr.Dataset, s: Settings) -> xr.Dataset:
    """Add the same assay of the published networks."""
    genes, stored = s.published
    theirs = jax.jit(jax.vmap(lambda x: test(Klinotaxis(x), jax.random.key(0), s)))(genes)
    return results.assign_coords(
        stored_index=("published", stored),
        published_index=("published", theirs["index"][:3]),
        published_turning=(("published", "bearing"), theirs["turning"][:3]),
        published_tracks=(("published", *DIMS["tracks"]), theirs["tracks"][:3]),
        reversal_index=("variant", theirs["index"][3:]),
        reversal_turning=(("variant", "bearing"), theirs["turning"][3:]),
        reversal_tracks=(("variant", *DIMS["tracks"]), theirs["tracks"][3:]),
        window_error=window_error(genes[0], s),
    )


def claims(results: xr.Dataset, s: Settings) -> list[Claim]:
    gap = abs(results["published_index"] - results["stored_index"]).max()
    toward = results["reversal_turning"].values @ np.sin(results["bearing"].values)
    good, used = (results["index"] >= GOOD) & results["ok"], rollouts(s.starts, s.steps)
    return [
        Claim(
            "The three best published networks score within 0.015 of their stored values (the "
            "largest difference)",
            gap,
            gap < 0.015,
        ),
        Claim(
            "As ASER's synapses on AIY turn excitatory, the preference reverses: the path bends "
            "away from the peak, and the index falls under 0.25 (the last variant's index)",
            last := results["reversal_index"][-1],
            last < 0.25 and toward[0] > 0 > toward[-1],
        ),
        Claim(
            "The sensor's six states follow exact windows to within 1% (the relative RMS error)",
            results["window_error"],
            results["window_error"] < 0.01,
        ),
        Claim(
            f"Our runs reach an index of {GOOD} at the published rate of {PUBLISHED_RATE:.0%} "
            f"or better, with {used:,} rollouts in place of {PUBLISHED_ROLLOUTS:,} (their share)",
            good.mean(),
            good.mean() >= PUBLISHED_RATE,
        ),
        Claim(
            "A phase-dependent rule fitted along tracks keeps 90% of the index from unseen "
            "starts, for most of those networks (their share)",
            share := keeping(results["rule_index"][good], results["index"][good]),
            share > 0.5,
        ),
    ]


def figures(results: xr.Dataset, s: Settings) -> dict[str, Any]:
    first, cone = results.isel(seed=0), ConicalField(0.2, 1.2)
    best, reverse = results.isel(published=0), results.isel(variant=-1)
    shown = {
        "the best published network": (best["published_index"], best["published_tracks"]),
        "its reversed variant": (reverse["reversal_index"], reverse["reversal_tracks"]),
        "ours, seed 0": (first["index"], first["tracks"]),
    }
    tracks, panels = plot.figure(
        "Tracks and chemotaxis index, on cones of many slopes; the circle is no wall",
        1,
        3,
        (12, 4.7),
    )
    for axes, (name, (index, own)) in zip(panels, shown.items()):
        title = f"{name}: {index.item():.3f}"
        plot.tracks(axes, own, cone, 6.0, scale=False).set_title(title, fontsize=10)
    overview, (scores, turning, rule) = plot.figure("Klinotaxis", 1, 3, (13, 4.3))
    plot.members(scores, results["seed"], results["index"], "chemotaxis index", GOOD)
    scores.lines[0].set_label("network")
    scores.plot(results["seed"], results["rule_index"], "x", color="black", label="its rule")
    legend(scores)
    plot.turning(turning, results["bearing"], results["turning"], linewidth=0.5, alpha=0.5)
    for rates, label, colour in (
        (best["published_turning"], "published", "black"),
        (reverse["reversal_turning"], "reversed", plot.ORANGE),
    ):
        plot.turning(turning, results["bearing"], rates, color=colour, label=label)
    turning.set_title("ours in blue")
    legend(turning)
    plot.phase_rule(rule, first["rule"].item()).set_title("the rule of seed 0")
    return {"tracks": tracks, "overview": overview}


EXPERIMENT = Experiment(
    "Published klinotaxis networks score as stored, and gradients find new ones far sooner",
    Settings(),
    quick={"starts": 2, "steps": 3, "assays": 8, "duration": 42.0},
    seeds=16,
    source="Hironaka & Sumi (2025), their code and networks",
    member=member,
    data=lambda s: {"data": fingerprint({"genes": s.published[0]})},
    then=then,
    dims=DIMS,
    coords=lambda _: {"bearing": turning_by_bearing(np.ones((1, 3, 2)), PERIOD)[0]},
    claims=claims,
    figures=figures,
)
