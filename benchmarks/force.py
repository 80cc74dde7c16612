"""FORCE training with the authors' settings: 14,400 steps, and an update at every second one.

    python benchmarks/force.py [UNITS [NETWORKS]]

One network races SciPy with BLAS, BrainPy if it is installed, and a hand-written scan. Several
race the scan under `vmap`. The peers use the textbook update, and all get the same network.
"""

import importlib.util
import sys

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse
import threadpoolctl
from scipy.linalg import blas
from timing import machine, race

import jaxneuro as jn

STEPS, ON_CPU = 14_400, jax.default_backend() == "cpu"
PHASES = np.outer(np.arange(1, STEPS + 1) * np.pi / 600, [1, 2, 3, 4])
TARGET = (1.3 / 1.5 * np.sin(PHASES) @ [1, 1 / 2, 1 / 6, 1 / 3]).astype(np.float32)


def by_jaxneuro(net):
    return jn.force(net, TARGET, dt=1e-3, progress=False).ys[1::2, 0]


def by_scan(matrix, feedback, start):
    def pair(carry, wanted):
        x, z, w, p = carry
        for _ in range(2):
            x += 0.1 * (jnp.tanh(x) @ matrix + feedback * z - x)
            z = w @ (r := jnp.tanh(x))
        k = r @ p
        c = 1 / (1 + r @ k)
        return (x, z, w - c * (z - wanted) * k, p - c * jnp.outer(k, k)), z

    return jax.lax.scan(pair, (start, 0.0, 0 * start, jnp.eye(len(start))), TARGET[1::2])[1]


def by_scipy(matrix, feedback, start, threads):
    matrix, outputs = scipy.sparse.csr_array(matrix.T), np.empty(STEPS, np.float32)
    x, w, p = start.copy(), 0 * start, np.eye(len(start), dtype=np.float32, order="F")
    r, z = np.tanh(x), np.float32(0)
    with threadpoolctl.threadpool_limits(threads):
        for step, wanted in enumerate(TARGET):
            x += 0.1 * (matrix @ r + feedback * z - x)
            z = outputs[step] = w @ (r := np.tanh(x))
            if step % 2:
                k = blas.ssymv(1.0, p, r)
                c = 1 / (1 + r @ k)
                blas.ssyr(-c, k, a=p, overwrite_a=True)
                w -= c * (z - wanted) * k
    return outputs[1::2]


def by_brainpy(matrix, feedback, start):
    """Its trainer has no stride, so each of its steps is two of ours. It goes on from call to
    call, which spares it a new compilation."""
    import brainpy as bp
    import brainpy.math as bm

    class Network(bp.DynamicalSystem):
        def __init__(self):
            super().__init__(mode=bm.batching_mode)
            self.x = bm.Variable(jnp.asarray(start[None]), batch_axis=0)
            self.z = bp.dnn.Dense(len(start), 1, bp.init.ZeroInit(), None, mode=bm.training_mode)

        def update(self, _):
            for _ in range(2):
                r = jnp.tanh(self.x.value)
                self.x.value += 0.1 * (r @ matrix + r @ self.z.W.value * feedback - self.x.value)
            return self.z(jnp.tanh(self.x.value))

    trainer = bp.ForceTrainer(Network(), alpha=1.0, progress_bar=False)
    wanted = jnp.asarray(TARGET[None, 1::2, None])
    return lambda: np.ravel(trainer.fit([0 * wanted, wanted]))


def plain(net):
    return net.matrix(), net.feedback[0], net.initial_state()


def contenders(units, networks):
    scan = by_scan if ON_CPU else jax.default_matmul_precision("highest")(by_scan)
    if networks > 1:
        keys = jax.random.split(jax.random.key(0), networks)
        nets = jax.lax.map(lambda key: jn.RateNetwork.random(units, key=key), keys)
        ours, scan = jax.jit(jax.vmap(by_jaxneuro)), jax.jit(jax.vmap(scan))
        arrays = jax.lax.map(plain, nets)
        return {"jaxneuro": lambda: ours(nets)[0], "scan": lambda: scan(*arrays)[0]}
    net = jn.RateNetwork.random(units, key=jax.random.key(0))
    arrays, scan = plain(net), jax.jit(scan)
    ways = {"jaxneuro": lambda: by_jaxneuro(net), "scan": lambda: scan(*arrays)}
    if ON_CPU:
        host = [np.asarray(x) for x in arrays]
        ways["SciPy, one thread"] = lambda: by_scipy(*host, 1)
        ways["SciPy, all threads"] = lambda: by_scipy(*host, None)
        if importlib.util.find_spec("brainpy"):
            ways["BrainPy"] = by_brainpy(*arrays)
    return ways


if __name__ == "__main__":
    units, networks = [*map(int, sys.argv[1:]), *(1000, 1)[len(sys.argv) - 1 :]]
    results = race(contenders(units, networks), rounds=3)
    print(f"{machine()}; {networks} of {units} units")
    print("way | us a step and network | first call, s | times ours | late error | early gap")
    ours, _, best = results["jaxneuro"]
    for name, (output, first, warm) in results.items():
        error = np.abs(output - TARGET[1::2])[-600:].mean()
        print(
            f"{name} | {warm / STEPS / networks * 1e6:.1f} | {first:.1f} | {warm / best:.2f} | "
            f"{error:.1e} | {np.abs(output - ours)[:300].max():.0e}"
        )
