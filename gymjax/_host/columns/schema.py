"""The columns, one row per lane, in which timesteps travel from Python envs to JAX."""

import dataclasses
import functools
import reprlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from gymjax._host.columns.fields import Field, name_at, pick
from gymjax._objects.numbers import as_numbers

_ARRAY = np.ndarray
_name = functools.partial(name_at, "info")


@dataclasses.dataclass(frozen=True, eq=False)
class ColumnSchema:
    """The fields of an env's actions and timesteps.

    `info_keys` has the path of every entry of `info` that has a mask, nested dicts included.
    `dropped` has those that are known not to be arrays of one shape, or that the user does not
    want; there `...` is any key without a field. `texts` has those that are known to be text.
    """

    action_space: spaces.Space
    actions: tuple[Field, ...]
    obs: tuple[Field, ...]
    reward: Field
    info: tuple[Field, ...]
    info_keys: tuple[tuple, ...]
    dropped: tuple[tuple, ...]
    texts: tuple[tuple, ...] = ()

    @functools.cached_property
    def clashes(self) -> dict[tuple, list[tuple[Any, str]]]:
        """For each dict, the (key, mask) of its entries whose mask's name holds another value."""
        flags = {f.path for f in self.info if f.dtype == bool and not f.shape}
        clashes: dict[tuple, list] = {}
        for *holder, key in self.info_keys:
            if (mask := (*holder, f"_{key}")) in self.info_keys and mask not in flags:
                clashes.setdefault(tuple(holder), []).append((key, mask[-1]))
        return clashes

    def columns(self) -> list[Field]:
        """The columns of one timestep. Each costs time in every call, so the flags share one."""
        flags = Field("flags", (), (2 + len(self.info_keys),), bool)
        return [self.reward, flags, *self.obs, *self.info]

    def split(self, columns: Sequence[Any]) -> tuple:
        """`(reward, terminated, truncated, masks, obs, info)`, the last two being lists."""
        (reward, flags, *rest), end = columns, len(self.obs)
        return reward, flags[..., 0], flags[..., 1], flags[..., 2:], rest[:end], rest[end:]

    def narrowed(self) -> "ColumnSchema":
        """This layout as JAX holds it while x64 mode is off."""
        groups = {"actions": self.actions, "obs": self.obs, "info": self.info}
        changes = {name: tuple(f.narrowed() for f in group) for name, group in groups.items()}
        return dataclasses.replace(self, reward=self.reward.narrowed(), **changes)

    def actions_by_lane(self, columns: Sequence[np.ndarray]) -> Sequence[Any]:
        """Each lane's action, in new arrays of the action space's own dtypes."""
        return _by_lane(self.action_space, iter(columns))


def _by_lane(space: spaces.Space, columns: Iterator[np.ndarray]) -> Any:
    if isinstance(space, spaces.Dict):
        parts = [_by_lane(part, columns) for part in space.values()]
        return [dict(zip(space, items, strict=True)) for items in zip(*parts, strict=True)]
    if isinstance(space, spaces.Tuple):
        return list(zip(*(_by_lane(part, columns) for part in space), strict=True))
    column = next(columns).astype(space.dtype)
    if column.ndim == 1 and isinstance(space, spaces.Box):
        return [column[lane, ...] for lane in range(len(column))]
    return list(column)


