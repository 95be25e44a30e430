"""The primitive distributions."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from gymjax._compiler import ir
from gymjax._compiler.ir import FLOAT, INT, Node, Shape
from gymjax._compiler.rules.random.draws import DISTRIBUTIONS, Distribution, Entropy

# Up to here, the bias of a 32-bit word modulo the range is below one part in 65,000.
_MAX_MODULUS = 2**16


def _uniform(entropy: Entropy, shape: Shape, low: Node, high: Node) -> Node:
    return ir.add(low, ir.multiply(ir.subtract(high, low), entropy.unit(shape)))


def _standard_normal(unit: Any) -> Any:
    # Half a step moves the grid of [0, 1) to the inside of (-1, 1), symmetrically.
    return jnp.sqrt(2.0) * jax.lax.erf_inv(2 * unit - 1 + jnp.finfo(unit.dtype).eps)


def _normal(entropy: Entropy, shape: Shape, loc: Node, scale: Node) -> Node:
    standard = ir.apply(_standard_normal, None, [entropy.unit(shape)], FLOAT, shape)
    return ir.add(loc, ir.multiply(scale, standard))


def key_from(words: Any) -> Any:
    """A `jax.random` key from two random words."""
    return jax.random.wrap_key_data(words, impl="threefry2x32")


def _wide_integers(words: Any, low: Any, high: Any, size: Shape) -> Any:
    return jax.random.randint(key_from(words), size, low, high, low.dtype)


def _integers(entropy: Entropy, shape: Shape, low: Node, high: Node) -> Node:
    span = ir.subtract(high, low)
    bounds = (low.low, max(high.high - 1, low.low))
    if (span.runtime and span.high <= _MAX_MODULUS) or (
        span.is_const and span.high <= _MAX_MODULUS
    ):
        modulus = ir.cast(ir.bounded(ir.maximum(span, 1), 1, _MAX_MODULUS), ir.WORD)
        return ir.bounded(
            ir.add(low, ir.cast(ir.remainder(entropy.words(shape), modulus), INT)), *bounds
        )
    return ir.apply(
        _wide_integers, None, [entropy.words((2,)), low, high], INT, shape, bounds, size=shape
    )


def _categorical(entropy: Entropy, shape: Shape, weights: Node) -> Node:
    """The index of a weight. One that is zero is never drawn."""
    totals = ir.accumulate(np.add, weights, 0)
    target = ir.multiply(entropy.unit(shape), ir.element(totals, totals.size - 1))
    passed = ir.less_equal(totals, ir.reshape(target, (*shape, 1)))
    last = ir.reduce(np.maximum, ir.select(ir.less(0, weights), ir.iota(weights.size), 0), (0,))
    return ir.minimum(ir.reduce(np.add, ir.cast(passed, INT), (len(shape),)), last)


DISTRIBUTIONS.update(
    random=Distribution((), lambda entropy, shape: entropy.unit(shape)),
    uniform=Distribution((FLOAT, FLOAT), _uniform),
    normal=Distribution((FLOAT, FLOAT), _normal, lambda loc, scale: ir.less(scale, 0)),
    integers=Distribution((INT, INT), _integers, lambda low, high: ir.less_equal(high, low)),
    categorical=Distribution((FLOAT,), _categorical, lambda weights: ir.less(weights, 0), 1),
)
