"""The learning networks and brain systems in Guenther's survey of biological neural networks.

The survey gives no parameters or figures. So the claims are closed forms, or the trends that it
describes with thresholds of our own. All data is synthetic, but for the vowels and the two
pattern-recognition sets.
"""

from . import (
    art,
    backprop,
    cerebellum,
    colliculus,
    diva,
    ganglia,
    hebbian,
    hippocampus,
    kohonen,
    logic,
    noise,
    orientation,
    recognition,
    shunting,
)

EXPERIMENTS = {
    "logic": logic.EXPERIMENT,
    "shunting": shunting.EXPERIMENT,
    "hebbian": hebbian.EXPERIMENT,
    "noise-cancelling": noise.EXPERIMENT,
    "backprop": backprop.EXPERIMENT,
    "orientation-map": orientation.EXPERIMENT,
    "kohonen": kohonen.EXPERIMENT,
    "art": art.EXPERIMENT,
    "cerebellum": cerebellum.EXPERIMENT,
    "basal-ganglia": ganglia.EXPERIMENT,
    "colliculus": colliculus.EXPERIMENT,
    "hippocampus": hippocampus.EXPERIMENT,
    "diva": diva.EXPERIMENT,
    "pattern-recognition": recognition.EXPERIMENT,
}
