"""Finding the part of an observation that is outside its space."""

import operator
from collections.abc import Iterator, Mapping
from typing import Any

import chex
import jax
import numpy as np
from gymnasium import spaces

from gymjax._check.report import Report
from gymjax.spaces import contains


def check_observations(space: spaces.Space, obs: Any, report: Report) -> None:
    """Add to `report` what is wrong with `obs`, a batch along its first axis."""
    for path, part, values in _parts(space, obs, "obs", report):
        if part.shape is not None and not _has_type_of(part, values, path, report):
            continue
        inside = np.asarray(jax.jit(jax.vmap(lambda x, part=part: contains(part, x)))(values))
        if not inside.all():
            example = jax.tree.map(operator.itemgetter(inside.argmin()), values)
            report.problems.append(
                f"{path} is outside its space in {np.sum(~inside)} of {inside.size} observations: "
                f"{example} is not in {part}."
            )


def _parts(space: spaces.Space, obs: Any, path: str, report: Report) -> Iterator[tuple]:
    if isinstance(space, spaces.Dict):
        keys, fits = list(space), isinstance(obs, Mapping) and set(obs) == set(space)
    elif isinstance(space, spaces.Tuple):
        keys, fits = range(len(space)), isinstance(obs, tuple) and len(obs) == len(space)
    else:
        yield path, space, obs
        return
    if not fits:
        report.problems.append(f"{path} is a {jax.tree.structure(obs)}, unlike its space {space}.")
        return
    for key in keys:
        yield from _parts(space[key], obs[key], f"{path}[{key!r}]", report)  # pyright: ignore


def _has_type_of(space: spaces.Space, values: Any, path: str, report: Report) -> bool:
    if not isinstance(values, jax.Array | np.ndarray):
        report.problems.append(f"{path} is a {type(values).__name__}, but {space} holds arrays.")
        return False
    try:
        chex.assert_shape(values, (None, *(space.shape or ())))
    except AssertionError:
        report.problems.append(f"{path} has shape {values.shape[1:]}, unlike its space {space}.")
        return False
    expected = np.dtype(jax.dtypes.canonicalize_dtype(space.dtype))
    if values.dtype == expected:
        return True
    message = f"{path} has dtype {values.dtype}, unlike its space {space}."
    if values.dtype.kind in "iu" and expected.kind in "iu":
        report.warnings.append(message)
        return True
    report.problems.append(message)
    return False
