"""From the program graph to JAX."""
