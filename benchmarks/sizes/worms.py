"""Closed loops and their rules."""

import jax
import numpy as np

import jaxneuro as jn

from . import KEY, call, tracks, worm

ASSAY = jn.Assay(0.25)


def runs(loop, worms):
    return call(ASSAY.runs, loop, jn.draws(worms, KEY), 100, KEY, every=2.0)


def trained(pairs, loop=None, **options):
    options |= {"horizons": (20,), "steps": (10,), "pairs": pairs, "key": KEY}
    return call(jn.fit_behaviour, loop or worm(), ASSAY, **options)


def scheduled(points):
    quiet = jn.TanhNetwork.random(rhythm=False, key=KEY)
    return call(jn.extract_rule, quiet, order=1, at=np.linspace(0, 1, points), quadratic=True)


def fitted_rule(worms):
    swept = jn.ClosedLoop(jn.TanhNetwork.random(key=KEY), jn.Worm())
    return call(jn.fit_rule, swept, jn.Assay(0.1), period=4.2, duration=60, worms=worms, key=KEY)


def linear(cells):
    return jn.ClosedLoop(jn.LinearNetwork.random(cells, key=jax.random.key(1)), jn.Worm())


JOBS = {
    "draws: points": (1000, lambda n: call(jn.draws, n, KEY)),
    "Assay.runs: worms": (64, lambda n: runs(worm(), n)),
    "Assay.runs, with pirouettes: worms": (64, lambda n: runs(worm(pirouettes=0.05), n)),
    "fit_behaviour, 10 steps: pairs": (8, trained),
    "in_rule_coordinates: pairs": (
        8,
        lambda n: trained(n, optimiser=jn.in_rule_coordinates(worm())),
    ),
    "extract_rule: cells": (10, lambda n: call(jn.extract_rule, linear(n).controller), 1000),
    "extract_rule: operating points": (11, scheduled),
    "with_rule: cells": (6, lambda n: call(jn.with_rule, linear(n), [0.1, 0, -1.0]), 1000),
    "fit_rule: worms": (16, fitted_rule),
    "turning_by_bearing: worms": (200, lambda n: call(jn.turning_by_bearing, tracks(n), 1.0)),
}
