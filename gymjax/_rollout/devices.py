"""The devices that a rollout is spread over, and what cannot be spread."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import AxisType, Mesh

from gymjax._core.env import Env


def mesh_of(devices: Any) -> Mesh:
    """`devices`, which are a mesh or a sequence, as a mesh."""
    if isinstance(devices, Mesh) and not devices.empty:
        return devices
    listed = list(devices) if isinstance(devices, Sequence | np.ndarray) else []
    if not listed or not all(isinstance(device, jax.Device) for device in listed):
        raise TypeError(
            "Expected devices to be a jax.sharding.Mesh or a list of devices, such as "
            f"jax.devices(), got {devices!r}."
        )
    if len(set(listed)) < len(listed):
        raise ValueError(f"Expected each device once, got {listed}.")
    return Mesh(np.array(listed), "envs")


def require_spreadable(env: Env, num_envs: int, count: int) -> None:
    """Raise unless `count` devices can each step a share of the lanes."""
    if count == 1:
        return
    if env.backend == "host":
        raise ValueError(
            "A host env cannot be spread over devices: its lanes are live Python envs. Leave "
            "`devices` out. To use more cores, pass `workers` to gymjax.wrap or gymjax.make."
        )
    if num_envs % count:
        below = num_envs - num_envs % count
        nearest = f"{below} or {below + count}" if below else count
        raise ValueError(
            f"{num_envs} lanes do not divide evenly among {count} devices. "
            f"Use a multiple of {count} as num_envs, such as {nearest}."
        )


def require_movable(name: str, tree: Any) -> None:
    """Without `devices`, lanes that are divided along Explicit axes cannot be stepped."""
    arrays = [leaf for leaf in jax.tree.leaves(tree) if isinstance(leaf, jax.Array)]
    if any(any(jax.typeof(array).sharding.spec[:1]) for array in arrays):
        raise ValueError(f"{name} is spread over a mesh with Explicit axes: pass it as `devices`.")


@contextlib.contextmanager
def as_on_one_device(mesh: Mesh | None) -> Iterator[None]:
    """Functions traced in here have the types that they would have inside `shard_map`."""
    if mesh is None:
        yield
        return
    manual = mesh.abstract_mesh.update_axis_types(dict.fromkeys(mesh.axis_names, AxisType.Manual))
    try:
        with jax.sharding.use_abstract_mesh(manual):
            yield
    except NotImplementedError as error:
        if "Closing over" not in str(error):
            raise
        raise TypeError(
            "The policy or the fold closes over an array on a mesh with Explicit axes, which JAX "
            "cannot pass to the devices. Hand the array over instead, as in "
            "jax.tree_util.Partial(policy, weights), or use a mesh with Auto axes."
        ) from error
