"""What reaches the Python env, and what comes back from it."""

import select
import threading
from collections import deque

import gymnasium as gym
import jax
import numpy as np
import pytest
from gymnasium import spaces

import gymjax
from tests.host.envs import Walk, scan, start, step

KEY = jax.random.key(0)


class Echo(gym.Env):
    """Observes its action, and insists on NumPy values of the space's dtypes."""

    observation_space = action_space = spaces.Dict(
        [
            ("z", spaces.Box(-1, 1, (2,), np.float64)),
            ("a", spaces.Tuple([spaces.Discrete(5), spaces.MultiBinary(3), spaces.Box(0, 1, ())])),
        ]
    )

    def reset(self, *, seed=None, options=None):
        return {"z": [0, 0], "a": [0, (0, 0, 0), 0.0]}, {}

    def step(self, action):
        parts = [action["z"], *action["a"]]
        assert [type(part) for part in parts] == [np.ndarray, np.int64, np.ndarray, np.ndarray]
        assert [part.dtype for part in parts] == [np.float64, np.int64, np.int8, np.float32]
        return action, np.array([1, 2]), np.False_, 0, {}


class Scripted(Walk):
    """Action 7, which no trial episode takes, returns `surprise` as its `place`."""

    observation_space = spaces.Discrete(4)

    def __init__(self, place, surprise):
        self.change = {place: surprise}

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        result = {"obs": 1, "reward": 1, "terminated": True, "truncated": False, "info": {"n": 1}}
        return tuple((result | self.change if action == 7 else result).values())


@pytest.mark.slow
@pytest.mark.parametrize("workers", [None, 1])
def test_nested_spaces_and_vector_rewards(host, workers):
    run = gymjax.rollout(host(Echo(), workers=workers), None, KEY, 4, 3)
    np.testing.assert_equal(*jax.device_get((run.next_obs, run.action)))
    np.testing.assert_array_equal(run.reward, np.broadcast_to([1, 2], (4, 3, 2)))


def test_the_last_observation_is_saved_before_reset_overwrites_it(host):
    class InPlace(Walk):
        def observe(self):
            vars(self).setdefault("buffer", np.zeros(3, np.float32))[:] = super().observe()
            return self.buffer

    run = gymjax.rollout(host(InPlace()), None, KEY, 3)
    assert run.next_obs[:, 0, 1].tolist() == [1, 2, 3]


def test_numeric_info_comes_through_with_masks(host):
    class Chatty(Walk):
        def report(self):
            half = self.steps / 2 if self.steps > 1 else 0
            ending = {"episode": {"l": self.steps, "name": "x"}} if self.steps == 3 else {}
            return {"half": half, "word": "hi", "trail": [0] * self.steps, **ending}

    env = host(Chatty())
    first, run = scan(env, (0,), np.zeros((3, 1), int))
    found = jax.tree.map(lambda column: column[:, 0].tolist(), run.info)
    assert found == {
        "half": [0, 1, 1.5],
        "_half": [True] * 3,
        "episode": {"l": [0, 0, 3], "_l": [False, False, True]},
        "_episode": [False, False, True],
    }
    assert not first.info["_half"]
    assert all(f"dropped: info[{key!r}]" in env.explain() for key in ("word", "trail"))


@pytest.mark.parametrize(
    ("place", "surprise", "error", "message"),
    [
        ("obs", 1.5, TypeError, "int32 cannot hold"),
        ("obs", np.int64(2**40), OverflowError, "int32 cannot hold"),
        ("obs", 2**40, OverflowError, "int32"),
        ("obs", np.array([1, 2]), ValueError, r"obs of shape \(\)"),
        ("reward", None, TypeError, "reward to be numbers"),
        ("extra", 0, TypeError, "step to return"),
    ],
)
def test_a_value_that_would_change_is_a_failure(host, place, surprise, error, message):
    env = host(Scripted(place, surprise))
    state, _ = env.step(env.reset(KEY)[0], 7)
    with pytest.raises(error, match=message):
        env.raise_if_failed(state)


def test_subnormal_numbers_are_not_flushed_to_zero(host, route):
    class Tiny(Walk):
        def report(self):
            return {"is_positive": np.float32(1e-30) * np.float32(1e-10) > 0}

    assert scan(host(Tiny()), (0,), np.zeros((2, 1), int))[1].info["is_positive"].all()


@pytest.mark.parametrize(
    ("attribute", "waits"),
    [(np.sqrt, False), (deque(), False), (threading.Lock(), True), (select.select, True)],
)
def test_only_an_env_that_may_wait_is_handed_to_another_thread(host, attribute, waits):
    env = gym.make("CartPole-v1")
    env.unwrapped.extra = attribute
    assert host(env)._blueprint.may_wait == waits


def test_floats_under_an_integer_space_stay_floats(host):
    env = Walk()
    env.observation_space = spaces.Box(0, 9, (3,), int)
    np.testing.assert_array_equal(host(env).reset(KEY)[1].obs, env.reset(seed=0)[0])


@pytest.mark.parametrize("text", [spaces.Text(6, charset="güo "), spaces.Space()])
def test_text_is_padded_utf8(host, text):
    class Mission(Walk):
        observation_space = spaces.Dict({"mission": text, "place": Walk.observation_space})

        def observe(self):
            return {"mission": "go ü" * (1 if self.position < 99 else 99), "place": np.zeros(3)}

    env = host(Mission())
    states, timesteps = step(env, start(env, 0, 1), 0, 100)
    assert bytes(np.asarray(timesteps.obs["mission"][0])).rstrip(b"\0").decode() == "go ü"
    flat = gymjax.wrappers.FlattenObservation(env)
    assert flat.reset(KEY)[1].obs.shape == flat.observation_space.shape
    with pytest.raises(ValueError, match=r"(?s)has room for.*lane 1"):
        env.raise_if_failed(states)


@pytest.mark.parametrize(
    ("name", "space"),
    [("observation_space", spaces.Sequence(spaces.Discrete(2))), ("action_space", spaces.Text(3))],
)
def test_spaces_without_a_fixed_shape_are_refused(host, name, space):
    env = Walk()
    setattr(env, name, space)
    with pytest.raises(TypeError, match="not arrays of one shape"):
        host(env)
