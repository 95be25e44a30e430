"""Making room for `info`, from a trial, the env's source, and the user's own examples."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from gymjax._host.columns.fields import Field
from gymjax._host.columns.info_keys import NOT_NUMBERS, UNKNOWN, merged
from gymjax._host.columns.sightings import Sightings
from gymjax._objects.numbers import as_numbers

# Up to here, a 32-bit float holds every integer.
_EXACT = 2**24


class Room(NamedTuple):
    """The parts of a `Layout` that are about `info`."""

    info: tuple[Field, ...]
    info_keys: tuple[tuple, ...]
    dropped: tuple[tuple, ...]
    texts: tuple[tuple, ...]


class InfoSurvey:
    """The entries of the infos of a run, by path."""

    def __init__(self) -> None:
        self._seen: dict[tuple, Sightings] = {}
        self._nests: set[tuple] = set()

    def add(self, info: Mapping, path: tuple = ()) -> None:
        for key, value in info.items():
            sightings = self._seen.setdefault((*path, key), Sightings())
            if isinstance(value, Mapping):
                self._nests.add((*path, key))
                self.add(value, (*path, key))
            else:
                sightings.add(value)

    def room(self, hints: dict[Any, list], examples: Mapping) -> Room:
        hinted, given = dict(_flat_hints(hints)), dict(_flat_examples(examples))
        nests = self._nests | {p[:end] for p in (*hinted, *given) for end in range(1, len(p))}
        fields, texts = [], []
        dropped = [path for path, example in given.items() if example is None]
        for path in {**self._seen, **hinted, **given}:
            seen = self._seen.get(path, Sightings())
            if any(path[:end] in given for end in range(1, len(path))) or path in dropped:
                continue
            if path in given:
                fields.append(Field("info", path, given[path].shape, given[path].dtype))
            elif path in nests and not seen.shapes:
                continue
            elif field := _field(path, seen, hinted.get(path, [])):
                fields.append(field)
            elif seen.shapes or seen.has_objects:
                dropped.append(path)
            elif seen.longest_text is not None:
                texts.append(path)
        # What the trial saw as numbers stays so, though the source has a dict there too.
        arrays = {field.path for field in fields}
        fields = [f for f in fields if arrays.isdisjoint(_holders(f.path))]
        keys = dict.fromkeys(path for f in fields for path in (*_holders(f.path), f.path))
        return Room(tuple(fields), tuple(keys), tuple(dropped), tuple(texts))


def _field(path: tuple, seen: Sightings, hints: list) -> Field | None:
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
