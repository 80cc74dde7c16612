"""A layered circuit of the leech's shape: 4, 40 and 8 cells, 8 stimuli, 100 Euler steps.

The targets are synthetic. The peers have the same free weights, with their signs and mirror.
"""

import numpy as np

from . import jax_for_peers

DT, STEPS, TAU, SYNAPSE_TAU, RATE, UPDATES = 0.005, 100, 0.02, 0.04, 0.01, 1000
TOUCHES = 20 * np.vstack([np.eye(4), np.eye(4) + np.eye(4)[[1, 3, 0, 2]]], dtype=np.float32)
ON = np.isin(np.arange(STEPS), range(10, 60))
TARGET = np.einsum("t,pm->ptm", ON, TOUCHES @ np.cos(np.arange(32).reshape(4, 8)) / 10)
KINDS = "chemical", "electrical"


def release(v):
    import jax

    return jax.nn.sigmoid((v - 10) / 3)


def circuit(seed):
    import jax
    from jax.nn.initializers import normal, uniform

    import jaxneuro as jn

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
        key=jax.random.key(seed),
    )


def inputs(seeds):
    """For each kind of connection: its ends, and the free values that it takes its weights from."""
    import jax

    import jaxneuro as jn

    def arrays(seed):
        model, found = circuit(seed), {}
        for kind in KINDS:
            edges = getattr(model, kind)
            free = edges.weight.free
            parts = edges.source, edges.target, edges.weight.index, free.lower, free.upper
            names = "source", "target", "index", "lower", "upper"
            found |= {f"{kind}_{name}": jn.unwrap(x) for name, x in zip(names, parts)}
            found[kind] = free.value
        return found

    found = jax.vmap(arrays)(np.arange(seeds or 1))
    return {name: x if name in KINDS else x[0] for name, x in found.items()}


def answer(result):
    """The first losses of training, which rounding has not yet moved apart; or the gradients."""
    return result[:101] if np.shape(result[0]) == () else np.hstack(result)


def our_loss(model):
    import diffrax
    import jax

    import jaxneuro as jn

    def trial(touch):
        drive = {"P": jn.Pulse(10 * DT, 60 * DT, touch)}
        trace = jn.simulate(model, drive, duration=STEPS * DT, dt=DT, solver=diffrax.Euler())
        return trace.ys[:, -8:]

    return ((jax.vmap(trial)(TOUCHES) - TARGET) ** 2).mean()


def training_jaxneuro(**_):
    import jaxneuro as jn

    start, options = circuit(0), {"steps": UPDATES, "learning_rate": RATE, "progress": False}
    return lambda: jn.fit(start, our_loss, **options).losses


def gradient_jaxneuro(chemical, **_):
    import equinox as eqx
    import jax

    import jaxneuro as jn

    params, rest = jn.partition(jax.vmap(circuit)(np.arange(len(chemical))))

    def gradient(params, rest):
        found = jax.grad(lambda p: our_loss(jn.unwrap(eqx.combine(p, rest))))(params)
        return [getattr(found, kind).weight.free.value for kind in KINDS]

    run, args = jax.jit(jax.vmap(gradient)), jax.device_put((params, rest))
    return lambda: run(*args)


def matrices(free, wiring):
    import jax.numpy as jnp

    chemical, pairs = (
        jnp.zeros((52, 52))
        .at[wiring[f"{kind}_source"], wiring[f"{kind}_target"]]
        .set(x[wiring[f"{kind}_index"]])
        for kind, x in zip(KINDS, free)
    )
    return chemical, pairs + pairs.T - jnp.diag((pairs + pairs.T).sum(0))


def euler(v, s, current, chemical, junctions):
    total = (s @ chemical + v @ junctions).at[:, :4].add(current)
    return v + DT / TAU * (total - v), s + DT / SYNAPSE_TAU * (release(v) - s)


def error(voltages):
    return ((voltages.swapaxes(0, 1) - TARGET) ** 2).mean()


def gradient_scan(**wiring):
    jax = jax_for_peers()

    def loss(free):
        weights = matrices(free, wiring)

        def step(state, on):
            state = euler(*state, on * TOUCHES, *weights)
            return state, state[0][:, -8:]

        return error(jax.lax.scan(step, (np.zeros((8, 52), np.float32),) * 2, ON)[1])

    run, free = jax.jit(jax.vmap(jax.grad(loss))), jax.device_put([wiring[x] for x in KINDS])
    return lambda: run(free)


def training_brainpy(**wiring):
    """Its whole training loop is compiled."""
    import brainpy as bp
    import brainpy.math as bm

    jnp = jax_for_peers().numpy
    free = {kind: bm.TrainVar(jnp.asarray(wiring[kind][0])) for kind in KINDS}
    v, s = bm.Variable(jnp.zeros((8, 52))), bm.Variable(jnp.zeros((8, 52)))
    adam = bp.optim.Adam(RATE, train_vars=free)

    def loss():
        weights = matrices([x.value for x in free.values()], wiring)
        v.value = s.value = jnp.zeros((8, 52))

        def step(on):
            v.value, s.value = euler(v.value, s.value, on * TOUCHES, *weights)
            return v.value[:, -8:]

        return error(bm.for_loop(step, jnp.asarray(ON)))

    def update(_):
        gradients, value = bm.grad(loss, grad_vars=free, return_value=True)()
        adam.update(gradients)
        for kind, x in free.items():
            x.value = jnp.clip(x.value, wiring[f"{kind}_lower"], wiring[f"{kind}_upper"])
        return value

    return bm.jit(lambda: bm.for_loop(update, jnp.arange(UPDATES)))
