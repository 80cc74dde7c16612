"""Searching for klinotaxis networks: gradient, evolution strategy and annealing, at equal budgets.

    python benchmarks/search.py [RUNS [BUDGET ...]]

A run succeeds if its network reaches an index of 0.75 in the published assay of 500 s. A budget is
in rollouts, of which a gradient counts as three. The published search spends 609,000 for a rate of
43%. All methods have the same kind of starts, horizons and loss.
"""

import sys
import time

import jax
from timing import machine

import jaxneuro as jn
from jaxneuro.experiments.chemotaxis import klinotaxis

PAIRS = 8
METHODS = {  # the rollouts for each run of a step, the rollouts for each start, and the search
    "gradient": (3, 1350, None),
    "evolution": (2 * PAIRS + 1, 12_000, jn.EvolutionStrategy(PAIRS, 0.1, 0.05)),
    "annealing": (2, 12_000, jn.Annealing(hot=1e-3, cold=1e-5)),
}


def search(method, budget, runs):
    cost, each, way = METHODS[method]
    starts = max(1, budget // each - 1)
    spare = budget - klinotaxis.rollouts(starts, 0, cost)
    steps = spare // (klinotaxis.rollouts(starts, 1, cost) - klinotaxis.rollouts(starts, 0, cost))
    seeds, began = range(1000, 1000 + runs), time.perf_counter()
    found = jn.sweep(
        lambda k: klinotaxis.train(k, starts, steps, search=way), seeds, progress=False
    )
    seconds, settings = time.perf_counter() - began, klinotaxis.Settings()
    test = jax.jit(
        lambda loop: klinotaxis.test(loop.controller, jax.random.key(0), settings)["index"]
    )
    indices = jax.numpy.array([test(loop) for loop in found.model.values])
    print(
        f"{method} | {klinotaxis.rollouts(starts, steps, cost):,} | "
        f"{(indices >= klinotaxis.GOOD).sum()} of {runs} | {jax.numpy.median(indices):.3f} | "
        f"{seconds:.0f}",
        flush=True,
    )


if __name__ == "__main__":
    runs, *budgets = map(int, sys.argv[1:] or [16 if jax.default_backend() == "cpu" else 100])
    print(machine())
    print(
        "method | rollouts a run | reach 0.75 | median index | seconds for all, compiling included"
    )
    for budget in budgets or (12_180, 60_900):
        for method in METHODS:
            search(method, budget, runs)
