"""Rebuilding a graph with some nodes replaced, which folds and simplifies it afresh."""

from collections.abc import Callable, Sequence

import numpy as np

from gymjax._compiler.ir import arrays, effects, elementwise
from gymjax._compiler.ir.node import Node, const, source, variable

ALL_EFFECTS = frozenset({"check", "record", "mark"})


def fold_params(
    roots: Sequence[Node], keep: Callable[[object], bool], kinds: frozenset[str] = ALL_EFFECTS
) -> list[Node | None]:
    """`roots` with every param whose key is not kept replaced by its default.

    An effect that can no longer be active, or is not of the given kinds, comes back as None.
    """
    live = effects.live_nodes(roots, kinds)
    new: dict[Node, Node | None] = {}
    for node in sorted(live, key=lambda node: node.serial):
        if node.op == "param":
            new[node] = node if keep(node.attr[0]) else const(node.attr[1])
        elif node.op == "loop":
            new[node] = _rebuild_loop(node, new)
        elif node.op == "result":
            new[node] = _rebuild_result(node, new)
        else:
            new[node] = _rebuild(node, [new[arg] for arg in node.args])
    return [new.get(root) for root in roots]


def default_value(node: Node) -> np.ndarray:
    """The value of a node that only params feed, at their defaults."""
    folded = fold_params([node], lambda key: False)[0]
    assert folded is not None
    return folded.attr


def _rebuild_loop(node: Node, new: dict) -> Node | None:
    body: effects.Loop = node.attr
    kept = [i for i, item in enumerate(body.variables) if item in new]
    starts = tuple(new[body.starts[i]] for i in kept)
    if starts[0].is_const and not starts[0].attr:
        return None
    return effects.loop(
        body._replace(
            variables=tuple(new[body.variables[i]] for i in kept),
            starts=starts,
            updates=tuple(new[body.updates[i]] for i in kept),
            effects=tuple(new[item] for item in body.effects if new.get(item) is not None),
        )
    )


def _rebuild_result(node: Node, new: dict) -> Node:
    body: effects.Loop = node.args[0].attr
    finished = new[node.args[0]]
    if finished is None:
        return new[body.starts[node.attr]]
    position = finished.attr.variables.index(new[body.variables[node.attr]])
    return effects.loop_result(finished, position)


def _rebuild(node: Node, args: list) -> Node | None:
    match node.op:
        case "const" | "poison" | "saturated":
            return node
        case "variable" if node.loops:
            return variable(node.dtype, node.shape, (node.low, node.high), node.loops)
        case "variable":
            return node
        case "check" | "record" | "mark":
            inactive = args[0].is_const and not args[0].attr
            return None if inactive else effects.effect(node.op, args, node.attr)
        case "checked":
            return args[0] if args[1] is None else effects.depending_on(*args)
        case "overflows":
            return effects.overflows(node.attr, args)
        case "unrepresentable":
            return effects.unrepresentable(args[0])
        case "random":
            return source("random", tuple(args), node.dtype, node.shape, node.attr)
        case "pack":
            return elementwise.pack(args, node.shape, node.dtype)
        case "element":
            return elementwise.element(args[0], node.attr)
        case "select":
            return elementwise.select(*args)
        case "cast":
            return elementwise.cast(args[0], node.dtype)
        case "narrowed":
            return elementwise.lossless_cast(args[0], node.dtype, node.attr)
        case "derived_as":
            return elementwise.derived_as(*args)
        case "bounded":
            return elementwise.assume_range(args[0], *node.attr)
        case "reshape":
            return arrays.reshape(args[0], node.shape)
        case "take":
            return arrays.take(*args)
        case "put":
            return arrays.put(*args)
        case "concatenate":
            return arrays.concatenate(args, node.attr)
        case "reduce":
            return arrays.reduce(node.attr[0], args[0], node.attr[1])
        case "apply":
            kernel: arrays.Kernel = node.attr
            result = (node.dtype, node.shape, kernel.bounds)
            return arrays.apply(kernel.jax, kernel.numpy, args, *result, **dict(kernel.options))
    return elementwise.ufunc(node.attr, *args)
