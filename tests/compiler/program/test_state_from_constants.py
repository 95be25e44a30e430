"""`state_from` takes every state of its own env, and none of an env that would go another way."""

import functools
import pickle
import sys
import uuid

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import gymjax
from tests.compiler.env_support import KEY, Scalar, compiled, made

WIND = 1.0


def assert_same_rewards(env, live, actions, params=None, **options):
    state = env.state_from(live, KEY, params, **options)
    for action in np.asarray(actions, live.action_space.dtype):
        state, timestep = env.step(state, action, params)
        np.testing.assert_allclose(timestep.reward, live.step(action[()])[1], rtol=1e-5)


def started(env, *actions, **options):
    env.reset(seed=0, **options)
    for action in actions:
        env.step(action)
    return env


def test_other_params_are_refused_unless_they_are_passed():
    env, live = made("Pendulum-v1"), started(gym.make("Pendulum-v1", g=1.6))
    with pytest.raises(ValueError, match=r"`g` is 1.6 in this Python env and 10.0 .*replace\(g="):
        env.state_from(live, KEY)
    live.unwrapped.max_speed = 0.5
    params = env.params.replace(g=jnp.float32(1.6), max_speed=0.5)
    assert_same_rewards(env, live, [[1.0], [2.0], [0.0]], params)
    with pytest.raises(ValueError, match=r"`g` is 10\.0 in this Python env"):
        env.state_from(started(gym.make("Pendulum-v1")), KEY, params)
    with pytest.raises(TypeError, match="'g' is traced"):
        jax.jit(lambda g: env.state_from(live, KEY, params.replace(g=g)))(1.6)


def test_another_limit_of_a_wrapper():
    with pytest.raises(ValueError, match=r"_max_episode_steps` is 7 in this Python env and 200"):
        made("Pendulum-v1").state_from(started(gym.make("Pendulum-v1", max_episode_steps=7)), KEY)


def test_another_table():
    live = started(gym.make("FrozenLake-v1", is_slippery=False))
    with pytest.raises(ValueError, match="`P` is not the same"):
        made("FrozenLake-v1").state_from(live, KEY)


class Engine:
    def __init__(self):
        self.gears, self.used, self.name = (1, 2), 0, "engine"


class Trip(Scalar):
    BONUS = (0.5,)

    def __init__(self, scale=2):
        self.config, self.engines = {"goal": 3, "title": "trip"}, [Engine(), Engine()]
        self.hard, self.verbose, self.width = False, False, 600
        self.shape = lambda x: scale * x

    def move(self, action):
        if self.verbose:
            print(self.config["title"])
        self.label = self.width / 2, self.engines[0].name
        self.engines[1].used += self.engines[1].gears[1]
        distance = self.shape(self.config["goal"]) + self.engines[1].used
        return distance * WIND + self.BONUS[0] + self.hard


@functools.cache
def trip():
    return compiled(Trip())


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("config", lambda env: env.config.update(goal=4)),
        ("hard", lambda env: setattr(env, "hard", True)),
        ("BONUS", lambda env: setattr(env, "BONUS", (1.5,))),
        (r"engines\[1\].gears", lambda env: setattr(env.engines[1], "gears", (1, 3))),
        ("shape", lambda env: setattr(env, "shape", Trip(3).shape)),
        ("shape", lambda env: setattr(env, "shape", lambda x: x)),
        ("move", lambda env: setattr(env, "move", lambda action: 0.0)),
        ("__class__", lambda env: setattr(env, "__class__", type("Trip", (Trip,), {"BONUS": [2]}))),
    ],
)
def test_a_constant_that_an_output_needs(name, change):
    live = started(Trip(), 0)
    change(live)
    with pytest.raises(ValueError, match=f"`{name}.* wrap this Python env"):
        trip().state_from(live, KEY)


def test_constants_that_no_output_needs_may_differ():
    live = started(Trip(), 0)
    live.config["title"], live.engines[0].name = "tour", "spare"
    live.verbose, live.width, live.window = True, 800, object()
    assert_same_rewards(trip(), live, [0, 1])


