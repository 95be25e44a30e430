"""The widths that numbers have at run time, which follow JAX's 64-bit mode."""

import zlib
from collections.abc import Iterable, Mapping

import numpy as np

from gymjax._compiler.codegen.schedule import Schedule
from gymjax._compiler.errors import CompileError, Location
from gymjax._compiler.ir import INT, Node, ops
from gymjax._pytree.leaves import jax_dtype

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


def require_room_for_integers(
    schedule: Schedule, outputs: Iterable[Node], origins: Mapping[Node, tuple[Location, ...]]
) -> None:
    """In 32-bit mode, refuse an integer constant that does not fit, unless it is only compared."""
    if runtime_dtype(INT) == INT:
        return
    used = (arg for n in schedule.nodes for arg in schedule.inputs(n) if not _only_compared(arg, n))
    for node in (*used, *outputs):
        is_too_wide = node.dtype.itemsize == 8 and (node.dtype.kind == "i" or node.high >= 2**32)
        if node in origins and is_too_wide:
            raise CompileError(
                f"The integer {max(node.low, node.high, key=abs)} does not fit in the 32 bits "
                "that JAX is using.",
                'Turn on 64-bit mode with jax.config.update("jax_enable_x64", True), '
                'or pass backend="host".',
                origins[node],
            )


def _only_compared(arg: Node, user: Node) -> bool:
    """Whether `user` gives the same result if an `arg` beyond 32 bits saturates."""
    never_chosen = {np.minimum: arg.low >= 0, np.maximum: arg.high <= 0}
    return user.op in (ops.LESS, ops.EQUAL) or never_chosen.get(user.op.ufunc, False)
