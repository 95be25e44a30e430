"""The density, distribution function and quantiles of `scipy.stats.norm`."""

import math
from typing import Any

import numpy as np

from gymjax._compiler.rules.composite import refuse
from gymjax._compiler.rules.registry import polyfill
from gymjax._compiler.rules.scipy.special_functions import special_function

MODULE = "scipy.stats._distn_infrastructure"
FUNCTIONS = ("pdf", "logpdf", "cdf", "sf", "ppf")


def _evaluate(name: str, x: Any, loc: Any, scale: Any) -> Any:
    if name == "ppf":
        return special_function("ndtri", x).astype(float) * scale + loc
    z = ((x - loc) / scale).astype(float)
    if name == "pdf":
        return np.exp(-z * z / 2) / math.sqrt(2 * math.pi) / scale
    if name == "logpdf":
        return -z * z / 2 - math.log(2 * math.pi) / 2 - np.log(scale)
    return special_function("ndtr", z if name == "cdf" else -z)


def _register(name: str) -> None:
    def method(self: Any, x: Any, /, *args: Any, **kwargs: Any) -> Any:
        # A subclass may compute in its own way.
        if type(self).__name__ != "norm_gen" or not type(self).__module__.startswith("scipy."):
            refuse(f"`{name}` of another distribution than `norm`")
        loc, scale = _placement(*args, **kwargs)
        return np.where(scale > 0, _evaluate(name, np.asarray(x), loc, scale), np.nan)[()]

    def of_frozen(self: Any, x: Any, /) -> Any:
        return getattr(self.dist, name)(x, *self.args, **self.kwds)

    polyfill((MODULE, f"rv_continuous.{name}"), pure=False)(method)
    owner = "rv_continuous_frozen" if name.endswith("pdf") else "rv_frozen"
    polyfill((MODULE, f"{owner}.{name}"), pure=False)(of_frozen)


def _placement(loc: Any = 0, scale: Any = 1) -> tuple[Any, Any]:
    return np.asarray(loc), np.asarray(scale)


for _name in FUNCTIONS:
    _register(_name)
