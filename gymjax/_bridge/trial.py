"""Playing a few steps of a spare instance, to learn which bridge an env needs.

The bridge holds the env to what is learnt here, at every later step.
"""

import contextlib
import copy
import time
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from gymnasium import spaces

from gymjax._bridge import results
from gymjax._bridge.layers import is_instance_of
from gymjax._bridge.signatures import calling_convention
from gymjax._bridge.spaces import as_space, has_structure, outline, space_of
from gymjax._bridge.wrapper import SPACES, Bridge, Convention, TimeStepBridge

_STEPS = 32
_SECONDS = 2.0


class Given(NamedTuple):
    """What the caller of `wrap` said about the env's interface."""

    observation_space: Any = None
    action_space: Any = None
    step_returns: str | Sequence[str] | None = None
    reset_kwargs: Mapping[str, Any] | None = None


def plain_bridge(env: Any, given: Given) -> Bridge:
    """A bridge that can reset `env`, and knows nothing yet of what it returns."""
    if not isinstance(given.reset_kwargs, Mapping | None):
        raise TypeError(f"Expected reset_kwargs to be a dict, got {given.reset_kwargs!r}.")
    for name in SPACES:
        if (space := getattr(given, name)) is not None and as_space(space) is None:
            raise TypeError(
                f"Expected {name} to be a space, such as gymnasium.spaces.Discrete(4), "
                f"got {space!r}."
            )
    convention = calling_convention(env, given.reset_kwargs or {})
    if given.step_returns is not None:
        convention = convention._replace(
            step_returns=results.parse_step_returns(given.step_returns)
        )
    is_dm_env = is_instance_of(env, "dm_env", "Environment")
    return (TimeStepBridge if is_dm_env else Bridge)(env, convention)


def fitted_bridge(spare: Bridge, given: Given) -> Bridge:
    """The bridge that suits the env inside the plain bridge `spare`, which is used up."""
    env, convention = spare.env, spare.convention
    first = copy.deepcopy(_reset(spare))
    declared = {name: _declared(spare, name) for name in SPACES}
    settled = [
        (name, copy.deepcopy(space))
        for name, space in declared.items()
        # One that is made anew for each read cannot be compared at every step.
        if getattr(given, name) is None and as_space(space) and space is getattr(env, name, None)
    ]
    action_space = _action_space(declared["action_space"], given, convention.where)
    steps, int_actions = _play(spare, action_space)
    convention = convention._replace(int_actions=int_actions, settled_spaces=tuple(settled))
    space = as_space(given.observation_space) or as_space(declared["observation_space"])
    if not isinstance(spare, TimeStepBridge):
        forms = convention.step_returns or (results.step_names(steps, convention.where),)
        convention = convention._replace(step_returns=forms)
        later = Bridge(env, convention)._later(steps[0])[0]
        more = results.returns_more(first, later, space, convention.where)
        convention = convention._replace(reset_returns_more=more)
    reader = type(spare)(env, convention)
    seen = [reader._first(first)[0], *(reader._later(result)[0] for result in steps)]
    is_regular = all(outline(obs) == outline(seen[0]) for obs in seen)
    if space is None and not is_regular:
        other = next(outline(obs) for obs in seen if outline(obs) != outline(seen[0]))
        raise TypeError(
            f"The observations of {convention.where} have the shapes {outline(seen[0])} and "
            f"{other}, and JAX needs one. Pad them in a subclass."
        )
    is_wrong = space is not None and is_regular and not has_structure(space, seen[0])
    if space is None or (is_wrong and given.observation_space is None):
        space = space_of(seen)
    return type(spare)(env, convention, space, action_space)


def is_needless(bridge: Bridge) -> bool:
    """Whether the env inside, which looks like one of Gymnasium's, behaves like one too."""
    convention = bridge.convention
    return (
        convention.reset_returns_more
        and convention.step_returns == (results.GYMNASIUM_STEP,)
        and not convention.int_actions
        and all(getattr(bridge, name) == getattr(bridge.env, name) for name in SPACES)
    )


def _reset(spare: Bridge) -> Any:
    return spare.env.reset(**dict(spare.convention.reset_kwargs))


def _declared(spare: Bridge, name: str) -> Any:
    if isinstance(spare, TimeStepBridge):
        return getattr(spare.env, name.replace("_space", "_spec"))()
    return getattr(spare.env, name, None)


def _action_space(declared: Any, given: Given, where: str) -> spaces.Space:
    space = as_space(declared if given.action_space is None else given.action_space)
    if space is None:
        found = "no action_space" if declared is None else f"the action_space {declared!r}"
        raise TypeError(
            f"{where} has {found}, so its actions are not known. Pass them as a space, as in "
            "gymjax.wrap(env, action_space=gymnasium.spaces.Discrete(4))."
        )
    return space


def _play(spare: Bridge, action_space: spaces.Space) -> tuple[list[Any], bool]:
    """What `step` returns for random actions, and whether it wants them as Python's ints."""
    space = copy.deepcopy(action_space)
    space.seed(0)
    try:
        return _steps(spare, space, lambda action: action), False
    except Exception as error:
        if isinstance(space, spaces.Discrete):
            with contextlib.suppress(Exception):
                return _steps(spare, space, int), True
        error.add_note(
            f"gymjax tried {spare.convention.where} with random actions of {space}, and every "
            "step raised. If those are not its actions, pass action_space= to gymjax.wrap."
        )
        raise


def _steps(spare: Bridge, space: spaces.Space, convert: Any) -> list[Any]:
    """The results of the steps that do not raise. If all do, the first error is raised."""
    steps, errors, deadline = [], [], time.monotonic() + _SECONDS
    while len(steps) + len(errors) < _STEPS and (time.monotonic() < deadline or len(steps) < 2):
        try:
            steps.append(copy.deepcopy(spare.env.step(convert(space.sample()))))
        except Exception as error:
            errors.append(error)
            _reset(spare)
            continue
        if _may_be_last(spare, steps[-1]):
            _reset(spare)
    if not steps:
        raise errors[0]
    return steps


def _may_be_last(spare: Bridge, result: Any) -> bool:
    if isinstance(spare, TimeStepBridge):
        return result.last()
    try:
        forms = spare.convention.step_returns or (results.step_names([result], ""),)
        return any(Bridge(None, Convention(step_returns=forms))._later(result)[2:4])
    except (TypeError, ValueError):  # All results together will show what is wrong.
        return True
