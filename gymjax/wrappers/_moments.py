"""A running mean and variance, and sharing them between the lanes of the innermost vmap.

A function that shares takes a `lane`, which is any value that differs between lanes.
"""

from collections.abc import Callable
from typing import Any

import attrs
import jax
import jax.numpy as jnp
from jax import lax
from jax.custom_batching import custom_vmap

from gymjax._pytree.meshes import placed_like
from gymjax._pytree.select import select
from gymjax._pytree.struct import struct


@struct
class Moments:
    """The mean and variance of `count` samples, as one lane holds them.

    `finished` says that the lane's episode is over, so that it adds nothing to other lanes'.
    """

    mean: jax.Array
    var: jax.Array
    count: jax.Array
    finished: Any = None

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"finished": jnp.zeros(jnp.shape(state["count"]), bool)} | state)

    @staticmethod
    def prior(shape: tuple[int, ...]) -> "Moments":
        """Gymnasium's starting point: a unit normal with almost no weight."""
        count = jnp.asarray(1e-4, jnp.zeros(()).dtype)
        return Moments(jnp.zeros(shape), jnp.ones(shape), count, jnp.asarray(False))

    def of_one(self, sample: jax.Array, counts: jax.Array) -> "Moments":
        """Those of `sample` if it `counts`, in these dtypes. Gradients treat them as constants."""
        value = jnp.asarray(select(counts, lax.stop_gradient(sample), 0), self.mean.dtype)
        return Moments(value, jnp.zeros_like(value), counts.astype(self.count.dtype))

    def merged(self, new: "Moments") -> "Moments":
        """Those of these samples and of `new`."""
        count = self.count + new.count
        old_share, share, delta = self.count / count, new.count / count, new.mean - self.mean
        spread = new.var + old_share * delta**2
        # Two forms of one weighted average. The first keeps its digits at the first updates, and
        # the second stays unbiased when `old_share` rounds to 1.
        early, late = old_share * self.var + share * spread, self.var + share * (spread - self.var)
        var = select(share > old_share, early, late)
        return attrs.evolve(self, mean=self.mean + share * delta, var=var, count=count)


def pooled(
    single: Moments, idles: Any, lane: Any, device_axes: tuple[str, ...], error: Exception | None
) -> Moments:
    """The moments over all lanes, from each lane's one sample or none.

    A lane that `idles` counts only when there is no vmap. With a vmap, `error` is raised.
    """

    def total(values: jax.Array) -> jax.Array:
        return lax.psum(values.sum(0), device_axes) if device_axes else values.sum(0)

    def together(singles: Moments, idles: jax.Array) -> tuple[Moments, Any]:
        if error is not None:
            raise error
        weights = jnp.where(idles, 0, singles.count)
        count = total(weights)
        shares = _along_lanes(weights / jnp.maximum(count, 1), singles.mean)
        values = jnp.where(shares > 0, singles.mean, 0)
        mean = total(shares * values)
        var = total(shares * (values - mean[None]) ** 2)
        moments = Moments(mean, var, count)
        return moments, jax.tree.map(lambda _: False, moments)

    return _by_batch(lambda single, _: single, together, lane, single, idles)


def caught_up(moments: Moments, healthy: Any, lane: Any) -> tuple[Moments, jax.Array]:
    """`moments` with the samples that this lane has missed, and whether any lane was miscounted.

    vmap runs a loop's body, or both arms of a cond, in every lane, and discards what it does not
    need. A lane that has missed an update in the middle of its episode was counted in it.
    """

    def together(lanes: Moments, healthy: jax.Array) -> tuple[tuple, Any]:
        newest = fullest(lanes, 0)
        lags = lanes.count < newest.count
        fields = jax.tree.map(
            lambda own, new: jnp.where(_along_lanes(lags, own), new[None], own),
            attrs.evolve(lanes, finished=None),
            newest,
        )
        updated = attrs.evolve(fields, finished=lanes.finished)
        miscounted = jnp.any(lags & healthy & ~lanes.finished)
        return (updated, miscounted), (jax.tree.map(lambda _: True, updated), False)

    return _by_batch(lambda own, _: (own, jnp.asarray(False)), together, lane, moments, healthy)


def fullest(lanes: Moments, axis: int) -> Moments:
    """The statistics of the lane along `axis` that has seen the most samples."""
    counts = jnp.asarray(lanes.count)
    # A sum, since a gather has no rule for lanes that are spread along Explicit axes.
    chosen = lax.broadcasted_iota(int, counts.shape, axis) == counts.argmax(axis, keepdims=True)
    return jax.tree.map(
        lambda x: jnp.where(_along_lanes(chosen, x), x, 0).sum(axis),
        attrs.evolve(lanes, finished=None),
    )


def _by_batch(alone: Callable, together: Callable, lane: Any, *arguments: Any) -> Any:
    """`alone(*arguments)`, or under vmap `together` of all lanes' arguments.

    That also returns which of its results have the lane axis. An outer vmap maps over its
    operations as over any others, so it does not pool again.
    """
    function = custom_vmap(lambda _, *arguments: placed_like(alone(*arguments), arguments))

    @function.def_vmap
    def _(size: int, batched: list, lane: Any, *arguments: Any) -> tuple:
        def with_lanes(x: jax.Array, is_batched: bool) -> jax.Array:
            return x if is_batched else jnp.broadcast_to(x, (size, *x.shape))

        return together(*jax.tree.map(with_lanes, arguments, tuple(batched[1:])))

    return function(lane, *placed_like(lax.stop_gradient(arguments), (lane, arguments)))


def _along_lanes(values: jax.Array, like: jax.Array) -> jax.Array:
    return jnp.expand_dims(values, tuple(range(values.ndim, like.ndim)))
