"""Figures. Each function draws on the Matplotlib axes that it is given, and returns them."""

from .panels import BLUE, GREY, ORANGE, figure, members, tracks, training_curves, weights

__all__ = ["BLUE", "GREY", "ORANGE", "figure", "members", "tracks", "training_curves", "weights"]
