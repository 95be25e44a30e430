"""Command-line overrides such as `rollout.num_envs=64`."""

from collections.abc import Iterable, Mapping
from typing import Any

from gymjax.config._changes import with_changes
from gymjax.config._errors import ConfigError
from gymjax.config._parse import Entries, Scalar, parse


def apply_overrides(inputs: Mapping[str, Any], arguments: Iterable[str], schema: Any) -> Any:
    """Apply `dotted.key=value` arguments, in order, to a mapping or a parsed file.

    Each value is read as YAML, as it would be at that key in a file. Nothing is validated yet, so
    an argument can supply a key that the file lacks.
    """
    for argument in arguments:
        inputs = with_changes(inputs, _parse_argument(argument), schema)
    return inputs


def place_of_argument(argument: str) -> str:
    """How errors name `argument`. A `Scalar` brings a name, such as the option it stands for."""
    return argument.place if isinstance(argument, Scalar) else f"argument {argument!r}"


def _parse_argument(argument: str) -> dict[Scalar, Any]:
    place = place_of_argument(argument)
    key, equals, text = (part.strip() for part in argument.partition("="))
    if not equals or not key:
        raise ConfigError(f"{place}: expected key=value, such as rollout.num_envs=64.")
    value = parse(text, lambda _: place)
    if value is None and text:
        raise ConfigError(f"{place}: YAML finds no value in {text}. Put it in quotes.")
    if isinstance(value, Scalar) and value.tag is None and value != text:
        raise ConfigError(f"{place}: YAML reads only {str(value)!r} of {text}. Put it in quotes.")
    if isinstance(value, Entries) and not text.startswith("{"):
        raise ConfigError(f"{place}: put a mapping in braces, or text with a colon in quotes.")
    return {Scalar(key, place): Scalar("", place) if value is None else value}
