"""A running mean and variance."""

from typing import Any

import attrs
import jax
import jax.numpy as jnp
from jax import lax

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
