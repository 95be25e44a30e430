"""Running the original's `render` on a private copy that stands in a compiled env's state.

What the compiler dropped cannot be given to the copy. Reading it there raises, so that a picture
is never drawn from a stale value.
"""

import collections
import contextlib
import copy
import functools
import types
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np

from gymjax._compiler.errors import CompileError
from gymjax._compiler.heap.pools import Pool
from gymjax._compiler.heap.values import MISSING, Buffer, Cell, Place
from gymjax._compiler.heap.world import class_attribute, memory_of
from gymjax._compiler.program.attempts import exclusively
from gymjax._compiler.program.description import outline_of
from gymjax._compiler.program.layers import Layer, layers_of
from gymjax._compiler.program.program import Program
from gymjax._compiler.program.readback import StateReader
from gymjax._compiler.program.shared import assign, give_params, refill
from gymjax._compiler.program.writeback import Dropped, Realiser, as_filling
from gymjax._compiler.rules.random.stateless import Stateless
from gymjax._core.clone import Cloner, clone
from gymjax._core.frames import frame_of


class NotKeptError(ValueError):
    """`render` read `attribute`, which the state lacks. Wrapping with `keep` would mend that."""

    def __init__(self, attribute: str, kept: tuple[str, ...]) -> None:
        super().__init__(attribute, kept)
        self.attribute, self.keep = attribute, [*kept, attribute]

    def __str__(self) -> str:
        return (
            f"`render` reads `{self.attribute}`, which the compiler dropped since no output needs "
            f"it. Pass keep={self.keep} to gymjax.wrap or gymjax.make."
        )


class RenderModeError(ValueError):
    """`render` read an attribute that `reset` and `step` only maintain in its render mode."""


class _Read(BaseException):
    """Not an `Exception`, so that neither `except Exception` nor `hasattr` hides it."""


