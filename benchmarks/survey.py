"""The survey's models: the map and Fuzzy ART against MiniSom and artlib, and the rest at two sizes.

    python benchmarks/survey.py [peers] [sizes]

The data is synthetic: 10,000 points in 64 dimensions, from 20 Gaussian blobs. `peers` needs the
packages minisom and artlib.
"""

import functools
import sys

import jax
import jax.numpy as jnp
import numpy as np
from timing import machine, race

import jaxneuro as jn

KEY, RNG = jax.random.key(0), np.random.default_rng(0)
BLOBS = RNG.uniform(0.2, 0.8, (20, 64))[RNG.integers(20, size=10_000)]
BLOBS = np.clip(BLOBS + 0.05 * RNG.standard_normal(BLOBS.shape), 0, 1)
learn = functools.partial(jn.learn, progress=False)


def report(job, results, agreement):
    _, first, ours = results.pop("jaxneuro")
    for name, (_, _, theirs) in results.items():
        print(f"| {job} | {ours:.3f} s | {first:.1f} s | {name}, {theirs:.3f} s", end=" | ")
        print(f"{theirs / ours:.1f} | {agreement} |", flush=True)


def kohonen():
    from minisom import MiniSom

    def start():
        som = MiniSom(20, 20, 64, sigma=3.0, learning_rate=0.5, random_seed=0)
        som.random_weights_init(BLOBS)
        return som

    def theirs():
        som = start()
        som.train(BLOBS, len(BLOBS))
        return som.get_weights()

    som = jn.SelfOrganisingMap(start().get_weights())
    rule = jn.Kohonen(0.5, 3.0, 0.5 / 3, 1.0, decay="inverse")  # MiniSom's schedule
    contenders = {"jaxneuro": lambda: learn(som, rule, drive=BLOBS).model, "MiniSom": theirs}
    results = race(contenders, seconds=0)
    maps = results["jaxneuro"][0], jn.SelfOrganisingMap(results["MiniSom"][0])
    errors = " and ".join(f"{x.errors(BLOBS)[0]:.5f}" for x in maps)
    gap = jnp.abs(maps[0].weights - maps[1].weights).max()
    report("Kohonen epoch", results, f"weights within {gap:.0e}; quantisation errors {errors}")


def fuzzy_art(vigilance):
    from artlib.optimized.backends.cpp.FuzzyART import FuzzyART

    coded, art = np.c_[BLOBS, 1 - BLOBS], jn.FuzzyART(64, vigilance)
    contenders = {
        "jaxneuro": lambda: learn(art, jn.Resonance(), drive=BLOBS).ys,
        "artlib": lambda: FuzzyART(rho=vigilance, alpha=1e-3, beta=1.0).fit(coded).labels_,
    }
    results = race(contenders, seconds=0)
    ours, theirs = (result[0] for result in results.values())
    agreement = f"{np.sum(ours == theirs):,} labels equal; {ours.max() + 1} categories"
    report(f"Fuzzy ART pass, vigilance {vigilance}", results, agreement)


def normal(*shape):
    return RNG.standard_normal(shape).astype(np.float32)


def running(system, drive, steps, dt, **options):
    return lambda: jn.simulate(system, drive, duration=steps * dt, dt=dt, **options).ys


def learning(model, rule, target, samples, **options):
    return lambda: learn(model, rule, target, samples, **options).model


def logic(rows):
    net = jn.McCullochPitts.from_truth_table(normal(rows) > 0)
    return functools.partial(net.predict, normal(1000, net.inputs) > 0)


def backprop(hidden):
    net, labels = jn.Feedforward((64, hidden, 10), key=KEY), RNG.integers(10, size=1000)
    return lambda: jn.backprop(net, labels, BLOBS[:1000], steps=20, progress=False).losses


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


# What is timed: its usual size, ten times that, and the job at a size.
JOBS = {
    "McCulloch-Pitts, 1,000 samples: rows of the table": (256, 2048, logic),
    "Shunting field, 1,000 steps: cells": (
        100,
        1000,
        lambda n: running(jn.Shunting(n, feedback=1.0, power=2), abs(normal(n)) / n, 1000, 1e-3),
    ),
    "Oja, 10,000 samples: inputs": (
        20,
        200,
        lambda n: learning(jn.LinearUnits(n, key=KEY), jn.Oja(1e-3), None, normal(10_000, n)),
    ),
    "Noise cancelling, 20,000 samples: taps": (
        16,
        160,
        lambda n: functools.partial(jn.cancel_noise, normal(20_000), normal(20_000), n),
    ),
    "Backprop, 20 steps on 1,000 samples: hidden units": (100, 1000, backprop),
    "Orientation map, 90 samples: rings (169 and 1,657 cells)": (
        7,
        23,
        lambda n: learning(
            jn.CorticalMap(19, 0.125, n, key=KEY), jn.Malsburg(), None, normal(90, 19) > 0.34
        ),
    ),
    "ART-1, 100 inputs: samples": (
        500,
        5000,
        lambda n: learning(jn.ART1(100, 0.3), jn.Resonance(), None, normal(n, 100) > 0),
    ),
    "Fuzzy ARTMAP, circle in the square: samples": (10_000, 100_000, artmap),
    "Cerebellum, 2,000 samples: granule cells": (
        2000,
        20_000,
        lambda n: learning(
            jn.MarrAlbus(50, n, key=KEY), jn.Delta(0.5), normal(2000), normal(2000, 50)
        ),
    ),
    "Basal ganglia, 5,000 steps: channels": (
        6,
        60,
        lambda n: running(jn.BasalGanglia(n), RNG.uniform(size=n), 5000, 1e-3),
    ),
    "Colliculus, 200 steps: sites": (3300, 33_000, colliculus),
    "Hopfield, 10 sweeps: units": (500, 5000, lambda n: hopfield(jn.Hopfield, n, 10)),
    "Continuous Hopfield, 20 steps: units": (
        500,
        5000,
        lambda n: hopfield(jn.ContinuousHopfield, n, 20),
    ),
    "Speaker: utterances": (10, 100, speaker),
}


def sizes():
    for name, (*counts, job) in JOBS.items():
        (_, first, usual), (_, _, large) = race({n: job(n) for n in counts}, seconds=0).values()
        print(f"| {name} | {counts[0]:,} | {1e3 * usual:.1f} ms | {first:.1f} s", end=" | ")
        print(f"{counts[1]:,} | {1e3 * large:.1f} ms |", flush=True)


if __name__ == "__main__":
    parts = sys.argv[1:] or ["peers", "sizes"]
    print(machine())
    if "peers" in parts:
        kohonen()
        fuzzy_art(0.7)
        fuzzy_art(0.85)
    if "sizes" in parts:
        sizes()
