"""What a state's variables hold for the nodes of the layout. Only this knows how they do."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from gymjax._compiler.codegen.precision import constant, runtime_dtype
from gymjax._compiler.driver.program import Program
from gymjax._compiler.heap.arenas import Arena
from gymjax._compiler.ir import Node
from gymjax._compiler.values import trees
from gymjax._compiler.values.abstract import Cell
from gymjax._compiler.values.trees import Leaf, TaggedUnion, Tree, TreePath

Index = tuple[int, ...]


class StateArrays:
    """The nodes of `program.state_variables.tree`, in terms of `program.variables`."""

    def __init__(self, program: Program) -> None:
        self._tree = program.state_variables.tree
        self.cells: dict[Cell, Any] = self._tree.children
        self._variables = program.variables
        self._precision = program.arithmetic.precision
        self._backing = program.state_variables.backing
        self._positions = {variable: i for i, variable in enumerate(program.variables)}
        self._kept: dict[Any, set[Node]] = {}

    @cached_property
    def by_path(self) -> dict[TreePath, Any]:
        """Every part of the tree, by the path that an alias has for it."""
        return dict(trees.by_path(self._tree))

    def dtype_of(self, node: Node) -> np.dtype:
        return runtime_dtype(node.dtype, self._precision)

    def rows_of(self, arena: Arena) -> Any:
        """The tree of the objects in `arena`, with an axis for the row."""
        return self.cells[arena.table].children["rows"].item

    def known(self, node: Node) -> np.ndarray:
        """Which elements of `node` are constant or kept, rather than dropped."""
        if node not in self._backing:
            return np.broadcast_to(node.is_const, node.shape)
        kept = np.array([variable in self._positions for variable in self._backing[node]])
        return kept.reshape(node.shape) if kept.size > 1 else np.broadcast_to(kept[0], node.shape)

    def read(self, node: Node, leaves: Sequence[Any], lanes: int) -> np.ndarray:
        """`node` in each lane, with strings as their codes, and 0 for what was dropped."""
        if node.is_const:
            return np.broadcast_to(constant(node.attr, self._precision), (lanes, *node.shape))
        columns = [
            np.reshape(leaves[self._positions[variable]], (lanes, variable.size))
            if variable in self._positions
            else np.zeros((lanes, variable.size), bool)
            for variable in self._backing[node]
        ]
        # A variable that options share may hold another option's number.
        with np.errstate(all="ignore"):
            values = np.concatenate(columns, 1).astype(self.dtype_of(node))
        return values.reshape(lanes, *node.shape)

    def leaves(self, written: dict[Node, tuple[np.ndarray, np.ndarray]], lanes: int) -> list:
        """The variables, given for some nodes their values in each lane and where those count."""
        leaves = [np.zeros((lanes, v.size), self.dtype_of(v)) for v in self._variables]
        for node, arrays in written.items():
            variables = self._backing[node]
            values, masks = (x.reshape(lanes, len(variables), variables[0].size) for x in arrays)
            for i, variable in enumerate(variables):
                if variable in self._positions:
                    leaf = leaves[self._positions[variable]]
                    np.copyto(leaf, values[:, i], "unsafe", masks[:, i])
        return [x.reshape(lanes, *v.shape) for x, v in zip(leaves, self._variables, strict=True)]

    def pieces(self, node: Node, index: Index, value: Any) -> list[tuple[Node, Index, Any]]:
        """Where `node[index] = value` lands among the variables that are kept."""
        variables = self._backing.get(node, ())
        if not variables:
            return []
        if variables[0].shape == node.shape:
            return [(variables[0], index, value)] if variables[0] in self._positions else []
        positions = np.arange(node.size).reshape(node.shape)[index].ravel().tolist()
        pairs = zip(positions, np.ravel(value), strict=True)
        return [(variables[p], (), x) for p, x in pairs if variables[p] in self._positions]

    def integer_bounds(self, node: Node) -> tuple[int, int]:
        """The least and the greatest value that an integer or boolean node can be given."""
        low, high = node.low, node.high
        for stored in {self.dtype_of(each) for each in (node, *self._backing[node])}:
            if stored.kind in "iu":
                low, high = max(low, np.iinfo(stored).min), min(high, np.iinfo(stored).max)
            elif stored.kind == "f":
                exact = 2 ** (np.finfo(stored).nmant + 1)
                low, high = max(low, -exact), min(high, exact)
        return low, high

    def kept_in(self, tree: Tree) -> set[Node]:
        """The variables that hold anything of `tree`."""
        if tree not in self._kept:
            nodes = (node for part in trees.subtrees(tree) for node in trees.own_nodes(part))
            variables = (v for node in nodes for v in self._backing.get(node, ()))
            self._kept[tree] = {v for v in variables if v in self._positions}
        return self._kept[tree]

    def representative(self, union: TaggedUnion) -> int | None:
        """For a union whose tag was dropped, the option that loses nothing of what is kept.

        No output tells its options apart, as with `(x, y)` and `np.array([x, y])`. None means
        that all of it was dropped.
        """

        def merit(option: Tree) -> tuple[int, int]:
            dtypes = [part.node.dtype for part in trees.subtrees(option) if type(part) is Leaf]
            narrow = sum(dtype != np.float64 for dtype in dtypes)
            return len(self.kept_in(option)), -narrow

        merits = [merit(option) for option in union.options.values()]
        return merits.index(max(merits)) if max(merits)[0] else None
