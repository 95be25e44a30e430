"""Wrapping and checking leave the process, its other threads and the user's env as they were."""

import concurrent.futures
import contextlib
import gc
import pickle
import random
import sys
import threading
import warnings
import weakref
from random import uniform

import jax
import numpy as np
import pytest

import gymjax
from gymjax._check.differential.original import Original
from gymjax._check.differential.recorded import Recorded
from gymjax._process.quiet import silenced
from tests.compiler.env_support import KEY, Scalar, compiled, play, play_python

SHARED = np.random.default_rng(0)


class Meddler(Scalar):
    """Changes all that it can reach."""

    def __init__(self):
        self.visits, self.own = np.zeros(3), np.random.default_rng(1)

    def move(self, action):
        warnings.simplefilter("ignore", FutureWarning)
        self.visits[action] += np.random.uniform() + uniform(0, 1) + self.own.random()
        return self.visits.sum() + SHARED.random()


class Refused(Meddler):
    def move(self, action):
        self.visits[action] += np.random.uniform() + random.random()
        return len(pickle.dumps(action))


class Nested(Scalar):
    def move(self, action, depth=80):
        return self.move(action, depth - 1) + 1 if depth else float(action)


class Gain(Scalar):
    def __init__(self, gain):
        self.gain = gain

    def move(self, action):
        self.x += self.gain * int(action)
        return self.x


def everything(env):
    return {
        "env": pickle.dumps(env),
        "generators": pickle.dumps((np.random.get_state(), random.getstate(), SHARED)),
        "modules": [(type(each), dict(vars(each))) for each in (random, np.random)],
        "names": (uniform, SHARED, sys.stdout, warnings.simplefilter),
        "filters": list(warnings.filters),
        "errors": np.geterr(),
        "recursion": sys.getrecursionlimit(),
        "jax": dict(jax.config.values),
    }


@contextlib.contextmanager
def unchanged(env):
    with np.errstate(all="raise"):
        before = everything(env)
        yield env
        assert everything(env) == before


def test_wrapping_and_checking_change_nothing():
    with unchanged(Meddler()) as env:
        report = gymjax.check(compiled(env), num_steps=2, num_envs=1)
    assert (report.problems, report.warnings) == ([], [])


def test_nor_does_a_refusal_or_the_host_that_takes_over():
    with unchanged(Refused()) as env:
        with pytest.raises(gymjax.CompileError):
            compiled(env)
        with pytest.warns(UserWarning, match="runs on the host"):
            gymjax.wrap(env)


def test_the_recursion_limit_is_only_raised_for_an_env_that_needs_it(monkeypatch):
    limits, set_limit = [], sys.setrecursionlimit
    monkeypatch.setattr(sys, "setrecursionlimit", lambda n: (limits.append(n), set_limit(n)))
    gymjax.make("CartPole-v1", backend="jax")
    assert not limits
    with unchanged(Nested()) as env:
        wrapped = compiled(env)
    assert limits
    assert wrapped.step(wrapped.reset(KEY)[0], 2)[1].reward == 82


def test_what_is_first_compiled_under_a_trace_keeps_no_tracer():
    envs = []

    def first_use(gain):
        envs.append(env := compiled(Gain(1)))
        params = env.params.replace(gain=gain)
        return env.step(env.reset(KEY, params, options={"a": 1})[0], 2, params)[1].reward

    with jax.checking_leaks():
        assert jax.jit(first_use)(0.5) == 1.0
    assert play(envs[0], [2])[1].reward.tolist() == [2]


def test_another_thread_goes_on_as_ever_while_the_original_runs(capsys):
    def draws():
        return (
            np.random.uniform(),
            uniform(0, 1),
            SHARED.random(),
            np.random.default_rng(5).random(),
        )

    def bystander():
        print("heard")
        with pytest.raises(UserWarning):  # The suite makes warnings errors.
            warnings.warn("seen", stacklevel=1)
        return draws(), np.random.Generator, random.random

    def rewind():
        np.random.set_state(states[0])
        random.setstate(states[1])
        SHARED.bit_generator.state = states[2]

    states = np.random.get_state(), random.getstate(), SHARED.bit_generator.state
    expected = draws(), np.random.Generator, random.random
    rewind()
    original = Original(Recorded(compiled(Meddler()), None, None))
    with concurrent.futures.ThreadPoolExecutor(1) as pool, original.running(), silenced():
        print("unheard")
        warnings.warn("unseen", stacklevel=1)
        assert np.random.Generator is not expected[1]
        found = pool.submit(bystander).result()
    rewind()
    assert found == expected
    assert capsys.readouterr().out == "heard\n"


def test_threads_wrap_and_check_at_once():
    together = threading.Barrier(5)

    def wrap(gain):
        together.wait()
        env = compiled(Gain(gain))
        return play(env, [1, 2])[1].reward.tolist()

    def check():
        together.wait()
        return gymjax.check(compiled(Meddler()), num_steps=5, num_envs=1)

    def host():
        together.wait()
        return gymjax.wrap(Refused(), backend="host")

    with unchanged(None), concurrent.futures.ThreadPoolExecutor(5) as pool:
        others = [pool.submit(job) for job in (check, host, host)]
        rewards = list(pool.map(wrap, (2, 3)))
        report, *hosts = (each.result() for each in others)
    for gain, found in zip((2, 3), rewards, strict=True):
        python = Gain(gain)
        python.reset()
        assert found == play_python(python, [1, 2])[1].tolist()
    assert report.ok, report
    assert [each.backend for each in hosts] == ["host", "host"]


@pytest.mark.parametrize("outcome", ["used", "refused"])
@pytest.mark.longest
def test_nothing_outlives_a_wrapped_env(outcome):
    def wrap_and_drop():
        ballast = np.ones(3)

        class Local(Scalar):
            def move(self, action):
                items = [0.0]
                for _ in iter(items):
                    self.x += max((1, 2), key=lambda item: -item) * ballast[action]
                if outcome == "refused":
                    return len(pickle.dumps(action))
                return self.np_random.integers(2**31)

        original = Local()
        held = [original, Local, ballast]
        with contextlib.suppress(gymjax.CompileError):
            env = compiled(original)
            jax.jit(env.step)(env.reset(KEY)[0], 1)
            held += [env, env._original, env._program, env._program.heap.builder]
        assert (len(held) > 3) == (outcome == "used")
        return list(map(weakref.ref, held))

    references = wrap_and_drop()
    for _ in range(3):
        gc.collect()
    assert [each() for each in references if each() is not None] == []
