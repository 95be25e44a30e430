"""What the samplers need in order to run on JAX's arrays, and the derivatives of draws."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy import special

from gymjax._compiler.codegen import samplers
from gymjax._compiler.codegen.samplers.discrete import MAX_RANKED, tagged_keys
from gymjax._compiler.codegen.samplers.units import from_words
from gymjax._compiler.codegen.xla.lanes import varying_with
from gymjax._compiler.ir import Node
from gymjax._core.stream import threefry

# From this parameter on, a gamma or von Mises draw moves with it as a normal one would.
_NEARLY_NORMAL = 300.0


class Maths:
    """The `samplers.Maths` of whole arrays."""

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return getattr(jnp, name)

    def where(self, condition: Any, a: Any, b: Any) -> Any:
        # A Python float would enter as a double, which some platforms lack.
        return jnp.where(condition, *(jnp.asarray(x, jnp.result_type(a, b)) for x in (a, b)))

    def stop_gradient(self, x: Any) -> Any:
        return lax.stop_gradient(x)

    def with_slope(self, drawn: Any, parameter: Any, name: str) -> Any:
        slope = _gamma_slope if name == "gamma" else _vonmises_slope
        tied = jax.custom_jvp(lambda drawn, parameter: drawn)
        tied.defjvp(lambda values, steps: (tied(*values), slope(*values) * steps[1]))
        return tied(drawn, parameter)

    def special(self, name: str, x: Any) -> Any:
        return getattr(special, name)(x)

    def normal_quantile(self, centred: Any) -> Any:
        return math.sqrt(2) * lax.erf_inv(centred)

    def from_table(self, unit: Any, size: int, ratio: Callable, *parameters: Any) -> Any:
        counts = np.arange(size, dtype=unit.dtype)
        ratios = ratio(np.maximum(counts, 1), *(each[..., None] for each in parameters))
        totals = jnp.cumsum(jnp.cumprod(jnp.where(counts == 0, 1, ratios), axis=-1), axis=-1)
        whole = totals[..., -1:]
        return jnp.sum((totals <= unit[..., None] * whole) & (totals < whole), axis=-1)

    def first_accepted(self, key: Any, propose: Callable[[Any, Any], tuple], like: Any) -> Any:
        places = np.arange(like.size, dtype=np.uint32).reshape(like.shape)

        def attempt(carry: tuple) -> tuple:
            block, value, waiting = carry
            highs, lows = (threefry((key[0], key[1]), (block + i, places)) for i in (0, 1))
            units = (from_words(self, *pair, like.dtype) for pair in zip(highs, lows, strict=True))
            proposal, rejected = propose(*units)
            return block + 2, jnp.where(waiting, proposal, value), waiting & rejected

        start = np.uint32(0), np.zeros(like.shape, like.dtype), np.ones(like.shape, bool)
        start = varying_with(start, (key, like))
        return lax.while_loop(lambda carry: carry[2].any(), attempt, start)[1]


def sample(node: Node, *args: Any) -> Any:
    if node.attr.name != "permutation":
        return samplers.draw(Maths(), node, *args)
    (words, flips, used), places = args, np.arange(node.size, dtype=np.uint32)
    keys = tagged_keys(Maths(), words, flips, used, places, node.size)
    if node.size > MAX_RANKED:
        return (jnp.sort(keys, stable=False) ^ flips) & np.uint32(2 ** node.size.bit_length() - 1)
    return sum((keys[i] < keys).astype(np.int32) for i in range(node.size))


def _gamma_slope(drawn: Any, shape: Any) -> Any:
    # The exact slope is a series that gets longer with the shape.
    large = shape > _NEARLY_NORMAL
    point = jnp.where(large, 1, shape), jnp.where(large, 1, drawn)
    exact = lax.random_gamma_grad(*point)  # pyright: ignore[reportCallIssue]
    return jnp.where(large, jnp.sqrt(drawn / (shape - 1 / 3)), exact)


def _vonmises_slope(angle: Any, kappa: Any) -> Any:
    """The change of the distribution function over the density, integrated from zero."""
    points, weights = (each.astype(angle.dtype) for each in np.polynomial.legendre.leggauss(24))
    moderate = jnp.minimum(kappa, _NEARLY_NORMAL)
    cosines = jnp.cos(jnp.tensordot((points + 1) / 2, angle, 0))
    changes = cosines - (special.i1e(moderate) / special.i0e(moderate))[None]
    terms = changes * jnp.exp(moderate[None] * (cosines - jnp.cos(angle)[None]))
    exact = -angle / 2 * jnp.tensordot(weights, terms, 1, precision=lax.Precision.HIGHEST)
    return jnp.where(kappa > _NEARLY_NORMAL, -angle / (2 * kappa), exact)
