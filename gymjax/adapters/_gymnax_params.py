"""The params of the gymnax adapter: an env's own, and the time limit that gymnax expects."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from gymjax._core.env import Env
from gymjax._core.immutable import Immutable
from gymjax.wrappers import TimeLimit
from gymjax.wrappers._base import Wrapper

LIMIT = "max_steps_in_episode"
_NO_LIMIT = 2**31 - 1


class Defaults(Immutable):
    """An env's params, and its time limit as far as that can be seen."""

    def __init__(self, env: Env, params: Any) -> None:
        self.params = params
        limits = [_NO_LIMIT]
        limits += [getattr(params, name, None) for name in ("_max_episode_steps", LIMIT)]
        while isinstance(env, Wrapper):
            if isinstance(env, TimeLimit):
                limits.append(env.max_episode_steps)
            env = env.env
        self.limit = min(int(limit) for limit in limits if isinstance(limit, int | np.integer))


@jax.tree_util.register_pytree_node_class
class EnvParams:
    """Read and replaced by name, like gymnax's.

    Only `max_steps_in_episode` and what was replaced are leaves. Trainers trace their params, and
    this way the rest stay constants, which the compiler folds and which may decide shapes.
    """

    __slots__ = ("_changes", "_defaults")

    def __init__(self, defaults: Defaults, changes: Mapping[str, Any]) -> None:
        self._defaults = defaults
        self._changes = {LIMIT: defaults.limit, **changes}

    def replace(self, /, **changes: Any) -> "EnvParams":
        """Return a copy with new values."""
        limit, own = changes.get(LIMIT), self._defaults.limit
        if isinstance(limit, int | np.integer) and not 1 <= limit <= own:
            raise ValueError(
                f"Expected {LIMIT} between 1 and the env's own limit of {own}, got {limit}. "
                "For longer episodes, make the env with a larger max_episode_steps."
            )
        replaced = EnvParams(self._defaults, self._changes | changes)
        replaced._for_env()  # Refuses an unknown name now.
        return replaced

    def _for_env(self) -> Any:
        """The params in the env's own form."""
        params = self._defaults.params
        changes = {name: value for name, value in self._changes.items() if name != LIMIT}
        if not changes:
            return params
        if not hasattr(params, "replace"):
            raise TypeError(
                f"Cannot replace {min(changes)!r}: the env's params, of type "
                f"{type(params).__name__}, have no replace method. Make them a gymjax.struct."
            )
        return params.replace(**changes)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name in self.__slots__:
            raise AttributeError(name)
        if name in self._changes:
            return self._changes[name]
        return getattr(self._defaults.params, name)

    def __repr__(self) -> str:
        return f"EnvParams({LIMIT}={self._changes[LIMIT]}, {self._for_env()!r})"

    def tree_flatten(self) -> tuple[tuple, Defaults]:
        return (self._changes,), self._defaults

    @classmethod
    def tree_unflatten(cls, defaults: Defaults, children: tuple) -> "EnvParams":
        return cls(defaults, *children)
