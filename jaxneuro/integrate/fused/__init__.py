"""The fused engine: a whole trajectory, or its gradient, as one generated kernel."""
