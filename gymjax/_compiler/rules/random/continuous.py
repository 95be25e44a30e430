"""Distributions of real numbers."""

import numpy as np

from gymjax._compiler import ir
from gymjax._compiler.ir import FLOAT, Node, ops
from gymjax._compiler.ir.attributes import Sampler
from gymjax._compiler.rules.random.entropy import Distribution, Entropy

_SINGLE = np.dtype(np.float32)


def _single_unit(entropy: Entropy) -> Node:
    # Rounding a wider float could give 1.
    steps = ir.cast(ir.ufunc(np.right_shift, entropy.words(), 8), np.int32)
    return ir.multiply(ir.cast(steps, _SINGLE), 2.0**-24)


def _uniform(entropy: Entropy, low: Node, high: Node) -> Node:
    # With `precision=32` the width may not fit in a float. At run time, such bounds fail.
    width, scale = ir.subtract(high, low), ir.const(1.0)
    if not width.runtime:
        scale = ir.select(ir.less(1e38, ir.ufunc(np.absolute, width)), ir.const(0.5), scale)
    start, end = ir.multiply(low, scale), ir.multiply(high, scale)
    value = ir.divide(ir.add(start, ir.multiply(ir.subtract(end, start), entropy.unit())), scale)
    # With `precision=32` the sum rounds up to `high` often enough to break `table[int(value)]`.
    return ir.select(ir.equal(value, high), low, value)


def _gamma_parts(entropy: Entropy, shape: Node) -> tuple[Node, Node]:
    """A gamma draw as `factor * exp(exponent)`, which neither underflows nor loses digits."""
    factor = entropy.keyed("gamma_factor", [shape], FLOAT)
    return factor, entropy.elementwise("gamma_exponent", [entropy.unit(), shape], FLOAT)


def _log_gamma(entropy: Entropy, shape: Node) -> Node:
    factor, exponent = _gamma_parts(entropy, shape)
    return ir.add(ir.ufunc(np.log, factor), exponent)


def _gamma(entropy: Entropy, shape: Node, scale: Node) -> Node:
    factor, exponent = _gamma_parts(entropy, shape)
    return ir.multiply(ir.multiply(scale, factor), ir.ufunc(np.exp, exponent))


def _beta(entropy: Entropy, a: Node, b: Node) -> Node:
    (own, own_exponent), (other, other_exponent) = (_gamma_parts(entropy, x) for x in (a, b))
    log_ratio = ir.ufunc(np.log, ir.divide(own, other))
    log_odds = ir.add(log_ratio, ir.subtract(own_exponent, other_exponent))
    return ir.operation(ops.SPECIAL, [log_odds], "expit")


def _vonmises(entropy: Entropy, mu: Node, kappa: Node) -> Node:
    return entropy.keyed("vonmises", [mu, kappa], FLOAT)


def _multivariate_normal(entropy: Entropy, matrix: Node) -> Node:
    root = ir.operation(ops.LINALG, [matrix], "root")
    normals = entropy.elementwise("normal", [entropy.unit(), ir.const(0.0), ir.const(1.0)], FLOAT)
    terms = ir.multiply(ir.reshape(normals, (*normals.shape, 1)), root)
    return ir.reduce(np.add, terms, (normals.ndim - 1,))


def _inverted(name: Sampler, count: int, units: int = 1) -> Distribution:
    """The sampler takes some floats of [0, 1), then `count` parameters."""

    def sample(entropy: Entropy, *parameters: Node) -> Node:
        args = [*(entropy.unit() for _ in range(units)), *parameters]
        return entropy.elementwise(name, args, FLOAT)

    return Distribution(sample, (FLOAT,) * count, FLOAT)


DISTRIBUTIONS = {
    "random": Distribution(Entropy.unit, (), FLOAT),
    "random_float32": Distribution(_single_unit, (), _SINGLE),
    "uniform": Distribution(_uniform, (FLOAT, FLOAT), FLOAT),
    "cauchy": _inverted("cauchy", 0),
    **{n: _inverted(n, 1) for n in ("exponential", "rayleigh", "weibull", "pareto", "power")},
    **{n: _inverted(n, 2) for n in ("normal", "lognormal", "laplace", "logistic", "gumbel")},
    "truncated_normal": _inverted("truncated_normal", 2),
    "triangular": _inverted("triangular", 3),
    "wald": _inverted("wald", 2, units=2),
    "multivariate_normal": Distribution(
        _multivariate_normal, (FLOAT,), FLOAT, takes_whole_arrays=True
    ),
    "log_gamma": Distribution(_log_gamma, (FLOAT,), FLOAT),
    "gamma": Distribution(_gamma, (FLOAT, FLOAT), FLOAT),
    "beta": Distribution(_beta, (FLOAT, FLOAT), FLOAT),
    "vonmises": Distribution(_vonmises, (FLOAT, FLOAT), FLOAT),
}