class Sheet:
    """Writes timesteps into zeroed columns."""

    def __init__(self, layout: ColumnSchema, columns: Sequence[np.ndarray]) -> None:
        self._reward, self._terminated, self._truncated, self._masks, obs, info = layout.split(
            columns
        )
        self._reward_field = layout.reward
        self._obs = list(zip(layout.obs, obs, strict=True))
        self._dropped, self._clashes = layout.dropped, layout.clashes
        # A nest like `info`, whose entries are (mask index, field or nest, column), or None.
        self._info: dict = {}
        nests: dict[tuple, dict] = {(): self._info}
        arrays = {f.path: (f, column) for f, column in zip(layout.info, info, strict=True)}
        for index, path in enumerate(layout.info_keys):
            entry = arrays.get(path) or (nests.setdefault(path, {}), None)
            nests[path[:-1]][path[-1]] = index, *entry
        for path in layout.dropped:
            nests.get(path[:-1], {})[path[-1]] = None

    def write_reset(self, lane: int, result: Any) -> None:
        """Store what `reset` returned."""
        obs, info = unpack_reset(result)
        self._write_obs(lane, obs)
        if info:
            self._write_info(lane, info, self._info, ())

    def step_writer(self) -> Callable[[int, Any], bool]:
        """A function that stores what `step` returned, and says whether the episode ended.

        It runs for every lane, so the commonest values are copied without a call to NumPy.
        """
        dtype, shape, rows = None, None, []
        for field, column in self._obs:
            if not (field.path or field.text) and column.size:
                dtype, shape = np.dtype(field.dtype.str), field.shape  # Not an unpickled copy.
                rows = [row.data.cast("B") for row in column.reshape(len(column), -1)]
        rewards, scalars = self._reward.data, self._reward_field.scalars

        def write_step(lane: int, result: Any) -> bool:
            if type(result) is not tuple or len(result) != 5:
                result = unpack_step(result)
            obs, reward, terminated, truncated, info = result
            if type(obs) is _ARRAY and obs.dtype is dtype and obs.shape == shape:
                rows[lane][:] = obs.tobytes()
            else:
                self._write_obs(lane, obs)
            if type(reward) in scalars:
                rewards[lane] = reward
            else:
                self._reward_field.store(self._reward, lane, reward)
            if info:
                self._write_info(lane, info, self._info, ())
            if terminated or truncated:
                self._terminated[lane], self._truncated[lane] = bool(terminated), bool(truncated)
                return True
            return False

        return write_step

    def _write_obs(self, lane: int, obs: Any) -> None:
        for field, column in self._obs:
            field.store(column, lane, pick(obs, field.path) if field.path else obs)

    def _write_info(self, lane: int, info: Mapping, entries: dict, path: tuple) -> None:
        for key, value in info.items():
            if (entry := entries.get(key)) is None:
                if key not in entries and type(value) is not str:
                    self._require_no_numbers((*path, key), value)
                continue
            index, target, column = entry
            if column is None and isinstance(value, Mapping):
                self._write_info(lane, value, target, (*path, key))
            elif column is None or not _stored(target, column, lane, value):
                self._require_no_numbers((*path, key), value, None if column is None else target)
                continue
            self._masks[lane, index] = True
        for key, mask in self._clashes.get(path, ()) if self._clashes else ():
            if info.get(key) is None and info.get(mask) is not None:
                raise ValueError(
                    f"{_name((*path, key))} is absent from a timestep, and {_name((*path, mask))}, "
                    "which would be its mask, holds another value. Leave one of the two out: "
                    f"gymjax.wrap(env, info={_nested((*path, mask), 'None')})."
                )

    def _require_no_numbers(self, path: tuple, value: Any, field: Field | None = None) -> None:
        """Only text and other objects may be left out unasked."""
        wildcards = ((*path[:end], ...) for end in range(len(path)))
        if value is None or path in self._dropped or any(w in self._dropped for w in wildcards):
            return
        if isinstance(value, Mapping):
            for key, item in value.items():
                self._require_no_numbers((*path, key), item)
            return
        array = as_numbers(0 if type(value) is int else value)  # NumPy has no very large integers.
        if array is not None and array.size:
            raise _no_room(path, value, array.shape, field)


def _stored(field: Field, column: np.ndarray, lane: int, value: Any) -> bool:
    try:
        if type(value) in field.scalars:
            column[lane] = value
        elif value is None:
            return False
        else:
            field.store(column, lane, value)
    except (TypeError, ValueError, OverflowError):
        return False
    return True


def _no_room(path: tuple, value: Any, shape: tuple[int, ...], field: Field | None) -> ValueError:
    room = f"room only for {field.dtype}{list(field.shape)}" if field else "no room"
    example = f"np.zeros({shape})" if shape else "0.0"
    return ValueError(
        f"The env returned {reprlib.repr(value)} as {_name(path)}. JAX needs one structure for "
        f"info, and the one that gymjax.wrap found in a trial has {room} there. Make room with "
        f"gymjax.wrap(env, info={_nested(path, example)}). With None in place of {example}, the "
        "entry is left out, and with info={...: None}, so is any that has no room."
    )


def _nested(path: tuple, value: str) -> str:
    return "".join(f"{{{key!r}: " for key in path) + value + "}" * len(path)


def unpack_reset(result: Any) -> Any:
    if not (isinstance(result, (tuple, list)) and len(result) == 2):
        raise TypeError(f"Expected the env's reset to return (obs, info), got {result!r}.")
    return result


def unpack_step(result: Any) -> Any:
    if not (isinstance(result, tuple | list) and len(result) == 5):
        raise TypeError(
            "Expected the env's step to return (obs, reward, terminated, truncated, info), "
            f"got {result!r}."
        )
    return result
