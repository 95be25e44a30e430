"""Spreading a batch over worker processes."""
