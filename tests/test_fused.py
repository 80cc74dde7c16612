"""The fused engine: its arithmetic on the CPU, and its kernels lowered for CUDA."""

from unittest import mock

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import grad, vmap
from systems import Leaky, Network, Noisy, Spiking, assert_close, needs_mosaic

import jaxneuro as jn
from jaxneuro.integrate.fused import kernels
from jaxneuro.integrate.fused.backends import MISSING_FROM_MOSAIC
from jaxneuro.integrate.fused.loop import Loop, Operands
from jaxneuro.integrate.fused.nodes import Operation
from jaxneuro.integrate.fused.scalars import ELEMENTWISE, ScalarProgram
from jaxneuro.integrate.fused.stages import as_floats, as_typed


@jax.custom_jvp
def surrogate(x, width):
    return (x > 0).astype(x.dtype)


surrogate.defjvp(lambda p, t: (surrogate(*p), t[0] / (p[1] + p[0] ** 2)))


def arithmetic(x):
    """Every elementwise operation that the engine claims."""
    a, b = x[0], x[1]
    count = jnp.clip(-(9 * a).astype(int) * 3 - 1, -20, 20) % 7
    flag = ((a > b) & (a >= 0) | (a < -b) | ~(a <= 1)) ^ (a == b) ^ (a != 2)
    return (
        jnp.stack(
            [
                jnp.abs(a)
                + jnp.arctan2(a, b)
                + jnp.arctan(b)
                + jax.lax.clamp(-0.5, a, 0.5)
                + jnp.cos(a) / (2 + jnp.sin(b)),
                (2 + a**2) ** -2
                + jnp.exp(b)
                + jnp.exp2(a)
                + jnp.expm1(b)
                + a**3
                + jnp.square(b)
                + jnp.sign(a),
                jnp.log(2 + a**2)
                + jax.nn.softplus(b)
                + jax.nn.sigmoid(a)
                + jnp.minimum(a, b)
                + jnp.tan(a / 9),
                (2 + a**2) ** 0.3
                + jax.lax.rsqrt(2 + b**2)
                + jnp.sqrt(3 + a**2)
                + jnp.where(flag, a, jnp.tanh(b)),
            ]
        )
        + flag.astype(x.dtype) * count
    )


def indexing(x):
    """Every way of moving elements about."""
    square = x.reshape(2, 2)
    moved = (
        x[jnp.array([3, 0, 0, 2])]
        + x.at[1].set(2.0)
        + x.at[jnp.array([0, 0])].add(x[2:])
        + jnp.roll(x, 1)
    )
    products = (square.T @ square).ravel() + jnp.einsum("ij,ik->ijk", square, square).sum(1).ravel()
    return (
        moved
        + products
        + jnp.pad(x[::-2], 1)
        + x.max()
        + jnp.linalg.norm(x + 3)
        + jnp.concatenate(jnp.split(x, 2)[::-1])
    )


class Everything(jn.AbstractSystem):
    gain: jax.Array
    width: jax.Array
    mask: jax.Array

    def initial_state(self):
        return {
            "x": jnp.array([0.3, -0.2, 0.1, 0.4]),
            "clock": jnp.zeros(()),
            "latch": jnp.zeros(()),
        }

    def vector_field(self, t, state, drive):
        x = state["x"]
        push = arithmetic(x) + indexing(x) + surrogate(x, self.width) + drive * jnp.sin(t)
        return {
            "x": jnp.where(self.mask, self.gain, 0.2) * jnp.tanh(0.1 * push) - x,
            "clock": 1.0,
            "latch": None,
        }

    def update(self, t, state, drive, dt, key):
        return state | {"latch": jnp.maximum(state["latch"], state["x"][0])}

    def observe(self, t, state, drive):
        return state["x"] * self.gain + t, state["latch"] * drive, jnp.ones(())


def everything(engine, every):
    def loss(gain, amplitude):
        system = Everything(gain, jnp.asarray(0.5), jnp.array([True, False, True, True]))
        drive = jn.Pulse(0.25, 3.0, amplitude) + jn.Samples(amplitude * jnp.arange(10.0), 1.0)
        trace = jn.simulate(
            system,
            drive,
            duration=10,
            dt=0.1,
            save_every=every,
            engine=engine,
            solver=diffrax.Euler(),
            truncate=4.0,
        )
        return sum(jnp.sum(jnp.sin(y)) for y in jax.tree.leaves((trace.ys, trace.state.y)))

    return jax.jit(vmap(jax.value_and_grad(loss, (0, 1))))


MEMBERS = jnp.linspace(0.5, 1.5, 20), jnp.linspace(-1, 1, 20)


