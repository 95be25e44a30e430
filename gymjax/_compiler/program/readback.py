"""Reading the state variables off a live Python env."""

import collections
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from gymjax._compiler.heap.capture import OWNED_ARRAY, ROW, VIEW
from gymjax._compiler.heap.pools import Pool
from gymjax._compiler.heap.trees import (
    ENTRIES,
    SEQUENCE,
    Alias,
    Branch,
    Choice,
    Column,
    Known,
    Leaf,
    Lost,
    subtrees,
)
from gymjax._compiler.heap.values import (
    MISSING,
    Array,
    Buffer,
    Cell,
    DictObject,
    HeapObject,
    Instance,
    ListObject,
)
from gymjax._compiler.heap.world import memory_of
from gymjax._compiler.ir import Node
from gymjax._compiler.program.layers import layers_of, trail
from gymjax._compiler.program.program import Program
from gymjax._compiler.rules.random.generators import stand_in

Index = tuple[int, ...]


def read_state(program: Program, env: gym.Env) -> list[np.ndarray]:
    """The value of each state variable in `env`, in NumPy's precision."""
    reader = _Reader(program, env)
    for cell, tree in program.storage.tree.children.items():
        if not isinstance(cell.place.root, Pool) and not reader.read_cell(cell, tree):
            found = trail(layers_of(env), cell.place)[-1]
            shown = "nothing" if found is MISSING else f"{found!r:.200}"
            raise ValueError(
                f"`{cell.place}` holds {shown}, which the compiled env's state cannot hold: its own "
                "`reset` and `step` never put such a value there, or it is over its capacity. "
                "Reset the Python env first, and make it with the same arguments."
            )
    values = {variable: np.zeros(variable.shape, variable.dtype) for variable in program.variables}
    for node, index, value in reader.writes:
        variables = program.storage.backing[node]
        if variables[0].shape == node.shape:
            values.get(variables[0], np.zeros(node.shape))[index] = value
            continue
        positions = np.arange(node.size).reshape(node.shape)[index]
        for position, each in zip(np.ravel(positions), np.ravel(value), strict=True):
            values.get(variables[position], np.zeros(()))[()] = each
    return list(values.values())


