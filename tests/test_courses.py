"""Fits to time courses, on synthetic recordings from an independent simulation."""

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import scipy.integrate
from hypothesis import given, settings, strategies as st
from systems import assert_close
from test_commands import refused, succeed

import jaxneuro as jn
from jaxneuro import experiments
from jaxneuro.io import read_wiring

CELLS = ["115", "NA", "1e3", "=$x^{$", "out"]
EDGES = {(0, 2): 12.0, (1, 2): -6.0, (1, 3): 9.0, (2, 4): -8.0}
STIMULI = ["trial", "cell", "start", "stop", "amplitude"]


def teacher(pulses, times, calcium=False):
    """The last two cells, which share a gap junction."""
    weights = np.zeros((5, 5))
    weights[tuple(zip(*EDGES))] = list(EDGES.values())

    def field(t, y):
        v, s, c = y.reshape(3, 5)
        current = s @ weights + 0.5 * (v[[0, 1, 2, 4, 3]] - v)
        for cell, start, stop, amplitude in pulses:
            current[CELLS.index(cell)] += amplitude * (start <= t < stop)
        release, influx = np.tanh(v.clip(0) / 10), np.logaddexp(0, v / 4) - np.log(2)
        return np.r_[(current - v) / 0.03, (release - s) / 0.02, (influx - c) / 0.15]

    span = times[0] - 0.2, times[-1]
    y = scipy.integrate.solve_ivp(field, span, np.zeros(15), t_eval=times, max_step=0.004).y
    return y[13:].T if calcium else y[3:5].T - 60


def tables(seed, count, label, calcium=False, noise=0.0):
    """Trials of unequal length on clocks of their own, with uneven samples and gaps."""
    rng, stimuli, recordings = np.random.default_rng(seed), [], []
    for trial in range(count):
        clock, length = 1000 * trial, rng.uniform(0.5, 0.8)
        starts, amplitudes = clock + rng.uniform(0.05, 0.25, 2), rng.uniform(3, 16, 2)
        pulses = [(CELLS[i], t, t + 0.15, a) for i, (t, a) in enumerate(zip(starts, amplitudes))]
        times = clock + np.sort(rng.uniform(0, length, 70))
        values = teacher(pulses, times, calcium) + noise * rng.normal(size=(70, 2))
        values[rng.random((70, 2)) < 0.15 * (noise > 0)] = np.nan
        stimuli += [(f"{label}{trial}", *pulse) for pulse in pulses]
        columns = {"trial": f"{label}{trial}", "time": times} | dict(zip(CELLS[3:], values.T))
        recordings.append(pd.DataFrame(columns))
    return pd.DataFrame(stimuli, columns=STIMULI), pd.concat(recordings, ignore_index=True)


def write_inputs(folder, **options):
    rows = [(CELLS[i], CELLS[j], "chemical", 5) for i, j in EDGES] + [(*CELLS[3:], "electrical", 1)]
    wiring = pd.DataFrame(rows, columns=["pre", "post", "type", "weight"])
    paths = [folder / f"{name}.csv" for name in ("wiring", "stimuli", "recordings", "new", "truth")]
    made = (
        wiring,
        *tables(0, 6, "", **options),
        *tables(1, 3, "new ", options.get("calcium", False)),
    )
    for path, table in zip(paths, made):
        table.to_csv(path, index=False)
    return paths


def explained(predicted, truth):
    predicted, truth = (pd.read_csv(path).iloc[:, 2:].to_numpy() for path in (predicted, truth))
    return 1 - np.nanmean((predicted - truth) ** 2) / np.nanvar(truth, 0).mean()


def test_the_commands_predict_unseen_trials(tmp_path):
    wiring, stimuli, recordings, new, truth = write_inputs(tmp_path, noise=0.03)
    fit, out = tmp_path / "fit", tmp_path / "predicted.csv"
    tables = "--wiring", wiring, "--stimuli", stimuli, "--recordings", recordings
    assert "DOES NOT" not in succeed("fit", *tables, "--seeds", 4, "--out", fit)
    succeed("predict", fit, "--stimuli", new, "--times", truth, "--out", out)
    assert explained(out, truth) > 0.98
    assert "Give --stimuli" in refused("predict", fit, "--pairs", new, "--out", tmp_path / "x.csv")
    experiments.predict_recordings(fit, stimuli, out=(again := tmp_path / "again.csv"))
    assert pd.read_csv(again).iloc[:, :2].equals(pd.read_csv(recordings).iloc[:, :2])
    experiments.predict_recordings(fit, new, out=tmp_path / "a.csv", spread=tmp_path / "b.csv")
    spread = pd.read_csv(tmp_path / "b.csv")
    assert list(spread) == ["trial", "time", "'=$x^{$", "out"]
    assert len(spread) == 3 * 6 * 70
    assert 0 < spread["out"].max() < 1
    assert read_wiring(fit / "fitted_wiring.csv").cells == tuple(sorted(CELLS))
    assert len(pd.read_csv(fit / "connections.csv")) == 5
    assert len(pd.read_csv(fit / "next_experiments.csv")) == 25
    assert len(list(fit.glob("*.png"))) == 4
    with pytest.raises(ValueError, match="already exists"):
        experiments.predict_recordings(fit, new, out=recordings)


