"""Ways to build any number of instances of the user's env."""

from collections.abc import Callable
from typing import Any

import attrs
import gymnasium as gym

from gymjax._core.clone import Cloner, set_state
from gymjax._host.generators import is_unseeded, seed_all


@attrs.frozen(eq=False)
class FactoryRecipe:
    """Each instance is the result of the user's function."""

    factory: Callable[[], gym.Env]
    owns_everything = True

    def build(self, seed: int) -> gym.Env:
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


@attrs.frozen(eq=False)
class CopyRecipe:
    """Each instance is a copy of `template`, in which a new env takes the place of `shell`.

    Unless `owns_everything`, the instances share a file or the like with the user's object, and
    so must not be closed.
    """

    template: Any
    shell: Shell | None
    owns_everything: bool

    def build(self, seed: int) -> gym.Env:
        core = self.shell.construct().unwrapped if self.shell else None
        unseeded = []

        def replace(value: Any) -> Any:
            if isinstance(value, EnginePart):
                return getattr(core, value.name)
            if is_unseeded(value):
                unseeded.append(value)
            return copy_surface(value)

        cloner = Cloner(self.template, replace)
        if self.shell:
            set_state(cloner.record(self.shell, core), cloner.copy(self.shell.changed))
            for name, setting, value in self.shell.settings:
                setattr(getattr(core, name), setting, value)
        env = cloner.copy(self.template)
        seed_all([cloner.copy(value) for value in unseeded], seed)
        return env

    def describe(self) -> str:
        if not self.shell:
            return "copies of the env as it was passed in"
        return (
            "copies of the env as it was passed in, but for what only its constructor can make: "
            + ", ".join(self.shell.engine)
        )


Recipe = FactoryRecipe | CopyRecipe


def copy_surface(value: Any) -> Any:
    """A pygame surface may be what the env observes, so instances cannot share one."""
    kind = type(value)
    is_surface = kind.__name__ == "Surface" and kind.__module__.startswith("pygame")
    return value.copy() if is_surface else None
