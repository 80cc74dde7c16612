"""FORCE learning and its relatives."""

from . import (
    architectures,
    chaos,
    echo,
    forecast,
    full,
    gain,
    gated,
    innate,
    liquid,
    locomotion,
    memory,
    sines,
    targets,
)

EXPERIMENTS = {
    "force": sines.EXPERIMENT,
    "force-chaos": chaos.EXPERIMENT,
    "force-gated": gated.EXPERIMENT,
    "force-targets": targets.EXPERIMENT,
    "force-gain": gain.EXPERIMENT,
    "force-vs-echo-state": echo.EXPERIMENT,
    "force-architectures": architectures.EXPERIMENT,
    "force-memory": memory.EXPERIMENT,
    "full-force": full.EXPERIMENT,
    "innate-training": innate.EXPERIMENT,
    "force-locomotion": locomotion.EXPERIMENT,
    "liquid-state": liquid.EXPERIMENT,
    "force-forecast": forecast.EXPERIMENT,
}
