"""Training a layered circuit of the leech's shape: 4, 40 and 8 cells, 8 stimuli, 100 Euler steps.

    python benchmarks/leech.py [SEEDS ...]

The targets are synthetic. The first table is gradient and Adam step for one seed, against BrainPy
if it is installed. The second is the gradient alone, for batches of seeds, against a scan.
"""

import importlib.util
import sys

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.nn.initializers import normal, uniform
from timing import machine, race

import jaxneuro as jn

DT, STEPS, TAU, SYNAPSE_TAU, RATE, UPDATES = 0.005, 100, 0.02, 0.04, 0.01, 1000
TOUCHES = 20 * np.vstack([np.eye(4), np.eye(4) + np.eye(4)[[1, 3, 0, 2]]], dtype=np.float32)
ON = np.isin(np.arange(STEPS), range(10, 60))
TARGET = np.einsum("t,pm->ptm", ON, TOUCHES @ np.cos(np.arange(32).reshape(4, 8)) / 10)


def release(v):
    return jax.nn.sigmoid((v - 10) / 3)


def circuit(key):
    motor = jn.bilateral("DE", "VE", "DI", "VI")
    return jn.GradedCircuit(
        {
            "P": jn.bilateral("PD", "PV"),
            "inter": jn.bilateral(*map(str, range(20))),
            "motor": motor,
        },
        jn.Chemical("P", "inter", uniform(4), SYNAPSE_TAU, sign=1),
        jn.Chemical("inter", "motor", normal(1), SYNAPSE_TAU, sign=np.repeat([[1], [-1]], 20, 0)),
        jn.Chemical(motor[4:], motor[:4], -1.0, SYNAPSE_TAU, sign=-1),
        jn.Electrical(motor[::2], motor[1::2], 0.1),
        tau=TAU,
        transfer=release,
        mirror=("_L", "_R"),
        key=key,
    )


def by_jaxneuro(model):
    def trial(touch):
        drive = {"P": jn.Pulse(10 * DT, 60 * DT, touch)}
        trace = jn.simulate(model, drive, duration=STEPS * DT, dt=DT, solver=diffrax.Euler())
        return trace.ys[:, -8:]

    return jnp.mean((jax.vmap(trial)(TOUCHES) - TARGET) ** 2)


def euler(v, s, current, chemical, junctions):
    total = (s @ chemical + v @ junctions).at[:, :4].add(current)
    return v + DT / TAU * (total - v), s + DT / SYNAPSE_TAU * (release(v) - s)


def by_scan(model):
    def step(state, on):
        state = euler(*state, on * TOUCHES, model.chemical.weights, model.electrical.weights)
        return state, state[0][:, -8:]

    voltages = jax.lax.scan(step, (jnp.zeros((8, 52)),) * 2, ON)[1]
    return jnp.mean((voltages.swapaxes(0, 1) - TARGET) ** 2)


def brainpy_training(start):
    """The same free weights and bounds, with the whole training loop compiled."""
    import brainpy as bp
    import brainpy.math as bm

    groups = start.chemical, start.electrical
    free = [bm.TrainVar(edges.weight.free.value) for edges in groups]
    v, s = bm.Variable(jnp.zeros((8, 52))), bm.Variable(jnp.zeros((8, 52)))
    adam = bp.optim.Adam(RATE, train_vars=dict(zip("wg", free)))

    def loss():
        chemical, pairs = (
            jnp.zeros((52, 52)).at[e.source, e.target].set(x.value[e.weight.index])
            for e, x in zip(groups, free)
        )
        junctions = pairs + pairs.T - jnp.diag((pairs + pairs.T).sum(0))
        v.value = s.value = jnp.zeros((8, 52))

        def step(on):
            v.value, s.value = euler(v.value, s.value, on * TOUCHES, chemical, junctions)
            return v.value[:, -8:]

        return jnp.mean((bm.for_loop(step, jnp.asarray(ON)).swapaxes(0, 1) - TARGET) ** 2)

    def update(_):
        gradients, value = bm.grad(loss, grad_vars=dict(zip("wg", free)), return_value=True)()
        adam.update(gradients)
        for edges, x in zip(groups, free):
            x.value = jnp.clip(
                x.value, *jn.unwrap((edges.weight.free.lower, edges.weight.free.upper))
            )
        return value

    return bm.jit(lambda: bm.for_loop(update, jnp.arange(UPDATES)))


def training(start):
    def fit(start):
        return jn.fit(start, by_jaxneuro, steps=UPDATES, learning_rate=RATE, progress=False).losses

    ways = {"jaxneuro": lambda: fit(start)}
    if importlib.util.find_spec("brainpy"):
        ways["BrainPy"] = brainpy_training(start)
    results = race(ways)
    print(f"{UPDATES} updates | ms each | first call s | ratio | loss at first and after 100")
    for name, (losses, cold, warm) in results.items():
        ratio = warm / results["jaxneuro"][2]
        print(
            f"{name} | {warm / UPDATES * 1e3:.2f} | {cold:.1f} | {ratio:.1f}x | {losses[:101:100]}"
        )


def gradients(seeds):
    params, rest = jn.partition(jax.vmap(circuit)(jax.random.split(jax.random.key(0), seeds)))

    def gradient(loss):
        return jax.jit(jax.vmap(jax.grad(lambda p, r: loss(jn.unwrap(eqx.combine(p, r))))))

    ways = {way: gradient(way) for way in (by_jaxneuro, by_scan)}
    (ours, cold, warm), (theirs, _, scan) = race(ways, params, rest).values()
    gap = optax.tree.norm(optax.tree.sub(ours, theirs)) / optax.tree.norm(theirs)
    times = f"{warm * 1e3:.2f} ({cold:.1f}) | {scan * 1e3:.2f}"
    print(f"{seeds} | {times} | {scan / warm:.1f}x | {gap:.0e}")


if __name__ == "__main__":
    on_cpu = jax.default_backend() == "cpu"
    if not on_cpu:
        jax.config.update("jax_default_matmul_precision", "highest")  # a CPU's is so already
    print(machine())
    training(circuit(jax.random.key(0)))
    print("seeds | jaxneuro ms (first call s) | scan ms | ratio | difference")
    for seeds in map(int, sys.argv[1:] or ((1, 64) if on_cpu else (1, 1024))):
        gradients(seeds)
