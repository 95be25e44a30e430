"""Playing a spare instance, for what spaces do not say: rewards, info, and whether it may wait."""

import contextlib
import itertools
import linecache
import traceback
import types
from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from gymjax._host.columns.info_keys import info_hints
from gymjax._host.columns.schema import unpack_reset, unpack_step
from gymjax._host.columns.survey import Survey
from gymjax._host.engines import is_written_in_c
from gymjax._host.instance import Blueprint, Instance
from gymjax._host.recipe import Recipe
from gymjax._host.trial import Trial, without_consequences
from gymjax._objects.clone import clone
from gymjax._objects.origin import ENV_CODE, origin_of
from gymjax._objects.reach import Reach

# The run stops at the first end of an episode after the least steps, since some info comes then.
_LEAST_STEPS = 32
_MOST_STEPS = 2000
_MOST_EXCEPTIONS = 8
# Before an env counts as broken: it may raise for most actions, and have a few that it allows.
_MOST_FAILED_STARTS = 200
# Keys give seeds of 32 bits, which an env may report in its info.
_LARGE_SEED = 3_000_000_000
# Nothing in these waits for the world outside, but for what the second set names.
_COMPUTING = frozenset(
    {"builtins", "abc", "bisect", "collections", "copy", "dataclasses", "enum", "functools"}
    | {"heapq", "itertools", "math", "operator", "random", "_random", "time", "types", "typing"}
    | {"numpy", "pygame", "gymnasium", "gym", "gymjax"}
)
_WAITING = frozenset({"input", "open", "print", "sleep", "wait", "eval", "exec", "__import__"})


def probe(
    env: gym.Env, recipe: Recipe, reach: Reach, info_examples: Mapping, is_asked_for: bool
) -> Blueprint:
    """How to run `env`. If its `reset` or `step` never returns, this raises what they raise.

    If the host `is_asked_for`, the env may reject every random action.
    """
    survey, errors, hints, waits = Survey(), [], None, True
    with without_consequences(reach, recipe.shared) as trial:
        if instance := trial.attempt(Instance.build, recipe, trial.generators, 0):
            errors = _play(instance, survey)
            played = Reach(instance.env)
            hints, waits = info_hints(played), _may_wait(reach) or _may_wait(played)
            instance.dispose()
    rejects_actions = is_asked_for and survey.spaces and all(map(_is_about_the_action, errors))
    if errors and not survey.steps and not rejects_actions:
        _require_excuse(errors, "step" if survey.spaces else "reset", trial)
    survey.use_spaces_of(env)
    layout = survey.layout(info_hints(reach) if hints is None else hints, info_examples)
    return Blueprint(recipe, (layout.narrowed(), layout), survey.spaces, dict(np.geterr()), waits)


def _play(instance: Instance, survey: Survey) -> list[BaseException]:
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
        survey.add_info(unpack_reset(instance.reset(_LARGE_SEED))[1])
    return errors


def _play_episode(instance: Instance, actions: spaces.Space, survey: Survey) -> None:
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


def _may_wait(reach: Reach) -> bool:
    """As for a hung simulator. False only if it reaches just its own Python and `_COMPUTING`."""
    return bool(_WAITING & reach.names) or not all(map(_computes, (*reach.held, *reach.shared)))


def _computes(value: Any) -> bool:
    kind = type(value)
    if issubclass(kind, types.ModuleType):
        module, in_python = value.__name__, str(vars(value).get("__file__")).endswith(".py")
    elif issubclass(kind, type):
        module, in_python = value.__module__, not is_written_in_c(value)
    elif kind in (types.FunctionType, types.BuiltinFunctionType) and value.__module__:
        module, in_python = value.__module__, kind is types.FunctionType
    else:
        return True  # Its class is in reach too.
    return str(module).partition(".")[0] in _COMPUTING or (
        in_python and origin_of(value) in ENV_CODE
    )
