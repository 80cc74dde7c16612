"""Work for the tests to run in real processes: job.py KIND FOLDER OUTPUT [PORT HOSTS HOST]."""

import itertools
import os
import sys
import time

import diffrax
import jax
import jax.numpy as jnp
import numpy as np

import jaxneuro as jn
from jaxneuro.training.checkpoints import Keeper

kind, folder, output, *cluster = sys.argv[1:]
if cluster:
    port, hosts, host = cluster
    address = f"127.0.0.1:{port}"
    jax.distributed.initialize(
        address,
        int(hosts),
        int(host),
        coordinator_bind_address=address,
        cluster_detection_method="deactivate",
    )

tick, ticks = Keeper.tick, itertools.count(1)


def reporting_tick(keeper, save, last=False):
    """Tell the test of each piece of work, and leave it time to strike."""
    print("tick", flush=True)
    time.sleep(float(os.environ.get("PAUSE", 0)))
    if next(ticks) == int(os.environ.get("HOLD", 0)):  # however late the test is, do not outrun it
        deadline = time.monotonic() + 120
        while not keeper.signal and time.monotonic() < deadline:
            time.sleep(0.01)
    tick(keeper, save, last)


Keeper.tick = reporting_tick
checkpoint = jn.Checkpoint(folder, float(os.environ.get("EVERY", 1e-6)))


class Pair(jn.AbstractSystem):
    weights: jax.Array

    def initial_state(self):
        return jnp.array([1.0, -0.5])

    def vector_field(self, t, state, drive):
        return self.weights @ jnp.tanh(state) - state


def train(key, goal=0.3, steps=12, controller=None, **options):
    def loss(pair, key):
        trace = jn.simulate(pair, duration=2, dt=0.1, stepsize_controller=controller)
        return jnp.mean((trace.ys - goal + 0.1 * jax.random.normal(key)) ** 2)

    result = jn.fit(Pair(jax.random.normal(key, (2, 2))), loss, steps=steps, key=key, **options)
    return {"weights": result.model.weights, "losses": result.losses}


def both(key, goal):
    adaptive = train(key, goal, controller=diffrax.PIDController(1e-5, 1e-7))
    return train(key, goal) | {"adaptive": adaptive["weights"]}


key = jax.random.key(0)
if kind == "fit":
    results = train(key, steps=60, checkpoint=checkpoint)
elif kind == "evolve":
    evolved = jn.evolve(
        jnp.ones(3), lambda x: jnp.sum(x**2), steps=60, key=key, checkpoint=checkpoint
    )
    results = {"x": evolved.model, "losses": evolved.losses}
elif kind == "learn":
    target = np.sin(np.arange(2500) / 30)[:, None]
    learned = jn.force(jn.RateNetwork.random(50, key=key), target, dt=1e-3, checkpoint=checkpoint)
    results = {"ys": learned.ys, "readout": learned.model.readout}
elif kind == "sweep":
    results = jn.sweep(train, 7, {"goal": [0.1, 0.2, 0.3]}, chunk=4, checkpoint=checkpoint)
else:
    results = jn.sweep(both, 9, {"goal": [0.1, 0.2, 0.3]}, checkpoint=checkpoint)
np.savez(output, **{name: np.asarray(x) for name, x in results.items()})
