"""Tools that explain what a system does."""
