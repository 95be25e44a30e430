"""The columns, one row per lane, in which timesteps travel from Python envs to JAX."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import attrs
import numpy as np
from gymnasium import spaces

from gymjax._host.fields import Field, as_numbers, pick

_ARRAY = np.ndarray


@attrs.frozen(eq=False)
class Layout:
    """The fields of an env's actions and timesteps.

    `info_keys` has the path of every entry of `info` that has a mask, nested dicts included.
    `dropped` has those that are known not to be arrays of one shape.
    """

    action_space: spaces.Space
    actions: tuple[Field, ...]
    obs: tuple[Field, ...]
    reward: Field
    info: tuple[Field, ...]
    info_keys: tuple[tuple, ...]
    dropped: tuple[tuple, ...]

    def columns(self) -> list[Field]:
        """The columns of one timestep."""
        flags = [Field(name, (), (), bool) for name in ("terminated", "truncated")]
        masks = Field("masks", (), (len(self.info_keys),), bool)
        return [self.reward, *flags, masks, *self.obs, *self.info]

    def split(self, columns: Sequence[Any]) -> tuple:
        """`(reward, terminated, truncated, masks, obs, info)`, the last two being lists."""
        end = 4 + len(self.obs)
        return *columns[:4], columns[4:end], columns[end:]

    def narrowed(self) -> "Layout":
        """This layout as JAX holds it while x64 mode is off."""
        groups = {"actions": self.actions, "obs": self.obs, "info": self.info}
        changes = {name: tuple(f.narrowed() for f in group) for name, group in groups.items()}
        return attrs.evolve(self, reward=self.reward.narrowed(), **changes)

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
    """Writes timesteps into zeroed columns. `omitted` collects the info that had no room."""

    def __init__(self, layout: Layout, columns: Sequence[np.ndarray], omitted: set[str]) -> None:
        self._reward, self._terminated, self._truncated, self._masks, obs, info = layout.split(
            columns
        )
        self._reward_field = layout.reward
        self._obs = list(zip(layout.obs, obs, strict=True))
        whole = [pair for pair in self._obs if not (pair[0].path or pair[0].text)]
        self._whole_obs: Any = whole[0] if whole else (None, None)
        self._omitted = omitted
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
            self._write_info(lane, info, self._info, "info")

    def write_step(self, lane: int, result: Any) -> bool:
        """Store what `step` returned, and say whether the episode ended."""
        # This runs once for every lane, so the commonest case makes no further calls.
        if type(result) is not tuple or len(result) != 5:
            result = unpack_step(result)
        obs, reward, terminated, truncated, info = result
        field, column = self._whole_obs
        if type(obs) is _ARRAY and field and obs.shape == field.shape and obs.dtype in field.dtypes:
            column[lane] = obs
        else:
            self._write_obs(lane, obs)
        if type(reward) in self._reward_field.scalars:
            self._reward[lane] = reward
        else:
            self._reward_field.store(self._reward, lane, reward)
        if info:
            self._write_info(lane, info, self._info, "info")
        if terminated or truncated:
            self._terminated[lane], self._truncated[lane] = bool(terminated), bool(truncated)
            return True
        return False

    def _write_obs(self, lane: int, obs: Any) -> None:
        for field, column in self._obs:
            field.store(column, lane, pick(obs, field.path) if field.path else obs)

    def _write_info(self, lane: int, info: Mapping, entries: dict, name: str) -> None:
        for key, value in info.items():
            if (entry := entries.get(key)) is None:
                if key not in entries and _has_numbers(value):
                    self._omitted.add(f"{name}[{key!r}]")
                continue
            index, target, column = entry
            try:
                if column is None:
                    self._write_info(lane, value, target, f"{name}[{key!r}]")
                elif type(value) in target.scalars:
                    column[lane] = value
                else:
                    target.store(column, lane, value)
                self._masks[lane, index] = True
            except (TypeError, ValueError, OverflowError, AttributeError):
                if _has_numbers(value):
                    self._omitted.add(f"{name}[{key!r}]")


def unpack_reset(result: Any) -> Any:
    if not (isinstance(result, tuple | list) and len(result) == 2):
        raise TypeError(f"Expected the env's reset to return (obs, info), got {result!r}.")
    return result


def unpack_step(result: Any) -> Any:
    if not (isinstance(result, tuple | list) and len(result) == 5):
        raise TypeError(
            "Expected the env's step to return (obs, reward, terminated, truncated, info), "
            f"got {result!r}."
        )
    return result


def _has_numbers(value: Any) -> bool:
    if isinstance(value, Mapping):
        return any(map(_has_numbers, value.values()))
    return isinstance(value, int) or as_numbers(value) is not None
