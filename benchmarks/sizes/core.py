"""The verbs, constraints and saving."""

import diffrax
import jax
import numpy as np
import optax

import jaxneuro as jn

from . import KEY, call, circuit, fresh, names, normal, running


def loss(model):
    return jn.squared_error(running(model, 5.0, 50, 0.005)()[-1], np.ones(len(model.cells)))


def adaptive(pulses):
    drive = jn.Samples(normal(pulses), 0.01)
    controller = diffrax.PIDController(1e-3, 1e-5)
    return running(circuit(10), drive, pulses, 0.01, stepsize_controller=controller)


def pulses(count):
    drive = sum((jn.Pulse(i / 100, i / 100 + 0.005, 1.0) for i in range(1, count)), jn.Pulse(0, 1))
    return running(circuit(10), drive, 1000, 0.001)


def swept(members):
    model = circuit(10)

    def member(key):
        return running(model, jax.random.normal(key), 50, 0.005)()[-1]

    return call(jn.sweep, member, members, progress=False)


def loading(cells):
    jn.save(path := fresh(), circuit(cells))
    return call(jn.load, path)


def optimised(optimiser, size):
    def distance(x, trial):
        return ((x - trial) ** 2).sum()

    options = {"optimiser": optimiser, "trials": normal(8, size), "progress": False}
    return call(jn.fit, normal(size), distance, steps=50, **options)


def constrained(size):
    return call(
        jn.constrain,
        abs(normal(size)),
        sign=np.resize([1, 1, 0, 0], size),
        tie=np.arange(size) // 2,
    )


JOBS = {
    "simulate, 10 cells: steps": (10_000, lambda n: running(circuit(10), 5.0, n, 0.001)),
    "simulate, 200 steps: cells": (300, lambda n: running(circuit(n), 5.0, 200, 0.005)),
    "simulate, adaptive: samples of the drive": (100, adaptive),
    "simulate: pulses in a sum": (10, pulses),
    "choose_engine: cells": (10, lambda n: call(jn.choose_engine, circuit(n), dt=0.005)),
    "fit, 20 steps: cells": (
        300,
        lambda n: call(jn.fit, circuit(n), loss, steps=20, progress=False),
    ),
    "evolve, 10 cells: steps": (
        20,
        lambda n: call(jn.evolve, circuit(10), loss, steps=n, key=KEY, progress=False),
    ),
    "whitened: parameters": (40, lambda n: optimised(jn.whitened, n), 1000),
    "in_coordinates: parameters": (
        100,
        lambda n: optimised(jn.in_coordinates(lambda x: x[:3], optax.adam(0.1)), n),
    ),
    "sweep: members": (1000, swept),
    "constrain: values": (100_000, constrained),
    "unwrap, partition, project: values": (
        100_000,
        lambda n: call(lambda x: (jn.unwrap(x), jn.partition(x), jn.project(x)), constrained(n)()),
    ),
    "bilateral: names": (1000, lambda n: call(jn.bilateral, *names(n))),
    "save: cells": (10_000, lambda n: call(jn.save, fresh(), circuit(n))),
    "load: cells": (10_000, loading),
}
