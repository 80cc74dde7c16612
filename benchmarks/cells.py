"""Hodgkin-Huxley cells and a cable, against BrainPy, Jaxley and NEURON where they are installed.

    python benchmarks/cells.py [points] [cable] [cold] [network]

points:  1,000 cells at 10 uA/cm² for 100 ms, with every voltage kept.
cable:   1 mm by 1 um in 1,000 compartments, with 0.1 nA into one end for 50 ms.
cold:    the cable, from an empty process to the first result.
network: 100 copies of the CA1 cell under JAXNEURO_DATA, all to all, for 50 ms.

The error is that of the last spike's time, against our own run at a step of 1 us. The gradient is
of the mean voltage to the sodium conductance. NEURON is in float64, and the others in float32.
"""

import functools
import importlib.util
import os
import subprocess
import sys
import time

import jax
import jax.numpy as jnp
import numpy as np
from timing import machine, race

DT, DURATION = 2.5e-5, {"points": 0.1, "cable": 0.05}
PATCH_CURRENT = 10 * 2 * np.pi * 10 * 1e-5  # 10 uA/cm² in nA, for a cylinder of 10 by 2 um


def sodium(job):
    return jnp.full(1000 if job == "points" else (), 120.0)


def by_jaxneuro(job, dt=DT):
    """Each of these builds a function from the sodium conductance to (samples, sites) voltages."""
    import jaxneuro as jn

    shape = {"morphology": jn.Morphology.cable(1000, 1, 1000), "record": [0, -1]}
    options, current = ({}, 10.0) if job == "points" else (shape, 0.1)

    def run(g):
        cell = jn.Cell(jn.Sodium(g), jn.Potassium(), jn.Leak(0.3, -54.3), **options)
        return jn.simulate(cell, current, duration=DURATION[job], dt=dt).ys

    return jax.jit(jax.vmap(run, out_axes=1) if job == "points" else run)


def by_jaxley(job):
    import jaxley as jx
    from jaxley.channels import HH

    points, steps = job == "points", round(DURATION[job] / DT)
    cell = jx.Compartment() if points else jx.Branch(jx.Compartment(), ncomp=1000)
    cell.insert(HH())
    cell.set("v", -65.0)
    for key, value in () if points else (("length", 1.0), ("radius", 0.5)):
        cell.set(key, value)
    cell.set("axial_resistivity", 100.0)
    source, sites = (cell, cell) if points else (cell.comp(0), cell.comp([0, 999]))
    source.stimulate(jnp.full(steps, PATCH_CURRENT if points else 0.1), verbose=False)
    sites.record("v", verbose=False)
    cell.init_states()
    cell.make_trainable("HH_gNa", verbose=False)

    def run(g):
        v = jx.integrate(cell, [{"HH_gNa": g[None] / 1e3}], delta_t=1e3 * DT)[:, 1:]
        return v[0] if points else v.T

    return jax.jit(jax.vmap(run, out_axes=1) if points else run)


def by_brainpy(job):
    """BrainPy has no cable, so its cells get an implicit axial step through LAPACK."""
    import brainpy as bp
    import brainpy.math as bm

    bm.set_dt(dt := 1e3 * DT)
    cells = bp.dyn.HH(1000, gL=0.3, EL=-54.3, V_initializer=bp.init.Constant(-65.0))
    lower = jnp.full(1000, -dt * 2.5e4).at[0].set(0)
    upper, injected = lower[::-1], jnp.zeros(1000).at[0].set(dt * 1e4 / np.pi)

    def step(i):
        cells.step_run(i, 10.0 if job == "points" else 0.0)
        if job == "points":
            return cells.V.value
        right = (cells.V.value + injected)[:, None]
        solved = jax.lax.linalg.tridiagonal_solve(lower, 1 - lower - upper, upper, right)
        cells.V.value = solved[:, 0]
        return cells.V.value[::999]

    @bm.jit
    def run(_):
        cells.reset_state()
        return bm.for_loop(step, np.arange(round(DURATION[job] / DT)))

    return run


def by_neuron(job):
    from neuron import h

    def section(length, diameter, segments, current, sites):
        part = h.Section()
        part.L, part.diam, part.nseg, part.Ra = length, diameter, segments, 100
        part.insert("hh")
        clamp = h.IClamp(part(0))
        clamp.dur, clamp.amp = 1e9, current
        return part, clamp, [h.Vector().record(part(x)._ref_v) for x in sites]

    patch, cable = (10, 2, 1, PATCH_CURRENT, [0.5]), (1000, 1, 1000, 0.1, [0, 1])
    parts = [section(*x) for x in ([patch] * 1000 if job == "points" else [cable])]
    context, h.dt = h.ParallelContext(), 1e3 * DT
    context.set_maxstep(10)

    def run(_):
        h.finitialize(-65)
        context.psolve(1e3 * DURATION[job])
        return np.array([v.as_numpy()[1:] for part in parts for v in part[2]]).T

    return run


