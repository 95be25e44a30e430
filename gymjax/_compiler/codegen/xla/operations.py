"""Each kind of node as JAX operations, in whatever precision JAX is using."""

import zlib
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from gymjax._compiler.codegen.xla import gather_scatter, singularities
from gymjax._compiler.codegen.xla.fusion_barriers import is_cpu
from gymjax._compiler.codegen.xla.kernels import reductions, remainders, trigonometry
from gymjax._compiler.ir import Node
from gymjax._pytree.leaves import jax_dtype

# lax is several times quicker to trace than jax.numpy, where the two agree.
_LAX: dict[str, Callable[..., Any]] = {
    "add": lax.add,
    "subtract": lax.sub,
    "multiply": lax.mul,
    "divide": lax.div,
    "negative": lax.neg,
    "minimum": lax.min,
    "maximum": lax.max,
    "sqrt": lax.sqrt,
    "less": lax.lt,
    "less_equal": lax.le,
    "equal": lax.eq,
    "isfinite": jnp.isfinite,
    "logical_and": lax.bitwise_and,
    "logical_or": lax.bitwise_or,
    "logical_not": lax.bitwise_not,
    "exp": lax.exp,
    "log": lax.log,
    "sin": trigonometry.sin,
    "cos": trigonometry.cos,
}
_TEXT = np.dtype(np.uint32)


def runtime_dtype(dtype: np.dtype) -> np.dtype:
    return _TEXT if dtype.kind in "US" else jax_dtype(dtype)


def text_code(text: str | bytes) -> int:
    """The number that stands for a string, the same in every process."""
    return zlib.crc32(text if isinstance(text, bytes) else text.encode(errors="surrogatepass"))


def constant(value: np.ndarray) -> np.ndarray:
    """`value` in JAX's precision. Integers that do not fit saturate."""
    dtype = runtime_dtype(value.dtype)
    if value.dtype.kind in "US":
        return np.array([text_code(text) for text in value.flat], dtype).reshape(value.shape)
    if dtype != value.dtype and dtype.kind in "iu":
        value = np.clip(value, np.iinfo(dtype).min, np.iinfo(dtype).max)
    with np.errstate(all="ignore"):
        return np.asarray(value, dtype)


def expanded(value: Any, shape: tuple[int, ...]) -> Any:
    return value if value.shape == shape else jnp.broadcast_to(value, shape)


def compute(node: Node, args: list[Any]) -> Any:
    """The value of a node without effects, from those of its arguments."""
    dtype = runtime_dtype(node.dtype)
    match node.op:
        case "const":
            return constant(node.attr)
        case "saturated":
            return constant(np.asarray(node.attr, node.dtype))
        case "bounded" | "checked":
            return args[0]
        case "derived_as":
            return singularities.derived_as(*args)
        case "cast" | "narrowed":
            return convert(args[0], dtype)
        case "select":
            if args[1] is args[2]:
                return expanded(args[1], node.shape)
            condition = expanded(args[0], node.shape) if args[0].shape else args[0]
            return lax.select(condition, *(expanded(arg, node.shape) for arg in args[1:]))
        case "pack":
            return gather_scatter.pack(args, node.shape)
        case "element":
            return gather_scatter.element(args[0], node.attr)
        case "reshape":
            return lax.reshape(args[0], node.shape)
        case "take":
            return gather_scatter.take(*args)
        case "put":
            is_masked = node.args[1].low < 0 and is_cpu()
            return (gather_scatter.put_leading if is_masked else gather_scatter.put)(*args)
        case "concatenate":
            return lax.concatenate(args, node.attr)
        case "reduce":
            return convert(reductions.reduce(node.attr[0], args[0], node.attr[1]), dtype)
        case "apply":
            return convert(node.attr.jax(*map(jnp.asarray, args), **dict(node.attr.options)), dtype)
        case "overflows":
            return _overflows(node.attr, *args)
        case "unrepresentable":
            return _unrepresentable(args[0])
    if singularities.may_have_no_slope(node):
        return singularities.flat_where_singular(
            node.op, lambda *xs: _ufunc(node, [*xs], dtype), args
        )
    return _ufunc(node, args, dtype)


