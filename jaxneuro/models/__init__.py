"""Circuits, networks and bodies. Each takes seconds, and gives mV unless it says otherwise."""
