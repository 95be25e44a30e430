"""The mutable part of the Gymnasium adapters: the present state, seeds, and raising failures."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np

from gymjax._core.env import Env
from gymjax._core.timestep import TimeStep
from gymjax.adapters._programs import Programs, shared
from gymjax.adapters._transfer import Flat, Packed
from gymjax.adapters._values import actions_for_jax


class Running:
    """An env that is under way. `shape` is `()` for one, and `(num_envs,)` for a batch.

    The timesteps that it returns hold read-only NumPy arrays.
    """

    def __init__(self, env: Env, params: Any, shape: tuple[int, ...], mode: str | None) -> None:
        self._env, self._shape = env, shape
        params = env.params if params is None else params
        self._steps = shared(Programs(env, params, mode, batched=bool(shape)))
        self._resets = shared(Programs(env, params, None, batched=bool(shape)))
        self._lanes: Flat | None = None
        self._failed = False

    def reset(
        self,
        mask: np.ndarray,
        seeds: Sequence[int | None],
        options: Any,
        spare: np.random.Generator,
    ) -> TimeStep:
        """Reset the lanes in `mask`. Elsewhere the timestep means nothing.

        A lane that has neither a seed nor a past takes its seed from `spare`.
        """
        if options is not None and not isinstance(options, Mapping):
            raise TypeError(f"Expected options to be a dict, got {options!r}.")
        if mask.all() and not self._can_go_on():
            seeds = [int(spare.integers(2**63)) if seed is None else seed for seed in seeds]
            return self._keep(*self._resets.start(self._words(seeds), options=options))
        lanes = self._healthy_lanes("a reset with a reset_mask")
        seeded = mask & np.reshape([seed is not None for seed in seeds], self._shape)
        if options is None and not seeded.any():
            return self._keep(*self._resets.go_on(lanes, mask))
        words = self._words([seed or 0 for seed in seeds])
        try:
            result = self._resets.restart(lanes, mask, words, seeded, options=options)
        except ValueError as error:
            if "`state=`" in str(error):
                error.add_note("Through a Gymnasium adapter, call close() before this reset.")
            raise
        return self._keep(*result)

    def step(self, actions: Any) -> TimeStep:
        """Step every lane."""
        lanes = self._healthy_lanes("step")
        actions = actions_for_jax(self._env.action_space, actions, self._shape)
        return self._keep(*self._steps.step(lanes, actions))

    def finished(self) -> np.ndarray:
        """Where the last step ended an episode, and no reset has been asked for since."""
        return np.array(self._healthy_lanes("step").tree().finished)

    def frames(self) -> list[np.ndarray]:
        """A picture of each lane."""
        states = self._healthy_lanes("render").tree().state
        # Only some envs' render takes params.
        takes_params = "params" in inspect.signature(self._env._innermost.render).parameters
        params = {"params": self._resets.params} if takes_params else {}
        return [
            self._env.render(jax.tree.map(lambda x, lane=lane: jnp.copy(x[lane]), states), **params)
            for lane in np.ndindex(self._shape)
        ]

    def forget(self) -> None:
        """Drop the state, so that the next reset is like the first."""
        self._lanes, self._failed = None, False

    def _keep(self, lanes: Flat, outputs: Packed) -> TimeStep:
        # A call that is interrupted while it runs leaves no state to go on from.
        self.forget()
        timestep, failed = outputs.fetch()
        self._lanes, self._failed = lanes, bool(failed)
        self._raise_if_failed(lanes)
        return timestep

    def _can_go_on(self) -> bool:
        if self._lanes is None or self._failed:
            return False
        return not any(leaf.is_deleted() for leaf in self._lanes.leaves)

    def _healthy_lanes(self, call: str) -> Flat:
        if self._lanes is None:
            raise gym.error.ResetNeeded(f"Call reset() before {call}.")
        self._raise_if_failed(self._lanes)
        return self._lanes

    def _raise_if_failed(self, lanes: Flat) -> None:
        if self._failed:
            self._env.raise_if_failed(lanes.tree().state)

    def _words(self, seeds: Sequence[Any]) -> np.ndarray:
        return np.array([_key_words(seed) for seed in seeds], np.uint32).reshape(*self._shape, 2)


def _key_words(seed: int) -> Sequence[int]:
    """The words of `jax.random.key(seed)`, which while x64 mode is off drops the high bits."""
    if seed < 2**64:
        return divmod(seed, 2**32)
    return np.random.SeedSequence(seed).generate_state(2).tolist()
