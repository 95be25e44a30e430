"""The `gymjax` command."""

from gymjax._cli.main import main

__all__ = ["main"]
