"""Wrappers that serve every backend."""
