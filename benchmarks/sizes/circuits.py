"""Graded circuits: building, fitting, probing and comparing them."""

import numpy as np

import jaxneuro as jn

from . import KEY, call, circuit, ensemble, layers, names, recordings, sines

TIMING = {"width": 0.05, "dt": 0.002}


def lesioned(function, *args):
    return 3000, lambda n: call(function, circuit(n), *args)


def compared(members, hidden):
    fitted = ensemble(members, hidden)
    return call(jn.compare, fitted, fitted, known=["in", "M"])


def stimuli(count):
    return [{"A": float(i)} for i in range(count)]


JOBS = {
    "GradedCircuit: cells": (3000, lambda n: call(circuit, n)),
    "GradedCircuit, with populations: hidden cells": (100, lambda n: call(layers, n, KEY)),
    "Wiring.of: cells": (3000, lambda n: call(jn.Wiring.of, circuit(n))),
    "Trials.of: trials": (100, lambda n: call(jn.Trials.of, *recordings(n))),
    "fit_courses, 20 steps: trials": (
        8,
        lambda n: call(
            jn.fit_courses, circuit(10), jn.Trials.of(*recordings(n)), dt=0.002, steps=20
        ),
    ),
    "ablate: cells": lesioned(jn.ablate, "c1"),
    "cut: cells": lesioned(lambda c: jn.cut(c, "c0", "c1", electrical=True)),
    "clamp: cells": lesioned(jn.clamp, {"c1": 5.0}),
    "inject: cells": lesioned(jn.inject, {"c1": 5.0}),
    "default_step: cells": lesioned(jn.default_step),
    "steady_state: cells": (100, lambda n: call(jn.steady_state, circuit(n), 1.0), 1000),
    "peak_responses, all pairs: cells": (
        30,
        lambda n: call(jn.peak_responses, circuit(n), current=5.0, **TIMING),
        100,
    ),
    "pulse_responses: stimuli": (
        20,
        lambda n: call(jn.pulse_responses, layers(20, KEY), stimuli(n), **TIMING),
    ),
    "receptive_field: levels": (
        50,
        lambda n: call(
            jn.receptive_field, layers(20, KEY), {"A": np.arange(n), "B": range(5)}, "M", **TIMING
        ),
    ),
    "rhythm: samples": (10_000, lambda n: call(jn.rhythm, np.arange(n) / 100, sines(n, 3))),
    "Ensemble.of: members": (20, lambda n: call(jn.Ensemble.of, [layers(4, KEY)] * n)),
    "compare: members": (20, lambda n: compared(n, 10)),
    "compare: interchangeable cells": (10, lambda n: compared(10, n), 100),
    "Solutions.clusters: members": (20, lambda n: compared(n, 10)().clusters, 100),
    "Solutions.connections: members": (20, lambda n: compared(n, 10)().connections),
    "disagreement: members": (
        10,
        lambda n: call(jn.disagreement, ensemble(n), stimuli(5), **TIMING),
    ),
    "next_experiment: stimuli": (
        10,
        lambda n: call(jn.next_experiment, ensemble(10), stimuli(n), names(4), **TIMING),
    ),
}
