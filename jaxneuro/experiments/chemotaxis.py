"""Chemotaxis by a linear six-cell network (Ferrée & Lockery 1997), trained by fitness gradients.

Adam on the weights fails, because the task depends on them through three badly scaled numbers: the
bias, z0 and z1 of the network's rule. So each network starts as a gentle random turner, with no
chemotaxis built in, and Adam steps in those three coordinates.
"""

import dataclasses
import math
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import xarray as xr
from jaxtyping import Array, Float, PRNGKeyArray
from matplotlib.figure import Figure

from .. import plot
from ..analysis.rule import extract_rule, steady_state
from ..core.clock import count_steps
from ..core.constraints import partition
from ..integrate.simulate import simulate
from ..integrate.trace import Trace
from ..io.runs import Claim
from ..models.linear import LinearNetwork
from ..models.worm import Worm
from ..training.coordinates import in_coordinates, move_to
from ..training.fit import fit
from .experiment import Experiment


@dataclasses.dataclass(frozen=True)
class Settings:
    cells: int = 6
    tau: float = 0.5
    dt: float = 0.25
    steps: int = 250
    learning_rate: float = 0.05
    training_worms: int = 8
    training_duration: float = 300.0
    test_duration: float = 900.0


RULE_SCALE = np.array([0.1, 0.1, 10.0])
"""Natural sizes of the bias, z0 and z1, in rad/s, rad/s/mM and rad/mM."""
HEADINGS, SAMPLE_EVERY = 16, 2.0


def rule(worm: Worm) -> Float[Array, "3"]:
    """The turning rate is bias + z0 C + z1 dC/dt. A worm turns at 1 rad/s for each mV."""
    extracted = extract_rule(worm.controller, order=1)
    return jnp.append(extracted.bias, extracted.z)


def crawl(
    worm: Worm, distance: Array, heading: Array, duration: float, dt: float, every: int
) -> Trace:
    """From a distance, with the network at rest in the concentration there."""
    position = jnp.stack([distance, jnp.zeros_like(distance)])
    start = worm.placed(position, heading, steady_state(worm.controller, worm.field(position)))
    return simulate(worm, duration=duration, dt=dt, save_every=every, state=start)


def member(key: PRNGKeyArray, s: Settings) -> dict[str, Any]:
    network_key, turner_key, training_key = jax.random.split(key, 3)
    params, rest = partition(Worm(LinearNetwork.random(s.cells, tau=s.tau, key=network_key)))

    def coordinates(params: Worm) -> Array:
        return rule(eqx.combine(params, rest)) / RULE_SCALE

    def loss(worm: Worm, sector: Array, key: PRNGKeyArray) -> Array:
        far, around = jax.random.uniform(key, (2,))
        heading, steps = (
            2 * jnp.pi * (sector + around) / s.training_worms,
            count_steps("training_duration", s.training_duration, s.dt),
        )
        return (
            -crawl(worm, 0.5 + 3 * far, heading, s.training_duration, s.dt, steps).state.y.exposure
            / s.training_duration
        )

    turner = move_to(
        params, coordinates, jax.random.normal(turner_key, (3,)) * jnp.array([0.5, 0.5, 0.05]), 30
    )
    adam = optax.adam(optax.cosine_decay_schedule(s.learning_rate, s.steps))
    optimiser = in_coordinates(coordinates, optax.chain(optax.clip_by_global_norm(0.1), adam))
    result = fit(
        eqx.combine(turner, rest),
        loss,
        steps=s.steps,
        optimiser=optimiser,
        trials=jnp.arange(s.training_worms),
        key=training_key,
    )

    def test(worm: Worm) -> tuple[Array, Array]:
        every = math.gcd(
            count_steps("test_duration", s.test_duration, s.dt), max(round(SAMPLE_EVERY / s.dt), 1)
        )
        trace = jax.vmap(
            lambda heading: crawl(worm, jnp.asarray(3.0), heading, s.test_duration, s.dt, every)
        )(jnp.arange(HEADINGS) * 2 * jnp.pi / HEADINGS)
        return trace.state.y.exposure.mean() / s.test_duration, trace.ys

    (fitness, tracks), (bias, z0, z1) = test(result.model), rule(result.model)
    return {
        "model": result.model,
        "ok": result.ok,
        "fitness": fitness,
        "fitness_before": test(eqx.combine(turner, rest))[0],
        "bias": bias,
        "z0": z0,
        "z1": z1,
        "training_fitness": -result.losses,
        "tracks": tracks,
    }


def claims(results: xr.Dataset, s: Settings) -> list[Claim]:
    solved = ((results["fitness"] >= 0.85) & results["ok"]).mean()
    # At the steepest point of the field, where C is 0.61 mM.
    opposed = (results["z1"] * (results["bias"] + 0.61 * results["z0"]) < 0).mean()
    return [
        Claim(
            f"At least 90% of seeds reach a mean concentration of 0.85 mM, "
            f"over {s.test_duration:g} s from 3 cm (their share)",
            solved,
            solved >= 0.9,
        ),
        Claim(
            "In every network the dC/dt term opposes the steady turning (their share)",
            opposed,
            opposed == 1,
        ),
    ]


def figures(results: xr.Dataset, s: Settings) -> dict[str, Figure]:
    shown = results.isel(seed=slice(3))
    tracks, panels = plot.figure(
        "Trained worms, from 3 cm at 16 headings",
        1,
        shown.sizes["seed"],
        (4.6 * shown.sizes["seed"], 4.2),
        squeeze=False,
    )
    for panel, (seed, one) in zip(panels[0], shown.groupby("seed")):
        plot.tracks(panel, one["tracks"][0], one["model"].item().field)
        panel.set_title(f"seed {seed}: mean {one['fitness'].item():.3f} mM", fontsize=10)
    training, (left, middle, right) = plot.figure("Chemotaxis by fitness gradients", 1, 3, (12, 4))
    plot.training_curves(
        left, results["training_fitness"], "mean concentration in training (mM)", log=False
    )
    plot.members(
        middle, results["seed"], results["fitness"], "mean concentration in the test (mM)", 0.85
    )
    right.plot(results["bias"] + 0.61 * results["z0"], results["z1"], "o", color=plot.BLUE)
    right.set(xlabel="steady turning at 0.61 mM (rad/s)", ylabel="z1 (rad/mM)")
    return {"tracks": tracks, "training": training}


EXPERIMENT = Experiment(
    "Fitness gradients through the closed loop teach a worm's linear network chemotaxis",
    Settings(),
    quick={"steps": 10, "training_duration": 60.0, "test_duration": 100.0},
    seeds=16,
    member=member,
    dims={"training_fitness": "step", "tracks": ("heading", "sample", "axis")},
    coords=lambda s: {"heading": np.arange(HEADINGS) * 2 * np.pi / HEADINGS, "axis": ["x", "y"]},
    claims=claims,
    figures=figures,
)