def test_the_sample_covers_every_operation():
    program = ScalarProgram(
        lambda x: [[arithmetic(*x), grad(lambda x: arithmetic(x).sum())(*x)]], [[jnp.ones(4)]], 5000
    )
    used = {node.primitive.name for node in program.nodes if isinstance(node, Operation)}
    assert ELEMENTWISE - used <= {"one_minus_square"}  # which only newer JAX has


def lowered(traced):
    """The program for a CPU, and whether any kernel went into it."""
    with mock.patch.object(kernels, "forward", wraps=kernels.forward) as forward:
        return traced.lower(), forward.called


@pytest.mark.parametrize("every", [1, 5, 100])
def test_kernels_equal_the_scan(every):
    traced = (everything(engine, every).trace(*MEMBERS) for engine in ("fused", "scan"))
    (fused, scan), with_kernels = zip(*map(lowered, traced))
    assert with_kernels == (True, False)
    assert_close(fused.compile()(*MEMBERS), scan.compile()(*MEMBERS), 2e-5)


@needs_mosaic
@pytest.mark.parametrize("every", [1, 5])
def test_kernels_lower_for_cuda(every):
    text = everything("fused", every).trace(*MEMBERS).lower(lowering_platforms=("cuda",)).as_text()
    assert text.count("custom_call @mosaic_gpu") >= 3


@pytest.mark.parametrize("name", ["log1p", "expm1", "tan", "pow", "atan", "atan2"])
def test_stand_ins_for_what_mosaic_lacks(name):
    x = np.array([-0.9, -1e-7, 0, 1e-10, 1e-4, 0.5, 1.2, 30], np.float32)
    args = {
        "pow": np.meshgrid(x, np.float32([2, 3, 0.5, 0])),
        "atan2": np.meshgrid(x, np.float32([-30, -1, 0, 1e-4, 1])),
    }.get(name, [x])
    with np.errstate(invalid="ignore"):
        expected = getattr(np, name)(*args)
    np.testing.assert_allclose(
        MISSING_FROM_MOSAIC[name](*map(jnp.asarray, args)), expected, rtol=1e-5
    )


def nested(engine):
    states, weights = (
        jax.random.normal(jax.random.key(0), (5, 2)),
        jax.random.normal(jax.random.key(1), (7, 2, 2)),
    )

    def loss(w, drive):
        run = vmap(
            lambda y: jn.simulate(Network(w), drive, duration=2, dt=0.1, state=y, engine=engine).ys
        )
        return jnp.sum(run(states) ** 2)

    return {
        "vmap of vmap of grad": lambda: vmap(vmap(grad(loss), (0, None)), (None, 0))(
            weights, jnp.array([0.5, 1])
        ),
        "a shared parameter": lambda: grad(lambda d: vmap(loss, (0, None))(weights, d).sum())(0.7),
        "jacfwd": lambda: jax.jacfwd(loss)(weights[0], 0.7),
        "jacrev": lambda: jax.jacrev(vmap(loss, (None, 0)))(weights[0], jnp.array([0.5, 1, 2])),
        "hessian": lambda: jax.hessian(loss)(weights[0], 0.7),
        "grad of grad": lambda: grad(grad(loss, 1), 1)(weights[0], 0.7),
    }


@pytest.mark.parametrize("case", nested("scan"))
def test_every_nesting_of_transformations_works(case):
    expected = jax.jit(nested("scan")[case])()
    for engine in ("fused", "auto"):
        assert_close(jax.jit(nested(engine)[case])(), expected, 2e-5)


def batch_gradient(members):
    def loss(net):
        return jn.simulate(net, duration=100, dt=0.1).ys.sum()

    return jax.jit(vmap(grad(loss))).trace(Network(jnp.ones((members, 4, 4))))


@needs_mosaic
def test_a_users_class_takes_the_kernels_without_asking():
    assert "mosaic_gpu" in batch_gradient(300).lower(lowering_platforms=("cuda",)).as_text()
    assert [lowered(batch_gradient(members))[1] for members in (300, 2)] == [True, False]


def test_a_tpu_gets_the_scan():
    text = batch_gradient(300).lower(lowering_platforms=("tpu",)).as_text()
    assert "dot_general" in text
    assert "custom_call" not in text


class Sorting(Network):
    def vector_field(self, t, state, drive):
        return jnp.sort(state)


