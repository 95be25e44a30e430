"""The parts of otherwise pure libraries that read or change the world, or write to an argument."""

import builtins
from collections.abc import Iterator
from typing import Any

import numpy as np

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
_BUILTINS = tuple(
    getattr(builtins, name) for name in ("open", "input", "print", "id", "hash", "eval", "exec")
)
_TIMES = ("now", "today")


def is_listed(function: Any) -> bool:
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
