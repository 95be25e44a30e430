"""Arrays of strings, such as a grid of characters. At run time each string is a number."""

import numpy as np

from gymjax._compiler import ir
from gymjax._compiler.ir import Node
from gymjax._compiler.rules.context import Context
from gymjax._compiler.values.abstract import GuardedUnion, Value

_MAX_STRINGS = 256


def element(ctx: Context, node: Node) -> Value:
    """A run-time element, as one of the strings that any array can hold."""
    retry_hints, graph = ctx.retry_hints, ctx.heap.builder
    retry_hints.texts |= graph.texts
    graph.texts_assumed = graph.texts_assumed or frozenset(retry_hints.texts)
    kind = node.dtype.type
    texts = sorted(t for t in retry_hints.texts if type(t) is kind and np.array(t, node.dtype) == t)
    if node.poison or len(texts) > _MAX_STRINGS:
        return ctx.poison("This element can be too many different strings.")
    if len(texts) == 1:
        return texts[0]
    return GuardedUnion(tuple((ir.equal(node, ir.const(text, node.dtype)), text) for text in texts))
