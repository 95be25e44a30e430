"""The plumbing of `gym`, which Gymnasium grew out of. Its rules go by name, as it is optional."""

import sys
from typing import Any

from gymjax._compiler.rules.context import Context
from gymjax._compiler.rules.random.arguments import refuse
from gymjax._compiler.rules.random.constructors import seed_from_the_system
from gymjax._compiler.rules.random.draws import is_fresh
from gymjax._compiler.rules.random.generators import stand_in
from gymjax._compiler.rules.registry import lowers, polyfill
from gymjax._compiler.values.abstract import Value
from gymjax._process.quiet import quietly


def new_generator() -> Any:
    """The stand-in for the kind of generator that the installed release of `gym` makes."""
    with quietly():
        return stand_in(sys.modules["gym.utils.seeding"].np_random(0)[0])


@lowers(new_generator, pure=False)
def _new_generator(ctx: Context) -> Value:
    return new_generator() or ctx.refuse("The generators of this release of gym are not compiled.")


@polyfill(("gym.utils.seeding", "np_random"), pure=False)
def np_random(seed: Any = None) -> tuple[Any, Any]:
    if not is_fresh(seed):
        refuse(
            "A fixed seed for gym's generator is not compiled inside an episode.",
            'Pass backend="host".',
        )
    return new_generator(), seed_from_the_system() if seed is None else seed


# A property's getter and setter have one name.
@polyfill(("gym.core", "Env.np_random"), ("gym.spaces.space", "Space.np_random"), pure=False)
def _own_generator(owner: Any, *assigned: Any) -> Any:
    if assigned:
        owner._np_random = assigned[0]
    return new_generator() if owner._np_random is None else owner._np_random


@polyfill(("gym.wrappers.env_checker", "PassiveEnvChecker.step"), pure=False)
def _checked_step(checker: Any, action: Any) -> Any:
    return checker.env.step(action)


@polyfill(("gym.wrappers.env_checker", "PassiveEnvChecker.reset"), pure=False)
def _checked_reset(checker: Any, **kwargs: Any) -> Any:
    return checker.env.reset(**kwargs)
