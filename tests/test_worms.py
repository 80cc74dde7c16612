"""Closed loops, the worm's body and fields, and the klinotaxis circuit."""

import json

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg
import scipy.special
from systems import assert_close

import jaxneuro as jn
from jaxneuro.io import read_genes
from jaxneuro.models.worms.windows import Windows

KEY = jax.random.key(0)
STRAIGHT = jn.Rule(0.0, [0.0], lag=1.0)


class Cart(jn.AbstractBody):
    def initial_state(self):
        return jnp.array([1.0, 0.0])

    def sense(self, t, state):
        return state[0]

    def vector_field(self, t, state, drive):
        return jnp.stack([state[1], drive - 3 * state[1]])


def test_a_stiff_circuit_steers_a_body_of_the_users_own():
    circuit = jn.GradedCircuit("AB", jn.Electrical("A", "B", 1e4), tau=0.1)
    loop = jn.ClosedLoop(jn.Wired(circuit, {"A": 2.0}, {"B": -5.0}), Cart())
    trace = jn.simulate(loop, duration=2, dt=0.01)
    matrix = np.array([[0, 1, 0], [0, -3, -5], [10, 0, -10]])  # the two cells act as one
    exact = np.array([scipy.linalg.expm(matrix * t)[:, 0] for t in trace.ts])
    assert_close(trace.ys.body, exact[:, :2], 2e-3)
    assert_close(trace.ys.command, -5 * exact[:, 2], 2e-3)


class Restless(jn.AbstractSystem):
    def initial_state(self):
        return jnp.zeros(()), jnp.zeros(())

    def vector_field(self, t, state, drive):
        return 0.0, None

    def noise(self, t, state, drive):
        return 2.0, None

    def update(self, t, state, drive, dt, key):
        return state[0], state[1] + 1

    def observe(self, t, state, drive):
        return state[0]


def test_a_controller_keeps_its_noise_and_its_events():
    def run(key):
        return jn.simulate(jn.ClosedLoop(Restless(), Cart()), duration=1, dt=0.1, key=key).state.y

    noise, events = jax.vmap(run)(jax.random.split(KEY, 2000)).controller
    assert noise.std() == pytest.approx(2, rel=0.05)
    assert (events == 10).all()


def test_the_sums_of_a_straight_run():
    worm = jn.Worm(jn.ConicalField(0.5, 2.0), speed=0.1, reach=1.0)
    loop = jn.ClosedLoop(STRAIGHT, worm)
    start = loop.start(worm.placed([0, 3], -np.pi / 2))
    end = jn.simulate(loop, duration=25, dt=0.05, state=start).state.y.body
    found = end.fitness(25), end.chemotaxis_index(25), end.preference(25)
    assert_close(np.array(found), np.array([2 - 0.5 * 1.75, 1 - 1.75 / 3, -0.6]), 3e-3)


def test_a_worm_slides_along_the_wall_and_stays_inside():
    loop = jn.ClosedLoop(STRAIGHT, jn.Worm(jn.PlanarField(), radius=2.0, speed=0.1))
    track = jn.simulate(loop, duration=200, dt=0.25, state=loop.start(loop.body.placed([0, 1]))).ys
    assert np.linalg.norm(track.body[:, :2], axis=1).max() <= 2.001
    assert_close(track.body[-1], np.array([2, 0, 0]), 2e-3)
    assert track.sensed[-1] == pytest.approx(0.7, abs=1e-3)


def test_spots_diffuse_and_keep_their_salt():
    field = jn.DiffusingSpots([[0, 0], [0.5, 0]], amount=[0.2, 0.1])
    point, side = jnp.array([0.2, 0.3]), np.linspace(-4, 4, 201)
    laplacian = jnp.trace(jax.hessian(field)(point, 600.0))
    assert jax.grad(field, 1)(point, 600.0) == pytest.approx(1.5e-5 * float(laplacian), rel=1e-3)
    everywhere = jax.vmap(field)(np.stack(np.meshgrid(side, side), -1).reshape(-1, 2))
    assert everywhere.sum() * 0.04**2 * 0.18 == pytest.approx(0.3, rel=1e-3)


@pytest.mark.parametrize("dt", [0.1, 1.0])
def test_noise_and_pirouettes_have_their_laws_at_any_step(dt):
    worm = jn.Worm(lambda x, t: 0.0, sensor_noise=jn.Jitter(0.3, 2.0), pirouettes=0.1)
    loop, timing = jn.ClosedLoop(STRAIGHT, worm), {"dt": dt, "save_every": round(2 / dt)}
    runs = jax.vmap(lambda key: jn.simulate(loop, duration=10, key=key, **timing).ys)
    ys = runs(jax.random.split(KEY, 4000))
    assert ys.sensed[:, -1].std() == pytest.approx(0.3, rel=0.04)
    assert np.corrcoef(ys.sensed[:, -2:].T)[0, 1] == pytest.approx(np.exp(-1), abs=0.04)
    assert np.mean(ys.body[:, -1, 2] == 0) == pytest.approx(np.exp(-1), abs=0.025)


def test_the_navigator_has_the_sheets_rates():
    worm = jn.Worm(jn.PlanarField((0.5, 2.0)), speed=0.012, sideways=True, pirouettes=0.0)
    senses = worm.sense(0.0, worm.placed([0, 0], 0.0))
    command = jn.Navigator().observe(0.0, senses.concentration + 0.6 * 0.01, senses)
    assert command.turning == pytest.approx(np.radians(12.7 * 2.0) * 0.12, rel=1e-3)
    assert command.pirouettes == pytest.approx(0.023 / (0.4 + np.exp(-1.4)) + 0.0033, rel=1e-4)


