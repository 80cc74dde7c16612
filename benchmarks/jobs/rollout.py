"""The gradient of a batch of closed-loop rollouts: 10 states, 3,000 Heun steps.

The system is a user's own class, under plain `vmap` and `grad`. Each network has 16 starts. The
exact answer is the scan's in float64.
"""

import numpy as np

from . import jax_for_peers

STEPS, DT, STARTS = 3000, 0.1, 16


def inputs(members):
    draws = np.random.default_rng(0).normal(0, 0.15, (max(members // STARTS, 1), 43))
    starts = np.zeros((min(members, STARTS), 10), np.float32)
    starts[:, 6], starts[:, 8] = 2.5, np.linspace(0, 6, len(starts))
    given = {"draws": draws.astype(np.float32), "starts": starts}
    with jax_for_peers().enable_x64():
        exact = answer(gradient_scan(**{k: x.astype(float) for k, x in given.items()})())
    return given | {"exact": exact}


def answer(gradients):
    """The median over networks, for a few tracks are so sensitive that rounding moves them."""
    return np.median(np.abs(gradients[1]), 0)


def field(state, weights, offsets, gain):
    import jax.numpy as jnp

    v, (x, y, heading, _) = state[:6], state[6:]
    odour = jnp.exp(-(x**2 + y**2) / (2 * 1.6**2))
    sensed = jnp.concatenate([gain * odour[None], jnp.zeros(5)])
    dv = (weights @ jnp.tanh(v) + offsets + sensed - v) / 0.5
    body = 0.022 * jnp.cos(heading), 0.022 * jnp.sin(heading), v[4] - v[5], odour / (STEPS * DT)
    return jnp.concatenate([dv, jnp.stack(body)])


def gradient(jax, rollout, draws, starts):
    batch = jax.vmap(jax.vmap(rollout, (None, 0)), (0, None))
    run = jax.jit(jax.grad(lambda worms, starts: batch(worms, starts).sum()))
    worms = draws[:, :36].reshape(-1, 6, 6), draws[:, 36:42], draws[:, 42]
    args = jax.device_put((worms, starts))
    return lambda: run(*args)


def gradient_jaxneuro(**inputs):
    import jax

    import jaxneuro as jn

    class Crawler(jn.AbstractSystem):
        parameters: tuple

        def initial_state(self):
            return np.zeros(10)

        def vector_field(self, t, state, drive):
            return field(state, *self.parameters)

    def rollout(worm, start):
        options = {"duration": STEPS * DT, "dt": DT, "save_every": STEPS}
        return jn.simulate(Crawler(worm), state=start, **options).ys[-1, -1]

    return gradient(jax, rollout, **inputs)


def gradient_diffeqsolve(**inputs):
    import diffrax

    def rollout(worm, start):
        term, heun = diffrax.ODETerm(lambda t, y, worm: field(y, *worm)), diffrax.Heun()
        solution = diffrax.diffeqsolve(
            term, heun, 0.0, STEPS * DT, DT, start, worm, max_steps=STEPS + 2
        )
        return solution.ys[0, -1]

    return gradient(jax_for_peers(), rollout, **inputs)


def gradient_scan(**inputs):
    jax = jax_for_peers()

    def rollout(worm, start):
        @jax.checkpoint
        def step(y, _):
            k = field(y, *worm)
            return y + DT / 2 * (k + field(y + DT * k, *worm)), None

        return jax.lax.scan(step, start, None, STEPS)[0][-1]

    return gradient(jax, rollout, **inputs)
