"""The wrapper that gives an env Gymnasium's interface.

The compiler reads `reset` and `step` like any other Python, and the host runs them. What they
branch on is fixed, so a compiled program holds nothing of them.
"""

import inspect
from collections.abc import Mapping
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from gymjax._objects.envs import layers_of

SPACES = ("observation_space", "action_space")


class Convention(NamedTuple):
    """How an env is called, and what its answers mean."""

    # What `reset` always gets, and which of `seed` and `options` it takes.
    reset_kwargs: tuple[tuple[str, Any], ...] = ()
    reset_takes: tuple[str, ...] = ()
    # Whether a seed goes to the env's method `seed`.
    has_seed_method: bool = False
    # Whether `reset` returns a tuple that starts with the observation, and may end with info.
    reset_returns_more: bool = False
    # The names of the values that `step` returns, for each length that its result can have.
    step_returns: tuple[tuple[str, ...], ...] = ()
    # Whether an action is Python's int or list, and not NumPy's; or the value for each number.
    python_actions: bool = False
    action_values: tuple = ()
    # The one shape for observations that come in several, such as (1, 4) and (4,).
    obs_shape: tuple[int, ...] | None = None
    # What stands in where a last step has no observation.
    blank_obs: Any = None
    # The env's own spaces as they are after a reset, which is how they must stay.
    settled_spaces: tuple[tuple[str, Any], ...] = ()
    # The env's class with its file and line, for messages.
    where: str = ""


class Bridge(gym.Wrapper):
    """An env of gym or a plain class, or one of Gymnasium's that keeps to older rules."""

    env: Any

    def __init__(
        self,
        env: Any,
        convention: Convention,
        observation_space: spaces.Space | None = None,
        action_space: spaces.Space | None = None,
    ) -> None:
        # `Wrapper.__init__` insists on a Gymnasium env.
        self.env, self.convention = env, convention
        self._observation_space, self._action_space = observation_space, action_space
        self._metadata, self._cached_spec = None, None

    def around(self, env: Any) -> "Bridge":
        """The same bridge for another instance of the env."""
        return type(self)(env, self.convention, self._observation_space, self._action_space)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        arguments = dict(self.convention.reset_kwargs)
        if options is not None:
            takes_options = "options" in self.convention.reset_takes
            arguments.update({"options": options} if takes_options else options)
        if seed is not None and "seed" in self.convention.reset_takes:
            arguments["seed"] = seed
        elif seed is not None and self.convention.has_seed_method:
            self.unwrapped.seed(seed)
        result = self.env.reset(**arguments)
        for name, settled in self.convention.settled_spaces:
            self._require_space(name, settled)
        obs, info = self._first(result)
        return self._shaped(obs), info

    def step(self, action: Any) -> tuple[Any, Any, Any, Any, dict]:
        before = [getattr(self.env, name) for name, _ in self.convention.settled_spaces]
        result = self.env.step(self._own_action(action))
        for (name, settled), space in zip(self.convention.settled_spaces, before, strict=True):
            if getattr(self.env, name) is not space:
                self._require_space(name, settled)
        obs, reward, terminated, truncated, info = self._later(result)
        blank = self.convention.blank_obs
        if blank is not None and is_no_observation(obs):
            if not terminated:  # A learner goes on from any other, even after a truncation.
                raise TypeError(
                    f"`step` of {self.convention.where} returned no observation, which only a step "
                    "that terminates the episode may do. Return one from a subclass."
                )
            return blank, reward, terminated, truncated, {**info, "no_obs": True}
        return self._shaped(obs), reward, terminated, truncated, info

    def _own_action(self, action: Any) -> Any:
        if self.convention.action_values:
            return self.convention.action_values[action]
        if not self.convention.python_actions:
            return action
        return action.tolist() if isinstance(action, np.ndarray) else int(action)

    def _shaped(self, obs: Any) -> Any:
        shape = self.convention.obs_shape
        return obs if shape is None else np.asarray(obs).reshape(shape)

    def _first(self, result: Any) -> tuple[Any, dict]:
        if not self.convention.reset_returns_more:
            return result, {}
        return result[0], _as_info(result[-1] if len(result) > 1 else None)

    def _later(self, result: Any) -> tuple[Any, Any, Any, Any, dict]:
        for names in self.convention.step_returns:
            if len(result) == len(names):
                return _transition(names, result)
        expected = " or ".join(f"({', '.join(names)})" for names in self.convention.step_returns)
        raise ValueError(
            f"`step` of {self.convention.where} returned {len(result)} values, where it otherwise "
            f"returns {expected}. Name the values of each length with step_returns=[...]."
        )

    def _require_space(self, name: str, settled: Any) -> None:
        space = getattr(self.env, name)
        if not (space is settled or space == settled):
            raise ValueError(
                f"The {name} of {self.convention.where} changed while it ran, and a JAX env has "
                f"one for good. Pass {name}= to gymjax.wrap, with a space that covers them all."
            )

    def render(self) -> Any:
        if not hasattr(self.env, "render"):
            raise NotImplementedError(f"{self.convention.where} has no `render`.")
        if "mode" in inspect.signature(self.unwrapped.render).parameters:
            return self.env.render(mode="rgb_array")
        return self.env.render()

    def close(self) -> None:
        if callable(getattr(self.env, "close", None)):
            self.env.close()

    @property
    def unwrapped(self) -> Any:
        return layers_of(self.env)[0]

    @property
    def spec(self) -> Any:
        return getattr(self.unwrapped, "spec", None)

    @property
    def render_mode(self) -> Any:
        return getattr(self.unwrapped, "render_mode", None)

    @property
    def metadata(self) -> Any:  # pyright: ignore[reportIncompatibleMethodOverride]
        return getattr(self.unwrapped, "metadata", {})


class TimeStepBridge(Bridge):
    """An `Environment` of dm_env, whose last step is a termination if its discount is 0."""

    def _first(self, result: Any) -> tuple[Any, dict]:
        return result.observation, {}

    def _later(self, result: Any) -> tuple[Any, Any, Any, Any, dict]:
        last, ends = result.last(), result.discount == 0
        reward = 0.0 if result.reward is None else result.reward
        info = {"discount": result.discount}
        return result.observation, reward, last and ends, last and not ends, info


def _transition(names: tuple[str, ...], result: Any) -> tuple[Any, Any, Any, Any, dict]:
    obs, reward = result[names.index("obs")], result[names.index("reward")]
    info = _as_info(result[names.index("info")] if "info" in names else None)
    if "done" not in names:
        truncated = result[names.index("truncated")] if "truncated" in names else False
        return obs, reward, _flag(result[names.index("terminated")]), _flag(truncated), info
    done, timed_out = _flag(result[names.index("done")]), False
    if "TimeLimit.truncated" in info:
        timed_out = bool(info["TimeLimit.truncated"])
    return obs, reward, done and not timed_out, done and timed_out, info


def _flag(value: Any) -> bool:
    if isinstance(value, (list, tuple, dict)):
        raise TypeError(
            "`step` says with several values whether the episode is over, as for several agents. "
            "Return one, such as `all(done)`, from a subclass."
        )
    return bool(value)


def is_no_observation(obs: Any) -> bool:
    """Whether `obs` is what envs return when there is nothing left to see."""
    return obs is None or isinstance(obs, str) or (isinstance(obs, list) and len(obs) == 0)


def _as_info(value: Any) -> Any:
    if value is None:
        return {}
    return value if isinstance(value, Mapping) else {"info": value}
