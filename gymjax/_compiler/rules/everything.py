"""Importing this module registers every rule."""

import importlib
import pkgutil

from gymjax._compiler import rules

for _module in pkgutil.walk_packages(rules.__path__, f"{rules.__name__}."):
    importlib.import_module(_module.name)
