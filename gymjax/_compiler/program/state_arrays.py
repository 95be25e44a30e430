"""What a state's variables hold for the nodes of the layout. Only this knows how they do."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gymjax._compiler.codegen.precision import constant, runtime_dtype
from gymjax._compiler.driver.program import Program
from gymjax._compiler.ir import Node
from gymjax._compiler.values.trees import Leaf, TaggedUnion, own_nodes, subtrees


class StateArrays:
    """The nodes of `program.state_variables.tree`, in terms of `program.variables`."""

    def __init__(self, program: Program) -> None:
        self._variables = program.variables
        self._backing = program.state_variables.backing
        self._positions = {variable: i for i, variable in enumerate(program.variables)}

    def known(self, node: Node) -> np.ndarray:
        """Which elements of `node` are constant or kept, rather than dropped."""
        if node not in self._backing:
            return np.broadcast_to(node.is_const, node.shape)
        kept = np.array([variable in self._positions for variable in self._backing[node]])
        return kept.reshape(node.shape) if kept.size > 1 else np.broadcast_to(kept[0], node.shape)

    def read(self, node: Node, leaves: Sequence[Any], lanes: int) -> np.ndarray:
        """`node` in each lane, with strings as their codes, and 0 for what was dropped."""
        if node.is_const:
            return np.broadcast_to(constant(node.attr), (lanes, *node.shape))
        columns = [
            np.reshape(leaves[self._positions[variable]], (lanes, variable.size))
            if variable in self._positions
            else np.zeros((lanes, variable.size), bool)
            for variable in self._backing[node]
        ]
        # A variable that options share may hold another option's number.
        with np.errstate(all="ignore"):
            values = np.concatenate(columns, 1).astype(runtime_dtype(node.dtype))
        return values.reshape(lanes, *node.shape)

    def leaves(self, written: dict[Node, tuple[np.ndarray, np.ndarray]], lanes: int) -> list:
        """The variables, given for some nodes their values in each lane and where those count."""
        leaves = [np.zeros((lanes, v.size), runtime_dtype(v.dtype)) for v in self._variables]
        for node, arrays in written.items():
            variables = self._backing[node]
            values, masks = (x.reshape(lanes, len(variables), variables[0].size) for x in arrays)
            for i, variable in enumerate(variables):
                if variable in self._positions:
                    leaf = leaves[self._positions[variable]]
                    np.copyto(leaf, values[:, i], "unsafe", masks[:, i])
        return [x.reshape(lanes, *v.shape) for x, v in zip(leaves, self._variables, strict=True)]

    def integer_bounds(self, node: Node) -> tuple[int, int]:
        """The least and the greatest value that an integer or boolean node can be given."""
        low, high = node.low, node.high
        for stored in {runtime_dtype(each.dtype) for each in (node, *self._backing[node])}:
            if stored.kind in "iu":
                low, high = max(low, np.iinfo(stored).min), min(high, np.iinfo(stored).max)
            elif stored.kind == "f":
                exact = 2 ** (np.finfo(stored).nmant + 1)
                low, high = max(low, -exact), min(high, exact)
        return low, high

    def kept_in(self, tree: Any) -> set[Node]:
        """The variables that hold anything of `tree`."""
        nodes = (node for part in subtrees(tree) for node in own_nodes(part))
        return {v for node in nodes for v in self._backing.get(node, ()) if v in self._positions}

    def representative(self, union: TaggedUnion) -> int | None:
        """For a union whose tag was dropped, the option that loses nothing of what is kept.

        No output tells its options apart, as with `(x, y)` and `np.array([x, y])`. None means
        that all of it was dropped.
        """

        def merit(option: Any) -> tuple[int, int]:
            dtypes = [part.node.dtype for part in subtrees(option) if type(part) is Leaf]
            narrow = sum(dtype != np.float64 for dtype in dtypes)
            return len(self.kept_in(option)), -narrow

        merits = [merit(option) for option in union.options.values()]
        return merits.index(max(merits)) if max(merits)[0] else None