class _Reader:
    """Walks the layout beside real objects. With `exact` off, equal numbers of other types match."""

    def __init__(self, program: Program, env: gym.Env) -> None:
        self._program = program
        self._layers = layers_of(env)
        self._live = set(program.variables)
        self._cells = program.storage.tree.children
        self._objects: dict[tuple, Any] = {}
        self._rows: dict[Pool, dict[int, int]] = collections.defaultdict(dict)
        self._exact = True
        self.writes: list[tuple[Node, Index, Any]] = []

    def read_cell(self, cell: Cell, tree: Any) -> bool:
        assert cell.place is not None
        *_, holder, found = [None, *trail(self._layers, cell.place)]
        is_content = cell.owner is not None and cell is cell.owner.cell
        if isinstance(cell.owner, Instance):
            name = cell.place.steps[-1][1]
            if cell not in self._program.world.read:
                return True
            found = (
                vars(holder).get(name, MISSING)
                if name in getattr(type(holder), "__dict__", ()) and hasattr(holder, "__dict__")
                else found
            )
        path = (("cells",), cell)
        for self._exact in (True, False):
            content = _content(cell.owner.kind, found) if is_content and cell.owner else found
            if self._attempt(lambda content=content: self.match(tree, content, (), path)):
                return True
        # The object may have been replaced since, and then nothing refers to it any more.
        return is_content and any(
            other.place == cell.place for other in self._cells if other is not cell
        )

    def _attempt(self, action: Callable[[], bool]) -> bool:
        count = len(self.writes)
        if action():
            return True
        del self.writes[count:]
        return False

    def _is_live(self, tree: Any) -> bool:
        backing = self._program.storage.backing
        nodes = (
            getattr(part, name, None)
            for part in subtrees(tree)
            for name in ("node", "tag", "length")
        )
        return any(variable in self._live for node in nodes for variable in backing.get(node, ()))  # pyright: ignore

    def _set(self, node: Node, index: Index, value: Any) -> bool:
        value = np.asarray(value)
        if node.poison:
            return True
        if value.shape != node.shape[len(index) :] or (value.dtype.kind not in "biuf") != (
            node.dtype.kind not in "biuf"
        ):
            return False
        if node.is_const:
            return np.array_equal(node.attr[index], value, equal_nan=node.dtype.kind == "f")
        if (
            node.dtype.kind != "f"
            and not ((node.low <= value) & (value <= node.high) & (value == np.floor(value))).all()
        ):
            return False
        self.writes.append((node, index, value))
        return True

    def match(self, tree: Any, obj: Any, index: Index, path: tuple) -> bool:
        match tree:
            case Lost():
                return True
            case Leaf(type=None):
                return isinstance(obj, np.ndarray | np.generic | int) and self._set(
                    tree.node, index, obj
                )
            case Leaf():
                alike = type(obj) is tree.type or (
                    not self._exact and isinstance(obj, int | float | np.number | np.bool_)
                )
                return alike and self._set(tree.node, index, obj)
            case Known():
                return self._is_known(tree.value, obj)
            case Alias():
                return self._objects.get(tree.path, Alias) is obj
            case Choice():
                return self._choice(tree, obj, index, path)
            case Column():
                return self._column(tree, obj, index, (*path, tree.key))
        return self._branch(tree, obj, index, (*path, tree.key))

    def _is_known(self, value: Any, obj: Any) -> bool:
        if isinstance(value, HeapObject | Array):
            place = self._program.world.place_of(value)
            found = trail(self._layers, place)[-1]
            return (
                memory_of(found)[0] is memory_of(obj)[0]
                if isinstance(value, Buffer) and isinstance(found, np.ndarray)
                else found is obj
            )
        return (
            value is obj
            or value is stand_in(obj) is not None
            or (isinstance(obj, str | bytes | frozenset | range) and value == obj)
        )

    def _choice(self, tree: Choice, obj: Any, index: Index, path: tuple) -> bool:
        def rank(option: Any) -> int:
            # An outside object is found by its place, which says nothing if that is this very place.
            outside = type(option) is Known and isinstance(option.value, HeapObject | Array)
            suspect = outside and self._program.world.place_of(option.value) == path[1].place
            return (
                2
                if suspect or type(option) is Lost
                else int(not (outside or type(option) is Alias))
            )

        for position, option in sorted(
            enumerate(tree.options.values()), key=lambda pair: rank(pair[1])
        ):
            if self._attempt(lambda option=option: self.match(option, obj, index, path)):
                return self._set(tree.tag, index, position)
        return False

    def _column(self, tree: Column, items: Any, index: Index, path: tuple) -> bool:
        if not isinstance(items, list | np.ndarray):
            return False
        if tree.overflow is not None and not self._is_live(tree):
            return True
        if len(items) > tree.capacity or not self._set(tree.length, index, len(items)):
            return False
        return all(
            self.match(tree.item, item, (*index, i), (*path, "item"))
            for i, item in enumerate(items)
        )

    def _branch(self, tree: Branch, obj: Any, index: Index, path: tuple) -> bool:
        kind = tree.key[0]
        if kind == ROW:
            return self._row(tree, obj, index)
        parts = self._parts(tree, obj)
        if parts is None or (
            tree.key != ENTRIES and kind is not Instance and len(parts) != len(tree.children)
        ):
            return False
        if tree.key == ENTRIES and parts.keys() - tree.children.keys():
            return False
        self._objects[path] = obj
        return all(
            self.match(child, parts.get(label, MISSING), index, (*path, label))
            for label, child in tree.children.items()
        )

    def _parts(self, tree: Branch, obj: Any) -> dict | None:
        """The parts of `obj` under the labels of `tree`; None if it is not of that kind."""
        kind, *options = tree.key
        sequences = (list, tuple, np.ndarray)
        if tree.key == SEQUENCE:
            return dict(enumerate(obj)) if isinstance(obj, list) else None
        if tree.key == ENTRIES:
            return obj if isinstance(obj, dict) else None
        if kind == "tuple":
            alike = type(obj) is options[0] or (
                not self._exact and isinstance(obj, sequences) and np.ndim(obj)
            )
            return dict(enumerate(obj)) if alike else None
        if kind == OWNED_ARRAY:
            exact = isinstance(obj, np.ndarray) and obj.dtype == options[0]
            if not exact and (self._exact or not isinstance(obj, sequences)):
                return None
            return (
                {"content": np.asarray(obj)}
                if bool(np.ndim(obj)) == (options[1] is not None)
                else None
            )
        if kind == VIEW and isinstance(obj, np.ndarray):
            _, offset, strides = memory_of(obj)
            varying = {axis: obj.shape[axis] for axis, varies in enumerate(options[2]) if varies}
            alike = varying or (obj.shape, strides) == tuple(options[:2])
            return {"buffer": memory_of(obj)[0], "offset": offset, **varying} if alike else None
        if kind == "method" and hasattr(obj, "__func__"):
            return {0: obj.__func__, 1: obj.__self__}
        if kind == "steps" and isinstance(obj, slice | range):
            return dict(enumerate((obj.start, obj.stop, obj.step)))
        if not isinstance(kind, type) or type(obj) is not options[0]:
            return None
        if kind is Instance:
            own = getattr(obj, "__dict__", None)
            return (
                own
                if own is not None and not hasattr(obj, "__slots__")
                else {k: getattr(obj, k, MISSING) for k in tree.children}
            )
        return {"content": _content(tree.key, obj)}

    def _row(self, tree: Branch, obj: Any, index: Index) -> bool:
        pool: Pool = tree.key[1]
        rows = self._rows[pool]
        if type(obj) is not pool.kind[1] or (id(obj) not in rows and len(rows) == pool.size):
            return False
        if id(obj) not in rows:
            row = rows[id(obj)] = len(rows)
            table = self._cells[pool.table].children["rows"].item
            if not self.match(table, obj, (row,), (("cells",), pool.table)):
                del rows[id(obj)]
                return False
            self._set(self._cells[pool.used].node, (row,), True)
        return self._set(tree.children["index"].node, index, rows[id(obj)])


def _content(kind: tuple, obj: Any) -> Any:
    """What the cell of a container of that kind holds, for a real container."""
    if type(obj) is not kind[1]:
        return None
    if kind[0] is ListObject:
        return list(obj)
    if kind[0] is DictObject:
        entries = dict.fromkeys(obj) if kind[1] is set else dict(obj)
        return list(entries.items()) if kind[3] else entries
    base = memory_of(obj)[0]
    data = base if base.flags.c_contiguous else base.T
    return data.reshape(kind[3]) if data.size == np.prod(kind[3]) else None
