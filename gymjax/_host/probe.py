"""Finding an env's layout by playing a spare instance: spaces say nothing of rewards and info."""

import contextlib
import itertools
import linecache
import traceback
from collections.abc import Iterator, Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from gymjax._bridge.wrapper import SPACES
from gymjax._host.columns.fields import Field, pick
from gymjax._host.columns.info_keys import info_hints
from gymjax._host.columns.info_room import InfoSurvey
from gymjax._host.columns.schema import ColumnSchema, unpack_reset, unpack_step
from gymjax._host.columns.sightings import Sightings
from gymjax._host.instance import Blueprint, Instance
from gymjax._host.recipe import Recipe
from gymjax._host.trial import Trial, without_consequences
from gymjax._host.waiting import may_wait
from gymjax._objects.clone import clone
from gymjax._objects.numbers import as_numbers
from gymjax._objects.reach import Reach

# The run stops at the first end of an episode after the least steps, since some info comes then.
_LEAST_STEPS = 32
_MOST_STEPS = 2000
_MOST_EXCEPTIONS = 8
# Before an env counts as broken: it may raise for most actions, and have a few that it allows.
_MOST_FAILED_STARTS = 200
# Keys give seeds of 32 bits, which an env may report in its info.
_LARGE_SEED = 3_000_000_000
_TEXT_BYTES = 256


def probe(
    env: gym.Env, recipe: Recipe, reach: Reach, info_examples: Mapping, is_asked_for: bool
) -> Blueprint:
    """How to run `env`. If its `reset` or `step` never returns, this raises what they raise.

    If the host `is_asked_for`, the env may reject every random action.
    """
    survey, errors, hints, waits = _Survey(), [], None, True
    with without_consequences(reach, recipe.shared) as trial:
        try:
            instance = Instance.build(recipe, trial.generators, 0)
        except Exception as error:
            if not trial.may_have_caused(error):
                raise
        else:
            errors = _play(instance, survey)
            played = Reach(instance.env)
            hints, waits = info_hints(played), may_wait(reach) or may_wait(played)
            instance.dispose()
    rejects_actions = is_asked_for and survey.spaces and all(map(_is_about_the_action, errors))
    if errors and not survey.steps and not rejects_actions:
        _require_excuse(errors, "step" if survey.spaces else "reset", trial)
    survey.use_spaces_of(env)
    layout = survey.layout(info_hints(reach) if hints is None else hints, info_examples)
    return Blueprint(recipe, (layout.narrowed(), layout), survey.spaces, dict(np.geterr()), waits)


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


def _play(instance: Instance, survey: "_Survey") -> list[BaseException]:
    """Returns what the env raised, which is reported if it happens in the user's own run too."""
    errors, actions = [], None
    for seed in itertools.count(1):
        try:
            result = unpack_reset(instance.reset(seed))
        except (Exception, SystemExit) as error:
            errors.append(error)
        else:
            if actions is None:
                survey.use_spaces_of(instance.env)
                actions = clone(survey.spaces[1])
                actions.seed(0)
            try:
                survey.add("reset", *result)
                _play_episode(instance, actions, survey)
            except (Exception, SystemExit) as error:
                errors.append(error)
        starts = survey.spaces and not survey.steps
        most = _MOST_FAILED_STARTS if starts else _MOST_EXCEPTIONS
        if survey.steps >= _LEAST_STEPS or len(errors) >= most:
            break
    with contextlib.suppress(Exception, SystemExit):
        survey.info.add(unpack_reset(instance.reset(_LARGE_SEED))[1])
    return errors


def _play_episode(instance: Instance, actions: spaces.Space, survey: "_Survey") -> None:
    done = False
    while not done and survey.steps < _MOST_STEPS:
        obs, reward, *flags, info = unpack_step(instance.step(actions.sample()))
        survey.add("step", obs, info)
        survey.reward.add(reward)
        survey.steps, done = survey.steps + 1, any(flags)


def _is_about_the_action(error: BaseException) -> bool:
    """Whether `error` comes from a test of the action, as in `assert action.sum() == 1`."""
    place = traceback.extract_tb(error.__traceback__)[-1]
    lines = [
        linecache.getline(place.filename, (place.lineno or 0) - back).strip() for back in (0, 1)
    ]
    test = lines[1] if lines[0].startswith("raise") else lines[0]
    return test.startswith(("assert", "if", "elif", "else")) and "action" in f"{test} {error}"


def _require_excuse(errors: list[BaseException], method: str, trial: Trial) -> None:
    """Raise, unless the env failed for want of something that the user's own run can give it."""
    error = errors[0]
    place = traceback.extract_tb(error.__traceback__)[-1]
    if any(map(trial.may_have_caused, errors)) or "options" in f"{place.line} {error}":
        return
    if not isinstance(error, Exception):
        error = RuntimeError(f"The env exits the program: {error}")
    error.add_note(
        f"\ngymjax.wrap tried this env in plain Python, and its {method} raised every time, so it "
        "cannot run on the host either."
        + ' If it only rejects random actions, pass backend="host".'
        * _is_about_the_action(error)
    )
    raise error


class _Survey:
    """The spaces, observations, rewards and infos of a run."""

    def __init__(self) -> None:
        self.spaces: tuple = ()
        self.steps = 0
        self.reward = Sightings(np.dtype(float))
        self.info = InfoSurvey()
        # One value of each form that a part of the observation had, and the method that gave it.
        self._examples: dict[tuple, tuple[str, Any]] = {}

    def use_spaces_of(self, env: gym.Env) -> None:
        """The first call counts. It comes after a reset, which may replace a placeholder."""
        if self.spaces:
            return
        self.spaces = tuple(clone(getattr(env, name, None)) for name in SPACES)
        for name, space in zip(SPACES, self.spaces, strict=True):
            if not hasattr(space, "sample"):
                raise TypeError(f"Expected the env's {name} to be a space, got {space!r}.")
        self._actions = tuple(_action_fields(self.spaces[1]))
        self._parts = dict(array_parts(self.spaces[0], "obs"))
        self._obs = {
            path: Sightings(None if part.shape is None else part.dtype)
            for path, part in self._parts.items()
        }

    def add(self, method: str, obs: Any, info: Any) -> None:
        for path, sightings in self._obs.items():
            value = None
            with contextlib.suppress(LookupError, TypeError):
                sightings.add(value := pick(obs, path))
            form = path, type(value), getattr(as_numbers(value), "shape", None)
            if form not in self._examples:
                self._examples[form] = method, clone(value)
        self.info.add(info or {})

    def layout(self, hints: dict[Any, list], info_examples: Mapping) -> ColumnSchema:
        obs = tuple(map(self._obs_field, self._obs))
        self._require_room({field.path: field for field in obs})
        reward = Field("reward", (), self.reward.shape() or (), float)
        room = self.info.room(hints, info_examples)
        return ColumnSchema(self.spaces[1], self._actions, obs, reward, *room)

    def _require_room(self, fields: dict[tuple, Field]) -> None:
        for (path, *_), (method, value) in self._examples.items():
            field = fields[path]
            try:
                field.store(np.zeros((1, *field.shape), field.dtype), 0, value)
            except (TypeError, ValueError) as error:
                raise type(error)(
                    f"gymjax.wrap tried this env in plain Python, and its {method} gave an "
                    f"observation that JAX cannot hold. {error}"
                ) from None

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
