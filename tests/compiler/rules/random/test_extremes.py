"""Samplers at the ends of their arguments' ranges, on each generator and at each precision."""

import random

import jax
import numpy as np
import pytest
from scipy import stats

from tests.compiler.env_support import KEY, Scalar, compiled
from tests.compiler.harness import on_both_generators, run_compiled, run_sampler

SIZE = 50_000
rng = np.random.default_rng()


@pytest.fixture(
    params=[
        pytest.param({}, id="kernel"),
        pytest.param({"precision": 32}, id="kernel-32", marks=pytest.mark.slow),
        pytest.param({"kernel": False}, id="xla", marks=pytest.mark.slow),
        pytest.param({"kernel": False, "precision": 32}, id="xla-32", marks=pytest.mark.longest),
    ]
)
def drawn(request):
    def run(program, *cases):
        results = run_compiled(program, *cases, **request.param)
        assert not [result for result in results if isinstance(result, Exception)]
        return zip(cases, results, strict=True)

    return run


def assert_follows(values, law, case=None):
    """Equal shares of the probability hold equal shares of the draws, and so do the tails."""
    levels = np.array([1e-3, 0.01, *np.linspace(0.05, 0.95, 19), 0.99, 0.999])
    edges = np.unique(law.ppf(levels))
    edges = edges[(law.cdf(edges) < 1) & (np.abs(edges) < 1e38)]
    expected = np.diff([0, *law.cdf(edges), 1]) * len(values)
    seen = np.bincount(np.searchsorted(edges, values), minlength=len(expected))
    assert not np.isnan(values).any(), case
    assert stats.chisquare(seen, expected).pvalue > 1e-4, case


def assert_every_remainder_occurs(counts):
    assert stats.chisquare(np.bincount(counts % 8, minlength=8)).pvalue > 1e-4


@pytest.mark.slow
def test_binomial(drawn):
    cases = [(17, 0.5), (20, 0.5), (40, 0.3), (1000, 0.0099), (1000, 0.0101), (120, 0.97)]
    cases += [(83_000_000, 1e-6), (1_400_000_000, 2e-8), (2_000_000_000, 1e-9)]
    cases += [(10**7, 0.25), (2**30, 1 - 2.0**-23), (2**31 - 1, 0.5)]
    for case, counts in drawn(lambda n, p: rng.binomial(n, p, SIZE), *cases, (9, 0.0), (99, 1.0)):
        if case in cases:
            assert_follows(counts, stats.binom(*case), case)
        else:
            assert set(counts) == {case[0] * case[1]}
        if case == cases[-1]:
            assert_every_remainder_occurs(counts)


@pytest.mark.slow
def test_known_chances_keep_their_distance_from_one(drawn):
    def program(n):
        rare = rng.multinomial(n, [1 - 3e-9, 3e-9], SIZE)[:, 1]
        return n - rng.binomial(n, 1 - 3e-9, SIZE), rare

    for _, results in drawn(program, 10**9):
        for counts in results:
            assert_follows(counts, stats.poisson(3))


@pytest.mark.slow
def test_multinomial_gives_no_outcome_the_rounding_of_the_others(drawn):
    cases = [
        np.array(p) for p in ([0.7, 0.2, 0.1, 0], [0.6, 0.3, 0.1, 0], [0.5, 0.5 - 2e-9, 0, 2e-9])
    ]
    for p, counts in drawn(lambda p: rng.multinomial(10**9, p, 2000), *cases):
        assert counts[:, -1].mean() == pytest.approx(1e9 * p[-1], rel=0.1)
        assert set(counts.sum(1)) == {10**9}


@pytest.mark.slow
def test_poisson_and_geometric(drawn):
    def program(rate):
        return rng.poisson(rate, SIZE), rng.geometric(1 / (1 + rate / 32), SIZE)

    for rate, (events, trials) in drawn(program, 0.01, 64.0, 65.0, 1e5, 2.0**30):
        assert_follows(events, stats.poisson(rate), rate)
        if rate > 1:
            assert_follows(trials, stats.geom(1 / (1 + rate / 32)), rate)
    assert_every_remainder_occurs(events)
    assert_every_remainder_occurs(trials)


@pytest.mark.parametrize("program", [lambda x: rng.poisson(x), lambda x: rng.geometric(1 / x)])
def test_a_count_beyond_the_integers_fails(program):
    count, error = run_compiled(program, 1e15, 1e30)
    assert count > 2**32 and isinstance(error, OverflowError | ValueError)


def test_gamma(drawn):
    cases = (0.1, 0.9, 1.0, 2.5, 12.0, 1e3, 1e7, 1e9)
    for a, values in drawn(lambda a: rng.gamma(a, 1.0, SIZE), *cases):
        assert_follows(values, stats.gamma(a) if a < 1e6 else stats.norm(a, a**0.5), a)


