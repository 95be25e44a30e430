"""The version of gymjax that is installed."""

import functools
import importlib.metadata


@functools.cache
def release() -> str:
    try:
        return importlib.metadata.version("gymjax")
    except importlib.metadata.PackageNotFoundError:
        return "(not installed)"
