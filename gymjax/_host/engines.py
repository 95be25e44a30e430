"""Whether an engine that has no copy is still as its env's constructor made it."""

import contextlib
import inspect
import types
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium as gym

from gymjax._host.recipe import engine_objects
from gymjax._objects.clone import Cloner
from gymjax._objects.envs import layers_of
from gymjax._objects.numbers import as_numbers
from gymjax._objects.origin import Origin, origin_of, package_of
from gymjax._objects.variables import attributes_of
from gymjax._pytree.value_key import value_key

# These lead to code outside Python, which may have been told anything.
_GATEWAYS = frozenset({"ctypes", "_ctypes", "subprocess", "socket", "multiprocessing", "builtins"})
_ALE_SETTINGS = {
    "getFloat": ("repeat_action_probability",),
    "getBool": ("color_averaging", "truncate_on_loss_of_life", "restricted_action_set"),
    "getInt": (
        *("frame_skip", "max_num_frames", "max_num_frames_per_episode", "system_reset_steps"),
        *("reward_min", "reward_max", "paddle_min", "paddle_max"),
    ),
}


class NotCopyable(Exception):
    """Its text says why."""


def engines_in(value: Any, owner: Any) -> list[Any]:
    return engine_objects(survey(value, owner))


def survey(value: Any, *owners: Any) -> Cloner:
    """A cloner that has been over `value`, without following references back to `owners`."""
    cloner = Cloner(owners[0], shared=owners)
    cloner.copy(value)
    return cloner


def changed_settings(name: str, part: Any, fresh_part: Any) -> Iterator[tuple[str, str, Any]]:
    """The numeric properties, such as a world's gravity, that were set on an engine object."""
    if type(part) is not type(fresh_part):
        raise NotCopyable(f"its attribute {name!r} was replaced and cannot be copied")
    for setting, member in inspect.getmembers_static(type(part)):
        if isinstance(member, property) and member.fset and not setting.startswith("this"):
            value = _setting_of(part, setting)
            if value is not None and value != _setting_of(fresh_part, setting):
                yield name, setting, value


def require_as_constructed(
    name: str, core: gym.Env, fresh: gym.Env, construct: Callable[[], gym.Env]
) -> None:
    """What calls to the methods of the engine `name` have changed would be lost in a new one."""
    if _box2d_objects(vars(core)[name], core):
        worlds = (_box2d_objects(vars(env)[name], env, "bodies") for env in (core, fresh))
        verdicts = [_same_world(a, core, b, fresh) for a, b in zip(*worlds, strict=False)]
    else:
        parts = (engines_in(vars(env)[name], env) for env in (core, fresh))
        count = min(map(len, parts))
        verdicts = [_same_engine(name, index, core, fresh, construct) for index in range(count)]
    if not all(verdicts):
        raise NotCopyable(f"its attribute {name!r} has been changed and cannot be copied")


def _same_engine(name: str, index: int, core: Any, fresh: Any, construct: Callable) -> bool:
    def part_of(env: Any) -> Any:
        return engines_in(vars(env)[name], env)[index]

    part = part_of(core)
    if "ale_py" in map(package_of, type(part).__mro__):
        return _ale_settings(part) == _ale_settings(part_of(fresh))
    if _has_no_settings(type(part)) or inspect.isgenerator(part):
        return True
    with constructed(construct) as other:
        given, first, second = (
            dict(_attributes(name, part_of(e), e)) for e in (core, fresh, other)
        )
    # What differs between two new engines, such as a handle, is not a setting.
    return all(first.get(k) == given.get(k) or first.get(k) != second.get(k) for k in given | first)


@contextlib.contextmanager
def constructed(construct: Callable[[], Any]) -> Iterator[Any]:
    """A new env without its wrappers, which is closed afterwards."""
    env = layers_of(construct())[0]
    try:
        yield env
    finally:
        getattr(env, "close", lambda: None)()


def _attributes(name: str, part: Any, env: Any, path: tuple = ()) -> Iterator[tuple[tuple, Any]]:
    """Comparable values for all of an engine that is written in Python."""
    kind = type(part)
    if _has_no_settings(kind) or len(path) > 8:
        return
    if package_of(kind) in _GATEWAYS or any(map(is_written_in_c, kind.__mro__[:-1])):
        raise NotCopyable(
            f"its attribute {name!r} cannot be copied, nor can gymjax see what was set on its "
            + kind.__name__
        )
    for key, value in attributes_of(part).items():
        cloner = survey(value, env, part)
        for index, inner in enumerate(engine_objects(cloner)):
            yield from _attributes(name, inner, env, (*path, key, index))
        if not cloner.uncopied:
            yield (*path, key), value_key(value, owner=env)


def is_written_in_c(kind: type) -> bool:
    has_own_new = isinstance(vars(kind).get("__new__"), types.BuiltinFunctionType)
    return has_own_new or not getattr(kind, "__module__", "")


def _has_no_settings(kind: type) -> bool:
    is_plain = origin_of(kind) is Origin.STANDARD and package_of(kind) not in _GATEWAYS
    return is_plain or package_of(kind) in ("gymnasium", "mujoco", "glfw")


def _same_world(world: Any, core: Any, fresh_world: Any, fresh: Any) -> bool:
    """A reset replaces the bodies that the env holds, but not others, nor its constructor's."""
    made = Counter(map(_fixtures_of, fresh_world.bodies))
    if not made <= Counter(map(_fixtures_of, world.bodies)):
        return False
    if (strays := _strays(world, core)) and strays != _strays(fresh_world, fresh):
        return False
    return world.bodyCount != fresh_world.bodyCount or world.jointCount == fresh_world.jointCount


def _strays(world: Any, env: Any) -> int:
    """How many bodies of `world` are not behind an attribute of `env`."""
    held = {int(body.this) for body in _box2d_objects(vars(env), env, "fixtures")}
    return sum(int(body.this) not in held for body in world.bodies)


def _box2d_objects(value: Any, env: Any, having: str = "__class__") -> list[Any]:
    met: list[Any] = []
    Cloner(env, met.append, shared=[env]).copy(value)
    kinds = {k for k in set(map(type, met)) if "Box2D" in map(package_of, k.__mro__)}
    return [each for each in met if type(each) in kinds and hasattr(type(each), having)]


def _fixtures_of(body: Any) -> tuple:
    return tuple(
        (f.density, f.friction, f.restitution, f.sensor, f.shape.radius, f.filterData.maskBits)
        for f in body.fixtures
    )


def _ale_settings(ale: Any) -> list[Any]:
    settings = []
    for getter, keys in _ALE_SETTINGS.items():
        for key in keys:
            with contextlib.suppress(AttributeError, RuntimeError):  # Versions differ in these.
                settings.append(getattr(ale, getter)(key))
    return settings


def _setting_of(part: Any, setting: str) -> Any:
    try:
        value = getattr(part, setting)
        array = as_numbers(list(value) if hasattr(value, "__len__") else value)
    except Exception:  # A property that cannot be read is not one that we can carry over.
        return None
    return None if array is None else array.tolist()
