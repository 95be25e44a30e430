"""How instances are made, kept apart, recycled and lost."""

import random
import threading
import traceback
import weakref

import gymnasium as gym
import jax
import numpy as np
import pytest
from gymnasium import spaces

import gymjax
from tests.host.envs import Faulty, OutOfFuel, Walk, scan, start, step

KEY = jax.random.key(0)


class Engine:
    def __reduce__(self):
        raise TypeError("cannot pickle")


class OnEngine(Walk):
    def __init__(self):
        super().__init__()
        self.engine, self.viewer = Engine(), None


class Rebuildable(OnEngine, gym.utils.EzPickle):
    def __init__(self):
        super().__init__()
        gym.utils.EzPickle.__init__(self)
        self.table = [1]
        self.link = {"engine": self.engine, "table": self.table}


def test_only_a_reset_with_the_old_state_keeps_what_python_keeps(host):
    env = host(Walk(), max_instances=1)
    state, _ = env.reset(KEY)
    assert env.reset(KEY, state=state)[1].obs[2] == 2
    assert env.reset(KEY)[1].obs[2] == 1


@pytest.mark.parametrize("as_factory", [False, True])
def test_the_users_object_is_copied_as_it_stands_and_never_touched(host, as_factory, tmp_path):
    given = Walk()
    given.stride, given.lock, given.close = 10.0, threading.Lock(), lambda: given.log.close()
    with open(tmp_path / "log", "w") as given.log:
        env = host((lambda: given) if as_factory else given)
        given.stride = 99.0
        _, timestep = env.step(env.reset(KEY, options={"start": 0.0})[0], 1)
        env.close()
        assert (timestep.obs[0], given.episodes, given.log.closed) == (10, 0, False)


def test_an_engine_that_cannot_be_rebuilt_asks_for_a_factory(host):
    with pytest.raises(TypeError, match=r"'engine' cannot be copied.*lambda"):
        host(OnEngine())
    assert host(OnEngine).reset(KEY)[1].obs[2] == 1


@pytest.mark.parametrize(
    ("name", "value"), [("viewer", Engine()), ("extra", Engine()), ("table", [2])]
)
def test_a_change_that_a_rebuilt_engine_would_lose_is_refused(host, name, value):
    given = Rebuildable()
    host(given)
    setattr(given, name, value)
    with pytest.raises(TypeError, match=f"its attribute '{name}'"):
        host(given)


def test_a_setting_of_an_engine_in_python_is_not_lost(host):
    given = Rebuildable()
    given.engine.gravity = 1.6
    with pytest.raises(TypeError, match="'engine' has been changed"):
        host(given)


def test_a_file_that_is_being_read_is_not_shared(host):
    given = Walk()
    with open(__file__) as given.data, pytest.raises(TypeError, match="'data' cannot be copied"):
        host(given)


@pytest.mark.parametrize(
    "draw",
    [
        lambda env: np.random.random(),
        lambda env: random.random(),
        lambda env: env.generator.random(),
        lambda env: env.legacy.rand(),
        lambda env: env.noise.sample(),
    ],
)
def test_the_key_decides_every_source_of_randomness(host, draw):
    given = Walk(length=100)
    given.generator, given.legacy = np.random.default_rng(), np.random.RandomState()
    given.noise = spaces.Box(0, 1, ())
    env = host(gym.wrappers.TransformReward(given, lambda _: draw(given)))
    outside = np.random.get_state()[1].tolist(), random.getstate()
    _, run = scan(env, (1, 2, 1), np.zeros((3, 3), int))
    assert len(set(run.reward[:, :2].flat)) == 6
    np.testing.assert_array_equal(run.reward[:, 0], run.reward[:, 2])
    assert outside == (np.random.get_state()[1].tolist(), random.getstate())


def test_a_generator_that_the_user_seeded_keeps_its_stream(host):
    given = Walk()
    given.generator = np.random.default_rng(3)
    env = host(gym.wrappers.TransformReward(given, lambda _: given.generator.random()))
    assert env.step(env.reset(KEY)[0], 0)[1].reward == np.float32(given.generator.random())


