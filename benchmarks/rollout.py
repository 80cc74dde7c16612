"""The gradient of a batch of closed-loop rollouts: 10 states, 3,000 Heun steps.

    python benchmarks/rollout.py [MEMBERS ...]

The system is a user's own class, under plain `vmap` and `grad`. Each network has 16 starts.
"""

import sys

import diffrax
import jax
import jax.numpy as jnp
from timing import machine, race

import jaxneuro as jn

STEPS, DT, STARTS = 3000, 0.1, 16


class Crawler(jn.AbstractSystem):
    weights: jax.Array
    offsets: jax.Array
    gain: jax.Array

    def initial_state(self):
        return jnp.zeros(10).at[6].set(2.5)

    def vector_field(self, t, state, drive):
        v, (x, y, heading, _) = state[:6], state[6:]
        odour = jnp.exp(-(x**2 + y**2) / (2 * 1.6**2))
        sensed = jnp.concatenate([self.gain * odour[None], jnp.zeros(5)])
        dv = (self.weights @ jnp.tanh(v) + self.offsets + sensed - v) / 0.5
        body = [
            0.022 * jnp.cos(heading),
            0.022 * jnp.sin(heading),
            v[4] - v[5],
            odour / (STEPS * DT),
        ]
        return jnp.concatenate([dv, jnp.stack(body)])


def by_jaxneuro(worm, start):
    return jn.simulate(worm, duration=STEPS * DT, dt=DT, save_every=STEPS, state=start).ys[-1, -1]


def by_diffeqsolve(worm, start):
    term = diffrax.ODETerm(worm.vector_field)
    return diffrax.diffeqsolve(
        term, diffrax.Heun(), 0.0, STEPS * DT, DT, start, max_steps=STEPS + 2
    ).ys[0, -1]


def by_scan(worm, start):
    @jax.checkpoint
    def step(y, _):
        k = worm.vector_field(0.0, y, None)
        return y + DT / 2 * (k + worm.vector_field(0.0, y + DT * k, None)), None

    return jax.lax.scan(step, start, None, STEPS)[0][-1]


def gradient(rollout):
    batch = jax.vmap(jax.vmap(rollout, (None, 0)), (0, None))
    return jax.jit(jax.grad(lambda worms, starts: batch(worms, starts).sum()))


if __name__ == "__main__":
    on_cpu = jax.default_backend() == "cpu"
    if not on_cpu:
        jax.config.update("jax_default_matmul_precision", "highest")  # a CPU's is so already
    print(machine())
    print("members | jaxneuro ms (first call s) | diffeqsolve ms | scan ms | ratios | difference")
    for members in map(int, sys.argv[1:] or ((16, 1024) if on_cpu else (4096, 65536))):
        draws = 0.15 * jax.random.normal(jax.random.key(0), (members // STARTS, 43))
        worms = Crawler(draws[:, :36].reshape(-1, 6, 6), draws[:, 36:42], draws[:, 42])
        starts = (
            jnp.tile(worms.initial_state(), (STARTS, 1)).at[:, 8].set(jnp.linspace(0, 6, STARTS))
        )
        ways = {way: gradient(way) for way in (by_jaxneuro, by_diffeqsolve, by_scan)}
        (ours, cold, warm), (theirs, _, plain), (_, _, scan) = race(ways, worms, starts).values()
        gap = jnp.median(
            jnp.linalg.norm(ours.offsets - theirs.offsets, axis=1)
            / jnp.linalg.norm(theirs.offsets, axis=1)
        )
        print(
            f"{members} | {warm * 1e3:.1f} ({cold:.1f}) | {plain * 1e3:.1f} | {scan * 1e3:.1f} | "
            f"{plain / warm:.1f}x, {scan / warm:.1f}x | {gap:.0e}"
        )
