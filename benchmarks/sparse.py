"""How a sparse circuit's time and memory grow: 10 synapses and 1 gap junction for each cell.

    python benchmarks/sparse.py [CELLS ...]

The wiring is random, and a run is 200 steps of the circuit's own solver. Memory is the compiled
gradient's arguments, results and working space.
"""

import sys
import time

import equinox as eqx
import jax
import numpy as np
from timing import machine, race

import jaxneuro as jn


def circuit(cells):
    rng = np.random.default_rng(0)
    (pre, post), (a, b) = (rng.integers(cells, size=(2, n * cells)) for n in (10, 1))
    synapses = jn.Chemical(pre, post, rng.normal(0, 2, len(pre)))
    return jn.GradedCircuit(range(cells), synapses, jn.Electrical(a, b, 0.5))


def loss(params, rest):
    drive = jn.Pulse(0.05, 0.6, 5.0)
    trace = jn.simulate(eqx.combine(params, rest), drive, duration=1, dt=0.005, save_every=20)
    return (trace.ys**2).mean()


if __name__ == "__main__":
    print(machine())
    print("cells | build s | forward ms | gradient ms (first call s) | us per edge | gradient MiB")
    circuit(100)
    for cells in map(int, sys.argv[1:] or (300, 3000, 30_000)):
        began = time.perf_counter()
        parts = jax.block_until_ready(jn.partition(circuit(cells)))
        built, ways = (
            time.perf_counter() - began,
            {"value": jax.jit(loss), "grad": jax.jit(jax.grad(loss))},
        )
        (_, _, forward), (_, cold, backward) = race(ways, *parts, seconds=0).values()
        used = ways["grad"].lower(*parts).compile().memory_analysis()
        size = used.argument_size_in_bytes + used.output_size_in_bytes + used.temp_size_in_bytes
        print(
            f"{cells} | {built:.2f} | {forward * 1e3:.0f} | {backward * 1e3:.0f} ({cold:.1f}) | "
            f"{backward / (11 * cells) * 1e6:.1f} | {size / 2**20:.1f}"
        )
