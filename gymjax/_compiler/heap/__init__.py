"""Symbolic values, the heap that holds them, and control flow over both."""
