"""The classic learning networks and brain systems."""

import numpy as np
from jobs.maps import blobs

import jaxneuro as jn

from . import KEY, RNG, call, normal, running

learn = call(jn.learn, progress=False)


def learning(model, rule, target, samples, **options):
    return lambda: learn(model, rule, target, samples, **options).model


def logic(rows):
    net = jn.McCullochPitts.from_truth_table(normal(2 ** int(np.log2(rows))) > 0)
    return call(net.predict, normal(1000, net.inputs) > 0)


def backprop(hidden):
    net, labels = jn.Feedforward((64, hidden, 10), key=KEY), RNG.integers(10, size=1000)
    return call(jn.backprop, net, labels, blobs()[:1000], steps=20, progress=False)


def artmap(samples):
    points = RNG.uniform(size=(samples, 2))
    inside = np.linalg.norm(points - 0.5, axis=1) ** 2 < 0.5 / np.pi
    return learning(jn.FuzzyARTMAP(2), jn.Resonance(), inside, points)


def colliculus(sites):
    field = jn.Colliculus(spacing=(52 / sites) ** 0.5)
    return running(field, field.stimulus([10, 0]), 200, 1e-3)


def hopfield(kind, units, steps):
    patterns = np.sign(normal(units // 10, units))
    return running(kind.storing(patterns), None, steps, 1e-3, state=patterns[0])


def speaker(utterances):
    talker = jn.babble(jn.Speaker({"a": [700, 1100, 2450]}), key=KEY)
    return lambda: jn.practise(talker, ["a"] * utterances, progress=False).ys


JOBS = {
    "McCulloch-Pitts, 1,000 samples: rows of the table": (256, logic),
    "Shunting field, 1,000 steps: cells": (
        100,
        lambda n: running(jn.Shunting(n, feedback=1.0, power=2), abs(normal(n)) / n, 1000, 1e-3),
    ),
    "Oja, 10,000 samples: inputs": (
        20,
        lambda n: learning(jn.LinearUnits(n, key=KEY), jn.Oja(1e-3), None, normal(10_000, n)),
    ),
    "Noise cancelling, 20,000 samples: taps": (
        16,
        lambda n: call(jn.cancel_noise, normal(20_000), normal(20_000), n),
    ),
    "Backprop, 20 steps on 1,000 samples: hidden units": (100, backprop),
    "Orientation map, 90 samples: cells, about": (
        169,
        lambda n: learning(
            jn.CorticalMap(19, 0.125, int((n / 3) ** 0.5), key=KEY),
            jn.Malsburg(),
            None,
            normal(90, 19) > 0.34,
        ),
    ),
    "ART-1, 100 inputs: samples": (
        500,
        lambda n: learning(jn.ART1(100, 0.3), jn.Resonance(), None, normal(n, 100) > 0),
    ),
    "Fuzzy ARTMAP, circle in the square: samples": (10_000, artmap),
    "Cerebellum, 2,000 samples: granule cells": (
        2000,
        lambda n: learning(
            jn.MarrAlbus(50, n, key=KEY), jn.Delta(0.5), normal(2000), normal(2000, 50)
        ),
    ),
    "Basal ganglia, 5,000 steps: channels": (
        6,
        lambda n: running(jn.BasalGanglia(n), RNG.uniform(size=n), 5000, 1e-3),
    ),
    "Colliculus, 200 steps: sites": (3300, colliculus),
    "Hopfield, 10 sweeps: units": (500, lambda n: hopfield(jn.Hopfield, n, 10), 100),
    "Continuous Hopfield, 20 steps: units": (
        500,
        lambda n: hopfield(jn.ContinuousHopfield, n, 20),
        100,
    ),
    "tapped: samples": (100_000, lambda n: call(jn.tapped, normal(n), 16)),
    "hexagon: rings": (10, lambda n: call(jn.hexagon, n), 100),
    "binary_inputs: inputs": (1, lambda n: call(jn.binary_inputs, n), 512),
    "Speaker: utterances": (10, speaker),
}
