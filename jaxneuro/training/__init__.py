"""Ways of changing a model: by gradient, online, and over many seeds."""
