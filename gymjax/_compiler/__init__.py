"""Compiles a Python env into pure JAX; docs/compiler.md is the map."""
