"""The system protocol and the parts that every model is made of."""
