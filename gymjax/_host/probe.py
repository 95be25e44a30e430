"""Finding an env's layout by playing a spare instance: spaces say nothing of rewards and info."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from gymjax._core.clone import clone
from gymjax._core.quiet import quietly
from gymjax._host.fields import Field, as_numbers, fits, pick, squeezed
from gymjax._host.generators import GlobalGenerators
from gymjax._host.instances import dispose_of
from gymjax._host.layout import Layout, unpack_reset, unpack_step
from gymjax._host.recipe import Recipe

# The run stops at the first end of an episode after the least steps, since some info comes then.
_LEAST_STEPS = 32
_MOST_STEPS = 2000
_MOST_EXCEPTIONS = 8
_TEXT_BYTES = 256


def probe(
    recipe: Recipe, observation_space: spaces.Space, action_space: spaces.Space
) -> tuple[Layout, bool]:
    """The layout of an env, and whether it draws from `np.random` or `random`."""
    actions = tuple(_action_fields(action_space))
    survey, generators = _Survey(observation_space), GlobalGenerators(0)
    with quietly(), np.errstate(), generators:
        env = recipe.build(0)
        _play(env, clone(action_space), survey)
        dispose_of(env, recipe)
    return survey.layout(action_space, actions), generators != GlobalGenerators(0)


def array_parts(space: spaces.Space, root: str, path: tuple = ()) -> Iterator[tuple[tuple, Any]]:
    """The spaces at the leaves of `space`, each with its path."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from array_parts(part, root, (*path, key))
    elif isinstance(space, spaces.Sequence | spaces.Graph | spaces.OneOf):
        raise _no_fixed_shape(root, path, space)
    else:
        yield path, space


def _action_fields(space: spaces.Space) -> Iterator[Field]:
    for path, part in array_parts(space, "action"):
        if part.shape is None or part.dtype is None:
            raise _no_fixed_shape("action", path, part)
        yield Field("action", path, part.shape, part.dtype)


def _no_fixed_shape(root: str, path: tuple, space: spaces.Space) -> TypeError:
    return TypeError(
        f"{Field(root, path, (), bool).name} is in a {type(space).__name__} space, whose values "
        "are not arrays of one shape, as JAX needs. Turn it into a Box, Discrete, MultiDiscrete "
        "or MultiBinary with a Gymnasium wrapper."
    )


def _play(env: gym.Env, action_space: spaces.Space, survey: "_Survey") -> None:
    action_space.seed(0)
    steps = exceptions = episodes = 0
    while steps < _LEAST_STEPS and exceptions < _MOST_EXCEPTIONS:
        episodes += 1
        try:
            survey.add(*unpack_reset(env.reset(seed=episodes)))
            done = False
            while not done and steps < _MOST_STEPS:
                obs, reward, *flags, info = unpack_step(env.step(action_space.sample()))
                survey.add(obs, info)
                survey.reward.add(reward)
                steps, done = steps + 1, any(flags)
        except (Exception, SystemExit):  # It is reported if it happens in the user's own run.
            exceptions += 1


class _Sightings:
    """What the values at one place have in common."""

    def __init__(self, dtype: Any = None) -> None:
        self.dtype = dtype
        self.shapes: set[tuple[int, ...]] = set()
        self.longest_text: int | None = None
        self._declared = dtype is not None

    def add(self, value: Any) -> None:
        if isinstance(value, str):
            self.longest_text = max(self.longest_text or 0, len(value.encode()))
        elif (array := as_numbers(value)) is not None:
            self.shapes.add(array.shape)
            if self.dtype is None:
                self.dtype = array.dtype
            elif not (self._declared and fits(array, self.dtype)):
                self.dtype = np.result_type(self.dtype, array.dtype)

    def shape(self, declared: tuple[int, ...] | None = None) -> tuple[int, ...] | None:
        """The one shape of the values, where axes of length 1 may come and go."""
        if declared in self.shapes or len(set(map(squeezed, self.shapes))) != 1:
            return declared
        return min(self.shapes, key=lambda shape: (len(shape), shape))


class _Survey:
    """The observations, rewards and infos of a run."""

    def __init__(self, observation_space: spaces.Space) -> None:
        self.reward = _Sightings(np.dtype(float))
        self._parts = dict(array_parts(observation_space, "obs"))
        self._obs = {
            path: _Sightings(None if part.shape is None else part.dtype)
            for path, part in self._parts.items()
        }
        self._info: dict[tuple, _Sightings] = {}

    def add(self, obs: Any, info: Any) -> None:
        for path, sightings in self._obs.items():
            with contextlib.suppress(LookupError, TypeError):
                sightings.add(pick(obs, path))
        self._add_info(info, ())

    def layout(self, action_space: spaces.Space, actions: tuple[Field, ...]) -> Layout:
        obs = tuple(map(self._obs_field, self._obs))
        reward = Field("reward", (), self.reward.shape() or (), float)
        info = [
            Field("info", path, shape, sightings.dtype)
            for path, sightings in self._info.items()
            if (shape := sightings.shape()) is not None and all(isinstance(k, str) for k in path)
        ]
        nests = {field.path[:end] for field in info for end in range(1, len(field.path))}
        info = tuple(field for field in info if field.path not in nests)
        kept = nests | {field.path for field in info}
        keys = tuple(path for path in self._info if path in kept)
        dropped = tuple(p for p in self._info if p not in kept and (len(p) == 1 or p[:-1] in kept))
        return Layout(action_space, actions, obs, reward, info, keys, dropped)

    def _add_info(self, info: Mapping, path: tuple) -> None:
        for key, value in info.items():
            sightings = self._info.setdefault((*path, key), _Sightings())
            if isinstance(value, Mapping):
                self._add_info(value, (*path, key))
            else:
                sightings.add(value)

    def _obs_field(self, path: tuple) -> Field:
        space, seen = self._parts[path], self._obs[path]
        if isinstance(space, spaces.Text):
            width = max((len(character.encode()) for character in space.characters), default=1)
            length = max(width * space.max_length, seen.longest_text or 0)
            return Field("obs", path, (length,), np.uint8, text=True)
        if seen.longest_text is not None:
            length = max(_TEXT_BYTES, 2 * seen.longest_text)
            return Field("obs", path, (length,), np.uint8, text=True)
        shape = seen.shape(space.shape)
        if shape is None or seen.dtype is None:
            raise _no_fixed_shape("obs", path, space)
        return Field("obs", path, shape, seen.dtype)
