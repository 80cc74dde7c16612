"""A Kohonen epoch on 20 by 20 units, with MiniSom's schedule; and a pass of Fuzzy ART.

The data is synthetic: 10,000 points in 64 dimensions, from 20 Gaussian blobs.
"""

import numpy as np


def blobs():
    rng = np.random.default_rng(0)
    centres = rng.uniform(0.2, 0.8, (20, 64))[rng.integers(20, size=10_000)]
    return np.clip(centres + 0.05 * rng.standard_normal(centres.shape), 0, 1)


def inputs(vigilance):
    return {"data": blobs(), "vigilance": vigilance or 0}


def answer(result):
    return result


def kohonen_jaxneuro(data, **_):
    import jaxneuro as jn

    som = jn.SelfOrganisingMap(data[:400].reshape(20, 20, -1))
    rule = jn.Kohonen(0.5, 3.0, 0.5 / 3, 1.0, decay="inverse")
    return lambda: jn.learn(som, rule, drive=data, progress=False).model.prototypes


def kohonen_minisom(data, **_):
    from minisom import MiniSom

    def run():
        som = MiniSom(20, 20, data.shape[1], sigma=3.0, learning_rate=0.5)
        som.get_weights()[:] = data[:400].reshape(20, 20, -1)
        som.train(data, len(data))
        return som.get_weights()

    return run


def art_jaxneuro(data, vigilance):
    import jaxneuro as jn

    art = jn.FuzzyART(data.shape[1], vigilance)
    return lambda: jn.learn(art, jn.Resonance(), drive=data, progress=False).ys


def art_artlib(data, vigilance):
    from artlib.optimized.backends.cpp.FuzzyART import FuzzyART

    coded = np.c_[data, 1 - data]
    return lambda: FuzzyART(rho=vigilance, alpha=1e-3, beta=1.0).fit(coded).labels_
