"""Inputs choose among patterns, and set a four-bit memory (Sussillo & Abbott 2009, Fig. 7)."""

import dataclasses
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr
from jaxtyping import Array, Float, PRNGKeyArray
from matplotlib.figure import Figure

from ... import plot
from ...analysis.components import principal_components
from ...analysis.cycles import in_phase, relative_error
from ...analysis.fixed import fixed_points
from ...core.checks import unknown
from ...core.stimuli import Samples
from ...integrate.simulate import simulate
from ...io.runs import Claim
from ...models.networks.rate import RateNetwork
from ...models.wrappers import Watched
from ...training.force import force
from ..experiment import Experiment
from ..verdicts import lowest
from .periodic import DIMS, DT, phases
from .reports import mostly_learned

PATTERNS, BITS, SLOT, PULSE = 5, 4, 150, 50
"""A slot is the steps from one pulse to the next."""
_PHASES = phases(0.6)[..., None] * [1, 2, 3] + np.random.default_rng(0).uniform(0, 7, (PATTERNS, 3))
CYCLES = np.moveaxis(np.sin(_PHASES) @ [[0.9], [0.5], [0.4]], 1, 0)


@dataclasses.dataclass(frozen=True)
class Settings:
    """`architecture` is "feedback", or as in the paper "recurrent"."""

    architecture: str = "feedback"
    density: float = 0.1
    pattern_units: int = 1000
    repeats: int = 8
    memory_units: int = 400
    pulses: int = 600
    searches: int = 160


