"""Choosing an env's columns, from what a trial has seen, its source, and the user's examples."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from gymjax._bridge.wrapper import SPACES
from gymjax._host.columns.fields import Field, fits, name_at, pick, squeezed
from gymjax._host.columns.info_keys import NOT_NUMBERS, UNKNOWN, merged
from gymjax._host.columns.schema import ColumnSchema
from gymjax._objects.clone import clone
from gymjax._objects.numbers import as_numbers

_TEXT_BYTES = 256
# Up to here, a 32-bit float holds every integer.
_EXACT = 2**24


class Sightings:
    """What the values at one place have in common. A declared `dtype` stays while they fit it."""

    def __init__(self, dtype: Any = None) -> None:
        self.dtype = dtype
        self.shapes: set[tuple[int, ...]] = set()
        self.longest_text: int | None = None
        # The least and the greatest integer, and whether a value was not numbers, text or None.
        self.bounds: tuple[int, int] | None = None
        self.has_objects = False
        self._declared = dtype is not None

    def add(self, value: Any) -> None:
        if isinstance(value, str):
            self.longest_text = max(self.longest_text or 0, len(value.encode()))
        elif (array := as_numbers(value)) is None:
            self.has_objects |= value is not None
        else:
            self.shapes.add(array.shape)
            if self.dtype is None:
                self.dtype = array.dtype
            elif not (self._declared and fits(array, self.dtype)):
                self.dtype = np.result_type(self.dtype, array.dtype)
            if array.dtype.kind != "f" and array.size and not self._declared:
                ends = int(array.min()), int(array.max()), *(self.bounds or ())
                self.bounds = min(ends), max(ends)

    def shape(self, declared: tuple[int, ...] | None = None) -> tuple[int, ...] | None:
        """The one shape of the values, where axes of length 1 may come and go."""
        if declared in self.shapes or len(set(map(squeezed, self.shapes))) != 1:
            return declared
        return min(self.shapes, key=lambda shape: (len(shape), shape))


class Survey:
    """The spaces, observations, rewards and infos of a run."""

    def __init__(self) -> None:
        self.spaces: tuple = ()
        self.steps = 0
        self.reward = Sightings(np.dtype(float))
        # The entries of the infos by path, and the paths at which there was a dict.
        self._info: dict[tuple, Sightings] = {}
        self._nests: set[tuple] = set()
        # One value of each form that a part of the observation had, and the method that gave it.
        self._examples: dict[tuple, tuple[str, Any]] = {}

    def use_spaces_of(self, env: gym.Env) -> None:
        """The first call counts. It comes after a reset, which may replace a placeholder."""
        if self.spaces:
            return
        self.spaces = tuple(clone(getattr(env, name, None)) for name in SPACES)
        for name, space in zip(SPACES, self.spaces, strict=True):
            if not hasattr(space, "sample"):
                raise TypeError(f"Expected the env's {name} to be a space, got {space!r}.")
        self._actions = tuple(_action_fields(self.spaces[1]))
        self._parts = dict(_array_parts(self.spaces[0], "obs"))
        self._obs = {
            path: Sightings(None if part.shape is None else part.dtype)
            for path, part in self._parts.items()
        }

    def add(self, method: str, obs: Any, info: Any) -> None:
        for path, sightings in self._obs.items():
            value = None
            with contextlib.suppress(LookupError, TypeError):
                sightings.add(value := pick(obs, path))
            form = path, type(value), getattr(as_numbers(value), "shape", None)
            if form not in self._examples:
                self._examples[form] = method, clone(value)
        self.add_info(info or {})

    def add_info(self, info: Mapping, path: tuple = ()) -> None:
        for key, value in info.items():
            sightings = self._info.setdefault((*path, key), Sightings())
            if isinstance(value, Mapping):
                self._nests.add((*path, key))
                self.add_info(value, (*path, key))
            else:
                sightings.add(value)

    def layout(self, hints: dict[Any, list], info_examples: Mapping) -> ColumnSchema:
        obs = tuple(map(self._obs_field, self._obs))
        self._require_room({field.path: field for field in obs})
        reward = Field("reward", (), self.reward.shape() or (), float)
        room = self._info_room(hints, info_examples)
        return ColumnSchema(self.spaces[1], self._actions, obs, reward, *room)

    def _require_room(self, fields: dict[tuple, Field]) -> None:
        for (path, *_), (method, value) in self._examples.items():
            field = fields[path]
            try:
                field.store(np.zeros((1, *field.shape), field.dtype), 0, value)
            except (TypeError, ValueError) as error:
                raise type(error)(
                    f"gymjax.wrap tried this env in plain Python, and its {method} gave an "
                    f"observation that JAX cannot hold. {error}"
                ) from None

    def _obs_field(self, path: tuple) -> Field:
        space, seen = self._parts[path], self._obs[path]
        if isinstance(space, spaces.Text):
            width = max((len(character.encode()) for character in space.characters), default=1)
            length = max(width * space.max_length, seen.longest_text or 0)
            return Field("obs", path, (length,), np.uint8, text=True)
        if seen.longest_text is not None:
            length = max(_TEXT_BYTES, 2 * seen.longest_text)
            return Field("obs", path, (length,), np.uint8, text=True)
        shape = seen.shape(space.shape)
        if shape is None or seen.dtype is None:
            raise _no_fixed_shape("obs", path, space)
        return Field("obs", path, shape, seen.dtype)

    def _info_room(self, hints: dict[Any, list], examples: Mapping) -> tuple[tuple, ...]:
        """The `info`, `info_keys`, `dropped` and `texts` of a `ColumnSchema`."""
        hinted, given = dict(_flat_hints(hints)), dict(_flat_examples(examples))
        nests = self._nests | {holder for path in (*hinted, *given) for holder in _holders(path)}
        fields, texts = [], []
        dropped = [path for path, example in given.items() if example is None]
        for path in {**self._info, **hinted, **given}:
            seen = self._info.get(path, Sightings())
            if any(holder in given for holder in _holders(path)) or path in dropped:
                continue
            if path in given:
                fields.append(Field("info", path, given[path].shape, given[path].dtype))
            elif path in nests and not seen.shapes:
                continue
            elif field := _info_field(path, seen, hinted.get(path, [])):
                fields.append(field)
            elif seen.shapes or seen.has_objects:
                dropped.append(path)
            elif seen.longest_text is not None:
                texts.append(path)
        # What the trial saw as numbers stays so, though the source has a dict there too.
        arrays = {field.path for field in fields}
        fields = [f for f in fields if arrays.isdisjoint(_holders(f.path))]
        keys = dict.fromkeys(path for f in fields for path in (*_holders(f.path), f.path))
        return tuple(fields), tuple(keys), tuple(dropped), tuple(texts)


def _array_parts(space: spaces.Space, root: str, path: tuple = ()) -> Iterator[tuple[tuple, Any]]:
    """The spaces at the leaves of `space`, each with its path."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from _array_parts(part, root, (*path, key))
    elif isinstance(space, spaces.Sequence | spaces.Graph | spaces.OneOf):
        raise _no_fixed_shape(root, path, space)
    else:
        yield path, space


