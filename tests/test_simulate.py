"""`simulate`: solvers, noise, events, failure, memory, precision and bad input."""

import re

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from systems import Growth, Leaky, Network, Noisy, Spiking, assert_close

import jaxneuro as jn
from jaxneuro.integrate import solvers
from jaxneuro.integrate.products import fast_products

CONTROLLER = diffrax.PIDController(rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize(
    "solver",
    [
        diffrax.Euler(),
        diffrax.Heun(),
        diffrax.Midpoint(),
        diffrax.Ralston(),
        diffrax.Bosh3(),
        diffrax.Tsit5(),
        diffrax.Dopri5(),
        diffrax.Dopri8(),
    ],
    ids=lambda solver: type(solver).__name__,
)
def test_an_unrolled_step_equals_the_solvers_own(solver):
    def field(t, y):
        return jnp.sin(3 * t) - y**3

    with jax.enable_x64():
        y, term = jnp.array([0.5, -1.0]), diffrax.ODETerm(lambda t, y, _: field(t, y))
        own = solver.step(term, 0.0, 0.2, y, None, solver.init(term, 0.0, 0.2, y, None), False)[0]
        assert_close(y + solvers.increment(solver, None, field, y, 0.2, 0 * y), own, 1e-13)


@pytest.mark.parametrize(
    ("steps", "every"), [(1, 1), (1009, 1), (1009, 1009), (2018, 1009), (1500, 3)]
)
def test_saving_and_chunking_change_neither_value_nor_gradient(steps, every):
    net = Network.random(70, gain=0.8)

    def ours(net, drive):
        return jn.simulate(
            net, drive, duration=steps * 0.01, dt=0.01, save_every=every, solver=diffrax.Euler()
        ).ys

    def by_hand(net, drive):
        def step(y, _):
            return (y + 0.01 * net.vector_field(0, y, drive),) * 2

        return jax.lax.scan(step, net.initial_state(), None, steps)[1][every - 1 :: every]

    def results(run):
        batch = jax.vmap(run, (None, 0))
        drives = jnp.array([0.1, 0.5, 1.0])
        return batch(net, drives), jax.grad(lambda net: jnp.sum(batch(net, drives) ** 2))(net)

    assert_close(results(ours), results(by_hand), 2e-4)


@pytest.mark.parametrize("dt", [0.02, 0.005])
def test_noise_has_the_statistics_of_theory(dt):
    def run(key):
        return jn.simulate(Noisy(0.2), duration=20, dt=dt, key=key, save_every=round(0.2 / dt)).ys[
            10:
        ]

    ys = jax.vmap(run)(jax.random.split(jax.random.key(0), 400))
    assert ys.var() == pytest.approx(0.5**2 * 0.2 / 2, rel=0.025)
    assert np.mean(ys[:, 1:] * ys[:, :-1]) / ys.var() == pytest.approx(np.exp(-1), abs=0.015)


def test_noise_needs_a_key_and_does_not_repeat_when_a_run_goes_on():
    with pytest.raises(ValueError, match="has noise, so it needs key="):
        jn.simulate(Noisy(0.01), duration=1, dt=0.01)
    first = jn.simulate(Noisy(0.01), duration=10, dt=0.01, key=jax.random.key(0))
    second = jn.simulate(
        Noisy(0.01), duration=10, dt=0.01, key=jax.random.key(0), state=first.state
    )
    assert abs(np.corrcoef(first.ys, second.ys)[0, 1]) < 0.15


def test_events_give_the_firing_rate_of_theory():
    _, counts = jn.simulate(Spiking(0.02), 1.5, duration=2.01, dt=1e-5, save_every=1000).ys
    assert counts[-1] == int(2.01 / (0.02 * np.log(3)))


@pytest.mark.parametrize(
    "options",
    [{"engine": "scan"}, {"engine": "fused"}, {"stepsize_controller": CONTROLLER}],
    ids=["scan", "fused", "adaptive"],
)
def test_one_diverging_member_is_flagged_and_harms_no_other(options):
    def final(tau):
        trace = jn.simulate(Growth(tau), duration=1, dt=0.01, **options)
        return trace.ys[-1], trace.ok

    taus = np.array([2.0, 0.5, 3.0], np.float32)
    (values, ok), gradients = jax.vmap(jax.value_and_grad(final, has_aux=True))(taus)
    assert ok.tolist() == [True, False, True]
    assert_close(
        (values[::2], gradients[::2]), (1 / (1 - 1 / taus[::2]), -1 / (taus[::2] - 1) ** 2), 1e-3
    )
    with pytest.raises(
        jn.DivergenceError, match=r"Growth diverged by t = 0\.5\d* s.*try a dt below"
    ):
        final(0.5)


@pytest.mark.parametrize(("units", "engine"), [(100, "scan"), (4, "scan"), (4, "fused")])
def test_gradient_memory_grows_as_the_root_of_the_steps(units, engine):
    def memory(steps):
        def loss(net, drive):
            return jn.simulate(
                net, drive, duration=steps * 0.1, dt=0.1, save_every=steps, engine=engine
            ).ys.sum()

        gradient = jax.jit(jax.grad(lambda net: jax.vmap(loss, (None, 0))(net, jnp.ones(64)).sum()))
        return gradient.lower(Network.random(units)).compile().memory_analysis().temp_size_in_bytes

    assert memory(160_000) < 5 * memory(10_000) < 5 * 47 * 2**20


@pytest.mark.parametrize(
    ("platform", "options"),
    [("cpu", {}), ("cuda", {}), ("tpu", {}), ("cpu", {"stepsize_controller": CONTROLLER})],
)
def test_every_product_is_of_the_highest_precision(platform, options):
    def loss(net, drive):
        return jn.simulate(net, drive, duration=100, dt=0.1, **options).ys.sum()

    gradient = jax.jit(jax.vmap(jax.value_and_grad(loss), (None, 0)))
    text = (
        gradient.trace(Network.random(40), jnp.ones(3))
        .lower(lowering_platforms=(platform,))
        .as_text()
    )
    dots = re.findall(r"dot_general.*", text)
    assert dots
    assert all("[HIGHEST, HIGHEST]" in dot for dot in dots)
    assert jax.config.jax_default_matmul_precision is None


@pytest.mark.parametrize("size", [17, 50, 400])
@pytest.mark.parametrize(
    "subscripts", ["ij,j->i", "i,ij->j", "bij,bj->bi", "bi,ibj->bj", "ijb,ij->b"]
)
def test_rewritten_products_equal_plain_ones(subscripts, size):
    lengths, rng = {"i": size, "j": size + 3, "b": 18}, np.random.default_rng(0)
    a, b = (
        rng.normal(size=[lengths[c] for c in s]).astype(np.float32)
        for s in subscripts.split("->")[0].split(",")
    )

    def results(wrap):
        product = wrap(lambda a, b: jnp.einsum(subscripts, a, b))
        return jax.jit(
            lambda a, b: (
                product(a, b),
                jax.grad(lambda *x: jnp.sum(product(*x) ** 2), (0, 1))(a, b),
            )
        )(a, b)

    assert_close(results(fast_products), results(lambda f: f), 1e-5)


def test_new_values_compile_nothing(compilations):
    def run(tau, start, amplitude, seed, origin):
        drive = jn.Pulse(start, 0.5, amplitude) + jn.Samples(np.full(200, amplitude), 0.01)
        jn.simulate(Noisy(tau), drive, duration=1, dt=0.01, key=jax.random.key(seed), start=origin)

    run(0.1, 0.1, 1.0, 0, 0.0)
    assert compilations
    compilations.clear()
    run(0.2, 0.123, 3.0, 1, 0.456)
    assert not compilations


def test_truncation_keeps_values_and_limits_the_gradient_to_its_window():
    def final(amplitude, truncate):
        return jn.simulate(Leaky(1.0), amplitude, duration=2, dt=0.01, truncate=truncate).ys[-1]

    assert_close(jax.value_and_grad(final)(1.0, 0.5), (1 - np.exp(-2), 1 - np.exp(-0.5)), 1e-4)


def test_a_drive_may_close_over_traced_values():
    def final(a):
        return jn.simulate(Leaky(1.0), lambda t: a * t, duration=10, dt=0.01).ys[-1]

    assert_close(jax.vmap(jax.grad(final))(jnp.ones(2)), np.full(2, 9 + np.exp(-10)), 1e-4)


class Misshapen(Leaky):
    def vector_field(self, t, state, drive):
        return state, state


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"drive": np.ones(3)}, r"returned shape \(3,\) for a state of shape \(\)"),
        (
            {"system": Network.random(4), "drive": np.ones(3)},
            r"state of shape \(4,\) with a drive of shape \(3,\)",
        ),
        ({"system": Misshapen(1.0)}, "must return the state's structure"),
        ({"system": Leaky}, "must be an AbstractSystem"),
        ({"drive": np.nan}, "drive must be finite, but is NaN"),
        ({"drive": "loud"}, "drive must be a number"),
        ({"state": np.nan}, "state must be free of NaN"),
        ({"dt": -0.1}, "dt must be positive"),
        ({"duration": 0}, "duration must be positive"),
        ({"duration": 1e9}, "at most 536,870,912"),
        ({"save_every": 3}, "must divide the run's 10 steps"),
        ({"engine": "fuse"}, "Did you mean 'fused'"),
        ({"engine": "adaptive"}, "needs a stepsize_controller"),
        ({"engine": "scan", "stepsize_controller": CONTROLLER}, "takes fixed steps"),
        ({"solver": "heun"}, "must be a Diffrax solver"),
        ({"solver": diffrax.LeapfrogMidpoint()}, "remembers earlier steps"),
        ({"key": 0}, "key must be one key"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        jn.simulate(**{"system": Leaky(1.0), "duration": 1.0, "dt": 0.1} | change)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: jn.Pulse(0.5, 0.1), "stop must be start or later"),
        (lambda: jn.Pulse(np.nan, 0.1), "start must be a time, but is NaN"),
        (
            lambda: jn.Pulse(0, 1, [1, np.nan]),
            r"amplitude must be finite, but is NaN at index \[1\]",
        ),
        (lambda: jn.Pulse([0, 0], 1, [1, 2, 3]), "do not broadcast"),
        (lambda: jn.Samples(jnp.array([0, np.inf]), 0.1), "values must be finite"),
        (lambda: jn.Samples([], 0.1), "has no rows"),
        (lambda: jn.Samples([1], 0), "dt must be positive"),
    ],
)
def test_bad_stimuli_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@pytest.mark.parametrize(
    "solver", [diffrax.Kvaerno3(), diffrax.ImplicitEuler()], ids=["Kvaerno3", "Euler"]
)
@pytest.mark.parametrize("scale", [1e-6, 1e3])
def test_implicit_solvers_take_fixed_steps_at_any_scale(solver, scale):
    circuit = jn.GradedCircuit(
        "ABC", jn.Electrical("A", "B", 1.0), jn.Chemical("B", "C", 2.0), tau=1e-4
    )

    def final(current):
        return jn.simulate(
            circuit, {"A": jn.Pulse(0.01, 1, current)}, duration=0.5, dt=1e-3, solver=solver
        ).ys[-1]

    np.testing.assert_allclose(
        final(3 * scale), [2 * scale, scale, 2 * np.tanh(scale / 10)], rtol=1e-3
    )
    assert jax.grad(lambda current: final(current)[1])(scale) == pytest.approx(1 / 3, rel=1e-3)


@pytest.mark.parametrize("units", [4, 30])
def test_gradients_under_shard_map(units):
    def loss(weights):
        return jn.simulate(Network(weights), 0.5, duration=100, dt=0.1).ys.mean()

    mesh, spec = (
        jax.sharding.Mesh(np.array(jax.devices()[:1]), "m"),
        jax.sharding.PartitionSpec("m"),
    )
    gradient, weights = (
        jax.vmap(jax.grad(loss)),
        jnp.stack([Network.random(units, 0.5).weights] * 2),
    )
    sharded = jax.jit(jax.shard_map(gradient, mesh=mesh, in_specs=spec, out_specs=spec))
    assert_close(sharded(weights), gradient(weights), 1e-4)


def test_nothing_keeps_a_tracer():
    def loss(weights):
        return jn.simulate(
            Network(weights), lambda t: weights[0] * t, duration=70, dt=0.1
        ).ys.mean()

    with jax.checking_leaks():
        for units in (3, 20):
            assert np.isfinite(jax.jit(jax.vmap(jax.grad(loss)))(jnp.ones((2, units, units)))).all()
