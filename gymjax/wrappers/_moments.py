"""A running mean and variance that the lanes of a vmap can share."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.custom_batching import custom_vmap

from gymjax._core.struct import struct


@struct
class Moments:
    """The mean and variance of `count` samples."""

    mean: jax.Array
    var: jax.Array
    count: jax.Array

    @staticmethod
    def prior(shape: tuple[int, ...]) -> "Moments":
        """Gymnasium's starting point: a unit normal with almost no weight."""
        return Moments(jnp.zeros(shape), jnp.ones(shape), jnp.asarray(1e-4, jnp.zeros(()).dtype))

    def update(self, sample: jax.Array, counts: jax.Array, lane: Any, shared: bool) -> "Moments":
        """Take in `sample` if it `counts`, and if `shared`, those of the other lanes too.

        `lane` is any value that differs between lanes. Gradients treat the result as a constant.
        """
        value = jnp.where(counts, lax.stop_gradient(sample), 0).astype(self.mean.dtype)
        new = Moments(value, jnp.zeros_like(value), counts.astype(self.count.dtype))
        if shared:
            new = _pool(new, lane)
        count = self.count + new.count
        old_share, share, delta = self.count / count, new.count / count, new.mean - self.mean
        spread = new.var + old_share * delta**2
        # Two forms of one weighted average. The first keeps its digits at the first updates, and
        # the second stays unbiased when `old_share` rounds to 1.
        early, late = old_share * self.var + share * spread, self.var + share * (spread - self.var)
        var = jnp.where(share > old_share, early, late)
        return Moments(self.mean + share * delta, var, count)


@custom_vmap
def _pool(single: Moments, lane: Any) -> Moments:
    """The moments over all lanes of the innermost vmap, from each lane's one sample or none."""
    return single


@_pool.def_vmap
def _pool_lanes(size: int, batched: Any, singles: Moments, lane: Any) -> tuple[Moments, Moments]:
    # Plain operations, which an outer vmap maps over as usual: it does not pool again.
    values, weights = (
        x if is_batched else jnp.broadcast_to(x, (size, *x.shape))
        for x, is_batched in [(singles.mean, batched[0].mean), (singles.count, batched[0].count)]
    )
    count = weights.sum()
    shares = (weights / jnp.maximum(count, 1)).reshape(size, *[1] * (values.ndim - 1))
    mean = (shares * values).sum(0)
    var = (shares * (values - mean) ** 2).sum(0)
    return Moments(mean, var, count), jax.tree.map(lambda _: False, singles)