@pytest.mark.slow
def test_calcium_recordings_predict_unseen_trials(tmp_path):
    *given, new, truth = write_inputs(tmp_path, noise=0.01, calcium=True)
    experiments.fit_recordings(*given, out=tmp_path / "fit", readout="calcium")
    experiments.predict_recordings(tmp_path / "fit", new, times=truth, out=tmp_path / "out.csv")
    assert explained(tmp_path / "out.csv", truth) > 0.98


def student(tau):
    pre, post = np.array(CELLS)[np.transpose(list(EDGES))]
    synapses = jn.Chemical(pre, post, [10, -5, 5, -5], jn.Positive(tau))
    junction = jn.Electrical(*CELLS[3:], 1.0)
    return jn.GradedCircuit(CELLS, synapses, junction, tau=jn.Positive(tau))


def test_weights_and_time_constants_are_recovered_after_the_step_is_refined():
    # The start is so slow that its step cannot hold the answer.
    circuit = student(0.2)
    trials = jn.Trials.of(*tables(0, 6, "", noise=0.01))
    result = jn.fit_courses(circuit, trials)
    assert result.ok
    assert result.model.dt < jn.default_step(circuit)
    assert_close(jn.Wiring.of(result.model.circuit).weight, np.array([*EDGES.values(), 0.5]), 0.05)
    assert jn.unwrap(result.model.circuit.tau) == pytest.approx(0.03, rel=0.03)
    assert_close(jn.unwrap(result.model.baseline), np.full(2, -60), 1e-3)


def test_a_step_that_is_too_long_fails_the_check():
    trials = jn.Trials.of(*tables(0, 2, ""))
    with pytest.warns(RuntimeWarning, match="Halving the step moves the fitted traces"):
        result = jn.fit_courses(student(0.03), trials, dt=0.05, steps=20)
    assert not result.ok


@settings(max_examples=15)
@given(
    st.lists(st.tuples(st.floats(-1, 3), st.floats(0, 2)), min_size=1, max_size=4),
    st.floats(0.01, 0.3),
)
def test_every_step_gets_the_mean_of_its_pulses(pulses, dt):
    start, length = np.transpose(pulses)
    stimuli = {"trial": "a", "cell": "A", "start": start, "stop": start + length, "amplitude": 2}
    (batch,) = jn.Trials.of(stimuli, {"trial": "a", "time": [0.5, 2.0]}).on_grid(dt, 1)
    edges = 2.0 + dt * (np.arange(batch.currents.shape[1] + 1) - batch.step[1] - batch.fraction[1])
    charge = 2 * np.clip(edges[:, None] - start, 0, length).sum(1)
    assert charge[0] == pytest.approx(0, abs=1e-5) or start.min() > 2
    np.testing.assert_allclose(batch.currents[0, :, 0], np.diff(charge) / dt, atol=1e-4)


def test_short_trials_are_not_padded_to_a_long_one():
    labels, ends = np.arange(41), [100] + [1] * 40
    stimuli = {"trial": labels, "cell": "A", "start": 0, "stop": 0.5, "amplitude": 1}
    trials = jn.Trials.of(stimuli, {"trial": labels, "time": ends})
    assert sum(batch.currents.size for batch in trials.on_grid(0.01, 1)) == 14_000
    model = jn.RecordedCircuit(jn.GradedCircuit("A", tau=50.0), "A", 0.01)
    exact = (1 - np.exp(-0.01)) * np.exp(-(np.array(ends) - 0.5) / 50)
    assert_close(model.predict(trials)[:, 0], exact, 1e-4)


@pytest.mark.parametrize("tau", [1e-4, 0.3, 300.0])
def test_the_indicator_follows_a_ramp_exactly(tau):
    t = np.arange(50) * 0.02
    found = jn.Calcium(tau, 3.0, lambda v: v)(jnp.asarray(t[:, None]), 0.02)[:, 0]
    assert_close(found, 3 * (t + tau * np.expm1(-t / tau)), 1e-3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda s, r: (s.assign(trial=s.trial + ".0"), r), "Spell each trial alike"),
        (lambda s, r: (s.assign(amplitude=0), r), "No trial has a pulse"),
        (lambda s, r: (s.assign(start=s.start + 9e3, stop=s.stop + 9e3), r), "share a clock"),
        (
            lambda s, r: (s, r.assign(**dict.fromkeys(CELLS[3:], 1.0))),
            "Every recording is constant",
        ),
    ],
)
def test_unusable_tables_are_refused_before_any_folder_is_made(change, message, tmp_path):
    wiring, stimuli, recordings, *_ = write_inputs(tmp_path)
    for path, table in zip((stimuli, recordings), change(*tables(0, 2, ""))):
        table.to_csv(path, index=False)
    with pytest.raises(ValueError, match=message):
        experiments.fit_recordings(wiring, stimuli, recordings, out=tmp_path / "fit")
    assert not (tmp_path / "fit").exists()
