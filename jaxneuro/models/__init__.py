"""Circuits, networks and bodies. Each takes seconds, and gives millivolts unless it says otherwise."""
