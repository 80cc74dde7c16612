"""Tables and run folders. Importing these loads pandas."""

from .atlas import read_atlas
from .connectomes import connectome
from .formats import read_pairs, read_recordings, read_responses, read_stimuli, read_target
from .mocap import read_motion, read_skeleton
from .published import read_genes
from .swc import read_swc
from .tables import write_table
from .wiring import read_wiring, write_wiring

__all__ = [
    "connectome",
    "read_atlas",
    "read_genes",
    "read_motion",
    "read_pairs",
    "read_recordings",
    "read_responses",
    "read_skeleton",
    "read_stimuli",
    "read_swc",
    "read_target",
    "read_wiring",
    "write_table",
    "write_wiring",
]
