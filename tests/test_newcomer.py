"""Jobs that no experiment covers, done as a new user would do them. All targets are synthetic."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest
from jax.nn.initializers import uniform
from typer.testing import CliRunner

import jaxneuro as jn
from jaxneuro import cli

pytestmark = pytest.mark.smoke


def test_a_pyloric_rhythm_is_fitted_to_its_phases():
    cells, phases = ["PD", "LP", "PY"], np.array([0, 0.4, 0.65])
    pre, post = ["PD", "PD", "LP", "LP", "PY"], ["LP", "PY", "PD", "PY", "LP"]

    def run(circuit, duration):
        return jn.simulate(circuit, {"PD": jn.Pulse(0, 0.1, 10.0)}, duration=duration, dt=0.005)

    def loss(circuit):
        trace = run(circuit, 6)
        return jn.rhythm(trace.ts, trace.ys, after=2).error(period=1, phase=phases, amplitude=15)

    def member(key):
        circuit = jn.GradedCircuit(
            cells,
            jn.Chemical(pre, post, uniform(10), tau=0.05, sign=-1),
            jn.Chemical(cells, cells, 20.0, sign=1),
            jn.Chemical(cells, cells, -20.0, tau=jn.Positive(0.3), sign=-1),
            transfer=jn.Sigmoid(),
            key=key,
        )
        optimiser = optax.chain(optax.clip_by_global_norm(0.1), optax.adam(0.1))
        return jn.fit(circuit, loss, steps=600, optimiser=optimiser)

    results = jn.sweep(member, seeds=6)
    assert results.losses[:, -1].median() < 0.01
    # It is judged long after the fitted time, and by another measure: the crossings of zero.
    trace = run(results.model.sel(seed=results.losses[:, -1].idxmin()).item(), 30)
    times = jn.spike_times(trace.ts, trace.ys)
    first, every = (jn.bursts(x, gap=0.2, after=20) for x in (times[0], times))
    np.testing.assert_allclose(every.period, 1, rtol=0.05)
    np.testing.assert_allclose(jn.burst_phase(first, every)[1:], phases[1:], atol=0.05)


class Crawler(jn.AbstractBody):
    """At (x, y, heading) on a plate that warms along x. It feels how far it is from 20 degrees."""

    speed: float = 0.02
    slope: float = 0.5

    def initial_state(self):
        return jnp.array([2.0, 0.0, 0.0])

    def vector_field(self, t, state, drive):
        return jnp.array([self.speed * jnp.cos(state[2]), self.speed * jnp.sin(state[2]), drive])

    def sense(self, t, state):
        return -jnp.abs(self.slope * state[0])


def test_a_body_of_ones_own_learns_thermotaxis():
    key = jax.random.key(0)
    loop = jn.ClosedLoop(jn.LinearNetwork.random(key=key), Crawler())
    task = jn.Task(
        dt=0.25,
        start=lambda draw: jnp.array([6 * draw[1] - 3, 0, 2 * jnp.pi * draw[0]]),
        cost=lambda sample: -sample.sensed,
    )
    trained = jn.fit_behaviour(loop, task, key=key).model
    assert (trained.body.speed, trained.body.slope) == (0.02, 0.5)
    before, after = (
        np.abs(task.runs(x, jn.draws(16, jax.random.key(1)), 300, key).ys.body[:, -200:, 0]).mean()
        for x in (loop, trained)
    )
    assert after < 0.3 < 1 < before


def test_force_learns_a_table_as_a_person_saves_it(tmp_path):
    time = np.arange(0, 2400, 10)
    angle = 2 * np.pi * time / 1200
    clean = np.c_[10 + 25 * np.sin(angle), 30 + 20 * np.sin(angle - 1) + 12 * np.sin(2 * angle)]
    noisy = clean + np.random.default_rng(0).normal(0, 0.3, clean.shape)
    table = pd.DataFrame(np.c_[time, noisy], columns=["Time (ms)", "Hip (°)", "Knee (°)"])
    text = table.round(2).to_csv(sep=";", decimal=",", index=False)
    (tmp_path / "gait.csv").write_text(f"Synthetic gait;;\n{text}", "utf-8-sig")
    arguments = ["force", "--target", tmp_path / "gait.csv", "--out", tmp_path / "run"]
    ran = CliRunner().invoke(cli.app, list(map(str, arguments)))
    assert "Holds: Every network has learned" in ran.output, ran.exception
    made = pd.read_csv(tmp_path / "run/output.csv")
    np.testing.assert_allclose(made["time"], time / 1000)
    assert jn.relative_error(made[["Hip (°)", "Knee (°)"]].to_numpy(), clean) < 0.05