@pytest.mark.parametrize(
    ("system", "options", "engine", "reason"),
    [
        (Network.random(4), {}, "fused", "small"),
        (Network.random(4), {"members": 2}, "scan", "too few members"),
        (Network.random(4), {"platform": "tpu"}, "scan", "Hopper"),
        (Network.random(400), {}, "scan", "more than 256"),
        (Sorting.random(4), {}, "scan", "'sort'"),
        (Spiking(1.0), {}, "scan", "scalars"),
        (
            Leaky(1.0),
            {"stepsize_controller": diffrax.PIDController(1e-3, 1e-6)},
            "adaptive",
            "controller",
        ),
    ],
)
def test_the_choice_can_be_inspected(system, options, engine, reason):
    choice = jn.choose_engine(system, dt=0.1, **{"members": 1024} | options)
    assert choice.engine == engine
    assert reason in choice.reason


def test_forcing_the_engine_on_what_it_cannot_run_says_why():
    with pytest.raises(ValueError, match="cannot run this: a step uses the operation 'sort'"):
        jn.simulate(Sorting.random(4), duration=1, dt=0.1, engine="fused")


def test_noise_is_the_same_in_both_engines():
    def run(engine):
        return jn.simulate(Noisy(0.1), duration=1, dt=0.01, key=jax.random.key(0), engine=engine).ys

    assert_close(run("fused"), run("scan"), 1e-6)


@pytest.mark.parametrize("dtype", ["int32", "int8", "uint16", "bool"])
def test_whole_numbers_pass_through_a_kernel_exactly(dtype):
    x = jnp.array([0, 1, -1, 2**24 + 1, 2**31 - 1, 2**31 - 65, -(2**31), 77 - 2**31]).astype(dtype)
    there = jax.jit(lambda x: as_floats([x], jnp.dtype("float32")))(x)
    assert there[0].dtype == jnp.float32
    assert as_typed(there, [x])[0].tolist() == x.tolist()


@pytest.mark.parametrize(
    "function",
    [
        lambda x, i: x[i],
        lambda x, i: x[:, i[0]],
        lambda x, i: jnp.take(x, i, 1, fill_value=9),
        lambda x, i: x.at[i].add(x * x),
        lambda x, i: x.at[:, i].add(x[0], mode="clip"),
        lambda x, i: x.at[i[1]].set(x[0] + 1),
        lambda x, i: jax.lax.dynamic_slice_in_dim(x, i[0], 2),
        lambda x, i: jax.lax.dynamic_update_slice_in_dim(x, -x[:2], i[2], 0),
        lambda x, i: jax.lax.scan(lambda c, r: (c * r + i, c), x[0], x, reverse=True)[1],
    ],
)
def test_a_program_indexes_and_loops_as_jax_does(function):
    x = jax.random.normal(jax.random.key(0), (3, 3, 50))
    i = jax.random.randint(jax.random.key(1), (3, 50), -5, 6)
    program = ScalarProgram(lambda x, i: [[function(*x, *i)]], [[x[..., 0]], [i[:, 0]]], 2000)
    (rows,) = program(lambda _, p, *a, **k: p.bind(*a, **k), 50, list(x.reshape(9, 50)), list(i))
    expected = jnp.stack([function(x[..., m], i[:, m]).ravel() for m in range(50)], 1)
    assert_close(jnp.stack(rows), expected, 1e-6)


class Flickering(Leaky):
    """A flag that flips at random, a count of its flips, and a delay."""

    def initial_state(self):
        line = jn.DelayLine(0.0, delay=0.3, dt=0.1)
        return jnp.zeros(()), jnp.array(False), jnp.int32(2**30 + 1), line

    def vector_field(self, t, state, drive):
        return (drive + state[1] + state[3].read() / 3 - state[0]) / self.tau, None, None, None

    def update(self, t, state, drive, dt, key):
        flip = jax.random.bernoulli(key, 0.3 * jax.nn.sigmoid(state[0]))
        return state[0], state[1] ^ flip, state[2] + flip, state[3].push(state[0], dt)

    def observe(self, t, state, drive):
        return state[0], state[2]


def small_cells():
    excite = jn.Synapses("a", "b", 0.5, jn.SpikeTriggered(tau=0.002))
    return jn.Network({"a": jn.HodgkinHuxley(), "b": jn.HodgkinHuxley()}, excite)


def tumbling_worm():
    body = jn.Worm(pirouettes=0.3, sensor_noise=jn.Jitter(0.1))
    return jn.ClosedLoop(jn.LinearNetwork.random(3, key=jax.random.key(0)), body)


SMALL = {
    "random events": (lambda: Flickering(1.0), 0.1, 1.0),
    "Hodgkin-Huxley": (jn.HodgkinHuxley, 5e-5, 10.0),
    "Izhikevich": (jn.Izhikevich, 1e-3, 2.0),
    "pirouettes": (tumbling_worm, 0.1, 0.1),
    "two cells": (small_cells, 5e-5, 10.0),
    "cable": (lambda: jn.HodgkinHuxley(morphology=jn.Morphology.cable(100, 1, 3)), 5e-5, 0.1),
}


