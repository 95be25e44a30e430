"""Finding the part of an observation that is outside its space."""

import operator
from typing import Any

import jax
import numpy as np
from gymnasium import spaces

from gymjax._check.report import Report
from gymjax._pytree.tree_map import each_part, map_parts
from gymjax.spaces import contains


def check_observations(space: spaces.Space, obs: Any, report: Report) -> None:
    """Add to `report` what is wrong with `obs`, a batch along its first axis."""
    try:
        map_parts(lambda *_: None, space, obs, "obs")
    except ValueError as error:
        report.problems.append(f"The observation is unlike its space {space}. {error}")
        return
    for part, values, path in each_part(space, obs):
        if part.shape is not None and not _has_type_of(part, values, path, report):
            continue
        inside = np.asarray(jax.jit(jax.vmap(lambda x, part=part: contains(part, x)))(values))
        if not inside.all():
            example = jax.tree.map(operator.itemgetter(inside.argmin()), values)
            report.problems.append(
                f"{path} is outside its space in {np.sum(~inside)} of {inside.size} observations: "
                f"{example} is not in {part}."
            )


def _has_type_of(space: spaces.Space, values: Any, path: str, report: Report) -> bool:
    if not isinstance(values, jax.Array | np.ndarray):
        report.problems.append(f"{path} is a {type(values).__name__}, but {space} holds arrays.")
        return False
    if values.shape[1:] != space.shape:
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