class _Trap:
    """In the place of a class attribute that must not be read."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, *_: Any) -> NoReturn:
        raise _Read(self._name)


def draw(
    program: Program, leaves: Sequence[Any], params: Mapping[str, Any], neglected: Sequence[Cell]
) -> np.ndarray:
    """The frame for one lane's variables, with the `params` that have these paths.

    The `neglected` cells are those that `neglected_cells` gives.
    """
    with exclusively(), contextlib.ExitStack() as undo:
        scene = _Scene(program, undo)
        give_params(program, layers_of(scene.env), params)
        scene.enter(leaves, neglected)
        try:
            return frame_of(scene.env)
        except _Read as read:
            name = read.args[0]
        except (NameError, AttributeError) as error:
            # The name of a closure's variable is only in the message.
            names = [name for label, name in scene.removed.items() if repr(label) in str(error)]
            if not names:
                raise
            name = names[0]
    if any(str(cell.place) == name for cell in neglected):
        raise RenderModeError(
            f"`render` reads `{name}`, which this env only keeps up to date when it is made with "
            'render_mode="rgb_array". Make it so, and wrap that.'
        )
    raise NotKeptError(name, program.keep)


def neglected_cells(program: Program, compile: Callable[[Any], Program]) -> list[Cell]:
    """The cells that `reset` and `step` would treat otherwise in the mode that gives frames."""
    reads_mode = any(str(cell.place) == "render_mode" for cell in program.world.read)
    if not reads_mode or program.env.unwrapped.render_mode == "rgb_array":
        return []
    twin = clone(program.env)
    twin.unwrapped.render_mode = "rgb_array"
    try:
        other = compile(twin)
    except CompileError as error:
        warnings.warn(
            'With render_mode="rgb_array" this env would run code in `reset` or `step` that does '
            f"not compile, so frames lack whatever that code prepares.\n{error}",
            stacklevel=5,
        )
        return []
    usual = {
        (str(cell.place), outline_of(tree)) for cell, tree in program.layout.tree.children.items()
    }
    return [
        cell
        for cell, tree in other.layout.tree.children.items()
        if cell.place and isinstance(cell.place.root, Layer)
        if (str(cell.place), outline_of(tree)) not in usual
    ]


class _Scene:
    """A copy of the env. Writes are undone by `undo`, since the copy shares globals and classes."""

    def __init__(self, program: Program, undo: contextlib.ExitStack) -> None:
        self._program, self._undo = program, undo
        self._met: list[Any] = []
        self._cloner = Cloner(program.env, self._met.append)
        self.env = self._cloner.copy(program.env)
        self._trail = StateReader(program, self.env).trail
        # For each class that is watched, the names for `keep` by object and attribute.
        self._watched: dict[type, dict[tuple[int, str], str]] = {}
        # Variables that cannot be watched, and are only unset, with their names for `keep`.
        self.removed: dict[str, str] = {}

    def enter(self, leaves: Sequence[Any], neglected: Sequence[Cell]) -> None:
        realiser = Realiser(self._program, leaves, self._own, self._withhold)
        # Every place is looked up before any is written.
        cells = [c for c in self._program.layout.cells if not isinstance(c.place.root, Pool)]  # pyright: ignore
        trails = {cell: self._trail(cell.place) for cell in (*cells, *neglected) if cell.place}
        values, dropped = {}, list(neglected)
        for cell in cells:
            try:
                values[cell] = realiser.cell(cell)
            except Dropped:
                dropped.append(cell)
        for cell, value in values.items():
            self._write(cell, trails[cell], value)
        for cell in reversed(dropped):
            self._withhold_cell(cell, trails[cell])

    def _own(self, original: Any) -> Any:
        if isinstance(original, Place):
            return self._trail(original)[-1]
        if isinstance(original, Stateless):
            return np.random.default_rng(0)
        return self._cloner.copy(original) if self._cloner.has_reached(original) else original

    def _write(self, cell: Cell, trail: list[Any], value: Any) -> None:
        assert cell.place is not None
        found = trail[-1]
        if cell.is_variable:
            self._assign(trail[-2], cell.place.steps[-1][1], value)
        elif isinstance(cell.owner, Buffer):
            base = memory_of(found)[0]
            self._undo.callback(functools.partial(np.copyto, base), base.copy())
            np.copyto(base if base.flags.c_contiguous else base.T, value, "unsafe")
        else:
            assert cell.owner is not None
            self._undo.callback(refill, found, copy.copy(found))
            refill(found, as_filling(cell.owner.kind, value))

    def _assign(self, holder: Any, label: str, value: Any) -> None:
        before = _stored(holder, label).get(label, MISSING)
        assign(holder, label, value)
        self._undo.callback(assign, holder, label, before)

    def _withhold_cell(self, cell: Cell, trail: list[Any]) -> None:
        assert cell.place is not None
        name, steps = str(cell.place), cell.place.steps
        if cell.is_variable:
            return self._withhold(trail[-2], steps[-1][1], name)
        # A container is withheld wherever the copy refers to it.
        last = max(i for i, (kind, _) in enumerate(steps) if kind == "attribute")
        originals = [obj for obj in self._met if not isinstance(obj, type | types.ModuleType)]
        holders = [*map(self._cloner.copy, originals), trail[last]]
        for holder in {id(holder): holder for holder in holders}.values():
            for label, value in list(_stored(holder, steps[last][1]).items()):
                if _leads_to(value, trail[-1], set()):
                    self._withhold(holder, label, name)

    def _withhold(self, holder: Any, label: str, name: str) -> None:
        if isinstance(holder, type):
            return self._assign(holder, label, _Trap(name))
        self._assign(holder, label, MISSING)
        try:
            self._watch(type(holder))[id(holder), label] = name
        except TypeError:  # A builtin type: a module's dict, a closure's cell or a namespace.
            self.removed[label] = name

    def _watch(self, cls: type) -> dict[tuple[int, str], str]:
        """Make reads of the listed attributes raise. A subclass would show in `type(obj)`."""
        if cls not in self._watched:
            names: dict[tuple[int, str], str] = {}
            usual: Any = cls.__getattribute__

            def watching(obj: Any, label: str) -> Any:
                if (id(obj), label) in names and not _is_set(obj, label):
                    raise _Read(names[id(obj), label])
                return usual(obj, label)

            self._assign(cls, "__getattribute__", watching)
            self._watched[cls] = names
        return self._watched[cls]


def _is_set(obj: Any, label: str) -> bool:
    """Whether `render` has set the attribute itself."""
    slot = class_attribute(type(obj), label)
    if not isinstance(slot, types.MemberDescriptorType):
        return label in vars(obj)
    try:
        slot.__get__(obj)
    except AttributeError:
        return False
    return True


def _stored(holder: Any, label: str) -> Mapping[str, Any]:
    """The variables that an object, a class, a module's dict or a closure's cell holds itself.

    A cell does not know the name of its variable, which is `label`.
    """
    if isinstance(holder, types.CellType):
        try:
            return {label: holder.cell_contents}
        except ValueError:
            return {}
    if isinstance(holder, dict):
        return holder
    members = (pair for cls in type(holder).__mro__[:-1] for pair in vars(cls).items())
    slots = [name for name, member in members if isinstance(member, types.MemberDescriptorType)]
    if isinstance(holder, type) or not hasattr(type(holder), "__slots__"):
        slots = []
    own = {name: getattr(holder, name) for name in slots if _is_set(holder, name)}
    return {**getattr(holder, "__dict__", {}), **own}


def _leads_to(value: Any, container: Any, seen: set[int]) -> bool:
    """Whether `value` is `container`, a view of it, or builtin containers with it inside."""
    if isinstance(value, np.ndarray) and isinstance(container, np.ndarray):
        return np.may_share_memory(value, memory_of(container)[0])
    if value is container:
        return True
    if not isinstance(value, list | tuple | dict | collections.deque) or id(value) in seen:
        return False
    seen.add(id(value))
    items = value.values() if isinstance(value, dict) else value
    return any(_leads_to(item, container, seen) for item in items)
