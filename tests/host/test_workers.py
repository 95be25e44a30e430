import os
import signal

import gymnasium as gym
import jax
import numpy as np
import psutil
import pytest

from tests.host.envs import Faulty, Located, Walk, scan, start, step


def test_a_batch_is_shared_evenly_by_processes_without_jax(host):
    env = host(Located(), workers=2)
    first, run = scan(env, range(6), np.ones((2, 6), int))
    pids, counts = np.unique(run.info["pid"][0], return_counts=True)
    assert counts.tolist() == [3, 3] and os.getpid() not in pids
    assert run.info["_has_jax"].all() and not run.info["has_jax"].any()
    np.testing.assert_array_equal(first.obs, [Walk().reset(seed=seed)[0] for seed in range(6)])


def test_batches_of_different_sizes_take_turns(host):
    env = host(Walk(), workers=2)
    small, _ = step(env, start(env, 0), 1)
    _, large = step(env, start(env, *range(300)), *[2] * 300)
    assert (large.reward == 2).all() and step(env, small, 1)[1].obs[0, 1] == 2


def test_options_views_and_frames_reach_a_worker(host):
    given = gym.make("CartPole-v1")
    given.unwrapped.totals = np.zeros(2)
    tail = given.unwrapped.totals[1:]

    def count(_):
        tail[0] += 1
        return given.unwrapped.totals[1]

    env = host(gym.wrappers.TransformReward(given, count), workers=1)
    state, first = env.reset(jax.random.key(0), options={"low": 0.01, "high": 0.01})
    state, timestep = env.step(state, 0)
    assert (first.obs == np.float32(0.01)).all() and timestep.reward == 1
    assert env.render(state).shape == (400, 600, 3)


@pytest.mark.slow
@pytest.mark.parametrize("during_step", [False, True])
def test_a_dead_worker_fails_its_lanes_and_is_replaced(host, during_step):
    class Mortal(Faulty, Located):
        pass

    env = host(Mortal(), workers=2)
    spare = start(env, 0, 1)
    states, timesteps = step(env, start(env, 0, 1), 0, 0)
    if not during_step:
        os.kill(int(timesteps.info["pid"][0]), signal.SIGKILL)
    states, timesteps = step(env, states, 8 if during_step else 0, 0)
    assert np.isnan(timesteps.reward).tolist() == [True, False]
    with pytest.raises(RuntimeError, match="exit code 3" if during_step else "signal 9"):
        env.raise_if_failed(states)
    with pytest.raises(RuntimeError, match="lost when its worker"):
        env.raise_if_failed(step(env, spare, 0, 0)[0])
    env.raise_if_failed(step(env, start(env, 0, 1), 0, 0)[0])


def test_close_leaves_nothing_and_a_new_reset_starts_again(host):
    env, process = host(Located(), workers=2), psutil.Process()
    descriptors = process.num_fds()
    states, timesteps = step(env, start(env, 0, 1), 0, 0)
    env.close()
    assert not any(map(psutil.pid_exists, timesteps.info["pid"].tolist()))
    assert process.num_fds() <= descriptors
    with pytest.raises(RuntimeError, match="closed"):
        env.raise_if_failed(step(env, states, 0, 0)[0])
    env.raise_if_failed(start(env, 0))


def test_an_env_that_does_not_pickle_is_refused(host, tmp_path):
    given = Walk()
    with open(tmp_path / "log", "w") as given.log, pytest.raises(TypeError, match="not pickle"):
        host(given, workers=1)


def test_an_env_that_a_worker_cannot_build_is_a_failure(host):
    parent = os.getpid()

    def factory():
        if os.getpid() != parent:
            raise FileNotFoundError("no licence")
        return Walk()

    env = host(factory, workers=1)
    with pytest.raises(FileNotFoundError, match="no licence"):
        env.raise_if_failed(start(env, 0))