@pytest.mark.parametrize(("recent", "earlier"), [(0.1, 0.1), (0.49, 0.76), (4.2, 0.3), (2.0, 2.0)])
def test_windows_follow_the_exact_means_of_a_head_sweep(recent, earlier):
    rate = 2 * np.pi / 4.2
    trace = jn.simulate(
        Windows.of(recent, earlier), lambda t: jnp.sin(rate * t), duration=40, dt=0.01
    )
    now, between, first = (
        -np.cos(rate * (trace.ts - x)) / rate for x in (0, recent, recent + earlier)
    )
    exact = (now - between) / recent - (between - first) / earlier
    assert_close(trace.ys[-500:], exact[-500:], 1e-3 if recent < 1 else 0.06)


def with_exact_windows(gene, slope, heading, duration, dt=0.01):
    """The index by forward Euler, with the whole history kept."""
    low, high = (
        np.array([0.1] * 2 + [-15] * 16 + [0, 0, 0, 1]),
        np.array([4.2] * 2 + [15] * 16 + [2.5, 2.5, 15, 3]),
    )
    p = low + (gene + 1) / 2 * (high - low)
    (n, m), bias = np.round(p[:2] / dt).astype(int), np.r_[p[2:8], p[6:8]]
    y, place, total = np.zeros(8), complex(4.5), 0
    history = [-slope * 4.5] * (n + m)
    for step in range(round(duration / dt)):
        history = [*history[1:], -slope * abs(place)]
        rise, out = (
            100 * (sum(history[m:]) / n - sum(history[:m]) / m),
            scipy.special.expit(y + bias),
        )
        sweep = p[20] * np.sin(2 * np.pi * step * dt / 4.2) * np.array([-1, -1, 1, 1])
        aiy = p[8:10] * max(rise, 0) + p[10:12] * max(-rise, 0) + p[18] * (y[[1, 0]] - y[:2])
        aiz = p[12:14] * out[:2] + p[19] * (y[[3, 2]] - y[2:4])
        smb = np.tile(p[14:16] * out[2:4], 2) + np.tile(p[16:18], 2) * out[4:] + sweep
        y += dt / 0.1 * (np.concatenate([aiy, aiz, smb]) - y)
        place, total = place + 0.022 * dt * np.exp(1j * heading), total + dt * abs(place)
        heading += dt * p[21] * (out[4:6].sum() - out[6:].sum())
    return 1 - total / duration / 4.5


def test_published_networks_score_as_stored_and_as_with_exact_windows(data):
    genes, stored = read_genes(data / "klinotaxis_networks" / "Result_aiy_aiz_negative.json")
    assay = jn.Assay(0.025, "chemotaxis_index", (4.5, 4.5), (0.01, 0.38))

    @jax.vmap
    def indices(gene):
        loop = jn.ClosedLoop(jn.Klinotaxis(gene), jn.Worm(jn.ConicalField(1.0)))
        draws = jn.draws(48, KEY).at[0].set([0.25, 0, 9 / 37])
        return assay.score(assay.runs(loop, draws, 500, KEY), 500)

    found = indices(genes[:3])
    np.testing.assert_allclose(found.mean(1), stored[:3], atol=0.015)
    assert found[0, 0] == pytest.approx(
        with_exact_windows(genes[0], 0.1, np.pi / 2, 500), abs=0.003
    )


def test_a_diverging_worm_spoils_no_other():
    assay, lags = jn.Assay(0.25), jnp.array([0.5, 1e-3, 0.6])
    network = jn.LinearNetwork.random(key=KEY)

    def loss(tau):
        loop = jn.ClosedLoop(eqx.tree_at(lambda n: n.tau, network, tau), jn.Worm())
        return assay(loop, jnp.full(3, 0.3), 20.0)

    values, gradients = jax.vmap(jax.value_and_grad(loss))(lags)
    assert np.isnan(values).tolist() == [False, True, False]
    assert gradients[2] == pytest.approx(float(jax.grad(loss)(lags[2])), rel=1e-3)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: jn.Worm(lambda x: x[0]), r"function of \(position, t\)"),
        (lambda: jn.Worm(lambda x, t: x), r"field's value has shape \(2,\)"),
        (lambda: jn.Worm(radius=2.0).placed([3, 0]), "dish's radius less the position's"),
        (lambda: jn.Worm(sensor_noise=0.1), r"must be Jitter\(sd, tau\)"),
        (lambda: jn.ClosedLoop(jn.Worm(), STRAIGHT), "body must be an AbstractBody"),
        (lambda: jn.ClosedLoop(jn.Navigator(), jn.Worm()), "sideways=True"),
        (lambda: jn.ClosedLoop(jn.Navigator(), jn.Worm(sideways=True)), "pirouettes=0.0"),
        (lambda: jn.ClosedLoop(STRAIGHT, jn.Worm(pirouettes=1.0)), "give key="),
        (lambda: jn.ClosedLoop(jn.GradedCircuit("AB"), jn.Worm()), r"output has shape \(2,\)"),
        (lambda: jn.Klinotaxis(np.full(22, 2.0)), "within its sign and bounds"),
        (lambda: jn.Assay(0.1, "fitnes"), "Did you mean 'fitness'"),
    ],
)
def test_bad_loops_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        jn.simulate(make(), duration=1, dt=0.5)


@pytest.mark.parametrize("content", [[], {"gene": 1}, [{"value": 1, "gene": [0] * 21}], [3]])
def test_other_files_are_not_taken_for_networks(content, tmp_path):
    (tmp_path / "genes.json").write_text(json.dumps(content))
    with pytest.raises(ValueError, match=r"genes\.json must be a list of networks"):
        read_genes(tmp_path / "genes.json")
