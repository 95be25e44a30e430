"""The settings that describe an env which does not keep to Gymnasium's interface."""

import ast
import re
from typing import Any

import numpy as np
from gymnasium import spaces

from gymjax._bridge.trial import Given
from gymjax._run.arguments import declarations
from gymjax._run.settings import Settings

_SPACES = {
    name: getattr(spaces, name)
    for name in ("Box", "Discrete", "MultiDiscrete", "MultiBinary", "Dict", "Tuple")
}
_NAMES = {"inf": np.inf, "int": int, "float": float, "bool": bool} | {
    name: kind for name, kind in np.sctypeDict.items() if re.fullmatch(r"(u?int|float)\d+", name)
}
_OPTIONS = {
    "action_space": "--action-space 'Discrete(4)'",
    "observation_space": "--observation-space 'Box(-1, 1, (2,))'",
    "step_returns": "--step-returns 'obs, reward, done, info'",
    "reset_kwargs": "--reset-arg NAME=VALUE",
}


def given_by(settings: Settings, env: Any) -> Given:
    """What `settings` say about the interface of the Python env `env`."""
    return Given(
        _space(settings, "observation_space"),
        _space(settings, "action_space"),
        settings.values["step_returns"],
        settings.arguments(("reset_kwargs",), declarations(env.reset)) or None,
    )


def advice_for(message: str) -> str | None:
    """How a run takes the arguments of `wrap` that `message` asks for, if it asks for any."""
    asked = [name for name in _OPTIONS if f"{name}=" in message]
    ways = (f"{name} is a key of the config, or {_OPTIONS[name]}" for name in asked)
    return f"In a run, {'; '.join(ways)}." if asked else None


def _space(settings: Settings, name: str) -> spaces.Space | None:
    if (text := settings.values[name]) is None:
        return None
    space, reason = None, ""
    try:
        value = _evaluated(ast.parse(str(text).strip(), mode="eval").body)
        space = spaces.Discrete(value) if type(value) is int else value
    except Exception as error:  # Gymnasium's constructors assert.
        reason = f" {getattr(error, 'msg', error)}"
    if not isinstance(space, spaces.Space):
        cause = f"expected a space such as Discrete(4) or Box(-1, 1, (2,)), got {text}.{reason}"
        raise settings.error((name,), cause)
    return space


def _evaluated(node: ast.expr | None) -> Any:
    """Literals and calls of spaces. Nothing else in a config is run."""
    match node:
        case ast.Constant(value):
            return value
        case ast.UnaryOp(ast.USub(), operand):
            return -_evaluated(operand)
        case ast.Tuple(items):
            return tuple(map(_evaluated, items))
        case ast.List(items):
            return list(map(_evaluated, items))
        case ast.Dict(keys, values):
            return dict(zip(map(_evaluated, keys), map(_evaluated, values), strict=True))
        case ast.Name(name) | ast.Attribute(attr=name) if name in _NAMES:
            return _NAMES[name]
        case ast.Call(ast.Name(name) | ast.Attribute(attr=name), given, named) if name in _SPACES:
            keywords = {str(each.arg): _evaluated(each.value) for each in named}
            make = _box if name == "Box" else _SPACES[name]
            return make(*map(_evaluated, given), **keywords)
    raise ValueError(f"{node and ast.unparse(node)} is neither a literal nor a space.")


def _box(low: Any, high: Any, shape: Any = None, dtype: Any = np.float32) -> spaces.Box:
    """Gymnasium's `Box` takes no lists."""
    low, high = (np.array(end, dtype) if np.ndim(end) else end for end in (low, high))
    return spaces.Box(low, high, shape, dtype)
