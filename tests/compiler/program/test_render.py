"""`render` of a compiled env gives the original's frame, or says what it lacks."""

import collections
import dataclasses
import pickle
import time
import uuid
from typing import ClassVar

import gymnasium as gym
import jax
import numpy as np
import pytest

import gymjax
from tests.compiler.driver import test_capabilities as small
from tests.compiler.env_support import KEY, Scalar, compiled, made, play
from tests.core.small_envs import Track
from tests.state.envs import Depot

pytestmark = pytest.mark.filterwarnings("ignore:.*pkg_resources")


@pytest.fixture(autouse=True)
def no_window(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setenv("SDL_AUDIODRIVER", "dummy")


def assert_draws_like(env, live, actions, params=None):
    """From the state of `live` on. The envs must be deterministic from there."""
    state, step, frames = env.state_from(live, KEY, params), jax.jit(env.step), []
    np.testing.assert_array_equal(env.render(state, params), live.render())
    for action in np.asarray(actions, live.action_space.dtype):
        state, _ = step(state, action, params)
        live.step(action[()])
        frames.append(env.render(state, params))
        np.testing.assert_array_equal(frames[-1], live.render(), strict=True)
    assert (frames[0] != frames[-1]).any()


@pytest.mark.parametrize(
    ("id", "kwargs", "keep", "actions"),
    [
        ("MountainCar-v0", {"render_mode": "rgb_array"}, [], [2] * 4),
        ("Pendulum-v1", {}, ["last_u"], [[1.5], [-2.0]]),
        ("FrozenLake-v1", {"is_slippery": False}, ["lastaction"], [2, 0, 1]),
    ],
)
def test_frames_equal_the_originals(id, kwargs, keep, actions):
    live = gym.make(id, **kwargs | {"render_mode": "rgb_array"})
    live.reset(seed=1)
    with jax.enable_x64():
        assert_draws_like(gymjax.make(id, backend="jax", keep=keep, **kwargs), live, actions)


def test_params_are_drawn_and_wrappers_pass_them_on():
    env = gymjax.wrappers.AutoReset(made("CartPole-v1"))
    live = gym.make("CartPole-v1", render_mode="rgb_array")
    live.reset(seed=1)
    live.unwrapped.length = 1.25
    with jax.enable_x64():
        assert_draws_like(env, live, [1, 1, 1], env.params.replace(length=1.25))


def test_a_dropped_attribute_is_named_with_the_remedy():
    env = made("Pendulum-v1")
    with pytest.raises(ValueError, match=r"reads `last_u`, .* keep=\['last_u'\]"):
        env.render(env.reset(KEY)[0])


def described(value):
    """A value in full, as text that is the same for equal ones."""
    if isinstance(value, list | tuple | collections.deque):
        return f"{type(value).__name__}({', '.join(map(described, value))})"
    if isinstance(value, dict | set):
        pairs = value.items() if isinstance(value, dict) else value
        return f"{type(value).__name__}({sorted(map(described, pairs))})"
    if hasattr(value, "__dict__") and not callable(value) and not isinstance(value, small.Phase):
        return f"{type(value).__name__}{described(vars(value))}"
    return repr(value)


def painted(cls, *names):
    """`cls`, with a `render` that spells out these attributes."""

    class Painted(cls):
        metadata: ClassVar = {"render_modes": ["rgb_array"]}

        def render(self):
            text = described([getattr(self, name) for name in names]).encode()
            return np.frombuffer(text.ljust(3000), np.uint8).reshape(-1, 1, 3)

    return Painted


@pytest.mark.parametrize(
    ("cls", "names"),
    [
        (Depot, ["parcels", "held", "mode", "tips", "van", "counts", "seen", "floor", "previous"]),
        (small.Views, ["grid", "row", "upper"]),
        (small.HelperObjects, ["bodies", "chosen"]),
        (small.GridOfCharacters, ["cells"]),
    ],
)
def test_every_kind_of_value_reaches_render(cls, names):
    live = painted(cls, *names)()
    env = compiled(live, keep=names, capacities={"*": 8})
    live.reset()
    for action in np.array([1, 3, 0, 2]):
        live.step(action)
        np.testing.assert_array_equal(env.render(env.state_from(live, KEY)), live.render())


VISITS = 0


@dataclasses.dataclass(slots=True)
class Slotted:
    speed: float = 0.0
    height: float = 0.0


class Forgetful(Scalar):
    """No output needs anything but `x`."""

    def __init__(self):
        self.trail, self.total = [], 0
        self.layers = {"top": self.trail}

    def reset(self, *, seed=None, options=None):
        self.body, self.marks = Slotted(), []
        return super().reset(seed=seed)

    def move(self, action):
        global VISITS
        VISITS += 1
        self.x += 1
        self.total += action
        self.trail.append(action)
        self.body.speed += action
        self.body.height += action
        self.clock = time.time()
        if self.render_mode == "rgb_array":
            self.marks.append(action)
        return 0.0

    # `height` stays dropped, which must not change the type of `body`.
    speed = property(lambda self: (self.body.speed, type(self.body) is Slotted))
    visits = property(lambda self: VISITS)
    careful = property(lambda self: getattr(self, "total", 0))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("read", "dropped"),
    [("careful", "total"), ("layers", "trail"), ("speed", "body.speed"), ("visits", "VISITS")],
)
def test_nothing_stale_is_drawn_and_keep_mends_it(read, dropped):
    live = painted(Forgetful, read)()
    env, before = compiled(live), VISITS
    with pytest.raises(ValueError, match=rf"reads `(.*[.])?{dropped}`") as caught:
        env.render(env.reset(KEY)[0])
    assert before == VISITS and "__getattribute__" not in vars(Slotted) | vars(type(live))
    env = compiled(live, keep=caught.value.keep)
    live.reset()
    assert_draws_like(env, live, [1, 2])


