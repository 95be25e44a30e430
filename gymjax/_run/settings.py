"""A validated run config that remembers where each of its settings was written."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from gymjax._run.exceptions import describe
from gymjax._run.schema import RunConfig
from gymjax.config import ConfigError, HyperParameters
from gymjax.config._errors import KeyPath, dotted, located
from gymjax.config._files import read_file
from gymjax.config._overrides import apply_overrides, place_of_argument
from gymjax.config._parse import Scalar

Source = HyperParameters | Mapping[str, Any] | str | os.PathLike[str]


class Settings:
    """`values` is the config as plain dicts, after `overrides` such as `rollout.num_envs=64`."""

    def __init__(self, source: Source, overrides: Iterable[str] = ()) -> None:
        self._overrides = _require_overrides(overrides)
        self._folder = Path()
        if isinstance(source, str | os.PathLike):
            self._folder = Path(source).parent
            source = read_file(source)
        elif not isinstance(source, HyperParameters | Mapping):
            raise TypeError(
                f"Expected a run config as a path or a mapping, got {type(source).__name__}. "
                "For an env that exists already, use gymjax.rollout."
            )
        self._written = source
        self.values = apply_overrides(source, self._overrides, RunConfig).get_keys()

    def folder_of(self, path: KeyPath) -> Path:
        """What a relative file name at `path` is relative to."""
        return Path() if self._override_of(path) else self._folder

    def error(self, path: KeyPath, cause: str) -> ConfigError:
        """An error about the setting at `path`, with the line or argument that holds it."""
        override = self._override_of(path)
        place = place_of_argument(override) if override else _place_in(self._written, path)
        return ConfigError(located(place, path, cause))

    @contextlib.contextmanager
    def blaming(self, *path: Any) -> Iterator[None]:
        """Report an exception in the block as a fault of the setting at `path`."""
        try:
            yield
        except Exception as error:
            raise self.error(path, describe(error)) from error

    def _override_of(self, path: KeyPath) -> str | None:
        """The last override that sets `path`, a part of it or a section around it."""
        setting = f"{dotted(path)}."
        for override in reversed(self._overrides):
            key = f"{override.partition('=')[0].strip()}."
            if setting.startswith(key) or key.startswith(setting):
                return override
        return None


def _require_overrides(overrides: Any) -> list[str]:
    if isinstance(overrides, Iterable) and not isinstance(overrides, str | Mapping):
        overrides = list(overrides)
        if all(isinstance(item, str) for item in overrides):
            return overrides
    raise TypeError(
        f"Expected overrides to be a list such as ['rollout.num_envs=64'], got {overrides!r}."
    )


def _place_in(tree: Any, path: KeyPath) -> str | None:
    """The line of a parsed file at which `path`, or else the nearest section around it, stands."""
    place = None
    for step in path:
        if isinstance(tree, dict) and step in tree:
            key = next(key for key in tree if key == step)
            place = key.place if isinstance(key, Scalar) else place
            tree = tree[step]
        elif isinstance(tree, list) and step in range(len(tree)):
            tree = tree[step]
            place = getattr(tree, "place", place)
        else:
            break
    return place
