"""Biophysical and spiking cells, and networks of them."""
