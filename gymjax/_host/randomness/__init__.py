"""Letting the key decide every draw of a Python env."""
