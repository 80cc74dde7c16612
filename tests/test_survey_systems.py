"""The survey's systems against closed forms, and the findings of its experiments."""

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from systems import assert_close

import jaxneuro as jn
from jaxneuro import experiments
from jaxneuro.experiments import survey
from jaxneuro.models.classics.colliculus import from_map, to_map

KEY = jax.random.key(0)
PATTERNS = np.random.default_rng(0).choice([-1.0, 1.0], (7, 41))


def test_self_excitation_raises_a_rate_units_gain_and_slows_it():
    trace = jn.simulate(jn.ThresholdNetwork([[0.75]], 1.0), 3.0, duration=0.1, dt=5e-4)
    assert_close(trace.ys[:, 0], 8 * (1 - np.exp(-trace.ts / 0.04)), 1e-4)


def test_a_shunting_field_rises_as_its_closed_form():
    drive, field = np.array([1.0, 2.0, 5.0]), jn.Shunting(3, decay=2.0, ceiling=3.0, floor=0.5)
    trace = jn.simulate(field, drive, duration=0.005, dt=1e-5)
    rest = (3.5 * drive - 0.5 * 8) / (2 + 8)
    assert_close(trace.ys, np.outer(1 - np.exp(-10 * trace.ts / 0.01), rest), 1e-4)


def test_the_basal_ganglia_rest_and_select_at_their_equilibria():
    def settled(saliences):
        return jn.simulate(jn.BasalGanglia(), saliences, duration=1, dt=0.01).ys[-1, :3]

    assert_close(settled(np.zeros(6)), np.full(3, 0.1695), 1e-3)
    assert_close(
        settled(np.array([0.4, 0.6, 0, 0, 0, 0])), np.array([0.2335, 0.0415, 0.4775]), 1e-3
    )


def test_many_channels_of_the_basal_ganglia_need_no_shorter_step():
    ganglia, saliences = jn.BasalGanglia(600), np.random.default_rng(0).uniform(0, 0.6, 600)
    fine = jn.simulate(ganglia, saliences, duration=2, dt=5e-4, solver=diffrax.Heun()).ys[-1]
    assert_close(jn.simulate(ganglia, saliences, duration=2, dt=0.01).ys[-1], fine, 1e-3)


def test_the_collicular_map_is_ottess_and_a_saccade_lands_on_its_target():
    assert_close(to_map([10, 0]), np.array([2.053, 0]), 1e-3)
    assert_close(from_map(to_map([4, -7])), np.array([4, -7]), 1e-5)
    field = jn.Colliculus()
    for target in [10.0, 5.0], [0.0, -40.0], [2.0, 0.0], [59.0, 0.0]:
        saccade = jn.simulate(field, field.stimulus(target), duration=0.1, dt=0.002).ys[-1]
        assert_close(saccade, np.array(target), 0.05)
    unlit = jn.simulate(field, field.stimulus([9, 0], 0.0), duration=0.1, dt=0.002)
    assert np.abs(unlit.ys[-1]).max() < 0.1


def test_hopfields_units_flip_in_turn_and_keep_their_value_without_input():
    weights = PATTERNS.T @ PATTERNS - 7 * np.eye(41)
    memory, ties = jn.Hopfield.storing(PATTERNS), 0
    for cue in np.random.default_rng(1).choice([-1.0, 1.0], (10, 41)):
        recall = jn.simulate(memory, state=cue.copy(), duration=2, dt=1).ys
        for unit in 2 * list(range(41)):
            ties += weights[unit] @ cue == 0
            cue[unit] = np.sign(weights[unit] @ cue) or cue[unit]
        assert np.array_equal(recall.pattern[-1], cue)
        assert recall.energy[-1] == pytest.approx(-cue @ weights @ cue / 82, rel=1e-5)
    assert ties


def test_the_graded_energy_falls_at_hopfields_rate():
    memory, state = jn.unwrap(jn.ContinuousHopfield.storing(PATTERNS, 3.0)), 0.2 * PATTERNS.mean(0)
    rate = np.asarray(memory.vector_field(0.0, state, 0.1))
    fall = jax.grad(lambda u: memory.observe(0.0, u, 0.1).energy)(state) @ rate
    assert fall == pytest.approx(-0.01 * np.sum(3 / np.cosh(3 * state) ** 2 * rate**2), rel=1e-4)


