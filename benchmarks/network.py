"""100 copies of the CA1 cell under JAXNEURO_DATA, all to all, for 50 ms at 25 us.

python benchmarks/network.py
"""

import os
import time

import equinox as eqx
import jax
import numpy as np
from timing import machine

import jaxneuro as jn

if __name__ == "__main__":
    shape = jn.io.read_swc(f"{os.environ['JAXNEURO_DATA']}/swc/ca1_n120.swc")
    site, release = f"cell[{shape.site('apical', 0.3)}]", jn.SpikeTriggered(0.003, 0.0005)
    cells = {"cell": (jn.HodgkinHuxley(morphology=shape), 100)}
    params, rest = jn.partition(jn.Network(cells, jn.Synapses("cell", site, 5e-4, release)))

    def run(params):
        net = eqx.combine(params, rest)
        return jn.simulate(net, np.linspace(0, 2, 100), duration=0.05, dt=2.5e-5).ys.mean()

    print(f"{machine()}\n100 cells of {len(shape)} compartments | compile s | run s | MB")
    for name, function in {"forward": run, "gradient": jax.grad(run)}.items():
        begin = time.perf_counter()
        made = jax.jit(function).lower(params).compile()
        middle = time.perf_counter()
        assert all(np.isfinite(x).all() for x in jax.tree.leaves(made(params)))
        memory = made.memory_analysis().temp_size_in_bytes / 1e6
        print(f"{name} | {middle - begin:.1f} | {time.perf_counter() - middle:.1f} | {memory:.0f}")