def test_an_old_state_fails_and_leaves_the_newest_alone(host):
    env = host(Walk())
    old, _ = env.reset(KEY)
    new, _ = env.step(old, 1)
    failed, timestep = env.step(old, 1)
    assert np.isnan(timestep.reward) and timestep.truncated
    for attempt in (lambda: env.raise_if_failed(failed), lambda: env.render(old)):
        with pytest.raises(RuntimeError, match="already stepped"):
            attempt()
    assert env.step(new, 1)[1].obs[1] == 2


def test_the_state_of_another_env_fails(host):
    env, other = host(Walk()), host(Walk())
    env.reset(KEY)
    with pytest.raises(RuntimeError, match="from another env"):
        env.raise_if_failed(env.step(other.reset(KEY)[0], 0)[0])


def test_training_outlives_evaluations_and_idle_instances_are_freed(host):
    alive = weakref.WeakSet()

    def factory():
        env = Walk(length=1000)
        env.itself = env
        alive.add(env)
        return env

    env = host(factory, max_instances=6)
    alive.clear()
    reset, advance = jax.jit(lambda: start(env, 7, 8, 9)), jax.jit(lambda s: step(env, s, 0, 0))
    training, abandoned = start(env, 0, 1), reset()
    for _ in range(100):
        training, timesteps = advance(training)
        reset()
    assert timesteps.obs[:, 1].tolist() == [100, 100] and len(alive) == 6
    with pytest.raises(RuntimeError, match="recycled"):
        env.raise_if_failed(step(env, abandoned, 0, 0, 0)[0])
    with pytest.raises(ValueError, match="batch of 7 envs needs max_instances"):
        env.raise_if_failed(start(env, *range(7)))
    env.close()
    assert not alive


def test_the_default_bound_is_four_batches(host):
    env = host(Walk())
    reset = jax.jit(lambda: start(env, *range(100)))
    batches = [reset() for _ in range(5)]
    advance = jax.jit(lambda states: step(env, states, *[0] * 100)[1].truncated.any())
    assert [bool(advance(batch)) for batch in batches] == [True, False, False, False, False]


@pytest.mark.parametrize("workers", [None, 1])
def test_an_exception_fails_its_lane_for_good_and_no_other(host, route, workers):
    env = gymjax.wrappers.AutoReset(host(Faulty(), workers=workers))
    actions = np.array([[1, 7, 9], [1, 1, 1], [1, 1, 1], [1, 1, 1]])
    states, run = jax.lax.scan(jax.vmap(env.step), start(env, 0, 1, 2), actions)
    assert np.isnan(run.reward[:, 1:]).all() and run.truncated[:, 1:].all()
    assert run.reward[:, 0].tolist() == [1] * 4
    with pytest.raises(OutOfFuel, match=r"(?s)tank B is empty.*lane 1") as caught:
        env.raise_if_failed(states)
    printed = "".join(traceback.format_exception(caught.value))
    assert "envs.py" in printed and 'raise OutOfFuel("B", 0)' in printed
    with pytest.raises(SystemExit, match="giving up"):
        env.raise_if_failed(jax.tree.map(lambda x: x[2], states))


@pytest.mark.slow
def test_check_passes_a_sound_env(host):
    report = gymjax.check(gymjax.wrappers.AutoReset(host(Walk())), num_steps=7, num_envs=2)
    assert report.ok and not report.warnings and "equals the original" in repr(report)


def test_check_finds_state_that_instances_share(host):
    class Shared(Walk):
        total = 0

        def observe(self):
            Shared.total += 1
            return super().observe() + Shared.total

    report = gymjax.check(host(Shared()), num_steps=7, num_envs=2)
    assert "but the original, run alone, gives" in report.problems[0]


def test_check_reports_the_envs_exception(host):
    given = Faulty()
    given.action_space = spaces.Discrete(1, start=7)
    assert "tank B is empty" in gymjax.check(host(given), num_steps=2).problems[0]
