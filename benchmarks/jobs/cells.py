"""Hodgkin-Huxley cells at 10 uA/cm² for 100 ms, with every voltage kept; or a cable, 1 mm by 1 um,
with 0.1 nA into one end for 50 ms.

The answer is the last spike's time, or the gradient of the mean voltage to the sodium conductance.
The exact one is ours in float64 at a step of 1 us, and for the gradient by finite differences. The
peers take steps of 25 us, as do our gradient and `jaxneuro_fine`. Our forward run takes 100 us,
which is no less accurate than theirs. NEURON is in float64, and the others in float32.
"""

import functools

import numpy as np

from . import jax_for_peers

FINE, COARSE = 2.5e-5, 1e-4
PATCH_CURRENT = 10 * 2 * np.pi * 10 * 1e-5  # 10 uA/cm² in nA, for a cylinder of 10 by 2 um


def duration(cable):
    return 0.05 if cable else 0.1


def inputs(size, cable=False, slope=False):
    import jax

    with jax.enable_x64():
        count = size if cable else 1
        run, g = by_jaxneuro(count, cable, 1e-6), sodium(count, cable).astype(float)
        exact = (run(g + 1e-4).mean() - run(g - 1e-4).mean()) / 2e-4 if slope else answer(run(g))
    return {"size": size, "cable": cable, "exact": np.asarray(exact)}


def answer(result):
    if np.ndim(result) < 2:
        return np.sum(result)
    v = np.asarray(result[:, -1], float)
    i = np.flatnonzero((v[:-1] < 0) & (v[1:] >= 0))[-1]
    return (i + 1 + v[i] / (v[i] - v[i + 1])) / len(v)


def sodium(size, cable):
    return np.full(() if cable else size, 120, np.float32)


def by_jaxneuro(size, cable, dt=COARSE):
    """Each of these builds a function from the sodium conductance to (samples, sites) voltages."""
    import jax

    import jaxneuro as jn

    shape = {"morphology": jn.Morphology.cable(1000, 1, size), "record": [0, -1]} if cable else {}

    def run(g):
        cell = jn.Cell(jn.Sodium(g), jn.Potassium(), jn.Leak(0.3, -54.3), **shape)
        return jn.simulate(cell, 0.1 if cable else 10.0, duration=duration(cable), dt=dt).ys

    return jax.jit(run if cable else jax.vmap(run, out_axes=1))


def by_jaxley(size, cable):
    import jaxley as jx
    from jaxley.channels import HH

    jax, steps = jax_for_peers(), round(duration(cable) / FINE)
    cell = jx.Branch(jx.Compartment(), ncomp=size) if cable else jx.Compartment()
    cell.insert(HH())
    cell.set("v", -65.0)
    for key, value in (("length", 1000 / size), ("radius", 0.5)) if cable else ():
        cell.set(key, value)
    cell.set("axial_resistivity", 100.0)
    source, sites = (cell.comp(0), cell.comp([0, size - 1])) if cable else (cell, cell)
    source.stimulate(jax.numpy.full(steps, 0.1 if cable else PATCH_CURRENT), verbose=False)
    sites.record("v", verbose=False)
    cell.init_states()
    cell.make_trainable("HH_gNa", verbose=False)

    def run(g):
        v = jx.integrate(cell, [{"HH_gNa": g[None] / 1e3}], delta_t=1e3 * FINE)[:, 1:]
        return v.T if cable else v[0]

    return jax.jit(run if cable else jax.vmap(run, out_axes=1))


def by_brainpy(size, cable):
    """BrainPy has no cable, so its cells get an implicit axial step through LAPACK."""
    import brainpy as bp
    import brainpy.math as bm

    jax = jax_for_peers()
    bm.set_dt(dt := 1e3 * FINE)
    cells = bp.dyn.HH(size, gL=0.3, EL=-54.3, V_initializer=bp.init.Constant(-65.0))
    lower = jax.numpy.full(size, -dt * 0.025 * size**2).at[0].set(0)
    upper, injected = lower[::-1], jax.numpy.zeros(size).at[0].set(dt * 10 * size / np.pi)

    def step(i):
        cells.step_run(i, 0.0 if cable else 10.0)
        if not cable:
            return cells.V.value
        right = (cells.V.value + injected)[:, None]
        solved = jax.lax.linalg.tridiagonal_solve(lower, 1 - lower - upper, upper, right)
        cells.V.value = solved[:, 0]
        return cells.V.value[:: size - 1]

    @bm.jit
    def run(_):
        cells.reset_state()
        return bm.for_loop(step, np.arange(round(duration(cable) / FINE)))

    return run


def by_neuron(size, cable):
    from neuron import h

    def section(length, diameter, segments, current, sites):
        part = h.Section()
        part.L, part.diam, part.nseg, part.Ra = length, diameter, segments, 100
        part.insert("hh")
        clamp = h.IClamp(part(0))
        clamp.dur, clamp.amp = 1e9, current
        return part, clamp, [h.Vector().record(part(x)._ref_v) for x in sites]

    shapes = [(1000, 1, size, 0.1, [0, 1])] if cable else [(10, 2, 1, PATCH_CURRENT, [0.5])] * size
    parts, context, h.dt = [section(*x) for x in shapes], h.ParallelContext(), 1e3 * FINE
    context.set_maxstep(10)

    def run(_):
        h.finitialize(-65)
        context.psolve(1e3 * duration(cable))
        return np.array([v.as_numpy()[1:] for part in parts for v in part[2]]).T

    return run


def forward(way, **shape):
    return functools.partial(way(**shape), sodium(**shape))


def gradient(way, **shape):
    import jax

    run = way(**shape)
    return functools.partial(jax.jit(jax.grad(lambda g: run(g).mean())), sodium(**shape))


by_jaxneuro_fine = functools.partial(by_jaxneuro, dt=FINE)
forward_jaxneuro, forward_jaxneuro_fine, forward_brainpy, forward_jaxley, forward_neuron = (
    functools.partial(forward, way)
    for way in (by_jaxneuro, by_jaxneuro_fine, by_brainpy, by_jaxley, by_neuron)
)
gradient_jaxneuro = functools.partial(gradient, by_jaxneuro_fine)
gradient_jaxley = functools.partial(gradient, by_jaxley)
