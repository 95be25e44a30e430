"""The stand-in for Python's `random.Random`, and with it for the functions of `random`."""

import math
import random
from collections.abc import Sequence
from typing import Any

import numpy as np

from gymjax._compiler.rules.random import selection
from gymjax._compiler.rules.random.arguments import refuse, reject
from gymjax._compiler.rules.random.distributions import Stateless, reseed, sample
from gymjax._compiler.rules.random.draws import draw


def _index(value: Any) -> Any:
    if isinstance(value, (float, np.floating)):
        refuse(
            "This bound is a float, which Python 3.12 no longer takes.", "Convert it with int()."
        )
    reject(not isinstance(value, (int, np.integer)), "a bound must be an integer", TypeError)
    return int(value)


class Random(Stateless, random.Random):
    """The arguments, errors and result types are Python's."""

    def __init__(self) -> None:
        """There is no state to seed."""

    def seed(self, a: Any = None, version: int = 2) -> None:
        reseed(a)

    def random(self) -> Any:
        return sample("random", None)

    def uniform(self, a: Any, b: Any) -> Any:
        return a + (b - a) * self.random()

    def getrandbits(self, k: Any, /) -> Any:
        reject(k < 0, "number of bits must be non-negative")
        return sample("integers", None, 0, 2**k - 1)

    def randint(self, a: Any, b: Any) -> Any:
        a, b = _index(a), _index(b)
        reject(a > b, "empty range for randint()")
        return sample("integers", None, a, b)

    def randrange(self, start: Any, stop: Any = None, step: Any = 1) -> Any:
        if stop is None:
            reject(step != 1, "missing a non-None stop argument", TypeError)
            start, stop = 0, start
        start, stop, step = _index(start), _index(stop), _index(step)
        if step == 1:
            return self.randint(start, stop - 1)
        reject(step == 0, "zero step for randrange()")
        return start + step * self.randint(0, -((start - stop) // step) - 1)

    def choice(self, seq: Any) -> Any:
        reject(len(seq) == 0, "Cannot choose from an empty sequence", IndexError)
        return seq[sample("integers", None, 0, len(seq) - 1)]

    def shuffle(self, x: Any) -> None:
        if isinstance(x, np.ndarray) and x.ndim > 1:
            refuse(
                "`random.shuffle` overwrites the rows of an array with one another.",
                "Use NumPy's `shuffle`.",
            )
        selection.shuffle(x)

    def sample(self, population: Any, k: Any, *, counts: Any = None) -> Any:
        if counts is not None:
            refuse("`random.sample` is not compiled with `counts=`.", "Repeat the items instead.")
        reject(not isinstance(population, Sequence), "Population must be a sequence", TypeError)
        reject(not 0 <= k <= len(population), "Sample larger than population or is negative")
        return [population[i] for i in draw("distinct", k, len(population)).tolist()]

    def choices(
        self, population: Any, weights: Any = None, *, cum_weights: Any = None, k: Any = 1
    ) -> Any:
        k = max(k, 0)
        if cum_weights is not None:
            reject(weights is not None, "cannot specify both kinds of weights", TypeError)
            weights = np.array(cum_weights, float)
            weights[1:] = weights[1:] - weights[:-1]
        elif weights is None:
            reject(len(population) == 0 and k > 0, "index out of range", IndexError)
            return [population[i] for i in draw("integers", k, 0, len(population) - 1).tolist()]
        weights = np.asarray(weights if isinstance(weights, np.ndarray) else list(weights), float)
        reject(len(weights) != len(population), "the weights do not match the population")
        reject(len(weights) == 0, "list index out of range", IndexError)
        reject(not 0 < np.sum(weights) < math.inf, "the total weight must be positive and finite")
        reject(weights < 0, "negative weights are not compiled", NotImplementedError)
        shares = weights / np.sum(weights)
        return [population[i] for i in draw("categorical", k, shares).tolist()]

    def gauss(self, mu: Any = 0.0, sigma: Any = 1.0) -> Any:
        return mu + sample("normal", None, 0.0, 1.0) * sigma

    normalvariate = gauss

    def lognormvariate(self, mu: Any, sigma: Any) -> Any:
        return math.exp(self.gauss(mu, sigma))

    def expovariate(self, lambd: Any = 1.0) -> Any:
        return sample("exponential", None, 1.0) / lambd

    def triangular(self, low: Any = 0.0, high: Any = 1.0, mode: Any = None) -> Any:
        if mode is not None and high == low:
            return low
        peak = 0.5 if mode is None else (mode - low) / (high - low)
        return low + (high - low) * sample("triangular", None, 0.0, peak, 1.0)

    def gammavariate(self, alpha: Any, beta: Any) -> Any:
        reject(alpha <= 0 or beta <= 0, "gammavariate: alpha and beta must be > 0.0")
        return sample("gamma", None, alpha, 1.0) * beta

    def betavariate(self, alpha: Any, beta: Any) -> Any:
        reject(alpha <= 0 or beta <= 0, "gammavariate: alpha and beta must be > 0.0")
        return sample("beta", None, alpha, beta)

    def paretovariate(self, alpha: Any) -> Any:
        return math.exp(self.expovariate(alpha))

    def weibullvariate(self, alpha: Any, beta: Any) -> Any:
        return alpha * self.expovariate() ** (1.0 / beta)

    def vonmisesvariate(self, mu: Any, kappa: Any) -> Any:
        return (mu + sample("vonmises", None, 0.0, kappa)) % math.tau

    def binomialvariate(self, n: Any = 1, p: Any = 0.5) -> Any:
        reject(n < 0 or not 0 <= p <= 1, "n must be non-negative, and p between 0 and 1")
        return sample("binomial", None, n, p)
