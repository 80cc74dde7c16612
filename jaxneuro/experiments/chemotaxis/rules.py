"""The rules of linear networks, and their two strategies (Ferrée & Lockery 1997).

Each seed trains two networks: one as it likes, and one whose offsets are held at zero, which
leaves it no bias. A strategy is told by which term the rule can do without.
"""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr
from jaxtyping import PRNGKeyArray
from matplotlib.figure import Figure

from ... import plot
from ...analysis.expansion import extract_rule
from ...core.constraints import Masked
from ...io.runs import Claim
from ...models.worms.linear import LinearNetwork
from ...models.worms.rules import Rule
from ...plot.panels import criterion_line, legend
from ..experiment import Experiment
from ..verdicts import highest, lowest
from . import linear, plate
from .linear import Settings

KINDS = {"free": True, "no offsets": False}
TERMS = ["bias", "z0", "z1", "z2"]
VARIANTS = {
    "order 0": [1, 1, 0, 0],
    "order 1": [1, 1, 1, 0],
    "order 2": [1, 1, 1, 1],
    "order 1, no C": [1, 0, 1, 0],
    "order 1, no bias": [0, 1, 1, 0],
}
RULE_DT = 0.05


def member(key: PRNGKeyArray, s: Settings) -> dict[str, Any]:
    network_key, turner_key, training_key = jax.random.split(key, 3)
    random = LinearNetwork.random(s.cells, tau=s.tau, key=network_key)

    def one(offsets: Any) -> dict[str, Any]:
        start = eqx.tree_at(lambda n: n.offsets, random, Masked(random.offsets, offsets))
        loop = linear.train(linear.turner(start, turner_key), training_key, s).model
        rule = extract_rule(loop.controller, order=2)
        terms = jnp.append(rule.bias, rule.z)
        test = jax.vmap(lambda x: plate.test(Rule(x[0], x[1:]), s.test_duration, RULE_DT))
        kept, paths = test(terms * np.array(list(VARIANTS.values())))
        fitness, tracks = plate.test(loop.controller, s.test_duration, RULE_DT)
        early = slice(paths.shape[2] // 6)
        return {
            "model": loop,
            "terms": terms,
            "mismatch": rule.mismatch(),
            "fitness": fitness,
            "rule_fitness": kept,
            "departure": jnp.linalg.norm(paths - tracks, axis=-1)[..., early].mean((1, 2)),
            "tracks": tracks[::4],
            "rule_tracks": paths[:, ::4],
        }

    results = jax.vmap(one)(jnp.array(list(KINDS.values())))
    return results | {"model": jax.tree.map(lambda x: x[0], results["model"])}


def strategies(results: xr.Dataset) -> xr.DataArray:
    """A: bias against dC/dt, which needs no C term. B: C against dC/dt, which needs no bias."""
    keeps = results["rule_fitness"] >= plate.KEEPS * results["fitness"]
    a, b = (keeps.sel(variant=f"order 1, no {term}", drop=True) for term in ("C", "bias"))
    return xr.where(a & b, "either", xr.where(a, "A", xr.where(b, "B", "both")))


def claims(results: xr.Dataset, s: Settings) -> list[Claim]:
    kept, found = results["rule_fitness"] / results["fitness"], strategies(results)
    zero, one, two, no_c, _ = (kept.sel(variant=variant) for variant in VARIANTS)
    apart = results["departure"].sel(variant="order 1").median().item()
    good = results["fitness"] >= 0.75
    a, b = ((found.sel(kind=kind) == name) & good.sel(kind=kind) for kind, name in zip(KINDS, "AB"))
    return [
        Claim(
            "Order 0 fails: it keeps under half of the fitness (the most)",
            most := highest(results, zero),
            most < 0.5,
        ),
        Claim(
            f"Order 1 matches the network: every rule keeps 90% of its fitness, and on the way up "
            f"its tracks are typically {apart:.2f} cm from the network's (the least kept)",
            least := lowest(results, one),
            least >= plate.KEEPS,
        ),
        Claim(
            "Order 2 adds little: under 5% of the fitness (the largest change)",
            added := highest(results, abs(two - one)),
            added < 0.05,
        ),
        Claim(
            "Dropping the C term changes little: most free networks keep 90% (the median kept)",
            median := no_c.sel(kind="free").median(),
            median >= plate.KEEPS,
        ),
        Claim(
            "Free optimisation finds strategy A, a bias against dC/dt: a fitness of 0.75 or "
            "more, which needs the bias and not the C term (the share of seeds)",
            a.mean(),
            a.any(),
        ),
        Claim(
            "Without offsets it finds strategy B, C against dC/dt and no bias (the share of seeds)",
            b.mean(),
            b.any(),
        ),
    ]


def figures(results: xr.Dataset, s: Settings) -> dict[str, Figure]:
    tracks = {}
    for kind, one in results.isel(seed=0).groupby("kind"):
        tracks[f"{kind} network: {one['fitness'].item():.2f} mM"] = one["tracks"][0]
        for variant in list(VARIANTS)[:4]:
            own = one.sel(variant=variant)
            name = f"{kind}, {variant}: {own['rule_fitness'].item():.2f} mM"
            tracks[name] = own["rule_tracks"][0]
    title = "The free networks' kernels, and how well each order matches them"
    kernels, (left, right) = plot.figure(title, 1, 2, (10, 4))
    for loop in results["model"].values[:8]:
        plot.kernel(left, extract_rule(loop.controller))
    right.plot(results["mismatch"].sel(kind="free").T, "o-", color=plot.BLUE, linewidth=0.6)
    right.set(
        xlabel="order", xticks=range(3), yscale="log", ylabel="relative error for periods over 60 s"
    )
    overview, (left, right) = plot.figure("Rules and strategies, across seeds", 1, 2, (12, 4.5))
    for kind, colour, marker in zip(KINDS, (plot.BLUE, plot.ORANGE), "o^"):
        own = results.sel(kind=kind)
        bias, z0, z1, _ = own["terms"].values.T
        left.plot(-np.sign(z1) * bias, -np.sign(z1) * z0, marker, color=colour, label=kind)
        right.plot(
            [variant.replace(", ", ",\n") for variant in VARIANTS],
            (own["rule_fitness"] / own["fitness"]).values.T,
            marker,
            color=colour,
            alpha=0.5,
        )
    left.set(xlabel="bias, against dC/dt (rad/s)", ylabel="z0, against dC/dt (rad/s/mM)")
    legend(left)
    criterion_line(right, plate.KEEPS)
    right.set(xlabel="rule", ylabel="the rule's fitness / the network's")
    dishes = plate.dishes(
        "Seed 0: each network, and the worms that its rules drive", tracks, rows=2
    )
    return {"tracks": dishes, "kernels": kernels, "strategies": overview}


EXPERIMENT = Experiment(
    "A linear network's rule is of first order, and follows one of two strategies",
    Settings(),
    linear.QUICK,
    seeds=16,
    source="Ferrée & Lockery (1997)",
    member=member,
    dims=dict.fromkeys(["rule_fitness", "departure"], ("kind", "variant"))
    | {"terms": ("kind", "term"), "mismatch": ("kind", "order"), "fitness": "kind"}
    | {
        "tracks": ("kind", *plate.TRACK_DIMS),
        "rule_tracks": ("kind", "variant", *plate.TRACK_DIMS),
    },
    coords=lambda _: {"kind": list(KINDS), "variant": list(VARIANTS), "term": TERMS},
    claims=claims,
    figures=figures,
)