@pytest.mark.slow
def test_the_relatives_of_gamma(drawn):
    def program(a, b):
        shares = rng.beta(a, b, SIZE), rng.dirichlet([a, b], SIZE)[:, 0]
        return shares, rng.standard_t(a, SIZE), rng.negative_binomial(a, 0.5, SIZE)

    for (a, b), (shares, t, failures) in drawn(program, (0.1, 3.0), (2.0, 1e8), (1e7, 3e7)):
        for values in shares:
            assert_follows(values, stats.beta(a, b), (a, b))
        assert_follows(t, stats.t(a), a)
        assert_follows(failures, stats.nbinom(a, 0.5), a)
    for _, values in drawn(lambda a: rng.beta(a, 3 * a, SIZE), 1e-6, 1e-30):
        assert values.mean() == pytest.approx(0.25, abs=0.01)


@pytest.mark.slow
def test_truncated_normal(drawn):
    cases = [(-1e-6, 2e-6), (3.0, 3.001), (-0.002, 0.004), (5.0, np.inf), (-np.inf, -30.0)]
    cases += [(-np.inf, np.inf), (-2.0, 9.0), (40.0, 40.05)]
    for case, values in drawn(lambda a, b: stats.truncnorm.rvs(a, b, size=SIZE), *cases):
        assert_follows(values, stats.truncnorm(*case), case)
    for a, values in drawn(lambda a: stats.truncnorm.rvs(a, np.inf, size=SIZE), 300.0, 1e20):
        assert values.mean() == pytest.approx(a + 1 / a, rel=1e-6)


@pytest.mark.slow
def test_vonmises_wald_and_triangular(drawn):
    def program(x):
        return rng.vonmises(0, x, SIZE), rng.wald(1, x, SIZE), rng.triangular(0, x, 4 * x, SIZE)

    for x, (angles, times, values) in drawn(program, 1e-25, 0.01, 3.0, 1e6, 1e25):
        assert_follows(angles, stats.vonmises(x) if x < 9 else stats.norm(0, x**-0.5), x)
        assert_follows(values, stats.triang(0.25, 0, 4 * x), x)
        if x < 1e9:
            assert_follows(times, stats.invgauss(1 / x, 0, x) if x > 1e-9 else stats.levy(0, x), x)


def test_uniform_across_all_floats(drawn):
    for _, values in drawn(lambda n: rng.uniform(-3e38, 3e38, SIZE), 0):
        assert_follows(values / 3e38, stats.uniform(-1, 2))


def test_weights_of_any_size(drawn):
    def program(n):
        tiny = random.choices([0, 1], [1e-60, 3e-60], k=2000)
        return tiny, rng.choice(3, 3, replace=False, p=[1e-90, 1.0, 1e-60])

    for _, (tiny, order) in drawn(program, 0):
        assert np.mean(tiny) == pytest.approx(0.75, abs=0.04)
        assert order.tolist() == [1, 2, 0]


@pytest.mark.slow
def test_a_zero_among_many_weights_is_never_drawn(drawn):
    weights = np.random.default_rng(0).random(200_000) * (np.arange(200_000) % 2)
    for p, picks in drawn(lambda p: rng.choice(len(p), SIZE, p=p), weights / weights.sum()):
        assert p[picks].min() > 0


def test_wide_ranges_favour_no_remainder():
    (values,) = run_compiled(lambda n: rng.integers(n, size=SIZE), 3 * 2**61)
    assert stats.chisquare(np.bincount(values % 3)).pvalue > 1e-4


@on_both_generators
@pytest.mark.parametrize("size", [20, 300])
def test_tied_keys_of_a_shuffle_favour_no_order(size, kernel):
    keys, used = np.full((512, size), 2**32 - 1, np.uint32), np.tile(np.arange(size) < 4, (512, 1))
    flips = np.arange(512, dtype=np.uint32)
    orders = run_sampler("permutation", int, keys, flips, used, kernel=kernel, shape=(size,))
    assert np.mean(orders[:, 0] < orders[:, 1]) == 0.5
    assert orders[:, :4].max() == 3


class Looping(Scalar):
    def move(self, action):
        rng = self.np_random
        return rng.binomial(100, 0.3) + rng.beta(2, 3) + rng.vonmises(0, 2) + rng.standard_t(3)


def test_samplers_that_loop_trace_inside_shard_map():
    env = compiled(Looping())
    mesh = jax.make_mesh((1,), ("d",), axis_types=(jax.sharding.AxisType.Auto,))

    def reward(keys):
        return env.step(env.reset(keys[0])[0], 0)[1].reward[None]

    sharded = jax.shard_map(reward, mesh=mesh, in_specs=jax.P("d"), out_specs=jax.P("d"))
    assert jax.eval_shape(sharded, KEY[None]).shape == (1,)
