"""Closed loops: bodies, fields, controllers and their rules."""
