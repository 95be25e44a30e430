"""The globals and class attributes around an env. Workers use this, so it needs no JAX."""
