"""Calls into the very code that Python runs: the C library, and the inner loops of ufuncs."""

import ctypes
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from gymjax._compiler.codegen.llvm.assembly import (
    POINTER,
    PURE,
    Assembly,
    Value,
    literal,
)
from gymjax._compiler.ir.meanings import libm_name

_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def libm(code: Assembly, name: str, *args: Value) -> Value:
    """A function of C's. It is called by another name, or LLVM would compute it in its own way."""
    name = libm_name(name) + "f" * (args[0].dtype.itemsize == 4)
    address = ctypes.cast(getattr(ctypes.CDLL(None), name), ctypes.c_void_p).value
    code.module.symbols[f"gymjax.{name}"] = address or 0
    return code.call(f"gymjax.{name}", args[0].dtype, args, PURE)


@functools.cache
def _inner_loop(ufunc: Any, dtypes: tuple[np.dtype, ...]) -> tuple[int, Any]:
    """The address of a loop's function, context and data, and the capsule that owns those."""
    _, capsule = ufunc._resolve_dtypes_and_context((*dtypes, *[None] * ufunc.nout))
    ufunc._get_strided_loop(capsule)
    return _capsule_pointer(capsule, b"numpy_1.24_ufunc_call_info"), capsule


def _name(ufunc: Any, dtypes: Sequence[np.dtype]) -> str:
    return f"gymjax.{ufunc.__name__}.{'.'.join(dtype.name for dtype in dtypes)}"


def run_loop(
    code: Assembly,
    ufunc: Any,
    dtypes: Sequence[np.dtype],
    pointers: Sequence[Value],
    sizes: Sequence[Any],
    steps: Sequence[int],
) -> None:
    """Run the loop for inputs of `dtypes`, on arguments as NumPy's C API describes them."""
    name = _name(ufunc, dtypes) + ".loop"
    code.module.symbols[name] = _inner_loop(ufunc, tuple(dtypes))[0]
    code.module.definitions[name] = f"@{name} = external constant [3 x ptr]"
    function, context, data = (code.load(Value(POINTER, f"@{name}"), POINTER, i) for i in range(3))
    lists = [[x if isinstance(x, Value) else literal(x) for x in xs] for xs in (sizes, steps)]
    args = [context, *map(code.record, (pointers, *lists)), data]
    code.do(f"call i32 {function.text}({', '.join(arg.typed for arg in args)})")


def by_loop(code: Assembly, ufunc: Any, dtype: np.dtype, *args: Value) -> Value:
    """A ufunc on scalars."""
    dtypes = [arg.dtype for arg in args]

    def body(inner: Assembly, *own: Value) -> Value:
        # Some loops take a slower way, with other roundings, if the arrays lie close together.
        pointers = [inner.alloca(128) for _ in range(len(own) + 1)]
        for pointer, value in zip(pointers, own, strict=False):
            inner.store(pointer, value)
        # A second operand that stands still has the short cuts of `array ** 2`.
        steps = [dtypes[0].itemsize, *[0] * (len(own) - 1), dtype.itemsize]
        run_loop(inner, ufunc, dtypes, pointers, [1], steps)
        return inner.load(pointers[-1], dtype)

    return code.outlined(_name(ufunc, dtypes), body, dtype, args, f"{PURE} noinline")