def _action_fields(space: spaces.Space) -> Iterator[Field]:
    for path, part in _array_parts(space, "action"):
        if part.shape is None or part.dtype is None:
            raise _no_fixed_shape("action", path, part)
        yield Field("action", path, part.shape, part.dtype)


def _no_fixed_shape(root: str, path: tuple, space: spaces.Space) -> TypeError:
    return TypeError(
        f"{name_at(root, path)} is in a {type(space).__name__} space, whose values "
        "are not arrays of one shape, as JAX needs. Turn it into a Box, Discrete, MultiDiscrete "
        "or MultiBinary with a Gymnasium wrapper."
    )


def _info_field(path: tuple, seen: Sightings, hints: list) -> Field | None:
    if seen.shapes:
        shape = seen.shape()
        if shape is None or 0 in shape:  # A list that is empty in the trial is one that grows.
            return None
        return Field("info", path, shape, _widened(seen, hints), bounds=seen.bounds)
    arrays = [array for hint in hints if (array := _as_array(hint)) is not None]
    has_text = seen.longest_text is not None or any(
        isinstance(hint, str) or hint is NOT_NUMBERS for hint in hints
    )
    if seen.has_objects or (has_text and not arrays):
        return None
    if not arrays:
        return None if any(isinstance(h, tuple) for h in hints) else Field("info", path, (), float)
    dtypes = [array.dtype for array in arrays] + [float] * _has_unknown(hints)
    return Field("info", path, max(arrays, key=np.size).shape, np.result_type(*dtypes))


def _widened(seen: Sightings, hints: list) -> np.dtype:
    """The dtype for an entry that was whole in the trial, and may not stay so."""
    if seen.dtype.kind == "f" or seen.bounds is None or max(map(abs, seen.bounds)) > _EXACT:
        return seen.dtype
    kinds = {type(hint) for hint in hints}
    is_constant = seen.bounds[0] == seen.bounds[1]
    if seen.dtype.kind == "b":
        return np.result_type(seen.dtype, *(kinds & {int, float}))
    # As `profit = 0` does, until the agent sells something.
    waits = is_constant and (
        (int in kinds and _has_unknown(hints)) or not (hints or seen.bounds[0])
    )
    return np.dtype(float) if seen.shape() == () and (float in kinds or waits) else seen.dtype


def _has_unknown(hints: list) -> bool:
    return any(hint is UNKNOWN for hint in hints)


def _as_array(hint: Any) -> np.ndarray | None:
    if not isinstance(hint, tuple):
        return None if isinstance(hint, str | dict) else as_numbers(hint)
    items = [each for item in hint for each in item]
    is_flat = all(each is UNKNOWN or isinstance(each, int | float) for each in items)
    return np.zeros(len(hint)) if is_flat else None


def _holders(path: tuple) -> list[tuple]:
    return [path[:end] for end in range(1, len(path))]


def _flat_hints(hints: dict[Any, list], path: tuple = ()) -> Any:
    for key, examples in hints.items():
        others = [each for each in examples if not isinstance(each, dict)]
        if len(others) == len(examples) or not all(each is UNKNOWN for each in others):
            yield (*path, key), others
        yield from _flat_hints(merged(examples), (*path, key))


def _flat_examples(examples: Any, path: tuple = ()) -> Any:
    if not isinstance(examples, Mapping):
        raise TypeError(f"Expected info to be a dict such as {{'cost': 0.0}}, got {examples!r}.")
    for key, example in examples.items():
        if isinstance(example, Mapping):
            yield from _flat_examples(example, (*path, key))
        elif example is None or (key is not ... and as_numbers(example) is not None):
            yield (*path, key), None if example is None else as_numbers(example)
        else:
            raise TypeError(f"Expected numbers or None for {key!r} in info, got {example!r}.")
