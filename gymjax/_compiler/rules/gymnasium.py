"""Gymnasium's plumbing. Spaces and wrappers need no rules: they are compiled from their source."""

from typing import Any

import gymnasium
from gymnasium.wrappers import PassiveEnvChecker

from gymjax._compiler.rules import side_effects
from gymjax._compiler.rules.random.generators import GENERATOR
from gymjax._compiler.rules.registry import models

side_effects.leave_out(
    "a warning", gymnasium.logger.warn, gymnasium.logger.deprecation, gymnasium.logger.error
)


@models(gymnasium.Env.np_random.fget, gymnasium.Space.np_random.fget, pure=False)
def _own_generator(owner: Any) -> Any:
    # Gymnasium stores a new generator on first use, which would make it part of the state.
    return GENERATOR if owner._np_random is None else owner._np_random


# The checker only warns, and only during the first steps.
@models(PassiveEnvChecker.step, pure=False)
def _checked_step(checker: PassiveEnvChecker, action: Any) -> Any:
    return checker.env.step(action)


@models(PassiveEnvChecker.reset, pure=False)
def _checked_reset(checker: PassiveEnvChecker, *, seed: Any = None, options: Any = None) -> Any:
    return checker.env.reset(seed=seed, options=options)
