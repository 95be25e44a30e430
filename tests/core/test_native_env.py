import copy
import dataclasses
import pickle

import attrs
import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces

import gymjax
from gymjax import TimeStep
from tests.core.small_envs import KEY, Fragile, Place, Track, Walk, keys, run, types_of

PUSH = np.float32([0.5])


@chex.dataclass(frozen=True)
class ChexState:
    total: jax.Array
    previous: jax.Array
    key: jax.Array


class ChexEnv(gymjax.Env):
    """Starts from Python ints, which become floats one after the other."""

    observation_space = spaces.Box(-np.inf, np.inf, (), np.float64)
    action_space = spaces.Discrete(2)

    def initial(self, key, params):
        return ChexState(total=0, previous=0, key=key), TimeStep(0)

    def transition(self, key, state, action, params):
        state = ChexState(total=state.total + 0.5, previous=state.total, key=key)
        return state, TimeStep(state.previous, reward=action, terminated=0)


@pytest.mark.parametrize("x64", [False, True])
@pytest.mark.parametrize(("env", "action"), [(Track(), PUSH), (Walk(), 0.5), (ChexEnv(), 1)])
def test_reset_and_step_share_strong_types_and_trace_once(env, action, x64):
    traces = []

    @jax.jit
    def step(state):
        traces.append(None)
        return env.step(state, action)

    with jax.enable_x64(x64):
        result = first = jax.jit(env.reset)(KEY)
        for _ in range(4):
            result = step(result[0])
            assert types_of(result) == types_of(first)
        assert first[1].reward.dtype.kind == "f"
    assert len(traces) == 1
    assert not any(kind.weak_type for kind in types_of(first)[1])
    assert first[1].terminated.dtype == first[1].truncated.dtype == bool


def test_a_field_that_widens_late_is_not_truncated():
    _, timesteps = run(ChexEnv(), np.ones((3, 1), int))
    assert timesteps.obs[:, 0].tolist() == [0, 0, 0.5, 1]


def test_info_is_the_union_with_masks():
    info = run(Track(), PUSH[None, None])[1].info
    assert {key: value[:, 0].tolist() for key, value in info.items()} == {
        "time": [0, 1],
        "start": [7, 0],
        "_start": [True, False],
        "push": [0, 0.5],
        "_push": [False, True],
    }


def changed(change):
    """`Track`, with `change(state, timestep)` applied to what its transition returns."""

    class Changed(Track):
        def transition(self, key, state, action, params):
            return change(*super().transition(key, state, action, params))

    return Changed()


def test_an_envs_own_mask_and_nested_info_are_kept():
    env = changed(lambda s, t: (s, t.replace(info={"a": {"b": 2}, "_a": s.time == 2})))
    info = run(env, np.zeros((2, 1, 1)))[1].info
    assert info["_a"][:, 0].tolist() == [False, False, True]
    assert info["a"]["b"][:, 0].tolist() == [0, 2, 2]
    assert "__a" not in info


@attrs.define
class Unregistered:
    position: float


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        (
            lambda s, t: (Place(jnp.ones(2), s.time), t),
            ValueError,
            r"state.position has shape \(\)",
        ),
        (lambda s, t: (Place(None, s.time), t), ValueError, "state.position .* is absent"),
        (lambda s, t: (Unregistered(1.0), t), TypeError, "@gymjax.struct"),
        (lambda s, t: t, TypeError, r"return \(state, TimeStep\)"),
        (lambda s, t: (s, t.replace(obs=1.0)), ValueError, r"obs has shape \(2,\)"),
        (lambda s, t: (s, t.replace(terminated=jnp.ones(1))), ValueError, "one boolean"),
        (lambda s, t: (s, t.replace(reward=None)), TypeError, "reward"),
        (lambda s, t: (s, t.replace(info={"why": "text"})), TypeError, r"str as .*\['why'\]"),
        (lambda s, t: (s, t.replace(info={"time": PUSH})), ValueError, r"info\['time'\] has shape"),
    ],
)
def test_a_broken_transition_is_explained(change, error, message):
    with pytest.raises(error, match=message):
        changed(change).reset(KEY)


def test_missing_parts_of_an_env_are_named():
    with pytest.raises(TypeError, match="must set observation_space"):
        gymjax.Env().reset(KEY)


def test_misuse_is_explained():
    env = Track()
    pair = jax.jit(env.reset)(KEY)
    with pytest.raises(TypeError, match="Both return a pair"):
        env.step(pair, PUSH)
    with pytest.raises(ValueError, match=r"shape \(1,\) .* got shape \(3,\)"):
        env.step(pair[0], np.zeros(3))
    with pytest.raises(ValueError, match=r"jax\.vmap"):
        env.step(jax.tree.map(lambda x: x[None], pair[0]), PUSH)
    with pytest.raises(ValueError, match=r"jax\.vmap"):
        env.reset(keys(2))
    with pytest.raises(NotImplementedError, match="native env"):
        env.params_for(speed=2)
    with pytest.raises(NotImplementedError, match="native env"):
        env.state_from(None, KEY)


