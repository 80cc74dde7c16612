"""Tables and run folders. Importing these loads pandas."""

from .atlas import read_atlas
from .connectomes import connectome
from .formats import read_pairs, read_recordings, read_responses, read_stimuli, read_wiring
from .tables import write_table

__all__ = [
    "connectome",
    "read_atlas",
    "read_pairs",
    "read_recordings",
    "read_responses",
    "read_stimuli",
    "read_wiring",
    "write_table",
]