def small_batch(name, engine):
    """Members with drives and keys of their own, and one system between them."""
    make, dt, drive = SMALL[name]

    def loss(drive, key, system):
        ys = jn.simulate(system, drive, duration=100 * dt, dt=dt, key=key, engine=engine).ys
        return jax.tree.leaves(ys)[0].mean(), ys

    args = drive * jnp.linspace(1, 2, 5), jax.random.split(jax.random.key(0), 5), make()
    return jax.jit(vmap(grad(loss, has_aux=True), (0, 0, None))), args


FURTHER = [pytest.param(name, marks=pytest.mark.smoke) for name in list(SMALL)[3:]]


@pytest.mark.parametrize("name", [*list(SMALL)[:3], *FURTHER])
def test_small_cells_and_random_events_equal_the_scan(name):
    (fused, args), (scan, _) = (small_batch(name, engine) for engine in ("fused", "scan"))
    with mock.patch.object(kernels, "backward", wraps=kernels.backward) as backward:
        actual, expected = fused(*args), scan(*args)
    assert backward.called
    assert_close(actual, expected, 2e-5)
    if name == "random events":
        assert (actual[1][1] == expected[1][1]).all()
        assert (expected[1][1][:, -1] > 2**30 + 5).all()


@needs_mosaic
@pytest.mark.parametrize("name", SMALL)
def test_small_cells_and_random_events_lower_for_cuda(name):
    function, args = small_batch(name, "fused")
    text = function.trace(*args).lower(lowering_platforms=("cuda",)).as_text()
    assert text.count("custom_call @mosaic_gpu") >= 3


@needs_mosaic
def test_the_gpu_kernels_give_the_scans_results_in_an_interpreter(interpreted_mosaic):
    def step(carry, x):
        v, count = carry
        return jnp.tanh(v[::-1] * x + v[count % 2]), count + (v[0] > 0)

    first, x = (jnp.zeros(2), jnp.int32(0)), jnp.zeros(())
    loop = Loop(step, lambda carry, x: carry[0] * x, first, x)
    loop.translate()
    v, xs, zs, *bars = (
        jax.random.normal(jax.random.key(i), (3, *shape))
        for i, shape in enumerate([(2,), (2, 2), (2,), (2,), (2,), (2, 2)])
    )

    def operands(v, xs):
        return Operands([], as_floats([v, jnp.arange(3)], v.dtype), [xs], [zs])

    expected, pull = jax.vjp(lambda *a: vmap(lambda o: loop.scan(o, (2, 2)))(operands(*a)), v, xs)
    given = interpreted_mosaic, loop, (2, 2), operands(v, xs)
    assert_close(kernels.forward(*given), expected, 1e-6)
    wanted = Operands([], [True, False], [True], [False])
    assert_close(kernels.backward(*given, wanted, bars), pull(bars), 1e-5)


def test_a_million_steps_need_little_memory():
    def loss(net):
        return jn.simulate(net, duration=1e4, dt=0.01, save_every=1000, engine="fused").ys.sum()

    compiled = jax.jit(vmap(grad(loss))).lower(Network(jnp.ones((16, 2, 2)))).compile()
    every_state = 10**6 * 16 * 2 * 4
    assert compiled.memory_analysis().temp_size_in_bytes < every_state / 20


def test_a_small_circuit_fuses_with_its_own_solver():
    circuit = jn.GradedCircuit("ABC", jn.Chemical("A", "B", 5.0), jn.Electrical("B", "C", 10.0))

    def results(engine):
        def loss(circuit):
            return (
                jn.simulate(circuit, {"A": 5.0}, duration=0.2, dt=0.005, engine=engine)
                .ys[:, 2]
                .sum()
            )

        return eqx.filter_value_and_grad(loss)(circuit)

    assert_close(results("fused"), results("scan"), 1e-4)


@pytest.mark.parametrize("power", [-2, -1, 0, 1, 3])
def test_the_stand_in_for_whole_powers(power):
    assert MISSING_FROM_MOSAIC["integer_pow"](jnp.asarray(-2.0), y=power) == (-2.0) ** power


@needs_mosaic
def test_a_kernel_that_mosaic_refuses_falls_back_to_the_scan(monkeypatch):
    monkeypatch.setitem(MISSING_FROM_MOSAIC, "tanh", lambda x, **_: jnp.arcsinh(x))
    with pytest.warns(UserWarning, match="Mosaic GPU refused a kernel"):
        text = batch_gradient(301).lower(lowering_platforms=("cuda",)).as_text()
    assert "mosaic_gpu" not in text