WAYS = {"jaxneuro": by_jaxneuro, "brainpy": by_brainpy, "jaxley": by_jaxley, "neuron": by_neuron}
INSTALLED = {name: way for name, way in WAYS.items() if importlib.util.find_spec(name)}


def last_spike(job, v):
    import jaxneuro as jn

    return jn.spike_times(np.linspace(0, DURATION[job], len(v) + 1)[1:], np.asarray(v[:, -1]))[-1]


def compare(job):
    ways, built = {}, {}
    for name, way in (
        INSTALLED | {"jaxneuro at 100 us": functools.partial(by_jaxneuro, dt=1e-4)}
    ).items():
        importlib.import_module(name.split()[0])
        begin = time.perf_counter()
        ways[name] = way(job)
        built[name] = time.perf_counter() - begin
    exact = last_spike(job, by_jaxneuro(job, 1e-6)(sodium(job)[:1] if job == "points" else 120.0))
    print(f"{job} | build s | first call s | warm ms | ratio | error us")
    results = race(ways, sodium(job))
    for name, (v, cold, warm) in results.items():
        ratio, error = warm / results["jaxneuro"][2], 1e6 * abs(last_spike(job, v) - exact)
        times = f"{built[name]:.2f} | {cold:.2f} | {warm * 1e3:.1f}"
        print(f"{name} | {times} | {ratio:.2f} | {error:.0f}")
    gradients(job, {name: ways[name] for name in ("jaxneuro", "jaxley") if name in ways})


def gradients(job, ways):
    def compiled(run):
        begin = time.perf_counter()
        made = jax.jit(jax.grad(lambda g: run(g).mean())).lower(sodium(job)).compile()
        return made, time.perf_counter() - begin

    made = {name: compiled(run) for name, run in ways.items()}
    results = race({name: x[0] for name, x in made.items()}, sodium(job))
    with jax.enable_x64():
        run = by_jaxneuro(job)
        slope = (run(sodium(job) + 1e-4).mean() - run(sodium(job) - 1e-4).mean()) / 2e-4
    print(f"gradient | compile s | warm ms | ratio | MB | value ({slope:.5g} by differences)")
    for name, (gradient, _, warm) in results.items():
        memory = made[name][0].memory_analysis().temp_size_in_bytes / 1e6
        times = f"{made[name][1]:.1f} | {warm * 1e3:.0f} | {warm / results['jaxneuro'][2]:.1f}"
        print(f"{name} | {times} | {memory:.0f} | {gradient.sum():.5g}")


def cold():
    print("cable, from an empty process | s")
    for name in {"jaxneuro", "jaxley"} & INSTALLED.keys():
        code = f"import cells; cells.by_{name}('cable')(cells.sodium('cable')).block_until_ready()"
        run = functools.partial(subprocess.run, check=True, cwd=os.path.dirname(__file__) or ".")
        seconds = []
        for _ in range(2):
            begin = time.perf_counter()
            run([sys.executable, "-c", code])
            seconds.append(time.perf_counter() - begin)
        print(f"{name} | {min(seconds):.1f}")


def network():
    import equinox as eqx

    import jaxneuro as jn
    from jaxneuro.io import read_swc

    shape = read_swc(f"{os.environ['JAXNEURO_DATA']}/swc/ca1_n120.swc")
    site, release = f"cell[{shape.site('apical', 0.3)}]", jn.SpikeTriggered(0.003, 0.0005)
    cells = {"cell": (jn.HodgkinHuxley(morphology=shape), 100)}
    params, rest = jn.partition(jn.Network(cells, jn.Synapses("cell", site, 5e-4, release)))

    def run(params):
        net = eqx.combine(params, rest)
        return jn.simulate(net, np.linspace(0, 2, 100), duration=0.05, dt=DT).ys.mean()

    print(f"100 cells of {len(shape)} compartments | compile s | run s | MB")
    for name, function in {"forward": run, "gradient": jax.grad(run)}.items():
        begin = time.perf_counter()
        made = jax.jit(function).lower(params).compile()
        middle = time.perf_counter()
        assert all(np.isfinite(x).all() for x in jax.tree.leaves(made(params)))
        memory = made.memory_analysis().temp_size_in_bytes / 1e6
        print(f"{name} | {middle - begin:.1f} | {time.perf_counter() - middle:.1f} | {memory:.0f}")


if __name__ == "__main__":
    print(machine())
    for job in sys.argv[1:] or ("points", "cable", "cold", "network"):
        {"cold": cold, "network": network}.get(job, functools.partial(compare, job))()
