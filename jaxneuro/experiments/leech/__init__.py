"""The leech's local bending reflex (Lockery & Sejnowski 1993), fitted to synthetic targets.

No recordings or cell constants from the article are public. The targets give each motor cell the
cosine of its angle to the touch, which has the signs that the article reports. All constants are
our own choices, so errors here cannot be compared with the article's.
"""

from . import bending, ensemble, lesions, minimal, perceptron, plasticity, subpopulations

EXPERIMENTS = {
    "leech": bending.EXPERIMENT,
    "leech-perceptron": perceptron.EXPERIMENT,
    "leech-ensemble": ensemble.EXPERIMENT,
    "leech-subpopulations": subpopulations.EXPERIMENT,
    "leech-minimal": minimal.EXPERIMENT,
    "leech-lesions": lesions.EXPERIMENT,
    "leech-plasticity": plasticity.EXPERIMENT,
}
