"""Circuits of graded cells, their wiring and their recordings."""
