"""Iterators, and the builtins that make or consume them."""
