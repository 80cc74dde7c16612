"""FORCE training with the authors' settings: 14,400 steps, and an update at every second one.

All get the same networks. The peers use the textbook update, and ours the square root. Our time
includes the test with learning off, which `force` always runs.
"""

import numpy as np

from . import jax_for_peers

STEPS = 14_400
PHASES = np.outer(np.arange(1, STEPS + 1) * np.pi / 600, [1, 2, 3, 4])
TARGET = (1.3 / 1.5 * np.sin(PHASES) @ [1, 1 / 2, 1 / 6, 1 / 3]).astype(np.float32)


def inputs(size, sweep=False):
    networks, units = (size, 1000) if sweep else (1, size)
    rng, fan = np.random.default_rng(0), units // 10
    source = np.stack([rng.random((units, units)).argsort(0)[:fan] for _ in range(networks)])
    return {
        "source": np.sort(source, 1),
        "weight": rng.normal(0, 1.5 / fan**0.5, source.shape).astype(np.float32),
        "feedback": rng.uniform(-1, 1, (networks, units)).astype(np.float32),
        "start": rng.normal(0, 0.5, (networks, units)).astype(np.float32),
    }


def answer(outputs):
    """The first 600 steps' outputs, before rounding has grown."""
    return np.asarray(outputs)[..., :300]


def network(source, weight, feedback, start):
    import jaxneuro as jn

    recurrent, readout = jn.FanIn(source, weight, len(start)), 0 * start[:, None]
    return jn.RateNetwork(recurrent, feedback[None], readout, start=start)


def by_jaxneuro(net):
    import jaxneuro as jn

    return jn.force(net, TARGET, dt=1e-3, progress=False).ys[1::2, 0]


def one_jaxneuro(**inputs):
    import jax

    net = jax.device_put(network(*(x[0] for x in inputs.values())))
    return lambda: by_jaxneuro(net)


def sweep_jaxneuro(**inputs):
    import jax

    nets, run = jax.vmap(network)(*inputs.values()), jax.jit(jax.vmap(by_jaxneuro))
    return lambda: run(nets)


def dense(source, weight, feedback, start):
    """The (sources, targets) matrices, with the rest."""
    matrices = np.zeros((*start.shape, start.shape[1]), np.float32)
    np.put_along_axis(matrices, source, weight, 1)
    return matrices, feedback, start


def by_scan(matrix, feedback, start):
    import jax
    import jax.numpy as jnp

    def pair(carry, wanted):
        x, z, w, p = carry
        for _ in range(2):
            x += 0.1 * (jnp.tanh(x) @ matrix + feedback * z - x)
            z = w @ (r := jnp.tanh(x))
        k = r @ p
        c = 1 / (1 + r @ k)
        return (x, z, w - c * (z - wanted) * k, p - c * jnp.outer(k, k)), z

    return jax.lax.scan(pair, (start, 0.0, 0 * start, jnp.eye(len(start))), TARGET[1::2])[1]


def one_scan(**inputs):
    jax = jax_for_peers()
    run, arrays = jax.jit(by_scan), jax.device_put([x[0] for x in dense(**inputs)])
    return lambda: run(*arrays)


def sweep_scan(**inputs):
    jax = jax_for_peers()
    run, arrays = jax.jit(jax.vmap(by_scan)), jax.device_put(dense(**inputs))
    return lambda: run(*arrays)


def on_host(learner, inputs):
    """`learner(units)` gives a function from the rates, output and target to the new readout."""
    import scipy.sparse

    matrix, feedback, start = (x[0] for x in dense(**inputs))
    matrix = scipy.sparse.csr_array(matrix.T)

    def run():
        x, w, outputs, update = start.copy(), 0 * start, 0 * TARGET, learner(len(start))
        r, z = np.tanh(x), np.float32(0)
        for step, wanted in enumerate(TARGET):
            x += 0.1 * (matrix @ r + feedback * z - x)
            z = outputs[step] = w @ (r := np.tanh(x))
            if step % 2:
                w = update(r, z, wanted)
        return outputs[1::2]

    return run


def one_scipy(**inputs):
    from scipy.linalg import blas

    def learner(units):
        w, p = np.zeros(units, np.float32), np.eye(units, dtype=np.float32, order="F")

        def update(r, z, wanted):
            k = blas.ssymv(1.0, p, r)
            c = 1 / (1 + r @ k)
            blas.ssyr(-c, k, a=p, overwrite_a=True)
            return blas.saxpy(k, w, a=c * (wanted - z))

        return update

    return on_host(learner, inputs)


def one_reservoirpy(**inputs):
    """Its reservoir has other equations, so only its readout is used."""
    from reservoirpy.nodes import RLS

    def learner(units):
        readout = RLS(alpha=1.0, fit_bias=False, input_dim=units, output_dim=1)

        def update(r, _, wanted):
            readout.partial_fit(r[None], np.full((1, 1), wanted))
            return readout.Wout[:, 0]

        return update

    return on_host(learner, inputs)


def one_brainpy(**inputs):
    """Its trainer has no stride, so each of its steps is two of ours. It goes on from call to
    call, which spares it a new compilation."""
    import brainpy as bp
    import brainpy.math as bm

    jnp = jax_for_peers().numpy
    matrix, feedback, start = (jnp.asarray(x[0]) for x in dense(**inputs))

    class Network(bp.DynamicalSystem):
        def __init__(self):
            super().__init__(mode=bm.batching_mode)
            self.x = bm.Variable(start[None], batch_axis=0)
            self.fed = bm.Variable(jnp.zeros((1, 1)), batch_axis=0)
            self.z = bp.dnn.Dense(len(start), 1, bp.init.ZeroInit(), None, mode=bm.training_mode)

        def advance(self, z):
            self.x.value += 0.1 * (jnp.tanh(self.x.value) @ matrix + z * feedback - self.x.value)
            return jnp.tanh(self.x.value)

        def update(self, _):
            self.fed.value = self.z(self.advance(self.advance(self.fed.value) @ self.z.W.value))
            return self.fed.value

    trainer = bp.ForceTrainer(Network(), alpha=1.0, progress_bar=False)
    wanted = jnp.asarray(TARGET[None, 1::2, None])
    return lambda: np.ravel(trainer.fit([0 * wanted, wanted]))
