"""`simulate` and its engines."""
