"""In the kernel, Python's own numbers have Python's very bits."""

import itertools
import math
import operator
import statistics

import jax
import numpy as np
import pytest
from gymnasium import spaces

import gymjax
from tests.compiler.env_support import KEY, Scalar, compiled, play_python
from tests.compiler.expressions import assert_each_matches, assert_same_bits, require_kernel

RNG = np.random.default_rng(0)
SUBNORMAL = (5e-324, -3e-310, 2.2250738585072014e-308)
HARD = (0.0, -0.0, 0.1, -0.3, 0.5, 1.0, -2.5, 41.0, 1e-200, 2.0**53, -1e22, 1.7e308, *SUBNORMAL)
ORDINARY = (RNG.normal(size=(300, 2)) * 10.0 ** RNG.integers(-3, 3, (300, 2))).tolist()
FLOATS = [*itertools.product((*HARD, math.inf, math.nan), repeat=2), *map(tuple, ORDINARY)]
LONG = (0, 3, -7, 2**53, 2**53 + 1, -(2**53) - 3, 10**18 + 1, 2**63 - 1, -(2**63))
RANDOM_LONG = RNG.integers(-(2**63), 2**63, (300, 2)) >> RNG.integers(0, 40, (300, 2))
COMPARISONS = (operator.lt, operator.le, operator.eq, operator.ne, operator.gt, operator.ge)


def calling(function, count=2):
    return lambda *numbers: function(*numbers[:count])


