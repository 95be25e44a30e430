"""Values without a heap: trees whose leaves are nodes.

A tree can stand for many values at once, with a leading batch axis on every node. That one idea
gives lists of run-time length, tables indexed at run time, loop carries and the env's state.
"""

from collections.abc import Callable, Container, Iterator
from typing import Any

import attrs

from gymjax._compiler import ir
from gymjax._compiler.ir import Node
from gymjax._compiler.values.abstract import Poison, identity_key
from gymjax._core.failure import Failure

TreePath = tuple[Any, ...]
SEQUENCE = ("sequence",)
ENTRIES = ("entries",)
POISON = ("lost",)
# The length of a sequence without a capacity is below the first, and can be beyond the second.
NO_BOUND, ENDLESS_FROM = 2**48, 2**32


class Endless(Failure):
    """The overflow of a padded sequence whose capacity is lifted; see `rules.capacities`."""


@attrs.frozen(eq=False)
class Leaf:
    """A number of type `type`, or with None raw data."""

    node: Node
    type: Any = None

    @property
    def key(self) -> tuple:
        return ("number", self.type)


@attrs.frozen(eq=False)
class Known:
    """An immutable value, or a reference to an object that outlives the tree."""

    value: Any

    @property
    def key(self) -> tuple:
        return identity_key(self.value)


@attrs.frozen(eq=False)
class PoisonLeaf:
    value: Poison
    key = POISON


@attrs.frozen(eq=False)
class Alias:
    """The same object as the one at another path of the tree."""

    path: TreePath

    @property
    def key(self) -> tuple:
        return ("alias", self.path)


@attrs.frozen(eq=False)
class Aggregate:
    """A value with parts. Aggregates with one `key` can be combined part by part."""

    key: tuple
    children: dict[Any, "Tree"]
    sites: frozenset = frozenset()
    copied: frozenset = frozenset()
    ordered: bool = True


@attrs.frozen(eq=False)
class TaggedUnion:
    """The option at position `tag`."""

    tag: Node
    options: dict[tuple, "Tree"]


@attrs.frozen(eq=False)
class PaddedSequence:
    """The first `length` of `capacity` items. `item` has one more batch axis than `length`.

    With an `overflow` failure the capacity is final; without one it grows as needed.
    """

    item: "Tree | None"
    length: Node
    capacity: int
    overflow: Failure | None = None
    key = SEQUENCE


Tree = Leaf | Known | PoisonLeaf | Alias | Aggregate | TaggedUnion | PaddedSequence


def map_nodes(tree: Tree | None, function: Callable[[Node], Node], lifted: Container = ()) -> Any:
    """`tree` with `function` applied to every node, and without the `lifted` overflows."""
    if type(tree) is Leaf:
        return Leaf(function(tree.node), tree.type)
    if type(tree) is Aggregate:
        children = {k: map_nodes(child, function, lifted) for k, child in tree.children.items()}
        return Aggregate(tree.key, children, tree.sites, tree.copied, tree.ordered)
    if isinstance(tree, TaggedUnion):
        options = {k: map_nodes(option, function, lifted) for k, option in tree.options.items()}
        return TaggedUnion(function(tree.tag), options)
    if type(tree) is PaddedSequence:
        item = map_nodes(tree.item, function, lifted)
        overflow = None if tree.overflow in lifted else tree.overflow
        return PaddedSequence(item, function(tree.length), tree.capacity, overflow)
    return tree


def parts_in_use(
    tree: Tree | None, active: Node, wanted: Callable[[Tree], bool]
) -> Iterator[tuple[Any, Node]]:
    """The `wanted` parts of `tree`, each with where it counts. `active` has the batch shape."""
    if tree is None or not any(map(wanted, subtrees(tree))):
        return
    if wanted(tree):
        yield tree, active
    elif type(tree) is Aggregate:
        for child in tree.children.values():
            yield from parts_in_use(child, active, wanted)
    elif type(tree) is TaggedUnion:
        for position, option in enumerate(tree.options.values()):
            yield from parts_in_use(option, ir.and_(active, ir.equal(tree.tag, position)), wanted)
    elif type(tree) is PaddedSequence:
        shape = (*tree.length.shape, 1)
        filled = ir.less(ir.iota(tree.capacity), ir.reshape(tree.length, shape))
        active = ir.reshape(ir.broadcast(active, tree.length.shape), shape)
        yield from parts_in_use(tree.item, ir.and_(active, filled), wanted)


def own_nodes(tree: Tree) -> list[Node]:
    """The node of a leaf, the tag of a union or the length of a padded sequence."""
    found = (getattr(tree, name, None) for name in ("node", "tag", "length"))
    return [node for node in found if node is not None]


def subtrees(tree: Tree | None) -> Iterator[Any]:
    """`tree` and everything beneath it."""
    work = [tree]
    while work:
        tree = work.pop()
        if tree is None:
            continue
        yield tree
        if type(tree) is Aggregate:
            work += tree.children.values()
        elif type(tree) is TaggedUnion:
            work += tree.options.values()
        elif type(tree) is PaddedSequence:
            work.append(tree.item)


def by_path(tree: Tree | None, path: TreePath = ()) -> Iterator[tuple[TreePath, Any]]:
    """Every part of `tree` but its unions, with its path."""
    if isinstance(tree, TaggedUnion):
        for option in tree.options.values():
            yield from by_path(option, path)
    elif tree is not None:
        path = (*path, tree.key)
        yield path, tree
        parts = {"item": tree.item} if type(tree) is PaddedSequence else {}
        for label, part in getattr(tree, "children", parts).items():
            yield from by_path(part, (*path, label))


def signature(tree: Tree | None, describe: Callable[[Any], Any] = lambda part: part) -> Any:
    """A nest of tuples that is equal for trees with the same structure and nodes."""
    if type(tree) is Leaf:
        return (tree.type, describe(tree.node))
    if type(tree) is Aggregate:
        parts = tuple((describe(k), signature(c, describe)) for k, c in tree.children.items())
        return (describe(tree.key), parts, describe(tree.copied), tree.ordered)
    if isinstance(tree, TaggedUnion):
        return (describe(tree.tag), *(signature(o, describe) for o in tree.options.values()))
    if type(tree) is PaddedSequence:
        return (signature(tree.item, describe), describe(tree.length), tree.capacity)
    if type(tree) is Known:
        return describe(tree.value), describe(tree.key)
    return tree and describe(tree.key)
