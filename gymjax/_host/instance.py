"""One live Python env."""

import contextlib
import dataclasses
import functools
from collections.abc import Hashable
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

from gymjax._bridge.wrapper import SPACES
from gymjax._host.columns.schema import ColumnSchema
from gymjax._host.randomness.entropy import is_from_entropy
from gymjax._host.randomness.generators import Draws, Generators
from gymjax._host.recipe import Recipe, copy_surface, engine_objects
from gymjax._objects.clone import Cloner, clone
from gymjax._objects.reach import held_by


@dataclasses.dataclass(frozen=True, eq=False)
class Blueprint:
    """All that a process needs to run an env.

    `layouts` is indexed by JAX's x64 mode. `spaces` are those of `SPACES`, as a reset leaves them.
    `errors` is what NumPy did about floating-point errors when the env was wrapped.
    Unless it `may_wait`, the env only computes.
    """

    recipe: Recipe
    layouts: tuple[ColumnSchema, ColumnSchema]
    spaces: tuple = ()
    errors: dict[str, Any] | None = None
    may_wait: bool = True

    @functools.cached_property
    def space_keys(self) -> list[tuple[str, Hashable, Any]]:
        return [(n, _space_key(s, n), s) for n, s in zip(SPACES, self.spaces, strict=False)]


class Instance:
    """An env and its draws. The caller puts those in force, except where a method says so."""

    def __init__(self, env: gym.Env, draws: Draws, closable: bool) -> None:
        self.env, self.draws, self._closable = env, draws, closable
        inner = _without_checkers(env)
        self.step, self._reset = inner.step, inner.reset
        if inner is not env:  # Any wrapper overrides the defaults in the signature of `reset`.
            self._reset = functools.partial(inner.reset, seed=None, options=None)
        # The action space is as it should be for as long as this layer has this object.
        self.space_owner, self.action_space = inner, None

    @staticmethod
    def build(recipe: Recipe, generators: Generators, seed: int) -> "Instance":
        """A new instance, whose draws are in force, about to be reset with `seed`."""
        draws = generators.seed(seed)
        return Instance(recipe.build(draws.entropy), draws, recipe.owns_everything)

    def reseed(self, generators: Generators, seed: int) -> None:
        """Put in force the draws with which a used instance is about to be reset with `seed`."""
        has_unseeded = self.draws.entropy.count
        self.draws = generators.seed(seed)
        shared = set(map(id, generators.shared))
        for value in held_by(self.env) if has_unseeded else ():
            if id(value) not in shared and is_from_entropy(value):
                self.draws.entropy.reseed(value)

    def reset(self, seed: int | None = None, options: Any = None) -> Any:
        """Call `reset` as its author would, so that the defaults in its signature hold."""
        arguments: dict[str, Any] = {} if seed is None else {"seed": seed}
        if options is not None:
            arguments["options"] = clone(options)
        return self._reset(**arguments)

    def require_spaces(self, blueprint: Blueprint) -> None:
        for name, key, space in blueprint.space_keys:
            if _space_key(now := getattr(self.env, name), name) != key:
                raise ValueError(
                    f"The env's {name} is now {now}, but it was {space} when gymjax.wrap reset it, "
                    f"and JAX needs one space. Pass {name}= to gymjax.wrap, with a space that "
                    "covers them all."
                )
        if self.env.action_space is not self.action_space:
            self.space_owner = _action_space_owner(self.env)
            self.action_space = self.space_owner.action_space

    def fork(self, generators: Generators) -> "Instance":
        """An independent instance with the same future."""
        cloner = Cloner(self.env, copy_surface, shared=generators.shared)
        env, draws = cloner.copy(self.env), self.draws.copy(cloner)
        if engines := engine_objects(cloner):
            raise TypeError(
                f"This host env's state cannot be branched after a step: its "
                f"{type(engines[0]).__name__} has no copy. Reset again with the same key, and "
                "repeat the actions."
            )
        self._closable &= not cloner.uncopied
        return Instance(env, draws, self._closable)

    def dispose(self) -> None:
        """Close the env, and free its memory now."""
        if self._closable:
            with contextlib.suppress(Exception):  # No lane is left to take the failure.
                self.env.close()
        # An engine that points back at its env would wait for a full collection, which is rare.
        if not hasattr(self.env.unwrapped, "__del__"):
            getattr(self.env.unwrapped, "__dict__", {}).clear()


def _without_checkers(env: gym.Env) -> gym.Env:
    """`env` without the checkers of `gym.make`, which cost time and change no result.

    Those inside any other wrapper stay, since it may reach through them.
    """
    if type(env) is TimeLimit:
        env.env = _without_checkers(env.env)
    elif type(env) is OrderEnforcing or type(env) is PassiveEnvChecker:
        return _without_checkers(env.env)
    return env


def _space_key(space: Any, name: str) -> Hashable:
    """Equal for equal spaces. Their own `==` is approximate, and too slow for every reset."""
    if name == "observation_space" and getattr(space, "shape", None) is not None:
        return space.shape  # No observation depends on the bounds.
    if isinstance(space, spaces.Box):
        return space.shape, space.dtype, space.low.tobytes(), space.high.tobytes()
    if isinstance(space, spaces.Discrete):
        return int(space.n), int(space.start)
    if isinstance(space, spaces.Dict):
        return frozenset((key, _space_key(part, name)) for key, part in space.items())
    if isinstance(space, spaces.Tuple):
        return tuple(_space_key(part, name) for part in space.spaces)
    if isinstance(space, spaces.MultiDiscrete):
        return space.shape, np.asarray(space.nvec).tobytes(), np.asarray(space.start).tobytes()
    return type(space).__name__, getattr(space, "shape", None)


def _action_space_owner(env: Any) -> Any:
    """The layer of `env` that has the action space itself, and so is quickest to ask."""
    inherited = gym.Wrapper.action_space
    while getattr(type(env), "action_space", None) is inherited and env._action_space is None:
        env = env.env
    return env
