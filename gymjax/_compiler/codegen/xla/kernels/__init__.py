"""Ops that take more than one call of JAX."""
