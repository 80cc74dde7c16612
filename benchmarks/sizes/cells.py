"""Conductance-based and spiking cells."""

import jax
import numpy as np

import jaxneuro as jn

from . import KEY, call, normal, running, spikes, tree

DT = 2.5e-5


def network(count):
    cells = {"cell": (jn.HodgkinHuxley(morphology=jn.Morphology.tree(*tree(20))), count)}
    return jn.Network(cells, jn.Synapses("cell", "cell[5]", 5e-4, jn.SpikeTriggered(0.003)))


def spiking(count):
    return jn.SpikingNetwork(
        jn.IntegrateAndFire(count), recurrent=normal(count, count) / count**0.5
    )


def plastic(inputs):
    net = jn.SpikingNetwork(jn.IntegrateAndFire(5), inputs=np.full((inputs, 5), 1.5))
    options = {"duration": 0.5, "dt": 1e-4, "key": KEY, "progress": False}
    return call(jn.learn, net, jn.STDP(upper=3.0), drive=15.0, **options)


def swept(cell, drive, dt):
    run = jax.jit(jax.vmap(lambda x: running(cell, x, 1000, dt, save_every=100)()))
    return lambda count: call(run, drive * np.linspace(1, 2, count))


def bursting(samples):
    first, second = jn.spike_times(*spikes(2, samples))
    return lambda: jn.burst_phase(jn.bursts(first, 0.1), jn.bursts(second, 0.1))


JOBS = {
    "Morphology.tree: branches": (500, lambda n: call(jn.Morphology.tree, *tree(n))),
    "HodgkinHuxley, 400 steps: branches": (
        200,
        lambda n: running(jn.HodgkinHuxley(morphology=jn.Morphology.tree(*tree(n))), 0.1, 400, DT),
    ),
    "HodgkinHuxley, 1,000 steps: members": (1000, swept(jn.HodgkinHuxley(), 10.0, DT)),
    "Izhikevich, 1,000 steps: members": (1000, swept(jn.Izhikevich(), 2.0, 1e-4)),
    "HeartOscillator: steps": (10_000, lambda n: running(jn.HeartOscillator(), None, n, 1e-4)),
    "Network: cells, all to all": (30, lambda n: call(network, n), 100),
    "Network, 400 steps: cells, all to all": (30, lambda n: running(network(n), 0.1, 400, DT), 100),
    "SpikingNetwork, 1,000 steps: cells": (
        300,
        lambda n: running(spiking(n), 25.0, 1000, 1e-4),
        100,
    ),
    "STDP, 5,000 steps: inputs": (1000, plastic),
    "linoid: values": (10**5, lambda n: call(jn.linoid, normal(n))),
    "spike_times: cells": (100, lambda n: call(jn.spike_times, *spikes(n))),
    "firing_rate, 100 cells: windows": (
        100,
        lambda n: call(
            jn.firing_rate,
            jn.spike_times(*spikes(100)),
            np.linspace(0, 9, n),
            np.linspace(1, 10, n),
        ),
    ),
    "bursts, burst_phase: samples": (100_000, bursting),
}
