"""One lane's computation, on whichever mesh its arrays are.

On a mesh, the type of an array says how it is spread: along Explicit axes, and along those of a
shard_map. A constant has another type than what is computed from the key, and `vmap` and the carry
of a loop refuse the mixture. Without a mesh, nothing here adds an operation.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
from jax import lax
from jax.sharding import AbstractMesh, NamedSharding, PartitionSpec

T = TypeVar("T")


def placed_like(tree: T, others: Any) -> T:
    """`tree`, with each leaf spread as if it had been computed from all the arrays in `others`."""
    arrays = [leaf for leaf in jax.tree.leaves(others) if isinstance(leaf, jax.Array)]
    spread = next((array for array in arrays if has_explicit_axes(array)), None)
    if spread is not None:
        tree = jax.tree.map(lambda x: _on_the_mesh_of(spread, x) if _mesh_of(x).empty else x, tree)
    if not jax.sharding.get_abstract_mesh().manual_axes:
        return tree
    axes = frozenset().union(*map(_varying_axes, arrays))
    return jax.tree.map(
        lambda leaf: lax.pcast(leaf, tuple(sorted(axes - _varying_axes(leaf))), to="varying"), tree
    )


def with_auto_axes(function: Callable[..., T]) -> Callable[..., T]:
    """A function of arrays, for use under jit, that leaves it to XLA to place its work.

    Gathers and scatters have no rules for Explicit axes. The results are whole within a lane, and
    under vmap they are spread like the lanes.
    """

    @functools.wraps(function)
    def placed(*args: Any) -> T:
        meshes = jax.sharding.get_abstract_mesh(), *map(_mesh_of, jax.tree.leaves(args))
        mesh = next((mesh for mesh in meshes if not mesh.empty), meshes[0])
        if not mesh.explicit_axes:
            return function(*args)
        whole = NamedSharding(mesh, PartitionSpec())
        automatic: Any = jax.sharding.auto_axes(
            function, axes=mesh.explicit_axes, out_sharding=whole
        )
        with jax.sharding.use_abstract_mesh(mesh):
            return automatic(*args)

    return placed


def has_explicit_axes(leaf: Any) -> bool:
    return bool(_mesh_of(leaf).explicit_axes)


def _mesh_of(leaf: Any) -> AbstractMesh:
    return jax.typeof(leaf).sharding.mesh


def _varying_axes(leaf: Any) -> frozenset:
    return jax.typeof(leaf).manual_axis_type.varying


@functools.partial(jax.jit, keep_unused=True)
@with_auto_axes
def _on_the_mesh_of(spread: jax.Array, leaf: Any) -> Any:
    return leaf