def test_state_that_only_the_render_mode_maintains():
    live = painted(Forgetful, "marks")()
    env = compiled(live, keep=["marks"])
    with pytest.raises(ValueError, match=r'`marks`, .* made with render_mode="rgb_array"'):
        env.render(env.reset(KEY)[0])


class Dice(Scalar):
    def move(self, action):
        self.colour = self.np_random.choice(["red", "blue"])
        return self.np_random.random()


def test_keeping_changes_no_draw_and_survives_pickle():
    kept = compiled(Dice(), keep=["colour"])
    # With another token, unpickling compiles afresh, as it does in another process.
    kept = pickle.loads(pickle.dumps(kept).replace(kept._token.encode(), uuid.uuid4().hex.encode()))
    (state, steps), (_, expected) = (play(env, [0, 0]) for env in (kept, compiled(Dice())))
    np.testing.assert_array_equal(steps.reward, expected.reward)
    assert "colour:kind" in kept.export_state(state)


def test_a_native_env_draws_from_its_export_under_wrappers():
    class Drawn(Track):
        def render(self, state):
            return np.full((1, 1, 3), self.export_state(state)["position"])

    env = gymjax.wrappers.AutoReset(gymjax.wrappers.TimeLimit(Drawn(), 3), "next_step")
    assert env.render(env.reset(KEY)[0]).tolist() == [[[0.5] * 3]]


def test_misuse_is_explained():
    with pytest.raises(ValueError, match=r"Cannot keep 'totl'.* Did you mean 'total'"):
        compiled(Forgetful(), keep=["totl"])
    with pytest.raises(gymjax.CompileError, match=r"time\.time"):
        compiled(Forgetful(), keep=["clock"])
    with pytest.raises(TypeError, match="Expected keep to list attributes"):
        compiled(Forgetful(), keep=True)
    env = compiled(Forgetful())
    state, _ = env.reset(KEY)
    with pytest.raises(NotImplementedError, match="draws no RGB frames"):
        env.render(state)
    with pytest.raises(TypeError, match="call it outside jit"):
        jax.jit(env.render)(state)
    with pytest.raises(ValueError, match="Expected one state"):
        env.render(jax.tree.map(lambda leaf: leaf[None], state))
    with pytest.raises(RuntimeError, match="Failure code 1"):
        env.render(state.replace(failure=np.int32(1)))
