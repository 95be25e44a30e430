"""Wrappers that serve every backend."""

from gymjax.wrappers._autoreset import AutoReset

__all__ = ["AutoReset"]