def network(units: int, s: Settings, **options: Any) -> RateNetwork:
    """As in the paper, a unit takes one input line, and deals with one output."""
    if s.architecture not in (known := ("feedback", "recurrent")):
        raise unknown("architecture", s.architecture, known)
    inside = s.architecture == "recurrent"
    options |= {"plastic": 2 * units // 3 * inside, "feedback": 2.0 * (not inside)}
    net, places = RateNetwork.random(units, density=s.density, **options), np.arange(units)

    def dealt(weights: Any, turn: np.ndarray) -> Any:
        return None if weights is None else weights * (np.c_[: len(weights)] == turn % len(weights))

    new = dealt(net.feedback, places), 2 * dealt(net.inputs, places // BITS)
    return eqx.tree_at(lambda n: (n.feedback, n.inputs), net, new, is_leaf=lambda x: x is None)


def patterns(key: PRNGKeyArray, s: Settings) -> dict[str, Any]:
    """The input alone chooses. Nothing resets the state, and the order keeps changing."""
    net, size = network(s.pattern_units, s, inputs=PATTERNS, key=key), CYCLES.shape[1]

    def choices(order: np.ndarray, cycles: int) -> Samples:
        return Samples(np.eye(PATTERNS)[order], cycles * size * DT)

    order = np.random.default_rng(0).permuted(np.tile(np.arange(PATTERNS), (s.repeats, 1)), axis=1)
    target = np.tile(CYCLES, (1, 3, 1))[order.ravel()].reshape(-1, 1)
    mask = np.arange(len(target)) % (3 * size) >= size // 4
    result = force(net, target, choices(order.ravel(), 3), dt=DT, mask=mask)
    drive, duration = choices(np.arange(PATTERNS)[::-1], 10), PATTERNS * 10 * size * DT
    free = simulate(result.model, drive, duration=duration, dt=DT, state=result.state.y).ys
    last = free.reshape(PATTERNS, 10, size, 1)[::-1, -1]
    wanted = jax.vmap(in_phase)(CYCLES, last)
    return {
        "error": jax.vmap(relative_error)(last, wanted),
        "output": last[..., 0],
        "wanted": wanted[..., 0],
    }


def flips(key: PRNGKeyArray, count: int) -> tuple[Float[Array, "steps bits"], Samples]:
    """Pulses on the on and off lines, of which the first four set all bits, and the bits."""
    bit, off = jax.random.randint(key, (2, count), 0, jnp.array([[BITS], [2]]))
    bit = bit.at[:BITS].set(jnp.arange(BITS))
    latest = jax.lax.cummax(jax.nn.one_hot(bit, BITS, dtype=int) * jnp.arange(count)[:, None])
    lines = (
        jax.nn.one_hot(2 * bit + off, 2 * BITS)[:, None] * (np.arange(SLOT // PULSE) < 1)[:, None]
    )
    drive = Samples(lines.reshape(-1, 2 * BITS), PULSE * DT)
    return jnp.repeat(1.0 - 2 * off[latest], SLOT, 0), drive


def memory(key: PRNGKeyArray, s: Settings) -> dict[str, Any]:
    keys = jax.random.split(key, 3)
    net = network(s.memory_units, s, gain=1.0, outputs=BITS, inputs=2 * BITS, key=keys[0])
    target, drive = flips(keys[1], s.pulses + BITS)
    ramp = np.hanning(PULSE) / np.hanning(PULSE).sum()  # each bit changes during its pulse
    target = jax.vmap(lambda bit: jnp.convolve(bit, ramp)[: len(bit)], 1, 1)(target)
    result = force(net, target, drive, dt=DT, every=4, warm_up=BITS * SLOT * DT)
    target, drive = flips(keys[2], 200)
    options: dict[str, Any] = {
        "duration": len(target) * DT,
        "dt": DT,
        "save_every": 10,
        "state": result.state.y,
    }
    states = simulate(Watched(result.model), drive, **options).ys[BITS * SLOT // 10 :]
    bits, target = (
        net.rates(states) @ jnp.asarray(result.model.readout),
        target[BITS * SLOT + 9 :: 10],
    )
    settled = slice(SLOT // 10 - 1, None, SLOT // 10)
    return {
        "model": result.model,
        "bits_right": jnp.mean(jnp.abs(bits - target)[settled] < 0.5),
        "bits": bits[:400],
        "bits_wanted": target[:400],
        "states": states,
    }


def member(key: PRNGKeyArray, s: Settings) -> dict[str, Any]:
    keys = jax.random.split(key)
    return patterns(keys[0], s) | memory(keys[1], s)


def points_of(one: xr.Dataset, s: Settings) -> Any:
    states = one["states"].values
    chosen = np.random.default_rng(0).choice(len(states), s.searches)
    return fixed_points(one["model"].item(), states[chosen])


def then(results: xr.Dataset, s: Settings) -> xr.Dataset:
    rows, found = [], []
    for seed in results["seed"].values:
        net = (one := results.sel(seed=seed))["model"].item()
        found.append(points := points_of(one, s))
        bits = np.asarray(net.rates(points.states) @ net.readout)[points.attracts]
        corners = np.unique(np.sign(bits[(abs(abs(bits) - 1) < 0.5).all(1)]), axis=0)
        saddles = points.fixed & (points.unstable == 1)
        rows.append((len(bits), len(corners), saddles.sum()))
    counts = {
        x: ("seed", list(n)) for x, n in zip(("attractors", "corners", "saddles"), zip(*rows))
    }
    shown = np.empty((), object)
    shown[()] = found[0], results["states"].values[0]
    return results.drop_vars("states").assign(counts | {"shown": xr.Variable((), shown)})


def claims(results: xr.Dataset, s: Settings) -> list[Claim]:
    right, saddles = lowest(results, "bits_right"), results["saddles"].min()
    exact = ((results["attractors"] == 2**BITS) & (results["corners"] == 2**BITS)).mean()
    return [
        mostly_learned(
            "An input chooses among five patterns", results[["error"]].max("pattern", skipna=False)
        ),
        Claim("Four bits are held, over 99% rightly (the worst seed)", right, right > 0.99),
        Claim(
            "16 attractors are found, one for each word (the share of seeds)", exact, exact > 0.5
        ),
        Claim(
            "Saddles with one unstable direction are found too (the fewest)", saddles, saddles > 0
        ),
    ]


def figures(results: xr.Dataset, s: Settings) -> dict[str, Figure]:
    one, (points, states) = results.sel(seed=0), results["shown"].item()
    output, (left, right) = plot.figure("Inputs switch the network: seed 0", 1, 2, (11, 5))
    time = DT * np.arange(1, CYCLES.shape[1] + 1)
    plot.outputs(left, time, one["wanted"].T, one["output"].T, "each pattern's tenth cycle")
    plot.outputs(right, 10 * DT * np.arange(400), one["bits_wanted"], one["bits"], "four bits")
    space, panel = plot.figure("The memory's fixed points: seed 0", size=(7.5, 5))
    plot.state_space(panel, principal_components(states, 2), states, points)
    return {"output": plot.legend_below(output), "fixed-points": space}


EXPERIMENT = Experiment(
    "Inputs choose among five patterns, and set a four-bit memory with 16 attractors",
    Settings(),
    quick={"pattern_units": 40, "repeats": 1, "memory_units": 40, "pulses": 20, "searches": 8},
    seeds=4,
    source="Sussillo & Abbott (2009), Fig. 7",
    member=member,
    then=then,
    dims={"error": "pattern", **dict.fromkeys(DIMS, ("pattern", "phase"))}
    | dict.fromkeys(["bits", "bits_wanted"], ("time", "bit")),
    claims=claims,
    figures=figures,
)
