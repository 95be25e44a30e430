"""Command-line overrides such as `rollout.num_envs=64`."""

import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from gymjax.config._build import build, check_schema, reproducible
from gymjax.config._changes import with_changes
from gymjax.config._errors import ConfigError
from gymjax.config._files import read_file
from gymjax.config._hyperparameters import HyperParameters, as_config, as_section
from gymjax.config._parse import Entries, Scalar, parse


def apply_overrides(
    source: HyperParameters | Mapping[str, Any] | str | os.PathLike[str],
    arguments: Iterable[str],
    schema: Any = None,
    prepare: Callable[[Any], Any] = lambda inputs: inputs,
) -> HyperParameters:
    """Apply `dotted.key=value` arguments, in order, to a config, a mapping or a file's settings.

    Each value is read as YAML, as it would be at that key in a file. Validation comes last, so an
    argument can supply a key that the file lacks. An error names the argument or the line at fault.
    `prepare` may change the inputs just before they are validated.
    """
    annotation = check_schema(schema)
    if isinstance(source, HyperParameters):
        inputs = reproducible(as_section(source))
        annotation = inputs.schema if schema is None else schema
    else:
        inputs = source if isinstance(source, Mapping) else read_file(source)
    for argument in arguments:
        inputs = with_changes(inputs, _parse_argument(argument), annotation)
    return as_config(build(prepare(inputs), annotation))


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
