"""Gymnasium's plumbing. Spaces and wrappers need no rules: they are compiled from their source."""

from typing import Any

import gymnasium
from gymnasium.wrappers import PassiveEnvChecker

from gymjax._compiler.rules.context import Context
from gymjax._compiler.rules.random.generators import GENERATOR
from gymjax._compiler.rules.registry import lowers, polyfill
from gymjax._compiler.rules.stdlib import output
from gymjax._compiler.values.abstract import Value

_OLD_LOGGERS = [("gym.logger", name) for name in ("warn", "deprecation", "error")]


@lowers(gymnasium.logger.deprecation, gymnasium.logger.error, *_OLD_LOGGERS, pure=False)
def _leave_out_warning(ctx: Context, *args: Value, **kwargs: Value) -> None:
    ctx.note_left_out("a warning")


@lowers(gymnasium.logger.warn, pure=False)
def _warn(
    ctx: Context, msg: Value, *args: Value, category: Value = None, stacklevel: Value = 1
) -> None:
    # Gymnasium's own advice is about how the env is driven, which here is our doing.
    is_advice = (ctx.calls[-1].module or "").startswith("gymnasium.")
    if is_advice or gymnasium.logger.min_level > gymnasium.logger.WARN:
        return ctx.note_left_out("a warning")
    text = ctx.poison("The text of this warning is not compiled.")
    return output.warn(ctx, text, category, stacklevel)


@polyfill(gymnasium.Env.np_random.fget, gymnasium.Space.np_random.fget, pure=False)
def _own_generator(owner: Any) -> Any:
    # Gymnasium stores a new generator on first use, which would make it part of the state.
    return GENERATOR if owner._np_random is None else owner._np_random


# The checker only warns, and only during the first steps.
@polyfill(PassiveEnvChecker.step, pure=False)
def _checked_step(checker: PassiveEnvChecker, action: Any) -> Any:
    return checker.env.step(action)


@polyfill(PassiveEnvChecker.reset, pure=False)
def _checked_reset(checker: PassiveEnvChecker, *, seed: Any = None, options: Any = None) -> Any:
    return checker.env.reset(seed=seed, options=options)
