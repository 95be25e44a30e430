"""Which library functions are impure, and so cannot be run for real while compiling."""

import builtins
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from gymjax._compiler.heap.initial_heap import IMMUTABLE
from gymjax._objects.origin import OPAQUE, origin_of_module

_PURE_MODULES = (
    *("math", "cmath", "numpy", "operator", "_operator", "statistics", "string", "fractions"),
    *("scipy.special", "scipy.linalg", "scipy.spatial.distance", "scipy.signal", "scipy.ndimage"),
    *("itertools", "re", "textwrap", "posixpath", "colorsys"),
)
_IN_PLACE_METHODS = frozenset(
    ("resize", "sort", "fill", "partition", "byteswap", "setfield", "itemset", "__setitem__")
)
_PURE_BUILTINS = (ascii, bin, bytes, chr, complex, format, frozenset, hex, oct, ord, repr, str)
# The parts of those that read or change the world, or write to an argument.
_NAMES = frozenset(
    (
        *("save", "savez", "savez_compressed", "savetxt", "load", "loadtxt", "genfromtxt"),
        *("fromfile", "fromregex", "memmap", "tofile", "dump", "DataSource", "now", "today"),
        *("utcnow", "seterr", "seterrcall", "errstate", "geterr", "geterrcall", "setbufsize"),
        *("getbufsize", "set_printoptions", "printoptions", "info", "show", "show_config"),
        *("show_runtime", "empty", "ndarray", "recarray", "chararray", "nditer", "setflags"),
        *("put", "putmask", "place", "copyto", "fill_diagonal", "put_along_axis", "at", "call"),
        *("setitem", "delitem", "iadd", "isub", "imul", "iconcat", "ior", "iand", "ixor"),
        *("itruediv", "ifloordiv", "imod", "ipow", "imatmul", "ilshift", "irshift"),
        *("abspath", "realpath", "relpath", "expanduser", "expandvars", "islink", "ismount"),
        *("lexists", "isjunction", "clarkson_woodruff_transform", "kde_random"),
    )
)
_MODULES = (
    *("numpy.random", "numpy.testing", "numpy.matlib", "numpy.ctypeslib", "numpy.f2py"),
    *("numpy.lib.format", "numpy.lib._format_impl", "numpy.lib.npyio", "numpy.lib._datasource"),
    "scipy.linalg.interpolative",
)
_BUILTINS = (open, input, print, id, hash, eval, exec)
_TIMES = ("now", "today")


def is_pure(function: Any) -> bool:
    """Whether a call changes nothing, and its result depends on its arguments alone."""
    if _is_listed(function):
        return False
    if isinstance(function, np.ufunc) or function in _PURE_BUILTINS:
        return True
    if isinstance(function, type) and issubclass(function, BaseException):
        return False
    receiver = getattr(function, "__self__", None)
    if receiver is not None and not isinstance(receiver, types.ModuleType):
        owner = receiver if isinstance(receiver, type) else type(receiver)
        return _is_value_type(owner)
    owner = getattr(function, "__objclass__", None)
    if owner is np.ndarray:
        return function.__name__ not in _IN_PLACE_METHODS
    if owner is not None:
        return _is_value_type(owner)
    module = getattr(function, "__module__", None) or ""
    inside = any(module == name or module.startswith(name + ".") for name in _PURE_MODULES)
    # The env's own function may have taken a library's name, by `functools.wraps`.
    home = function.__globals__.get("__name__") if type(function) is types.FunctionType else None
    return inside and origin_of_module(home or module) in OPAQUE


def _is_value_type(cls: type) -> bool:
    excluded = (types.FunctionType, types.ModuleType, property, type)
    plain = issubclass(cls, (*IMMUTABLE, tuple)) and not issubclass(cls, excluded)
    return plain and not cls.__module__.startswith("pathlib")


def may_act(value: Any) -> bool:
    """Whether `value` is a function that the library must not be given to call."""
    if isinstance(value, types.BuiltinFunctionType) and value.__self__ is builtins:
        return _is_listed(value)
    kinds = (types.FunctionType, types.BuiltinFunctionType, np.ufunc)
    return isinstance(value, kinds) and not is_pure(value)


def _is_listed(function: Any) -> bool:
    if isinstance(function, np.ufunc):
        # `np.frompyfunc` makes one of any Python function.
        return all(set(loop) <= set("O->") for loop in function.types) and bool(function.types)
    module = getattr(function, "__module__", None) or ""
    named = getattr(function, "__name__", "") in _NAMES or module.startswith(_MODULES)
    return named or any(function is each for each in _BUILTINS)


def reads_the_clock(function: Any, args: Any, result: Any) -> bool:
    """Whether NumPy took an argument such as "now" for a date."""
    given = list(_leaves(args))
    if not any(map(_names_a_time, given)):
        return False
    dates = (getattr(each, "dtype", None) for each in (*given, *_leaves(result)))
    has_dates = any(isinstance(dtype, np.dtype) and dtype.kind in "MV" for dtype in dates)
    return has_dates or "busday" in getattr(function, "__name__", "")


def _names_a_time(value: Any) -> bool:
    if isinstance(value, np.ndarray) and value.dtype.kind in "USO":
        return any(map(_names_a_time, value.flat))
    text = value.decode(errors="replace") if isinstance(value, bytes) else value
    return isinstance(text, str) and text.lower() in _TIMES


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, tuple | list):
        for part in value:
            yield from _leaves(part)
    else:
        yield value
