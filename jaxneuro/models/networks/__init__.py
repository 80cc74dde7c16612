"""Recurrent networks of rate units."""
