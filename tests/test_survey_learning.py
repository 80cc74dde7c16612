"""`learn` on plain samples, and the survey's learning networks against plain NumPy and artlib."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from systems import assert_close

import jaxneuro as jn

KEY = jax.random.key(0)
POINTS = np.arange(1, 61)[:, None] ** 2 * np.sqrt([2, 3, 5]) % 1
CLASSES = (POINTS[:, 0] > POINTS[:, 1]).astype(int) + (POINTS[:, 2] > 0.5)
SEEDS = st.integers(0, 2**16)


def shipped_classics():
    """One of every class that these models add to the saved format."""
    patterns, speaker = [[1, -1, 1], [1, 1, -1]], jn.Speaker({"a": [700, 1100, 2400]})
    return [
        jn.LinearUnits(2, bias=True),
        jn.McCullochPitts.from_truth_table([0, 1, 1, 0]),
        jn.Feedforward((2, 3, 1), key=KEY),
        jn.ThresholdNetwork([[0.5]]),
        jn.Shunting(3, feedback=1.0, half=0.2),
        jn.MarrAlbus(2, 10, key=KEY),
        (jn.ART1(3, 0.5), jn.FuzzyART(3, 0.5), jn.FuzzyARTMAP(3)),
        jn.CorticalMap(3, 0.5, 2, key=KEY),
        jn.SelfOrganisingMap(POINTS.reshape(6, 10, 3)),
        jn.Colliculus(spacing=0.25),
        (jn.BasalGanglia(), jn.BasalGanglia().initial_state()),
        (jn.Hopfield.storing(patterns), jn.ContinuousHopfield.storing(patterns)),
        jn.Recall(jnp.ones(3), jnp.zeros(())),
        (speaker, speaker.initial_state()),
    ]


def test_least_mean_squares_with_a_mask_and_repeats_is_the_textbook_loop():
    mask, weights, outputs = np.arange(60) % 3 > 0, np.zeros(4), []
    for x, wanted, taught in 2 * list(zip(np.c_[POINTS, np.ones(60)], CLASSES, mask)):
        outputs.append(weights @ x)
        weights += 0.1 * taught * (wanted - outputs[-1]) * x
    target, units = np.where(mask, CLASSES, np.nan), jn.LinearUnits(3, bias=True)
    result = jn.learn(units, jn.Delta(0.1), target, POINTS, mask=mask, repeats=2, save_every=3)
    assert_close(
        (result.model.readout[:, 0], result.ys[:, 0]), (weights, np.array(outputs[2::3])), 1e-5
    )


def test_two_halves_of_rls_are_ridge_regression():
    units, rule = jn.LinearUnits(3), jn.RLS(alpha=0.3)
    half = jn.learn(units, rule, CLASSES[:30], POINTS[:30])
    whole = jn.learn(half.model, rule, CLASSES[30:], POINTS[30:], state=half.state)
    ridge = np.linalg.solve(POINTS.T @ POINTS + 0.3 * np.eye(3), POINTS.T @ CLASSES)
    assert_close(whole.model.readout[:, 0], ridge, 1e-5)


def test_a_key_shuffles_each_pass_and_the_answers_keep_their_rows():
    class Counting(jn.AbstractRule):
        def plastic(self, model):
            return model.readout

        def update(self, memory, model, moment):
            return model.readout + 1, None

    rows = np.arange(1.0, 11)
    ys = jn.learn(jn.LinearUnits(1), Counting(), drive=rows, repeats=2, key=KEY).ys
    first, second = (np.array(ys).reshape(2, 10) / rows).round() - [[0], [10]]
    assert sorted(first) == sorted(second) == list(range(10)) != list(first) != list(second)


def test_the_hebbian_rules_are_their_equations():
    start = jn.LinearUnits(3, 2, key=KEY)
    hebb, oja, bcm = (np.array(start.readout, float) for _ in range(3))
    theta = np.zeros(2)
    for x in POINTS:
        hebb += 0.05 * np.outer(x, x @ hebb)
        oja += 0.05 * (np.outer(x, y := x @ oja) - oja @ np.triu(np.outer(y, y)))
        bcm += 0.05 * np.outer(x, (y := x @ bcm) * (y - theta))
        theta += (y**2 - theta) / 5
    for rule, expected in (jn.Hebb(0.05), hebb), (jn.Oja(0.05), oja), (jn.BCM(0.05, 5.0), bcm):
        assert_close(jn.learn(start, rule, drive=POINTS).model.readout, expected, 1e-5)


@pytest.mark.parametrize("decay", ["exponential", "inverse"])
def test_the_map_is_kohonens_loop(decay):
    weights, places = POINTS[:12].copy(), np.argwhere(np.ones((3, 4)))
    som = jn.SelfOrganisingMap(weights.reshape(3, 4, 3))
    schedule = np.geomspace([0.5, 2], [0.01, 0.5], 61)
    if decay == "inverse":
        schedule = 1 / np.linspace(1 / schedule[0], 1 / schedule[-1], 61)
    for x, (rate, radius) in zip(POINTS, schedule):
        apart = ((places - places[((weights - x) ** 2).sum(1).argmin()]) ** 2).sum(1)
        weights += rate * np.exp(-apart / (2 * radius**2))[:, None] * (x - weights)
    trained = jn.learn(som, jn.Kohonen(decay=decay), drive=POINTS).model
    assert_close(trained.prototypes, weights.reshape(3, 4, 3), 1e-5)


def test_a_maps_errors_and_votes_by_hand():
    som, samples = jn.SelfOrganisingMap([[0.0], [9.0], [1.0]]), np.tile([0.25, 0.75, 0.5, 8], 70)
    assert_close(som.errors(samples), (0.5, 0.75), 1e-6)
    assert som.votes([0.1, 0.2, 0.3, 3.0], [1, 0, 0, 2], 3).tolist() == [0, 2, 2]


@pytest.mark.parametrize(
    ("rate", "labels"),
    [
        (1.0, "ababccbaaddeedffadagaaheghgibghjfkakfjlcjigmmnnebnmlagookacj"),
        (0.5, "ababbcaaacdbdaadcdceecdbcdeefeddghabghgcbcciihibbiggieiehahd"),
    ],
)
def test_fuzzy_art_has_the_labels_of_artlib(rate, labels):
    """They are from artlib 0.1.12's FuzzyART(rho=0.65, alpha=1e-3, beta=rate)."""
    result = jn.learn(jn.FuzzyART(3, 0.65), jn.Resonance(rate), drive=POINTS)
    assert result.ys.tolist() == [ord(letter) - ord("a") for letter in labels]
    assert len(result.model.boxes()[0]) == len(set(labels))


