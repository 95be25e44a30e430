"""Writing the log of draws and branches."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from gymjax._compiler.codegen.draw_log import Log, Recorder, logged_dtype
from gymjax._compiler.ir import Node


def empty_log(recorder: Recorder) -> Log:
    words, reached = jnp.zeros(recorder.room, np.uint32), jnp.zeros(len(recorder.branches), bool)
    return Log(words, jnp.int32(0), reached)


def with_mark(log: Log, recorder: Recorder, node: Node, active: Any) -> Log:
    here = np.arange(len(recorder.branches)) == recorder.branches.index(node.attr)
    return log._replace(reached=lax.select(active, log.reached | here, log.reached))


def with_draw(log: Log, recorder: Recorder, node: Node, active: Any, *values: Any) -> Log:
    pairs = zip(values, node.args[1:], strict=True)
    words = [_as_words(value, logged_dtype(part)) for value, part in pairs]
    entry = lax.concatenate([np.array([recorder.number(node)], np.uint32), *words], 0)
    # An inactive entry is written too, beyond the length, where the next one replaces it.
    written = lax.dynamic_update_slice(log.words, entry, (log.length,))
    overflows = log.length > np.int32(log.words.size - entry.size)
    length = lax.select(active, log.length + np.int32(entry.size), log.length)
    length = lax.select(overflows, np.int32(log.words.size + 1), length)
    return log._replace(words=written, length=length)


def _as_words(value: Any, dtype: np.dtype) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return np.array(value, dtype).ravel().view(np.uint32)
    return lax.bitcast_convert_type(lax.convert_element_type(value, dtype), np.uint32).ravel()