def test_operators_on_floats():
    arithmetic = ("add", "sub", "mul", "truediv", "floordiv", "mod")
    assert_same_bits(
        FLOATS,
        *(calling(getattr(operator, name)) for name in arithmetic),
        *map(calling, (*COMPARISONS, divmod, min, max)),
        lambda x, y: (x * y + 0.1, x * 0.1 * 10, x / 41.0, x + 0.1 - 10, x / y / 3, 0 - x, x + 0),
        lambda x, y: (x % 0.1, x // 0.1, x % -360, -x, abs(x), x.is_integer()),
        lambda x, y: abs(x) ** y,
        lambda x, y: x**2,
        lambda x, y: (x**3, x**-1, abs(x) ** 0.5),
    )


def test_rounding():
    ties = [(n + 0.5) / 10**digits for n in range(-12, 300, 7) for digits in (0, 1, 2, 3)]
    values = [
        *ties,
        *np.nextafter(ties, 0).tolist(),
        -0.049999999999999996,
        *np.ravel(ORDINARY).tolist(),
    ]
    assert_same_bits(
        [*values, *RNG.random(100).tolist(), *SUBNORMAL],
        lambda x: (int(x), round(x), math.floor(x), math.ceil(x), math.modf(x)),
        lambda x: [round(x, n) for n in (-1, 0, 1, 2, 3, 10, 15, 16, 17)],
        lambda x: (
            np.round(x, 2),
            round(np.float64(x), 1),
            np.round(np.float32(x), 2),
            np.round(x, -1),
        ),
    )


@pytest.mark.parametrize(
    "names",
    [
        "sqrt exp exp2 expm1 log log2 log10 log1p cbrt degrees radians erf erfc",
        "sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh",
        "gamma lgamma",
    ],
)
def test_functions_of_one_float(names):
    values = [
        *HARD,
        math.inf,
        -math.inf,
        math.nan,
        171.7,
        -180.5,
        5.0,
        *np.ravel(ORDINARY).tolist(),
    ]
    assert_same_bits(values, *(calling(getattr(math, name), 1) for name in names.split()))


def test_functions_of_two_floats():
    names = ("atan2", "copysign", "fmod", "pow", "log", "isclose", "remainder", "nextafter")
    assert_same_bits(FLOATS, *(calling(getattr(math, name)) for name in names))


def test_lengths():
    normal = [case for case in FLOATS if not any(0 < abs(x) < 1e-300 for x in case)]
    assert_same_bits(
        [*normal, (3e-320, 4e-320), (3e160, 1e160), (1e-60, 3e-61)],
        lambda x, y: (math.hypot(x, y), math.hypot(x), math.hypot(x, y, x / 3)),
        lambda x, y: math.dist((x, y, 1), (0.3, 2, y)),
    )


def test_long_integers_are_divided_without_rounding():
    assert_same_bits(
        [*itertools.product(LONG, repeat=2), *map(tuple, RANDOM_LONG.tolist())],
        calling(operator.truediv),
        lambda a, b: (a / 10**9, a / 3, a / 2**20, a / 10**25, float(a), a * 1.0),
        lambda a, b: 10**20 / b,
    )


def test_long_integers_are_compared_without_rounding():
    near = [(n, float(n) * factor) for n in LONG for factor in (1, 1 + 2e-16, 1 - 2e-16)]
    assert_same_bits(
        [*near, (5, math.nan), (5, math.inf), (5, 5.0), (0, 1e19), (0, 5e-324)],
        lambda n, x: [compare(n, x) for compare in COMPARISONS],
        lambda n, x: (
            x < n,
            n == 2.0**53,
            x == 2**53 + 1,
            x < 10**19 + 1,
            n < 2**63,
            n > -(10**30),
        ),
        lambda n, x: (min(n, 2**64), x / 10**21, x * 10**30, min(x, 10**20) < 5),
    )


def rows(count, size):
    values = RNG.normal(size=(count, size)) * 10.0 ** RNG.integers(-2, 3, (count, size))
    return values.tolist()


@pytest.mark.parametrize("size", [5, 16, 40])
def test_sums_of_lists(size):
    special = [[0.1] * size, [-0.0] * size, [math.inf, *[1.0] * (size - 1)], [1e308] * size]
    assert_same_bits(
        [(xs, n) for xs in (*rows(30, size), *special) for n in (0, 1, size - 2, size)],
        lambda xs, n: (sum(xs), sum(xs[:n]), sum(xs[:n], 0.3), math.prod(xs[:n])),
        lambda xs, n: sum(x * 0.1 for x in xs[:n]),
        lambda xs, n: (sum(np.array(xs)), sum(np.array(xs[:n]) > 0), sum(np.float32(xs[:n]))),
        lambda xs, n: sum(list(np.array(xs))),
    )


def test_sums_of_mixed_numbers():
    assert_same_bits(
        [(*xs, n) for xs in rows(60, 3) for n in (0, 3)],
        lambda x, y, z, n: sum([n, x, y, n, z, 0.1, True, y]),
        lambda x, y, z, n: sum([x, y, z, np.float64(x), y, z]),
        lambda x, y, z, n: sum([x if n else 1, y, z, 0.1 if x > 0 else 2, 0.7]),
        lambda x, y, z, n: sum({"a": x, "b": y, "c": z, "d": 0.1}.values()),
    )


def test_exact_sums():
    cancelling = [[1e100, 1.0, -1e100, 1e-100, -1.0], [1.0, 2.0**-53, 1e-300, 0.0, 0.0]]
    special = [[1e308, 1e308, -1e308, 0.0, 0.0], [math.inf, -math.inf, 1.0, 1.0, 1.0]]
    special += [[math.inf, 1.0, 1.0, 1.0, 1.0], [math.nan, 1.0, 1.0, 1.0, 1.0], [-0.0] * 5]
    assert_same_bits([*rows(200, 5), *cancelling, *special], calling(math.fsum, 1))


@pytest.mark.slow
def test_statistics():
    names = ("mean", "fmean", "median", "variance", "pvariance", "stdev", "pstdev")
    functions = [getattr(statistics, name) for name in names]
    close = [[1e9 + x for x in xs] for xs in rows(20, 6)]
    extreme = [[scale * x for x in xs] for xs in rows(3, 6) for scale in (1e-140, 1e140)]
    floats = [(xs, n) for xs in (*rows(50, 6), *close, *extreme, [0.1] * 6) for n in (1, 2, 5, 6)]
    integers = [(xs, n) for xs in RNG.integers(-9, 99, (40, 6)).tolist() for n in (0, 2, 5)]
    for cases in (floats, integers):
        assert_same_bits(cases, *(lambda xs, n, f=f: f(xs[:n]) for f in functions))


@pytest.mark.slow
def test_what_is_rounded_once_holds_in_xla_too():
    assert_each_matches(
        [(xs, 10**18 + 1) for xs in rows(5, 12)],
        lambda xs, n: (sum(xs), math.fsum(xs[:4]), math.hypot(*xs[:3]), statistics.stdev(xs[:3])),
        lambda xs, n: (n / 3, n > 1e18, math.erfc(xs[0]), math.lgamma(xs[1])),
        kernel=False,
    )


class Orbit(Scalar):
    """A chaotic map, which doubles any difference within a few steps."""

    observation_space = spaces.Box(-np.inf, np.inf, (1,), np.float32)

    def __init__(self, formula):
        self.formula, self.rate, self.period = formula, 3.9, 6

    def reset(self, *, seed=None, options=None):
        self.x, self.y = 0.3, 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.x, self.y = self.formula(self, self.x, self.y, int(action))
        return np.array([self.x], np.float32), 0.0, False, False, {}


def rotated(env, x, y, push):
    turn = np.array([[0.8, -0.6], [0.6, 0.8]])
    point = turn.T @ np.array([x, y + 0.1 * push]) * env.rate
    return float(np.linalg.norm(point) % 1), float(point.mean() % 1)


MAPS = {
    "logistic": lambda env, x, y, push: ((env.rate + push / 50) * x * (1 - x), y),
    "henon": lambda env, x, y, push: (1 - (1.4 - push / 1000) * x**2 + y, 0.3 * x),
    "gauss": lambda env, x, y, push: (math.sqrt(env.rate + push) / (x + 0.01) % 1, x // 0.1),
    "standard": lambda env, x, y, push: ((x + y) % env.period, y + env.rate * math.sin(x + y)),
    "ricker": lambda env, x, y, push: (x * math.exp(env.rate**0.8 * (1 - x)), math.log(x)),
    "averaged": lambda env, x, y, push: (sum([x, y, 0.1, x * push, x]) * env.rate % 1, x),
    "rotated": rotated,
}


@pytest.mark.parametrize("name", MAPS)
def test_a_chaotic_map_stays_on_pythons_path(name):
    require_kernel()
    env, original = compiled(Orbit(MAPS[name])), Orbit(MAPS[name])
    steps = gymjax.rollout(env, None, KEY, 5000)
    original.reset()
    np.testing.assert_array_equal(
        steps.next_obs[:, 0], play_python(original, steps.action[:, 0])[0]
    )
    assert env.export_state(steps.end.state)["x"].item().hex() == original.x.hex()


def test_params_give_the_same_bits_folded_or_passed():
    def formula(env, x, y, push):
        rate, rates = env.rate, env.rate / np.arange(1, 21)
        own = rate**0.3 + math.tan(rate) + math.hypot(rate, 2) + math.erf(rate / 9) + round(rate, 1)
        theirs = np.exp(rate) + np.log(rates).sum() + rates @ rates + np.linalg.norm(rates[:3])
        return (own + theirs + (rates**0.3).std() + 1 / env.period) * 1e9 % 1, y

    require_kernel()
    env, original = compiled(Orbit(formula), keep=["x"]), Orbit(formula)
    original.reset()
    original.step(0)
    for params in (None, env.params):
        state, _ = jax.jit(env.step)(env.reset(KEY)[0], 0, params)
        assert env.export_state(state)["x"] == original.x