def searched(coded, vigilance, alpha, classes=None):
    """Try the categories by falling choice, and reset each that fails."""
    templates, labels = np.zeros((0, coded.shape[1])), []
    for x, label in zip(coded, np.zeros(len(coded)) if classes is None else classes):
        overlaps, level = np.minimum(x, templates).sum(1), vigilance
        for j in np.argsort(-overlaps / (alpha + templates.sum(1)), stable=True):
            if overlaps[j] / x.sum() >= level:
                if labels[j] == label:
                    templates[j] = np.minimum(x, templates[j])
                    break
                level = overlaps[j] / x.sum() + 1e-6
        else:
            templates, labels = np.vstack([templates, x]), [*labels, label]
    return templates, labels


@settings(max_examples=5)
@given(SEEDS, st.sampled_from([0.0, 0.5, 0.7, 0.9, 1.0]))
def test_art1_and_artmap_equal_the_sequential_search(seed, vigilance):
    rng, rule = np.random.default_rng(seed), jn.Resonance(capacity=300)
    bits, points = np.c_[rng.random((300, 15)) < 0.5, np.ones(300)], rng.random((300, 3))
    classes = rng.integers(3, size=300)
    art1, artmap = trained(
        jn.ART1(16, vigilance), jn.FuzzyARTMAP(3, vigilance), rule, bits, classes, points
    )
    assert np.array_equal(art1.templates[: art1.count], searched(bits, vigilance, 1.0)[0])
    templates, labels = searched(np.c_[points, 1 - points], vigilance, 1e-3, classes)
    assert np.array(artmap.labels)[: artmap.count].tolist() == labels
    assert_close(np.array(artmap.templates)[: artmap.count], templates, 1e-6)