@pytest.mark.parametrize("ratio", [1 / 8, 8])
def test_two_tubes_resonate_where_their_impedances_match(ratio):
    def formants(ratio):
        return jn.Tract().resonances(jnp.where(jnp.arange(16) < 8, 1, ratio))

    angle, scale = np.arctan(ratio**0.5), 35_000 / (2 * np.pi * 8.75)  # tan^2(kl) is the ratio
    assert_close(formants(ratio), scale * np.array([angle, np.pi - angle, np.pi + angle]), 1e-5)
    slope = scale / (2 * ratio**0.5 * (1 + ratio))
    assert_close(jax.jit(jax.jacrev(formants))(float(ratio)), slope * np.array([1, -1, 1]), 1e-4)


def test_a_speaker_learns_a_vowel_and_adapts_by_the_share_of_its_hearing():
    target = np.array([560.0, 1700.0, 2500.0])
    speaker = jn.babble(jn.Speaker({"e": target}, hearing=6.0, touch=3.0), 1000, key=KEY)
    learned = jn.practise(speaker, ["e"] * 30)
    assert_close(learned.ys[0, 0], np.array([500, 1500, 2500]), 1e-4)
    assert_close(learned.ys[-1, 0] / target, np.ones(3), 1e-3)
    adapted = jn.practise(learned.model, ["e"] * 30, shift=[1.1, 1, 1], feel=0.0).ys[-1, 0, 0]
    assert np.log(adapted / 560) / np.log(1.1) == pytest.approx(-6 / (6 + 3), abs=0.05)
    blocked = learned.model.blocked("jaw", 0.5)
    said = jn.simulate(blocked, blocked.cue("e"), duration=2.0, dt=0.005).ys / target
    assert np.abs(said[0] - 1).max() > 0.1 > 0.01 > np.abs(said[-1] - 1).max()


def speaker():
    return jn.Speaker({"i": [270, 2290, 3010]})


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: jn.Hopfield.storing(PATTERNS > 0), "patterns must be 1 or -1, but is 0"),
        (lambda: jn.Hopfield.storing([]), "patterns is empty"),
        (lambda: jn.Hopfield(np.triu(np.ones((3, 3)))), "weights must be symmetric"),
        (
            lambda: jn.simulate(jn.Hopfield.storing(PATTERNS), state=np.ones(3), duration=1, dt=1),
            r"the cue must be an array of shape \(41,\)",
        ),
        (lambda: jn.ThresholdNetwork(np.ones((2, 3))), "weights must have shape"),
        (
            lambda: jn.simulate(jn.Shunting(3), [10.0, 20.0, 5.0], duration=0.02, dt=1e-3),
            "Shunting diverged .* a dt below",
        ),
        (lambda: jn.Hopfield([[-1, 0], [0, 0]]), "diagonal of weights must be zero or more"),
        (lambda: jn.Shunting(3, floor=-1), "floor must be zero or more"),
        (lambda: jn.BasalGanglia(dopamine=2), "dopamine must be from 0 to 1"),
        (lambda: jn.Colliculus().stimulus([-5, 0]), "horizontal part must be zero or more"),
        (lambda: jn.Colliculus().stimulus([[5, 0], [90, 0]]), "amplitude must be 1 to 60"),
        (lambda: jn.Colliculus().stimulus([np.nan, 0]), "targets must be finite"),
        (lambda: jn.Speaker({}), "count of targets"),
        (lambda: jn.Speaker({"i": [270, np.nan, 3010]}), "The target 'i' must be finite"),
        (lambda: jn.practise(speaker(), ["u"]), "Unknown sound 'u'"),
        (lambda: jn.practise(speaker(), ["i"]), "has not babbled"),
        (lambda: speaker().blocked("jaws", 0.0), "Did you mean 'jaw'"),
    ],
)
def test_bad_input_is_named(attempt, message):
    with pytest.raises(ValueError, match=message):
        attempt()


SHORTFALLS = {
    "art": ["It does so in every seed"],
    "orientation-map": ["It rises by 0.1 or more in every seed"],
}
"""The claims that the manual lists as not holding."""


@pytest.mark.slow
@pytest.mark.parametrize("name", survey.EXPERIMENTS)
def test_the_documented_findings_hold(name, tmp_path, request):
    if name == "diva":
        request.getfixturevalue("data")
    claims = experiments.run(name, out=tmp_path).summary["claims"]
    assert claims
    assert [claim["claim"] for claim in claims if not claim["holds"]] == SHORTFALLS.get(name, [])
