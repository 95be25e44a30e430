"""No action is changed on its way into an env."""

import enum

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces

import gymjax
from gymjax._core.actions import ACTION_OVERFLOW, admit_action

Side = enum.Enum("Side", "LEFT RIGHT")
BYTE = spaces.Box(0, 255, (), np.uint8)


class Echo(gymjax.Env):
    def __init__(self, space):
        self.action_space = self.observation_space = space

    def initial(self, key, params):
        return (), gymjax.TimeStep(gymjax.spaces.sample(self.observation_space, key))

    def transition(self, key, state, action, params):
        return state, gymjax.TimeStep(action)


def started(space):
    env = Echo(space)
    return env, env.reset(jax.random.key(0))[0]


MISFITS = [
    (BYTE, np.int32(255), np.int32(256)),
    (BYTE, np.int8(1), np.int8(-1)),
    (spaces.Discrete(2), np.uint32(1), np.uint32(2**32 - 1)),
    (spaces.MultiBinary(1), np.int32([1]), np.int32([257])),
    (spaces.Box(0, 1, (), np.bool_), np.float32(1), np.float32(0.5)),
    (spaces.Box(-np.inf, np.inf, (), np.float16), np.float32(np.inf), np.float32(1e6)),
]
TOO_WIDE = [(spaces.Discrete(2), 1, np.int64(2**32 + 1)), (spaces.Box(0, 1, ()), 1, 1e300)]


@pytest.mark.parametrize(("space", "good", "bad"), MISFITS + TOO_WIDE, ids=str)
def test_a_known_value_outside_the_dtype_raises(space, good, bad):
    env, state = started(space)
    assert env.step(state, good)[1].obs == good
    with pytest.raises(OverflowError, match=r"action reaches .* does not fit"):
        env.step(state, bad)


@pytest.mark.parametrize(("space", "good", "bad"), MISFITS, ids=str)
def test_a_traced_value_outside_the_dtype_fails_its_lane(space, good, bad):
    _, state = started(space)
    admit = jax.vmap(lambda action: admit_action(space, state, action))
    states, actions = jax.jit(admit)(np.stack([good, bad]))
    assert states.failure.tolist() == [0, ACTION_OVERFLOW.code] and actions[0] == good


@pytest.mark.parametrize("action", [1.0, jnp.bfloat16(1), 1j, "1", None], ids=repr)
def test_only_integers_are_discrete_actions(action):
    env, state = started(spaces.Discrete(2))
    with pytest.raises(TypeError, match=r"Expected action to be (integer|numbers)"):
        env.step(state, action)


def test_a_dict_action_may_have_keys_that_cannot_be_sorted():
    space = spaces.Dict({side: spaces.Discrete(3) for side in Side})
    action = jax.jit(lambda x: admit_action(space, None, {Side.RIGHT: x, Side.LEFT: 1})[1])(2)
    assert action == {Side.LEFT: 1, Side.RIGHT: 2}