@pytest.mark.filterwarnings("ignore:.*pkg_resources")
def test_a_live_env_that_draws_in_a_window(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setenv("SDL_AUDIODRIVER", "dummy")
    with gym.make("Pendulum-v1", render_mode="human") as live:
        assert_same_rewards(made("Pendulum-v1"), started(live), [[1.0], [2.0]])


def test_a_global_that_changed_after_wrapping(monkeypatch):
    env, live = trip(), started(Trip())
    stored = pickle.dumps(env).replace(env._token.encode(), uuid.uuid4().hex.encode())
    monkeypatch.setattr(sys.modules[__name__], "WIND", 2.0)
    with pytest.raises(ValueError, match="WIND` changed after this env was wrapped"):
        env.state_from(live, KEY)
    with pytest.raises(ValueError, match="WIND` changed after this env was wrapped"):
        env.reset(KEY, options={"level": 1})
    with pytest.raises(ValueError, match="WIND` had another value when this env was wrapped"):
        pickle.loads(stored)


class Card:
    def __init__(self, value):
        self.value, self.turned = value, 0


class Patience(Scalar):
    """It moves the objects that its constructor made."""

    def __init__(self):
        self.top, self.middle, self.bottom = Card(1), Card(10), Card(100)

    def move(self, action):
        if action:
            self.top, self.middle, self.bottom = self.middle, self.bottom, self.top
        self.top.turned += 1
        return self.top.value * self.top.turned


def test_objects_of_the_constructor_that_have_moved():
    env = compiled(Patience())
    assert_same_rewards(env, started(Patience(), 1, 0, 0, 1), [0, 1, 1, 0])
    live = started(Patience(), 1)
    live.top.value = 11
    with pytest.raises(ValueError, match="value` is 11"):
        env.state_from(live, KEY)


def test_a_list_of_such_objects_in_another_order():
    class Pile(Scalar):
        def __init__(self):
            self.cards = [Card(1), Card(10), Card(100)]

        def move(self, action):
            if action:
                self.cards.reverse()
            self.cards[0].turned += 1
            return self.cards[0].value * self.cards[0].turned

    assert_same_rewards(compiled(Pile()), started(Pile(), 0, 1, 0), [0, 1, 1])


class Sprite:
    def __init__(self):
        self.x, self.image = 0, None


class Rebuilt(Scalar):
    """Its reset makes values that equal those of the last one, and are other objects."""

    def reset(self, *, seed=None, options=None):
        self.action_space, self.sprite = gym.spaces.Discrete(2), Sprite()
        self.rule = lambda x: x + 1
        self.rng, self.mode = np.random.default_rng(3), (options or {}).get("mode", "a")
        self.offset = self.rng.random()
        return super().reset(seed=seed)

    def move(self, action):
        self.sprite.x = self.rule(self.sprite.x)
        sizes = self.action_space.n + len(self.mode)
        return self.sprite.x + self.offset + sizes


def test_what_reset_makes_anew_or_the_user_touches():
    env, live = compiled(Rebuilt()), started(Rebuilt(), 1)
    live.action_space.sample()
    live.sprite.image = np.zeros(3)
    assert_same_rewards(env, live, [0, 1])
    options = {"mode": "longer"}
    live = started(Rebuilt(), 1, options=options)
    with pytest.raises(ValueError, match="pass those as `options`"):
        env.state_from(live, KEY)
    assert_same_rewards(env, live, [0, 1], options=options)


@pytest.mark.longest
def test_a_live_env_that_was_unpickled():
    def make():
        return gym.wrappers.FrameStackObservation(gym.make("Pendulum-v1"), 2)

    live = pickle.loads(pickle.dumps(started(make(), np.float32([1])), protocol=5))
    assert_same_rewards(gymjax.wrap(make(), backend="jax"), live, [[1.0], [2.0]])
