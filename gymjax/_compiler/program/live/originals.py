"""Finding in a live env the objects that the constructor made, wherever they have moved since."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from gymjax._compiler.driver.program import Program
from gymjax._compiler.driver.wrapper_stack import Layer
from gymjax._compiler.program.assumptions.constants import Survey, base_of, constants_of, follow
from gymjax._compiler.program.params import is_same_number
from gymjax._compiler.values.abstract import (
    MISSING,
    AccessPath,
    Array,
    Buffer,
    HeapObject,
    Instance,
)


class Originals:
    """Pairs the objects of `program.env` with those of a live env, in which `trail` looks.

    Most are found by their place. One that the env moves, as it does the cards of a deck, is paired
    with the first live object that has its constants, and its `params` unless those are None.
    """

    def __init__(
        self,
        program: Program,
        trail: Callable[[AccessPath], list[Any]],
        params: Mapping[str, Any] | None,
    ) -> None:
        self._params = params
        self._constants, self._heap, self._trail = constants_of(program), program.heap, trail
        # By the id of each original that has been paired, or that one of those refers to.
        self._pairs: dict[int, Any] = {}
        self._moved: dict[int, tuple[AccessPath, Any, Any]] = {}
        self._taken: dict[int, None] = {}

    def moves(self, place: AccessPath) -> bool:
        """Whether the object that was at `place` has no place at which it always is."""
        constants = self._constants
        return constants.is_behind_state(place) and (
            id(constants.original(place)) not in constants.fixed_places
        )

    def counterpart(self, place: AccessPath) -> Any:
        """The live object for the one that was at `place`; `MISSING` if nothing refers to it."""
        if not self._constants.is_behind_state(place):
            return self._trail(place)[-1]
        original = self._constants.original(place)
        if (fixed := self._constants.fixed_places.get(id(original))) is not None:
            return self._trail(fixed)[-1]
        return self._pairs.get(id(original), self._pairs.get(id(base_of(original)), MISSING))

    def of(self, value: HeapObject | Array) -> Any:
        """`counterpart`, for a value of the program."""
        place = self._heap.place_of(value)
        if isinstance(value, Instance) and isinstance(place.root, dict | type):
            return value.source  # All envs share what they find in a module or a class.
        return self.counterpart(place)

    def is_same(self, value: HeapObject | Array, obj: Any) -> bool:
        """Whether `obj` is known to stand for `value`."""
        found, place = self.of(value), self._heap.place_of(value)
        if found is MISSING and isinstance(place.root, Layer):
            found = self._constants.original(place)  # Copies share a constant such as `WALL`.
        if isinstance(value, Buffer):
            return isinstance(obj, np.ndarray) and base_of(found) is base_of(obj)
        return found is obj

    def pair(self, value: HeapObject | Array, obj: Any, by_place: bool) -> bool:
        """Let `obj` stand for `value`, if it has its constants or, with `by_place`, its place."""
        place = self._heap.place_of(value)
        if not self.moves(place) or self.of(value) is not MISSING:
            return self.is_same(value, obj)
        original, there = self._constants.original(place), self._trail(place)[-1]
        if isinstance(value, Buffer):
            original, there = base_of(original), base_of(there)
        survey = self._constants.survey(original)
        if id(obj) in self._taken or type(obj) is not type(original):
            return False
        if not ((by_place and there is obj) or self._resembles(survey, obj)):
            return False
        self.take(obj)
        for steps in survey.members.values():
            member, found = follow(original, steps), follow(obj, steps)
            self._pairs.setdefault(id(member), found)
            self._pairs.setdefault(id(base_of(member)), base_of(found))
        self._moved[id(original)] = place, original, obj
        return True

    def _resembles(self, survey: Survey, obj: Any) -> bool:
        given = self._params
        has_params = given is None or all(
            is_same_number(given.get(path, default), getattr(follow(obj, steps), name, MISSING))
            for key, steps in survey.members.items()
            for name, path, default in self._constants.params_by_holder.get(key, ())
        )
        return has_params and all(fact.holds_for(obj) for fact in survey.facts)

    def moved(self) -> list[tuple[AccessPath, Any, Any]]:
        """Each original that was paired: where it was, itself, and its counterpart."""
        return list(self._moved.values())

    def take(self, obj: Any) -> None:
        """`obj` is accounted for, and stands for no other object."""
        self._taken[id(obj)] = None

    def mark(self) -> tuple[int, ...]:
        return len(self._pairs), len(self._moved), len(self._taken)

    def undo(self, mark: tuple[int, ...]) -> None:
        """Forget what was paired or taken since `mark`."""
        for entries, count in zip((self._pairs, self._moved, self._taken), mark, strict=True):
            while len(entries) > count:
                entries.popitem()