@eqx.filter_jit
def trained(art1, artmap, rule, bits, classes, points):
    results = jn.learn(art1, rule, drive=bits), jn.learn(artmap, rule, classes, points)
    return [result.model.categories for result in results]


def test_art_grows_from_run_to_run_and_knows_a_point_again_at_full_vigilance():
    first = jn.learn(jn.FuzzyART(3, 1.0), jn.Resonance(), drive=POINTS[:30])
    second = jn.learn(first.model, jn.Resonance(), drive=POINTS)
    assert second.ys.tolist() == list(range(60))


def test_art_says_when_it_runs_out_of_room_or_its_traced_samples_are_out_of_range():
    def member(key, vigilance, scale):
        art = jn.FuzzyART(3, vigilance)
        return jn.learn(
            art, jn.Resonance(capacity=15), drive=scale * jnp.asarray(POINTS)
        ).model.count

    with pytest.raises(ValueError, match="ran out of categories: it has room for 15"):
        member(KEY, 0.9, 1.0)
    swept = jn.sweep(member, 1, {"vigilance": [0.0, 0.65, 0.9], "scale": [1.0, -0.01]})
    assert swept["ok"][0].values.tolist() == [[True, False], [True, False], [False, False]]


@given(st.lists(st.booleans(), min_size=16, max_size=16))
def test_any_truth_table_is_a_network(entries):
    table = np.reshape(entries, (8, 2))
    net = jn.McCullochPitts.from_truth_table(table)
    assert np.array_equal(net.predict(jn.binary_inputs(3)), table)


def test_the_perceptron_keeps_to_novikoffs_bound():
    points = np.c_[POINTS, np.ones(60)]
    sides = points @ (normal := np.array([1, -1, 0.5, -0.2])) / np.linalg.norm(normal)
    points, wanted = points[abs(sides) > 0.1], sides[abs(sides) > 0.1] > 0
    unit = jn.McCullochPitts((np.zeros(3), 0.0))
    result = jn.learn(unit, jn.Delta(1.0), wanted, points[:, :3], repeats=50)
    mistakes = result.ys.reshape(50, -1) != wanted
    assert 0 < mistakes.sum() <= (points**2).sum(1).max() / 0.1**2
    assert not mistakes[-1].any()


def test_backprop_without_a_hidden_layer_is_ridge_regression():
    net = jn.Feedforward((3, 1), key=KEY)
    fitted = jn.backprop(net, CLASSES, POINTS, loss="squared", decay=0.02, learning_rate=0.1).model
    centred = POINTS - POINTS.mean(0)
    ridge = np.linalg.solve(centred.T @ centred / 60 + 0.01 * np.eye(3), centred.T @ CLASSES / 60)
    assert_close(fitted.layers[0].weight[0], ridge, 1e-4)


def test_the_canceller_finds_the_noises_path():
    reference, path = np.random.default_rng(0).standard_normal(3000), np.array([0.5, -1, 0.25])
    result = jn.cancel_noise(np.convolve(reference, path)[:3000], reference, 3)
    assert_close(result.model.readout[:, 0], path, 1e-4)
    assert np.abs(result.ys[-100:]).max() < 1e-4


def test_one_climbing_fibre_signal_fits_its_sample_and_a_saved_cerebellum_agrees(tmp_path):
    taught = jn.learn(jn.MarrAlbus(3, 500, key=KEY), jn.Delta(1.0), [0.7], POINTS[:1]).model
    jn.save(tmp_path / "model", taught)
    assert jn.load(tmp_path / "model").predict(POINTS[:1]).item() == pytest.approx(0.7, rel=1e-5)


