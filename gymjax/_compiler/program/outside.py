"""The globals and class attributes that an env read when it was wrapped.

A compiled env is compiled again for other options or params, and when it is unpickled. That must
not pick up other values.
"""

import types
from collections.abc import Hashable
from functools import cached_property
from typing import NamedTuple

from gymjax._compiler.driver.wrapper_stack import trail
from gymjax._compiler.program.assumptions.constants import follow
from gymjax._compiler.program.compilation import Compilation


class Record(NamedTuple):
    """What a pickle holds of them: checksums of the program, and of their data by name."""

    digest: bytes
    data: dict[str, bytes]


class Outside:
    """Make this right after compiling `program`."""

    def __init__(self, program: Compilation) -> None:
        self._program = program
        self._facts = program.constants.shared()
        self._harmless: set[Hashable] = set()

    @cached_property
    def record(self) -> Record:
        data = {
            str(place._replace(steps=place.steps + fact.steps)): fact.summary
            for place, fact in self._facts
            if isinstance(fact.summary, bytes) and not isinstance(place.root, types.CellType)
        }
        return Record(self._program.digest, data)

    def require_unchanged(self) -> None:
        """Raise if one of them has changed since, in a way that an output would show."""
        changes = tuple(
            (str(place), summary)
            for place, fact in self._facts
            for summary in [fact.summarise(follow(trail([], place)[-1], fact.steps))]
            if summary != fact.summary
        )
        if not changes or changes in self._harmless:
            return
        if self._program.digest_with(self._program.env) != self._program.digest:
            raise ValueError(
                f"{_listed([name for name, _ in changes])} changed after this env was wrapped, and "
                "the compiled env has the old value. Wrap the Python env again."
            )
        self._harmless.add(changes)

    def require_like(self, pickled: Record) -> None:
        """Raise if the process that pickled the env had other values that matter."""
        own = self.record
        names = [
            name for name, summary in pickled.data.items() if own.data.get(name, summary) != summary
        ]
        if names and own.digest != pickled.digest:
            raise ValueError(
                f"{_listed(names)} had another value when this env was wrapped, and a pickle does "
                "not hold the globals and class attributes of a module that can be imported. Give "
                "it that value before loading, or keep it in an attribute of the env."
            )


def _listed(names: list[str]) -> str:
    return " or ".join(f"`{name}`" for name in list(dict.fromkeys(names))[:5])
