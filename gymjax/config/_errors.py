"""The error class, the parts that its messages share, and the limits on input."""

from collections.abc import Iterable
from enum import Enum
from typing import Any

from gymjax._arguments import did_you_mean

KeyPath = tuple[Any, ...]

# Raising a limit is safe. Lowering one would lock people out of files that they have saved.
MAX_BYTES = 1024 * 1024
MAX_DEPTH = 32
MAX_VALUES = 20_000
TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep, which is the limit"

_MOST_NAMES_LISTED = 12


class ConfigError(ValueError):
    """Settings that cannot be read, validated or stored. The message says where and why."""

    __module__ = "gymjax.config"


class BadSetting(Exception):
    """A fault raised where the key path is known but the place in the file is not."""

    def __init__(self, path: KeyPath, cause: str) -> None:
        super().__init__(path, cause)
        self.path = path
        self.cause = cause


def dotted(path: KeyPath) -> str:
    return ".".join(key.name if isinstance(key, Enum) else str(key) for key in path)


def located(place: str | None, path: KeyPath, cause: str) -> str:
    """Format `run.yaml:3: rollout.num_envs: cause`, leaving out what is unknown."""
    return ": ".join(part for part in (place, dotted(path), cause) if part)


def suggest(name: object, valid: Iterable[object]) -> str:
    """A sentence with the valid name nearest to `name`, or with all of them if none is near."""
    names = [str(each) for each in valid]
    if question := did_you_mean(str(name), names):
        return question
    if not names:
        return "Nothing can be set here."
    more = ", ..." if len(names) > _MOST_NAMES_LISTED else "."
    return f"Choose from: {', '.join(names[:_MOST_NAMES_LISTED])}{more}"


def unknown_key(name: object, valid: Iterable[object]) -> str:
    return f"unknown key. {suggest(name, valid)}"
