"""What to call an env and its wrappers, in the user's own terms."""

from typing import Any

from gymjax._bridge.wrapper import Bridge
from gymjax._objects.envs import layers_of

# `make` adds these or not, as its arguments say, and they change no result.
_CHECKERS = ("PassiveEnvChecker", "OrderEnforcing")


def users_layers(env: Any) -> list[Any]:
    """The env, then those of its wrappers that are not ours."""
    return [layer for layer in layers_of(env) if not isinstance(layer, Bridge)]


def name_of(env: Any) -> str:
    """Its id, or else the name of its class."""
    core = layers_of(env)[0]
    return getattr(getattr(core, "spec", None), "id", None) or type(core).__name__


def wrapper_names(env: Any, checkers: bool) -> list[str]:
    """From the inside out."""
    names = [type(layer).__name__ for layer in users_layers(env)[1:]]
    return [name for name in names if checkers or name not in _CHECKERS]
