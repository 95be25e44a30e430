"""The graph as JAX operations, and every trick for XLA."""
