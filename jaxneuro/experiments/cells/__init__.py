"""Biophysical and spiking cells, against tables, closed forms and another simulator."""

from . import force, heartbeat, pyramidal, rallpack, squid, stdp

EXPERIMENTS = {
    "hodgkin-huxley": squid.EXPERIMENT,
    "rallpack": rallpack.EXPERIMENT,
    "fit-cell": pyramidal.EXPERIMENT,
    "heartbeat": heartbeat.EXPERIMENT,
    "stdp": stdp.EXPERIMENT,
    "spiking-force": force.EXPERIMENT,
}
