"""Mapping over trees in which spaces are leaves.

dm-tree cannot rebuild a Dict space, needs sortable keys, and drops surplus items silently. So it
walks plain nested lists, into which each tree is checked and copied.
"""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import tree as dm_tree
from gymnasium import spaces

from gymjax._pytree.dict_keys import pytree_dict


def tree_map(fn: Callable[..., Any], tree: Any, /, *rest: Any) -> Any:
    """Like `jax.tree.map`, but every space other than Dict and Tuple is one leaf.

    `rest` may hold values of `tree`'s spaces: a dict matches a Dict by key, a tuple a Tuple.
    A Dict or Tuple space comes back as a space if all its results are, else as a dict or tuple.
    """
    return _map(_layout(tree, none_is_leaf=False), fn, (tree, *rest), "tree_map")


def map_up_to(shallow: Any, fn: Callable[..., Any], /, *trees: Any) -> Any:
    """Call `fn` on the parts of `trees` that lie at the leaves of `shallow`, however deep they go.

    `shallow` gives only the structure, and `None` in it marks a leaf. Spaces are treated as in
    `tree_map`.
    """
    if not trees:
        raise TypeError("map_up_to(shallow, fn, *trees) needs at least one tree to map over.")
    return _map(_layout(shallow, none_is_leaf=True), fn, trees, "map_up_to")


def map_parts(
    convert: Callable, space: spaces.Space, value: Any, path: str, as_dict: Callable = pytree_dict
) -> Any:
    """`value` with `convert(space, part, path)` for each part. Another structure is an error."""
    # The shape is quicker to look at than the abstract base classes of these two.
    if space.shape is not None or not isinstance(space, spaces.Dict | spaces.Tuple):
        return convert(space, value, path)
    matched = matching_parts(space.spaces, value, path)
    parts = [map_parts(convert, *part, as_dict) for part in matched]
    if isinstance(space, spaces.Tuple):
        return tuple(parts)
    return as_dict(dict(zip(space, parts, strict=True)))


def each_part(space: spaces.Space, value: Any, path: str = "obs") -> Iterator[tuple[Any, Any, str]]:
    """`(space, part, path)` for each part of `value`, which is indexed as the space says."""
    if space.shape is not None or not isinstance(space, spaces.Dict | spaces.Tuple):
        yield space, value, path
        return
    for key, child in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
        yield from each_part(child, value[key], f"{path}[{key!r}]")


def matching_parts(container: Any, value: Any, path: str) -> list[tuple[Any, Any, str]]:
    """`(child, part of value, its path)` for each child of a mapping or sequence, in its order.

    Raises a ValueError that names `path` if `value` has other keys or another length.
    """
    if isinstance(container, Mapping):
        if not isinstance(value, Mapping):
            raise _mismatch(path, f"a mapping with keys {list(container)}", type(value).__name__)
        if set(value) != set(container):
            raise _mismatch(path, f"keys {list(container)}", list(value))
        return [(child, value[key], f"{path}[{key!r}]") for key, child in container.items()]
    if not isinstance(value, tuple | list | spaces.Tuple):
        raise _mismatch(path, f"a tuple or list of {len(container)} items", type(value).__name__)
    if len(value) != len(container):
        raise _mismatch(path, f"{len(container)} items", len(value))
    return [(child, value[i], f"{path}[{i}]") for i, child in enumerate(container)]


class _Node(NamedTuple):
    """A container in the tree that gives the structure. A leaf is `None` instead."""

    container: Any
    treedef: Any  # One level of a container that only JAX knows, such as a struct.
    children: list["_Node | None"]


def _map(root: _Node | None, fn: Callable[..., Any], trees: tuple, caller: str) -> Any:
    if not callable(fn):
        raise TypeError(f"{caller} needs a function to map, but got {type(fn).__name__}.")
    aligned = [_align(root, tree, f"trees[{i}]") for i, tree in enumerate(trees)]
    results = dm_tree.map_structure_up_to(_skeleton(root), fn, *aligned)
    return _rebuild(root, results, inside_space=True)


def _layout(tree: Any, none_is_leaf: bool) -> _Node | None:
    treedef = None
    if isinstance(tree, dict | spaces.Dict):
        children = list(tree.values())
    elif isinstance(tree, tuple | list | spaces.Tuple):
        children = list(tree)
    elif isinstance(tree, spaces.Space) or (tree is None and none_is_leaf):
        return None
    elif not jax.tree_util.all_leaves([tree]):
        entries, treedef = _one_level(tree)
        children = [child for _, child in entries]
    elif isinstance(tree, Mapping):
        children = list(tree.values())
    else:
        return None
    return _Node(tree, treedef, [_layout(child, none_is_leaf) for child in children])


def _one_level(tree: Any) -> tuple[list, Any]:
    return jax.tree_util.tree_flatten_with_path(tree, is_leaf=lambda node: node is not tree)


def _skeleton(node: _Node | None) -> list | None:
    return None if node is None else [_skeleton(child) for child in node.children]


def _align(node: _Node | None, tree: Any, path: str) -> Any:
    """`tree` as nested lists with the shape of the skeleton."""
    if node is None:
        return tree
    if node.treedef is None:
        parts = [(part, at) for _, part, at in matching_parts(node.container, tree, path)]
    else:
        entries, treedef = _one_level(tree)
        if treedef != node.treedef:
            raise _mismatch(path, node.treedef, treedef)
        parts = [(part, path + jax.tree_util.keystr(keys)) for keys, part in entries]
    return [_align(child, *part) for child, part in zip(node.children, parts, strict=True)]


def _mismatch(path: str, expected: Any, found: Any) -> ValueError:
    return ValueError(f"Structure mismatch at {path}: expected {expected}, got {found}.")


def _rebuild(node: _Node | None, results: Any, inside_space: bool) -> Any:
    if node is None:
        return results
    container = node.container
    # An empty container has no results to go by, so it follows the one around it.
    leaves = dm_tree.flatten_up_to(_skeleton(node), results)
    as_space = all(isinstance(leaf, spaces.Space) for leaf in leaves) if leaves else inside_space
    items = [_rebuild(*pair, as_space) for pair in zip(node.children, results, strict=True)]
    if node.treedef is not None:
        return node.treedef.unflatten(items)
    rebuilt = _like(container, items)
    if as_space and isinstance(container, spaces.Space):
        space: Any = copy.copy(container)
        space.spaces, space._np_random = rebuilt, None
        return space
    return pytree_dict(rebuilt) if isinstance(container, spaces.Dict) else rebuilt


def _like(container: Mapping | Sequence, items: list) -> Any:
    if isinstance(container, Mapping):
        # A copy keeps the type of an OrderedDict or a defaultdict.
        mapping = copy.copy(container) if isinstance(container, dict) else {}
        mapping.update(zip(container, items, strict=True))
        return mapping
    if isinstance(container, list):
        return items
    return tuple.__new__(type(container), items) if isinstance(container, tuple) else tuple(items)
