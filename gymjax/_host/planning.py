"""Choosing the recipe that gives independent instances of an env, as the user left it."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import gymnasium as gym

from gymjax._host.engines import (
    NotCopyable,
    changed_settings,
    constructed,
    engines_in,
    require_as_constructed,
    survey,
)
from gymjax._host.randomness.constructor_taint import generators_in, tainted_attributes
from gymjax._host.randomness.entropy import GENERATORS, is_unseeded
from gymjax._host.randomness.shared_generators import shared_generators
from gymjax._host.recipe import (
    CopyRecipe,
    EnginePart,
    FactoryRecipe,
    Recipe,
    Shell,
    copy_surface,
    engine_objects,
)
from gymjax._host.trial import without_consequences
from gymjax._objects.clone import Cloner
from gymjax._objects.envs import entry_point_of
from gymjax._objects.numbers import as_numbers
from gymjax._objects.reach import Reach
from gymjax._objects.variables import attributes_of
from gymjax._pytree.value_key import value_key


def choose_recipe(env: gym.Env, factory: Callable[[], gym.Env] | None, must_call: bool) -> Recipe:
    """The recipe for `env`, which `factory` made. That is the last resort unless `must_call`."""
    if factory and must_call:
        if _makes_new_envs(factory, env):
            return FactoryRecipe(factory)
        factory = None  # It returns the user's own object, which must not be stepped.
    try:
        return _copy_recipe(env)
    except NotCopyable as error:
        if factory:
            return FactoryRecipe(factory)
        raise TypeError(
            f"The host backend needs many instances of {type(env.unwrapped).__name__}, and "
            f"{error}. Pass a function that makes a new one: gymjax.wrap(lambda: make_env(...))."
        ) from None


def _makes_new_envs(factory: Callable[[], gym.Env], env: gym.Env) -> bool:
    with without_consequences(Reach(env, factory)) as trial:
        if (other := trial.attempt(factory)) is not None:
            if other.unwrapped is env.unwrapped:
                return False
            trial.attempt(other.close)
    return True


def _copy_recipe(env: gym.Env) -> CopyRecipe:
    reach = Reach(env)
    held = set(map(id, reach.held))
    shared = tuple(
        g for g in shared_generators(reach) if id(g) in held and isinstance(g, GENERATORS)
    )
    cloner = Cloner(env, copy_surface, shared)
    template, shell = cloner.copy(env), None
    if engine_objects(cloner):
        cloner = Cloner(env, copy_surface, shared)
        with without_consequences(reach):
            shell = _shell_for(env.unwrapped, cloner)
        template = cloner.copy(env)
        if engines := engine_objects(cloner):
            kind = type(engines[0]).__name__
            raise NotCopyable(f"a wrapper holds a {kind} that cannot be copied")
    places = tainted_attributes(env) if any(isinstance(v, GENERATORS) for v in reach.held) else ()
    values = [attributes_of(holder)[name] for holder, name in places]
    tainted = [g for g in generators_in(values) if cloner.has_reached(g) and not is_unseeded(g)]
    tainted = tuple(cloner.copy(g) for g in tainted if cloner.copy(g) is not g)
    return CopyRecipe(template, shell, not cloner.uncopied, shared, tainted)


def _shell_for(core: gym.Env, cloner: Cloner) -> Shell:
    """What sets `core` apart from a newly constructed one. `cloner` learns to substitute it."""
    engine = tuple(name for name, value in vars(core).items() if engines_in(value, core))
    construct = _constructor_of(core)
    if not engine:
        raise NotCopyable("a wrapper holds an object that cannot be copied")
    if construct is None:
        raise NotCopyable(f"its attribute {engine[0]!r} cannot be copied")
    shell = cloner.record(core, Shell(construct, engine))
    with constructed(construct) as fresh:
        for name in engine:
            if engines_in(vars(fresh).get(name), fresh):
                cloner.record(vars(core)[name], EnginePart(name))
                shell.settings += changed_settings(name, vars(core)[name], vars(fresh)[name])
                require_as_constructed(name, core, fresh, construct)
        # What is unchanged stays the constructor's, since the engine may refer to it.
        for name, value in vars(core).items():
            if name not in engine and not _same_attribute(core, fresh, name):
                shell.changed[name] = cloner.copy(value)
        _require_unconnected(fresh, engine, shell.changed)
        _require_made_by_env(core, fresh, engine)
    return shell


def _require_unconnected(fresh: gym.Env, engine: tuple[str, ...], changed: dict) -> None:
    """The engine must not go on using an object whose place a changed one takes."""
    cloner = survey([vars(fresh).get(name) for name in engine], fresh)
    for name in changed:
        value = vars(fresh).get(name)
        may_own_views = hasattr(value, "__deepcopy__") and as_numbers(value) is None
        if cloner.has_reached(value) or (cloner.detached and may_own_views):
            raise NotCopyable(f"its attribute {name!r} has changed and is tied to the engine")


def _require_made_by_env(core: gym.Env, fresh: gym.Env, engine: tuple[str, ...]) -> None:
    """An object that neither the constructor nor a reset makes was put there by the user."""
    missing = [name for name in engine if not engines_in(vars(fresh).get(name), fresh)]
    if not missing:
        return
    with contextlib.suppress(Exception):  # What a failed reset did not make counts as missing.
        fresh.reset(seed=0)
    for name in missing:
        # A list of bodies may only fill up during an episode.
        if type(vars(fresh).get(name)) is not type(vars(core)[name]):
            raise NotCopyable(f"its attribute {name!r} was set later and cannot be copied")


def _constructor_of(core: Any) -> Callable[[], gym.Env] | None:
    if hasattr(core, "_ezpickle_args"):
        return functools.partial(type(core), *core._ezpickle_args, **core._ezpickle_kwargs)
    creator = entry_point_of(getattr(core, "spec", None))
    return creator and functools.partial(creator, **core.spec.kwargs)


def _same_attribute(core: gym.Env, fresh: gym.Env, name: str) -> bool:
    return name in vars(fresh) and (
        value_key(vars(core)[name], owner=core) == value_key(vars(fresh)[name], owner=fresh)
    )
