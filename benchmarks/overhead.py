"""`simulate` against a hand-written `lax.scan`, on systems that the fused engine does not take.

    python benchmarks/overhead.py

The figures are our time over the scan's, so lower is better. The scan has no compensated sum. It
runs with and without `jax.checkpoint` on its step, and the faster counts. For the gradient it keeps
every step, or else, as we do, only the state between chunks.
"""

import functools

import jax
import jax.numpy as jnp
from timing import machine, race

import jaxneuro as jn

DT = 1e-3


class Leaky(jn.AbstractSystem):
    tau: jax.Array

    def initial_state(self):
        return jnp.zeros(())

    def vector_field(self, t, state, drive):
        return (drive - state) / self.tau


class Network(jn.AbstractSystem):
    weights: jax.Array

    def initial_state(self):
        return jnp.linspace(-1, 1, len(self.weights))

    def vector_field(self, t, state, drive):
        return (jnp.tanh(state) @ self.weights - state + drive) / 0.01


class FitzHughNagumo(jn.AbstractSystem):
    a: jax.Array

    def initial_state(self):
        return 0 * self.a, 0 * self.a

    def vector_field(self, t, state, drive):
        v, w = state
        return 100 * (v - v**3 / 3 - w + drive), 8 * (v + self.a - 0.8 * w)

    def observe(self, t, state, drive):
        return state[0]


def network(units):
    return Network(jax.random.normal(jax.random.key(0), (units, units)) / units**0.5)


def ours(steps, system, amplitude):
    return jn.simulate(system, jn.Pulse(0.05, 0.15, amplitude), duration=steps * DT, dt=DT).ys


def by_hand(wrap, chunks, steps, system, amplitude):
    def step(y, i):
        drive = amplitude * ((i >= 50) & (i < 150))
        k1 = system.vector_field(0.0, y, drive)
        k2 = system.vector_field(0.0, jax.tree.map(lambda y, k: y + DT * k, y, k1), drive)
        y = jax.tree.map(lambda y, a, b: y + DT / 2 * (a + b), y, k1, k2)
        return y, system.observe(0.0, y, drive)

    def chunk(y, numbers):
        return jax.lax.scan(wrap(step), y, numbers)

    if chunks == 1:
        return chunk(system.initial_state(), jnp.arange(steps))[1]
    numbers = jnp.arange(steps).reshape(chunks, -1)
    return jax.lax.scan(jax.checkpoint(chunk), system.initial_state(), numbers)[1]


def ratio(transform, chunks, system, steps, members):
    ways = [ours, *(functools.partial(by_hand, wrap, chunks) for wrap in (same, jax.checkpoint))]
    ways = [functools.partial(way, steps) for way in ways]
    ways = [jax.vmap(way, (None, 0)) for way in ways] if members > 1 else ways
    amplitude = jnp.linspace(0.5, 1, members).squeeze()
    timed = race(
        dict(enumerate(jax.jit(transform(way)) for way in ways)), system, amplitude, seconds=1
    )
    mine, theirs = (jax.tree.leaves(timed[i][0])[0] for i in (0, 1))
    assert jnp.linalg.norm(mine - theirs) < 1e-2 * jnp.linalg.norm(theirs)
    return f"{timed[0][2] / min(timed[1][2], timed[2][2]):.2f} ({timed[0][2] * 1e3:.2f} ms)"


def same(run):
    return run


def gradient(run):
    return jax.grad(lambda system, amplitude: jnp.mean(run(system, amplitude) ** 2))


if __name__ == "__main__":
    if jax.default_backend() != "cpu":
        jax.config.update("jax_default_matmul_precision", "highest")  # a CPU's is so already
    print(f"{machine()}\nsystem | steps | members | forward | gradient | gradient in chunks")
    for name, system, steps, members in [
        ("30 units", network(30), 2000, 1),
        ("200 units", network(200), 2000, 1),
        ("200 units", network(200), 500, 32),
        ("1,000 units", network(1000), 300, 1),
        ("1,000 FitzHugh-Nagumo cells", FitzHughNagumo(jnp.linspace(0.6, 0.8, 1000)), 2000, 1),
        ("one leaky cell", Leaky(jnp.asarray(0.01)), 20_000, 1),
    ]:
        kinds = (same, 1), (gradient, 1), (gradient, 20)
        ratios = (ratio(*kind, system, steps, members) for kind in kinds)
        print(name, steps, members, *ratios, sep=" | ", flush=True)
