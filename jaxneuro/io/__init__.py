"""Tables and run folders. Importing these loads pandas."""

from .formats import read_pairs, read_responses, read_wiring

__all__ = ["read_pairs", "read_responses", "read_wiring"]
