"""The learning networks and brain systems of Guenther's survey of biological neural networks."""
