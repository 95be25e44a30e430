"""Widening a loop's carry or the env's state until it is stable."""
