"""Rate networks, their training, and the tools that open them."""

import numpy as np

import jaxneuro as jn

from . import KEY, RNG, call, normal, sines

QUIET = {"dt": 1e-3, "progress": False}
net = call(jn.RateNetwork.random, key=KEY)


def innate(units):
    network = net(units, density=20 / units, plastic=units, feedback=0, inputs=1, noise=0.01)
    options = {"duration": 0.2, "warm_up": 0.05, "repeats": 2, "key": KEY}
    return call(jn.innate, network, jn.Pulse(0, 0.05, 5.0), **options, **QUIET)


def liquid(count):
    sequences = [normal(length, 3) for length in RNG.integers(30, 60, count)]
    return call(jn.liquid_state, sequences, np.arange(count) % 3, dt=1e-3, key=KEY)


JOBS = {
    "RateNetwork.random: units": (1000, lambda n: call(net, n), 100),
    "force, 1,000 steps: units": (300, lambda n: call(jn.force, net(n), sines(1000), **QUIET), 100),
    "force, 300 units: steps": (3000, lambda n: call(jn.force, net(300), sines(n), **QUIET)),
    "force, 300 units: outputs": (
        10,
        lambda n: call(jn.force, net(300, outputs=n), sines(1000, n), **QUIET),
    ),
    "force, 50 inputs each: plastic units": (
        50,
        lambda n: call(jn.force, net(500, plastic=n), sines(500), **QUIET),
    ),
    "echo_state, 300 units: steps": (
        1000,
        lambda n: call(jn.echo_state, net(300), sines(n), **QUIET),
    ),
    "full_force, 500 steps: units": (
        100,
        lambda n: call(jn.full_force, net(n), sines(500), **QUIET),
        100,
    ),
    "innate, 20 inputs each: units": (200, innate),
    "liquid_state: sequences": (50, liquid),
    "fixed_points, 8 starts: units": (
        30,
        lambda n: call(jn.fixed_points, net(n, gain=1.1), normal(8, n)),
        1000,
    ),
    "lyapunov, 300 units: exponents": (
        3,
        lambda n: call(jn.lyapunov, net(300), duration=0.5, dt=1e-3, count=n),
    ),
    "principal_components, 500 units: samples": (
        2000,
        lambda n: call(jn.principal_components, normal(n, 500), 8),
    ),
    "principal_components, 1,000 samples: units": (
        500,
        lambda n: call(jn.principal_components, normal(1000, n), 8),
    ),
    "one_cycle: samples": (500, lambda n: call(jn.one_cycle, np.tile(sines(n), 50))),
    "in_phase: samples in a cycle": (
        200,
        lambda n: call(jn.in_phase, sines(n, 50), sines(10 * n, 50)),
    ),
    "correlation, relative_error: samples": (
        10_000,
        lambda n: call(lambda x: (jn.correlation(x, x), jn.relative_error(x, x)), sines(n, 50)),
    ),
}