def convert(value: Any, dtype: np.dtype) -> Any:
    if value.dtype == dtype:
        return value
    if value.dtype.kind == "f" and dtype.kind in "iu" and dtype.itemsize < 4:
        # XLA saturates here, and NumPy wraps.
        value = lax.convert_element_type(value, np.int32)
    return lax.convert_element_type(value, dtype)


def _ufunc(node: Node, args: list[Any], dtype: np.dtype) -> Any:
    name, kind = node.op, args[0].dtype.kind
    if node.shape:
        args = [expanded(arg, node.shape) if arg.shape else arg for arg in args]
    if name in _LAX:
        return _LAX[name](*args)
    if name in ("floor_divide", "remainder") and kind in "iu":
        if node.args[0].low >= 0 and node.args[1].low > 0:
            return (lax.div if name == "floor_divide" else lax.rem)(*args)
        quotient = getattr(jnp, name)(*args)
        return (
            quotient if node.args[1].low > 0 else jnp.where(args[1] == 0, dtype.type(0), quotient)
        )
    if name in ("floor_divide", "remainder", "fmod") and kind == "f":
        return getattr(remainders, name)(*args)
    known_power = name == "power" and isinstance(args[1], np.ndarray) and not args[1].shape
    if known_power and float(args[1]) in range(-64 if kind == "f" else 0, 65):
        return lax.integer_pow(args[0], int(args[1]))
    if name == "power" and kind in "iu":
        # JAX reads only the low six bits of the exponent; beyond them only its parity matters.
        args[1] = jnp.where(args[1] > 63, 62 + (args[1] & 1), args[1])
    if name == "heaviside":
        # JAX 0.10.0 takes NaN for zero.
        return convert(jnp.where(jnp.isnan(args[0]), args[0], jnp.heaviside(*args)), dtype)
    return convert(getattr(jnp, name)(*args), dtype)


def _overflows(function: np.ufunc, a: Any, b: Any = None) -> Any:
    limits = np.iinfo(a.dtype)
    lowest, highest = a.dtype.type(limits.min), a.dtype.type(limits.max)
    if b is None:
        return a == lowest if limits.min else (a != 0) & (function is np.negative)
    if function is np.add and isinstance(a, np.ndarray):
        a, b = b, a
    if function in (np.add, np.subtract) and isinstance(b, np.ndarray) and not b.shape:
        change = int(b) if function is np.add else -int(b)
        return (
            a > a.dtype.type(limits.max - change)
            if change >= 0
            else a < a.dtype.type(limits.min - change)
        )
    if function is np.add:
        return jnp.where(b > 0, a > highest - b, a < lowest - b) if limits.min else a > highest - b
    if function is np.subtract:
        return jnp.where(b < 0, a > highest + b, a < lowest + b) if limits.min else a < b
    # Floats tell exactly enough: a result that wrapped is far from its estimate.
    x, y = (jnp.asarray(each, float) for each in (a, b))
    if function is np.multiply:
        estimate, exact = x * y, jnp.multiply(a, b)
    elif function is np.left_shift:
        estimate, exact = jnp.where(a == 0, 0, x * jnp.exp2(y)), jnp.left_shift(a, b)
    else:
        estimate, exact = jnp.power(jnp.abs(x), y), jnp.abs(jnp.power(a, jnp.minimum(b, 63)))
    return ~(jnp.abs(estimate - exact.astype(float)) < 2.0 ** (limits.bits - 2))


def _unrepresentable(value: Any) -> Any:
    limits = np.iinfo(runtime_dtype(np.dtype(np.int64)))
    if value.dtype.kind == "f":
        value = jnp.asarray(value, float)
        return (value >= -float(limits.min)) | (value < float(limits.min))
    if value.dtype.kind == "u" and value.dtype.itemsize * 8 == limits.bits:
        return value > value.dtype.type(limits.max)
    return np.zeros(value.shape, bool)