def test_the_sheet_is_wired_by_distance_and_its_rule_keeps_each_cells_sum():
    sheet, places = jn.CorticalMap(3, 1.0, 2, key=KEY), jn.hexagon(2)
    apart = np.linalg.norm(places[:, None] - places, axis=-1).round(2)
    blocks = (
        [0.4 * (apart == 1), 0.286 * (apart <= 1)],
        [-0.3 * np.isin(apart, (1.73, 2)), 0 * apart],
    )
    assert_close(sheet.cortex.weights.matrix(), np.block(list(blocks)), 1e-6)
    result = jn.learn(sheet, jn.Malsburg(0.1), drive=POINTS[:1])
    grown = sheet.afferent + 0.1 * np.outer(POINTS[0], result.ys)
    assert result.ys.max() > 0.1
    assert_close(result.model.afferent, 3 * grown / grown.sum(0), 1e-5)


def test_new_samples_and_rates_compile_nothing(compilations):
    net, cerebellum = jn.Feedforward((3, 4, 3), "relu", key=KEY), jn.MarrAlbus(3, 500, key=KEY)
    for rate in 0.1, 0.2:
        compilations.clear()
        jn.backprop(net, CLASSES, rate * POINTS, steps=2, learning_rate=rate)
        jn.learn(cerebellum, jn.Delta(rate), [0.7], rate * POINTS[:1])
    assert not compilations


def teach(model, rule, target=None, samples=POINTS, **options):
    return lambda: jn.learn(model(), rule, target, samples, **options)


def fuzzy():
    return jn.FuzzyART(3, 0.5)


def units():
    return jn.LinearUnits(3)


BLANK = np.where(np.arange(3) == 2, np.nan, POINTS)
RESONANCE, DELTA = jn.Resonance(), jn.Delta(0.1)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (teach(fuzzy, RESONANCE, samples=-POINTS), "FuzzyART's samples must be from 0 to 1"),
        (teach(fuzzy, RESONANCE, samples=BLANK), r"samples must be finite.* NaN at index \[0, 2\]"),
        (teach(fuzzy, RESONANCE, samples=POINTS[:0]), "samples is empty"),
        (teach(fuzzy, RESONANCE, samples=POINTS.T), r"shape \(samples, 3\)"),
        (teach(fuzzy, RESONANCE, samples=[["a", 0, 1]]), "samples must be an array of numbers"),
        (teach(fuzzy, RESONANCE, POINTS, None), "needs its samples as drive="),
        (teach(fuzzy, RESONANCE, CLASSES), "takes no target"),
        (teach(fuzzy, RESONANCE, dt=1.0), "Leave out dt"),
        (teach(fuzzy, jn.Kohonen()), "Kohonen trains a SelfOrganisingMap"),
        (teach(lambda: jn.ART1(3, 0.5), RESONANCE), "must be 0 or 1"),
        (teach(lambda: jn.FuzzyARTMAP(3), RESONANCE), "needs a target"),
        (teach(lambda: jn.FuzzyARTMAP(3), RESONANCE, CLASSES / 2), "whole numbers"),
        (teach(units, DELTA), "Delta needs a target"),
        (teach(units, DELTA, CLASSES[:5]), "target has 5 rows, but there are 60"),
        (teach(units, DELTA, POINTS), r"target must have shape \(samples, 1\)"),
        (teach(units, jn.Delta(1e4), CLASSES), "to infinity. Lower its rate"),
        (teach(units, jn.Oja(0.1)), "start the weights at random"),
        (lambda: fuzzy().predict(POINTS + 1), "from 0 to 1"),
        (lambda: jn.FuzzyART(3, 1.5), "vigilance must be from 0 to 1"),
        (lambda: jn.SelfOrganisingMap.sampled(BLANK, 3, key=KEY), "NaN"),
        (lambda: jn.SelfOrganisingMap.sampled(POINTS, (10**6,) * 2, key=KEY), "GiB of memory"),
        (lambda: jn.CorticalMap(3, 1.0, 2, key=KEY).predict(-POINTS), "zero or more"),
        (lambda: jn.McCullochPitts.from_truth_table([0, 1, 1]), r"2\^n rows"),
        (lambda: jn.backprop(jn.Feedforward((3, 2), key=KEY), CLASSES, POINTS), "from 0 to 1"),
        (lambda: jn.cancel_noise([1.0, 2.0], [0.0, 0.0], 2), "reference is zero"),
    ],
)
def test_bad_input_is_named(attempt, message):
    with pytest.raises(ValueError, match=message):
        attempt()
