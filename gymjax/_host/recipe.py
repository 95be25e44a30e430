"""Ways to build any number of instances of the user's env."""

import dataclasses
import functools
import io
import sys
from collections.abc import Callable
from typing import Any

import attrs
import gymnasium as gym

from gymjax._host.randomness.entropy import GENERATORS, Entropy, is_unseeded
from gymjax._objects.clone import Cloner, set_state
from gymjax._objects.envs import layers_of
from gymjax._objects.origin import package_of
from gymjax._objects.reach import held_by

# Locks, logs, fonts and clocks hold nothing of an env's dynamics.
_SHAREABLE_PACKAGES = frozenset({"_thread", "_io", "tempfile", "pygame"})


@attrs.frozen(eq=False)
class FactoryRecipe:
    """Each instance is the result of the user's function."""

    factory: Callable[[], gym.Env]
    owns_everything = True
    shared = ()

    def build(self, entropy: Entropy) -> gym.Env:
        return self.factory()

    def describe(self) -> str:
        return "made by the function that was passed in"


class Shell:
    """Stands in a template for an env on a C engine.

    `engine` names the attributes that only `construct` can make. `changed` has the others that
    differ from its result, and `settings` has an (attribute, property, value) for each number
    that differs inside the engine.
    """

    def __init__(self, construct: Callable[[], gym.Env], engine: tuple[str, ...]) -> None:
        self.construct = construct
        self.engine = engine
        self.changed: dict[str, Any] = {}
        self.settings: list[tuple[str, str, Any]] = []


@attrs.frozen(eq=False)
class EnginePart:
    """Stands in a template for the attribute `name` of the newly constructed env."""

    name: str


@dataclasses.dataclass(frozen=True, eq=False)
class CopyRecipe:
    """Each instance is a copy of `template`, in which a new env takes the place of `shell`.

    Unless `owns_everything`, the instances share a file or the like with the user's object, and
    so must not be closed. `shared` are the generators that it holds and that its code also finds in
    a global or a class attribute, which are not copied. `tainted` are its generators whose seeds
    came from a clock, the system or an unseeded draw.
    """

    template: Any
    shell: Shell | None
    owns_everything: bool
    shared: tuple = ()
    tainted: tuple = ()
    factory = None

    def build(self, entropy: Entropy) -> gym.Env:
        core = layers_of(self.shell.construct())[0] if self.shell else None

        def replace(value: Any) -> Any:
            if isinstance(value, EnginePart):
                return getattr(core, value.name)
            return copy_surface(value)

        cloner = Cloner(self.template, replace, self.shared)
        if self.shell:
            set_state(cloner.record(self.shell, core), cloner.copy(self.shell.changed))
            for name, setting, value in self.shell.settings:
                setattr(getattr(core, name), setting, value)
        env = cloner.copy(self.template)
        # Copies of one env would otherwise all draw the same numbers.
        for value in (*self._unseeded, *self.tainted):
            if cloner.has_reached(value):
                entropy.reseed(cloner.copy(value))
        return env

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    @functools.cached_property
    def _unseeded(self) -> list[Any]:
        met: list[Any] = []
        changed = self.shell and self.shell.changed
        Cloner(self.template, met.append, self.shared).copy((self.template, changed))
        return [value for value in met if is_unseeded(value)]

    def describe(self) -> str:
        if not self.shell:
            return "copies of the env as it was passed in"
        return (
            "copies of the env as it was passed in, but for what only its constructor can make: "
            + ", ".join(self.shell.engine)
        )


Recipe = FactoryRecipe | CopyRecipe


def copy_of_factory(factory: Any) -> Any:
    """`factory` with arguments of its own, but for generators, whose draws go on."""
    generators = [value for value in held_by(factory) if isinstance(value, GENERATORS)]
    return Cloner(factory, shared=generators).copy(factory)


def call_copy(factory: Callable[[], Any]) -> Any:
    """A constructor may keep or change its arguments, as with `config.pop(...)`."""
    return copy_of_factory(factory)()


def engine_objects(cloner: Cloner) -> list[Any]:
    """What `cloner` had to share, although an env's dynamics may depend on it."""
    return cloner.detached + [
        value
        for value in cloner.uncopied
        if package_of(type(value)) not in _SHAREABLE_PACKAGES or _is_being_read(value)
    ]


def _is_being_read(value: Any) -> bool:
    """Instances that shared such a file would each get some of its lines."""
    is_file = isinstance(value, io.IOBase) and not value.closed and value is not sys.stdin
    return is_file and value.readable() and not value.writable()


def copy_surface(value: Any) -> Any:
    """A pygame surface may be what the env observes, so instances cannot share one."""
    kind = type(value)
    is_surface = kind.__name__ == "Surface" and kind.__module__.startswith("pygame")
    return value.copy() if is_surface else None
