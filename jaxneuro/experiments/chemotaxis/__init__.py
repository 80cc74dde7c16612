"""How C. elegans climbs a gradient: networks trained for it, their rules, and real strategies."""

from . import klinotaxis, linear, nonlinear, pirouettes, rules

EXPERIMENTS = {
    "chemotaxis": linear.EXPERIMENT,
    "chemotaxis-rules": rules.EXPERIMENT,
    "chemotaxis-nonlinear": nonlinear.EXPERIMENT,
    "klinotaxis": klinotaxis.EXPERIMENT,
    "pirouettes": pirouettes.EXPERIMENT,
}
