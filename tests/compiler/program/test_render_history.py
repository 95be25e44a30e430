"""`render` gives the original's frame or raises, whatever it remembers, draws or writes."""

import random
from typing import ClassVar

import gymnasium as gym
import jax
import numpy as np
import pytest

from gymjax.wrappers import AutoReset
from tests.compiler.env_support import KEY, Scalar, compiled, made


class Drawn(Scalar):
    metadata: ClassVar = {"render_modes": ["rgb_array"]}
    render_mode = "rgb_array"

    def move(self, action):
        self.x += action + 1
        return 0.0

    def render(self):
        return np.frombuffer(repr(self.shown()).encode().ljust(300), np.uint8).reshape(-1, 1, 3)


class Trail(Drawn):
    """`render` counts its calls for good, and keeps a trail and a heading for each episode."""

    calls = 0

    def reset(self, *, seed=None, options=None):
        self.trail, self.heading = [], None
        return super().reset(seed=seed)

    def shown(self):
        self.calls += 1
        self.trail.append(float(self.x))
        if self.x == 1:
            self.heading = "east"
        return self.calls, self.trail, self.heading


def test_states_in_order_are_drawn_as_the_original_draws_them():
    live = gym.wrappers.TimeLimit(Trail(), 3)
    env = AutoReset(compiled(live), "next_step")
    for _ in range(2):
        live, state, done = gym.wrappers.TimeLimit(Trail(), 3), env.reset(KEY)[0], False
        live.reset()
        for action in [0, 1, 2, 0, 1, 0]:
            np.testing.assert_array_equal(env.render(state), live.render())
            state, timestep = env.step(state, action)
            live.reset() if done else live.step(action)
            done = timestep.done


def test_a_frame_that_depends_on_states_that_were_not_drawn():
    env = compiled(Trail())
    state, _ = env.reset(KEY)
    env.render(state)
    with pytest.raises(ValueError, match=r"depends on what `render` drew before.*host"):
        env.render(env.step(env.step(state, 0)[0], 0)[0])


@pytest.mark.longest
@pytest.mark.filterwarnings("ignore:.*pkg_resources")
def test_the_taxi_keeps_facing_its_way(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    id = max(name for name in gym.registry if name.startswith("Taxi"))
    env = compiled(gym.make(id), keep=["lastaction"])
    with gym.make(id, render_mode="rgb_array") as live:
        live.reset(seed=0)
        state = env.state_from(live, KEY)
        for action in [3, 4, 5]:
            state, _ = env.step(state, action)
            live.step(action)
            np.testing.assert_array_equal(env.render(state), live.render())


def test_what_render_takes_out_of_the_state():
    class Flash(Drawn):
        hit = False

        def move(self, action):
            self.hit = self.hit or action == 1
            return super().move(action)

        def shown(self):
            was_hit, self.hit = self.hit, False
            return bool(was_hit)

    env = compiled(Flash(), keep=["hit"])
    state, _ = env.step(env.reset(KEY)[0], 1)
    assert b"True" in env.render(state).tobytes()
    with pytest.raises(ValueError, match="`render` changes `hit`"):
        env.render(env.step(state, 0)[0])


@pytest.mark.filterwarnings("ignore:.*pkg_resources")
def test_lanes_of_an_env_whose_render_only_caches_are_drawn_in_any_order(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    env = made("MountainCar-v0")
    states = [env.step(env.reset(key)[0], 2)[0] for key in jax.random.split(KEY)]
    first, second, again = (env.render(states[lane]) for lane in (0, 1, 0))
    assert (first == again).all() and (first != second).any()


def test_params_that_the_state_may_have_been_made_with():
    class Sized(Drawn):
        size, gain = 1.0, 1.0

        def move(self, action):
            return self.size * self.gain

        def shown(self):
            return self.size

    env = compiled(Sized())
    state, _ = env.reset(KEY, env.params.replace(gain=2.0))
    assert b"1.0" in env.render(state).tobytes()
    state, _ = env.reset(KEY, params := env.params.replace(size=2.0))
    with pytest.raises(ValueError, match="reads the param `size`"):
        env.render(state)
    assert b"2.0" in env.render(state, params).tobytes()
    assert b"1.0" in env.render(state, env.params).tobytes()


def test_draws_come_from_the_state_and_leave_the_callers_generators_alone():
    class Stars(Drawn):
        def __init__(self):
            self.legacy = np.random.RandomState(0)

        def move(self, action):
            return self.legacy.rand()

        def shown(self):
            return self.np_random.random(), self.legacy.rand(), np.random.rand(), random.random()

    env, before = compiled(Stars()), (np.random.get_state()[1].copy(), random.getstate())
    state, _ = env.reset(KEY)
    states = state, env.step(state, 0)[0], env.reseed(state, jax.random.key(1)), state
    *drawn, again = (env.render(each).tobytes().split(b",") for each in states)
    assert len({number for numbers in drawn for number in numbers}) == 12 and again == drawn[0]
    np.testing.assert_equal((np.random.get_state()[1], random.getstate()), before)


def test_no_file_is_written(tmp_path):
    class Saving(Drawn):
        def shown(self):
            (tmp_path / "frame.txt").write_text("new")

    (tmp_path / "frame.txt").write_text("old")
    env = compiled(Saving())
    env.render(env.reset(KEY)[0])
    assert (tmp_path / "frame.txt").read_text() == "old"


@pytest.mark.parametrize("prepares", [False, True])
def test_a_step_that_does_more_in_the_mode_for_frames(prepares, tmp_path):
    class Busy(Drawn):
        render_mode, note = None, ""

        def move(self, action):
            if self.render_mode and prepares:
                self.note = open(tmp_path / "note").read()  # noqa: SIM115
            elif self.render_mode:
                self.shown()
            return 0.0

        def shown(self):
            (tmp_path / "shown").write_text(self.note)
            return self.note

    env = compiled(Busy())
    state, _ = env.reset(KEY)
    if prepares:
        with pytest.raises(ValueError, match="frames would lack whatever that code prepares"):
            env.render(state)
    else:
        assert env.render(state).tobytes().strip() == b"''"
