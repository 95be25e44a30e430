"""Results as flat dicts of named arrays, and the differences between two of them."""

import functools
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from gymjax._core.info import entries_of, unmasked
from gymjax._core.timestep import TimeStep
from gymjax._pytree.tree_map import each_part

Fields = dict[str, np.ndarray]
# A relative error beyond this is more than some lost digits.
GROSS_ERROR = 1e-2
_FEW = 32


class Difference(NamedTuple):
    """One way in which the compiled env departs from its reference.

    `error` is relative to the field's magnitude, and infinite unless the field holds floats.
    `extent` is the share of its elements that differ.
    """

    field: str
    text: str
    error: float = np.inf
    extent: float = 1.0


def output_fields(space: spaces.Space, results: tuple, dropped: Collection[str] = ()) -> Fields:
    """Copies of what Gymnasium's `reset` or `step` returns, less the `dropped` info."""
    return {name: _copy(value) for name, value in named_outputs(space, results, dropped).items()}


def named_outputs(
    space: spaces.Space, results: tuple, dropped: Collection[str] = ()
) -> dict[str, Any]:
    """The same, as the objects that the env gave."""
    obs, *middle, info = results
    fields = {path: part for _, part, path in each_part(space, obs)}
    if middle:
        reward, terminated, truncated = middle
        fields |= {"reward": reward, "terminated": bool(terminated), "truncated": bool(truncated)}
    if info:
        # An entry of the env's own that looks like a mask is one to the compiled env's users.
        fields.update(_info(unmasked(info), "info", dropped))
    return fields


def batch_outputs(space: spaces.Space, timestep: TimeStep, is_step: bool) -> Fields:
    """The same for a batch of the compiled env, with NaN in the lanes that lack an entry."""
    fields = {path: part for _, part, path in each_part(space, timestep.obs)}
    if is_step:
        fields |= {name: getattr(timestep, name) for name in ("reward", "terminated", "truncated")}
    return fields | dict(_batch_info(timestep.info, "info", np.ones_like(timestep.terminated)))


def _batch_info(value: Any, path: str, present: Any) -> Iterator[tuple[str, np.ndarray]]:
    if not isinstance(value, Mapping):
        yield path, np.where(present, value.T, np.nan).T
        return
    for key, entry, there in entries_of(value, present):
        yield from _batch_info(entry, f"{path}[{key!r}]", there)


def outside_space(space: spaces.Space, fields: Fields) -> str | None:
    """Describe a part of the observation in `fields` that its space lacks, whatever its dtype."""
    for part, _, name in each_part(space, space):
        value = fields[name]
        with np.errstate(all="ignore"):
            converted = value.astype(part.dtype)
        is_whole = converted.dtype.kind == "f" or np.array_equal(converted, value)
        if not (is_whole and part.contains(converted)):
            return f"{name} is {_show(value)}, which is not in {part}."
    return None


def _copy(value: Any) -> np.ndarray:
    try:
        return np.array(value)
    except ValueError:  # A ragged list.
        return np.array(repr(value))


def _info(value: Any, path: str, dropped: Collection[str]) -> Iterator[tuple[str, Any]]:
    if value is None or path in dropped:
        return
    if not isinstance(value, Mapping):
        yield path, value
        return
    for key, entry in value.items():
        # An entry whose key is an object is dropped under the name of its class.
        if not dropped or isinstance(key, str) or f"{path}[{type(key).__name__!r}]" not in dropped:
            yield from _info(entry, f"{path}[{key!r}]", dropped)


def differences(
    found: Fields, expected: Fields, tolerance: float, reference: str = "the original"
) -> list[Difference]:
    """Where `found` is unlike `expected`. Floats may differ by `tolerance`, relatively."""
    listed = []
    for name in {**expected, **found}:
        if name not in found or name not in expected:
            ours, theirs = (_show(fields.get(name)) for fields in (found, expected))
            listed.append(Difference(name, f"{name} is {ours}, but {reference} has {theirs}."))
        elif unlike := difference(name, found[name], expected[name], tolerance, reference):
            listed.append(unlike)
    return listed


def difference(
    name: str, found: np.ndarray, expected: np.ndarray, tolerance: float, reference: str
) -> Difference | None:
    """The element in which two arrays differ most, if they do."""
    if found.shape != expected.shape or expected.dtype.kind not in "biufO":
        return Difference(name, f"{name} is {_show(found)}, but {reference} has {_show(expected)}.")
    allowed = _allowed(found, expected, tolerance)
    if _plainly_agree(found, expected, allowed):
        return None
    errors = _errors(found, expected)
    if errors.max() <= allowed:
        return None
    index = np.unravel_index(errors.argmax(), errors.shape)
    where = name + (str([int(i) for i in index]) if index else "")
    text = f"{where} is {found[index]!s}, but {reference} has {expected[index]!s}."
    return Difference(name, text, float(errors.max()), float(np.mean(errors > allowed)))


def unlike_elements(found: np.ndarray, expected: np.ndarray, tolerance: float) -> np.ndarray:
    """Where two arrays of one shape differ."""
    return _errors(found, expected) > _allowed(found, expected, tolerance)


def _allowed(found: np.ndarray, expected: np.ndarray, tolerance: float) -> float:
    return max(tolerance, 8 * _resolution(found.dtype), 8 * _resolution(expected.dtype))


def _plainly_agree(found: np.ndarray, expected: np.ndarray, allowed: float) -> bool:
    """A quick test for the usual case. Python is many times faster than NumPy at few numbers."""
    if found.size > _FEW or found.dtype.kind != "f" or expected.dtype.kind != "f":
        return bool((found == expected).all())
    pairs = zip(found.ravel().tolist(), expected.ravel().tolist(), strict=True)
    return all(x == y or abs(x - y) / max(abs(y), 1.0) <= allowed for x, y in pairs)


@functools.cache
def _resolution(dtype: np.dtype) -> float:
    return float(np.finfo(dtype).eps) if dtype.kind == "f" else 0.0


def _errors(found: np.ndarray, expected: np.ndarray) -> np.ndarray:
    if found.dtype.kind != "f" or expected.dtype.kind == "O":
        return np.where(found == expected, 0.0, np.inf)
    found, expected = found.astype(np.float64), expected.astype(np.float64)
    same = (found == expected) | (np.isnan(found) & np.isnan(expected))
    # A number near zero is often a difference of larger ones, and keeps their rounding error.
    with np.errstate(invalid="ignore"):
        errors = np.abs(found - expected) / np.maximum(np.abs(expected), 1.0)
    return np.where(same, 0.0, np.where(np.isnan(errors), np.inf, errors))


def _show(value: np.ndarray | None) -> str:
    if value is None:
        return "no such entry"
    text = np.array2string(value, threshold=12, separator=", ")
    return f"{text} of shape {value.shape}" if value.ndim else text
