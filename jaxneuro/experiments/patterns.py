"""`jaxneuro force`: a network that makes the signals in a table or a motion capture."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import PRNGKeyArray

from .. import plot
from ..analysis.cycles import in_phase, one_cycle
from ..core.checks import require_count, require_positive
from ..io.formats import read_target
from ..io.mocap import read_motion, read_skeleton
from ..io.runs import Claim, Outcome, Run, complete_run, fingerprint
from ..models.skeleton import Skeleton
from ..training.checkpoints import Checkpoint
from ..training.learn import LEARNED
from ..training.patterns import STEPS_IN_TAU, Pattern, force_pattern, performed
from ..training.sweep import sweep
from .verdicts import highest

TRAINING_STEPS = 20_000


def force_table(
    target: str | os.PathLike,
    *,
    inputs: Sequence[str] = (),
    skeleton: str | os.PathLike | None = None,
    loop: bool = False,
    units: int = 1000,
    gain: float = 1.2,
    tau: float | None = None,
    repeats: int | None = None,
    seeds: int = 4,
    out: str | os.PathLike | None = None,
    checkpoint_every: float = Checkpoint.every,
) -> Run:
    """Train networks on a target table, or on an AMC file with its `skeleton`, and test them."""
    require_count("seeds", seeds)
    require_count("units", units)
    require_positive("gain", gain)
    bones = None if skeleton is None else read_skeleton(skeleton)
    table = _table(Path(target)) if bones is None else _motion(target, bones, loop)
    pattern = Pattern.of(table, inputs, tau, loop)
    least = -(-TRAINING_STEPS // len(pattern.target))
    require_count("repeats", repeats := max(least, 8) if repeats is None else repeats)
    settings = {"units": units, "gain": gain, "repeats": repeats}

    def member(key: PRNGKeyArray) -> dict[str, Any]:
        model = force_pattern(pattern, key=key, **settings)
        output, wanted = map(pattern.standard, (performed(model, pattern), pattern.target))
        output = in_phase(output, np.nan_to_num(wanted)) if loop else output
        error = jnp.sqrt(jnp.nanmean((output - wanted)[:, pattern.scale > 0] ** 2))
        return {"model": model, "error": error, "output": model.offset + model.scale * output}

    def work(checkpoint: Checkpoint) -> Outcome:
        results = sweep(member, seeds, dims={"output": ("step", "signal")}, checkpoint=checkpoint)
        return _outcome(results.assign_coords(signal=list(pattern.outputs)), table, pattern, bones)

    identity = settings | {"dt": pattern.dt, "tau": STEPS_IN_TAU * pattern.dt, "loop": loop}
    identity |= {"inputs": list(pattern.inputs), "seeds": seeds, "target": fingerprint(table)}
    about = "FORCE learning of the signals in a file"
    return complete_run(out, "force-table", about, identity, work, checkpoint_every)


def _table(path: Path) -> pd.DataFrame:
    if path.suffix.lower() == ".amc":
        raise ValueError(f"{path} is a motion capture, so give its ASF file with --skeleton.")
    return read_target(path)


def _motion(path: str | os.PathLike, bones: Skeleton, loop: bool) -> pd.DataFrame:
    """A recording does not close by itself, so a loop is its best cycle, made on the spot."""
    motion = read_motion(path, bones).round(9)  # an angle that is held at zero has rounding noise
    if loop:
        channels = [x for x in bones.channels if x not in ("root.tx", "root.tz")]
        # A thumb whose angle flips would outweigh both legs, so the joints' places set the period.
        places = bones.positions(motion)
        cycle = one_cycle(motion[channels], by=places - places[:, :1])
        motion = pd.DataFrame(dict(zip(channels, cycle.T))).assign(time=motion["time"])
    return motion.assign(trial="1")


def _shown(pattern: Pattern, angles: bool) -> list[tuple[int, str]]:
    """The place and label of a table's first signals that vary, or of a motion's widest angles."""
    names, varying = pattern.outputs, np.flatnonzero(pattern.scale).tolist()
    turns = [i for i in varying if angles and names[i][-2] == "r"]
    widest = [(i, f"{names[i]} (deg)") for i in sorted(turns, key=lambda i: -pattern.scale[i])]
    return (widest or [(i, names[i]) for i in varying])[:6]


def _outcome(
    results: xr.Dataset, table: pd.DataFrame, pattern: Pattern, bones: Skeleton | None
) -> Outcome:
    if not results["ok"].any():
        raise ValueError("Every network diverged. Try a lower --gain.")
    errors = results["error"].where(results["ok"])
    best, steps = results.sel(seed=errors.idxmin()), np.arange(len(pattern.target))
    seed, output, worst = best["seed"].item(), best["output"].values, highest(results, "error")
    period = len(steps) if pattern.loop else None
    made = {
        name: np.interp(pattern.places, steps, x, period=period).astype(x.dtype)
        for name, x in zip(pattern.outputs, output.T)
    }
    shown = _shown(pattern, angles=bones is not None)
    size = 9, 1 + 1.5 * len(shown)
    courses, _ = plot.figure(f"The free run of seed {seed}, the best", len(shown), 1, size)
    for panel, (i, label) in zip(courses.axes, shown):
        plot.outputs(panel, pattern.dt * steps, pattern.target[:, i], output[:, i])
        panel.set_ylabel(label, parse_math=False)
    scores, panel = plot.figure("The free run's error", size=(6, 4))
    plot.members(panel, results["seed"], errors, "RMS error over the target's SD", LEARNED)
    figures: dict[str, Any] = {"output": plot.legend_below(courses), "errors": scores}
    if bones is not None:
        rate = 1 / np.diff(table["time"]).mean()
        figures["motion"] = plot.stick_animation(bones, made, rate, f"Seed {seed}")
    words = f"has learned the target, to within {LEARNED:.0%} of its SD"
    claims = [
        Claim(f"The best network, seed {seed}, {words}", best["error"], best["error"] < LEARNED),
        Claim(f"Every network {words}", worst, worst < LEARNED),
    ]
    rows = {name: table[name] for name in ("trial", "time")}
    return Outcome(results, claims, figures, {"output": rows | made})
