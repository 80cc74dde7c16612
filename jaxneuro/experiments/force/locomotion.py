"""One network walks or runs, after real motion capture (Sussillo & Abbott 2009, Fig. 8)."""

import dataclasses
import functools
import itertools
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
import scipy.signal
import xarray as xr
from jaxtyping import PRNGKeyArray

from ... import plot
from ...analysis.cycles import correlation, in_phase, one_cycle
from ...core.stimuli import Samples
from ...core.tracing import digest
from ...integrate.simulate import simulate
from ...io.mocap import read_motion, read_skeleton
from ...io.published import find_data
from ...io.runs import Claim
from ...models.networks.rate import RateNetwork
from ...models.skeleton import Skeleton
from ...models.wrappers import Rescaled
from ...training.force import force
from ..experiment import Experiment
from ..verdicts import lowest
from .periodic import DT

FILES = {"walk": ("08.asf", "08_01.amc"), "run": ("09.asf", "09_06.amc")}
RATE, FREE, SETTLING, SAVED = 120.0, 10, 2, 10
_REMEDY = (
    f"The files {', '.join(itertools.chain(*FILES.values()))} are in the CMU Graphics Lab Motion "
    "Capture Database, mocap.cs.cmu.edu. Give their folder with --set data=PATH."
)


@dataclasses.dataclass(frozen=True)
class Settings:
    units: int = 1000
    density: float = 0.1
    gain: float = 1.5
    alpha: float = 2.0
    cycles: int = 6
    repeats: int = 6
    data: str = ""

    @functools.cached_property
    def gaits(self) -> tuple[Skeleton, list[str], list[Any]]:
        """The walker's skeleton, the channels, and a cycle of each gait with a row for each step.

        Travel is left out, as are the thumbs, whose angles flip, and what never moves.
        """
        skeletons, motions = [], []
        for names in FILES.values():
            asf, amc = (find_data(x, self.data, [x, f"mocap/{x}"], _REMEDY) for x in names)
            skeletons.append(read_skeleton(asf))
            motions.append(read_motion(amc, skeletons[-1], RATE))
        moving = (x for x in skeletons[0].channels if motions[0][x].std() > 1e-3)
        channels = [x for x in moving if "thumb" not in x and x not in ("root.tx", "root.tz")]
        cycles = [one_cycle(motion[channels]) for motion in motions]
        steps = [SAVED * round(len(cycle) / RATE / DT / SAVED) for cycle in cycles]
        return skeletons[0], channels, list(map(scipy.signal.resample, cycles, steps))


def member(key: PRNGKeyArray, s: Settings) -> dict[str, Any]:
    _, channels, cycles = s.gaits
    mean, scale = np.vstack(cycles).mean(0), np.sqrt(np.vstack(cycles).var(0).mean())

    def choosing(counts: int) -> Samples:
        return Samples(
            np.repeat(np.eye(2), [counts * len(x) // SAVED for x in cycles], 0), SAVED * DT
        )

    options: dict[str, Any] = {
        "outputs": len(channels),
        "inputs": 2,
        "feedback": 1.5 / len(channels) ** 0.5,
    }
    net = RateNetwork.random(s.units, density=s.density, gain=s.gain, key=key, **options)
    target = (np.vstack([np.tile(cycle, (s.cycles, 1)) for cycle in cycles]) - mean) / scale
    options = {"dt": DT, "alpha": s.alpha, "repeats": s.repeats, "save_every": len(target)}
    result = force(net, target, choosing(s.cycles), **options)
    started = eqx.tree_at(lambda n: n.start.tree, result.model, result.state.y)
    model = Rescaled(started, jnp.asarray(mean), jnp.asarray(scale), tuple(channels), tuple(FILES))
    lengths = (SETTLING + FREE) * np.array([len(cycle) for cycle in cycles])
    free = simulate(model, choosing(SETTLING + FREE), duration=lengths.sum() * DT, dt=DT).ys
    runs = [x[-FREE * len(cycle) :] for x, cycle in zip(jnp.split(free, lengths[:1]), cycles)]
    wanted = list(map(in_phase, cycles, runs))
    each = [jnp.median(correlation(*pair, axis=0)) for pair in zip(runs, wanted)]
    last = slice(-2000 + SAVED - 1, None, SAVED)
    return {
        "model": model,
        "correlation": jnp.stack(list(map(correlation, runs, wanted))),
        "median_channel": jnp.stack(each),
        "output": jnp.stack([x[last] for x in runs]),
        "wanted": jnp.stack([x[last] for x in wanted]),
        "switch": free[lengths[0] - 2000 : lengths[0] + 2000 : SAVED],
    }


def claims(results: xr.Dataset, s: Settings) -> list[Claim]:
    worst = [lowest(results.sel(gait=gait), "correlation") for gait in FILES]
    channel = lowest(results, "median_channel")
    words = "correlate with the target at 0.95 or more"
    return [
        *(
            Claim(f"Ten free cycles of the {gait} {words} (the worst seed)", value, value >= 0.95)
            for gait, value in zip(FILES, worst)
        ),
        Claim("So does the median channel by itself (the worst)", channel, channel >= 0.95),
    ]


def figures(results: xr.Dataset, s: Settings) -> dict[str, Any]:
    (skeleton, channels, _), one = s.gaits, results.sel(seed=0)
    angles, panels = plot.figure("The last 2 s of ten free cycles: seed 0", 3, 2, (10, 6.5))
    poses, rows = plot.figure(
        "The network's poses, 100 ms apart and spaced evenly: seed 0, right limbs in orange",
        2,
        1,
        (10, 6),
    )
    for column, row, gait in zip(panels.T, rows, FILES):
        part = one.sel(gait=gait)
        for panel, name in zip(column, ("lfemur.rx", "ltibia.rx", "rhumerus.rx")):
            wanted, output = (part[x].sel(channel=name) for x in ("wanted", "output"))
            plot.outputs(panel, SAVED * DT * np.arange(200), wanted, output, f"{gait}: {name}")
            panel.set_ylabel("angle (degrees)")
        frames = skeleton.positions(dict(zip(channels, part["output"].values.T)))[:100:10]
        for number, pose in enumerate(frames):
            plot.stick_figure(row, skeleton, pose, 16.0 * number).set_title(gait)
    switch = dict(zip(channels, one["switch"].values.T))
    moving = plot.stick_animation(skeleton, switch, 1 / (SAVED * DT), "The input switches at 2 s")
    return {"angles": plot.legend_below(angles), "poses": poses, "walk-then-run": moving}


EXPERIMENT = Experiment(
    "One network walks or runs, as its input asks, after real motion capture",
    Settings(),
    quick={"units": 60, "cycles": 1, "repeats": 1},
    seeds=5,
    source="Sussillo & Abbott (2009), Fig. 8",
    member=member,
    data=lambda s: {"fingerprint": digest(s.gaits[2])},
    dims=dict.fromkeys(["correlation", "median_channel"], "gait")
    | dict.fromkeys(["output", "wanted"], ("gait", "time", "channel"))
    | {"switch": ("frame", "channel")},
    coords=lambda s: {"gait": list(FILES), "channel": s.gaits[1]},
    claims=claims,
    figures=figures,
)