def test_options_take_effect_or_raise():
    class Placed(Track):
        def initial(self, key, params, options=None):
            position = (options or {}).get("position", 0.0)
            return Place(position, 0), TimeStep([position, 0])

    env = gymjax.wrappers.AutoReset(gymjax.wrappers.TimeLimit(Placed(), 3))
    assert jax.jit(lambda: env.reset(KEY, options={"position": 2}))()[1].obs[0] == 2
    with pytest.raises(ValueError, match="takes no reset options"):
        Track().reset(KEY, options={"position": 2})


def test_reseed_changes_the_future_and_not_the_present():
    env = Walk()
    step = jax.jit(env.step)
    state, _ = jax.jit(env.reset)(KEY)
    other = jax.jit(env.reseed)(state, jax.random.key(1))
    assert other.data.position == state.data.position
    assert step(state, 0.0)[1].obs["x"] == step(state, 0.0)[1].obs["x"]
    assert step(state, 0.0)[1].obs["x"] != step(other, 0.0)[1].obs["x"]


def test_a_failure_survives_steps_and_resets():
    env = Fragile()
    state, timesteps = run(env, np.float32([[[0], [9]], [[0], [0]]]))
    assert np.isnan(timesteps.reward).tolist() == [[False, False], [False, True], [False, True]]
    state, first = jax.jit(jax.vmap(lambda old: env.reset(KEY, state=old)))(state)
    assert first.truncated.tolist() == [False, True]
    with pytest.raises(ZeroDivisionError, match=r"(?s)pushed too hard.*lane 1"):
        env.raise_if_failed(state)
    with pytest.raises(TypeError, match="concrete state"):
        jax.jit(env.raise_if_failed)(state)


def test_explain_lists_state_and_params():
    assert {"state.time: int32[]", "params.speed: 1.0"} <= set(Walk().explain().splitlines())


def test_an_env_is_immutable():
    env = Walk()
    with pytest.raises(AttributeError, match=r"Walk\.length.*immutable"):
        env.length = 4
    with pytest.raises(AttributeError, match="immutable"):
        del env.length
    with pytest.raises(AttributeError, match="immutable"):
        pickle.loads(pickle.dumps(env)).length = 4


class Holder(Track):
    def __init__(self, value):
        self.value = value
        self.method = self.initial


@dataclasses.dataclass
class Settings:
    sizes: list


def test_copies_are_equal_and_share_a_compilation():
    traces = []

    def first_obs(env):
        traces.append(None)
        return env.reset(KEY)[1].obs

    first_obs = jax.jit(first_obs, static_argnums=0)
    box = spaces.Box(0, 1, (2,))
    env = gymjax.wrappers.AutoReset(Holder([box, np.ones(2), KEY, Settings([1]), {"a": {1.5}}]))
    first_obs(env)
    box.sample(), repr(box)  # Both leave caches in the space.
    for twin in copy.deepcopy(env), pickle.loads(pickle.dumps(env)):
        assert twin == env
        first_obs(twin)
    assert len(traces) == 1
    first_obs(gymjax.wrappers.AutoReset(Holder(2)))
    assert len(traces) == 2


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (1, 1.0),
        (1, True),
        (0.0, -0.0),
        (np.zeros(2), np.zeros((1, 2))),
        (spaces.Box(0, 1e-9, ()), spaces.Box(0, 9e-9, ())),
        (Settings([1]), Settings([2])),
        (Place(1.0, 0), Place(2.0, 0)),
        (lambda: 1, lambda: 2),
    ],
)
def test_envs_that_could_behave_differently_are_unequal(one, other):
    assert Holder(one) == Holder(one)
    assert Holder(one) != Holder(other)


def test_a_densely_linked_attribute_can_be_compared():
    def graph():
        nodes = [Settings([]) for _ in range(30)]
        for node in nodes:
            node.sizes += nodes
        return nodes

    assert Holder(graph()) == Holder(graph())


@pytest.mark.parametrize("decorate", [gymjax.struct, dataclasses.dataclass(frozen=True)])
def test_an_env_may_itself_be_a_data_class(decorate):
    @decorate
    class Short(Walk):
        length: int = 1

    assert copy.deepcopy(Short(2)) == Short(2) != Short(1)
    assert hash(Short(2)) == hash(Short(2))
    assert run(Short(2), np.zeros((2, 1)))[1].done[:, 0].tolist() == [False, False, True]
