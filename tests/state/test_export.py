"""`export_state` and `import_state`: reading, editing and refusing."""

import collections
import json

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import gymjax
from gymjax import wrappers
from tests.compiler.driver import test_capabilities as small
from tests.compiler.env_support import KEY, Scalar, compiled, made
from tests.core.small_envs import Fragile, Track, Walk, types_of
from tests.state.envs import (
    ACTIONS,
    Depot,
    assert_same,
    depot,
    played,
    python_depot,
    stack,
    started,
)


def header_of(exported):
    return json.loads(bytes(exported["gymjax:header"]))


def with_header(exported, **changes):
    text = json.dumps(header_of(exported) | changes)
    return exported | {"gymjax:header": np.frombuffer(text.encode(), np.uint8)}


def assert_survives_every_step(env, actions):
    kept = restored = started(env)
    shapes = jax.tree.map(np.shape, env.export_state(kept))
    for action in actions:
        exported = env.export_state(restored)
        restored = env.import_state(exported)
        assert types_of(restored) == types_of(kept)
        assert jax.tree.map(np.shape, exported) == shapes
        (kept, expected), (restored, got) = (played(env, s, [action]) for s in (kept, restored))
        assert_same(got, expected)


@pytest.fixture
def exported():
    return depot().export_state(played(depot(), started(depot()), ACTIONS[:4])[0])


@pytest.mark.slow
def test_a_compiled_env_under_every_wrapper_with_state():
    assert_survives_every_step(stack(depot()), ACTIONS[:10])


def test_a_native_env_under_every_wrapper_with_state():
    env = stack(wrappers.FlattenObservation(Walk()))
    assert_survives_every_step(env, np.float32(ACTIONS[:6] / 4))
    assert {"position", "time"} < env.export_state(started(env)).keys()


class Fallen(Scalar):
    """Only the type of `since` matters, so its value is dropped. `ring` refers to itself."""

    def reset(self, *, seed=None, options=None):
        self.since, self.ring = None, small.Body(np.zeros(1))
        self.ring.next = self.ring
        return super().reset(seed=seed)

    def move(self, action):
        was_up = self.since is None
        self.since = self.np_random.random() if action else None
        self.ring.next.speed += action
        return was_up + self.ring.speed + self.np_random.random()


class Dealer(Scalar):
    """Writes into the objects from `__init__`, and sometimes puts others in their places."""

    def __init__(self):
        self.hands, self.body = {"own": []}, small.Body(0)

    def move(self, action):
        if action == 2:
            self.hands["own"], self.body = [5], small.Body(1)
        self.hands["own"].append(action)
        self.body.speed += 1
        return sum(self.hands["own"]) + self.body.speed


class Lookalikes(Scalar):
    """`pair` has options that differ only in what an export does not show."""

    def reset(self, *, seed=None, options=None):
        self.pair = collections.deque([1, 2], maxlen=2)
        return super().reset(seed=seed)

    def move(self, action):
        reward = self.pair.maxlen
        self.pair = collections.deque([1, 2], 3) if action else collections.deque([1, 2], 2)
        return reward


@pytest.mark.slow
@pytest.mark.parametrize(
    "cls",
    [
        Fallen,
        Dealer,
        Lookalikes,
        small.HelperObjects,
        small.Views,
        small.GridOfCharacters,
    ],
)
def test_aliases_views_symbols_and_the_random_stream(cls):
    assert_survives_every_step(compiled(cls()), ACTIONS[:8] % cls.action_space.n)


def test_the_arrays_are_the_attributes_of_the_original(exported):
    live = python_depot()
    live.reset()
    for action in ACTIONS[:4, 0]:
        live.step(action)
    lane, core = {key: array[0] for key, array in exported.items()}, live.unwrapped
    kinds = header_of(exported)["kinds"]
    assert lane["sizes"][: lane["sizes:length"]].tolist() == core.sizes
    assert lane["parcels[:].weight"][:3].tolist() == [parcel.weight for parcel in core.parcels]
    assert lane["held:id"] == lane["parcels[:]:id"][2] != lane["parcels[:]:id"][1]
    assert kinds["mode"][lane["mode:kind"]] == repr(core.mode)
    assert (lane["tips"], lane["counts['in']"]) == (core.tips, core.counts["in"])
    assert (tuple(lane["van"]), lane["TimeLimit._elapsed_steps"]) == (core.van, 4)
    np.testing.assert_array_equal(lane["floor"], core.floor, strict=True)
    assert kinds["previous"] == ["dropped int"] and "previous" not in exported


def test_edits_equal_the_same_edits_of_the_original(exported):
    live = python_depot()
    live.reset()
    for action in ACTIONS[:4, 1]:
        live.step(action)
    core = live.unwrapped
    core.sizes, core.tips, core.mode, core.van, core.floor[2, 5] = [5, 7], 0.5, "busy", (8, 1), 3
    exported["sizes"][1, :2], exported["sizes:length"][1] = [5, 7], 2
    exported["tips"][1], exported["van"][1], exported["floor"][1, 2, 5] = 0.5, (8, 1), 3
    exported["mode:kind"][1] = header_of(exported)["kinds"]["mode"].index("'busy'")
    _, steps = played(depot(), depot().import_state(exported), ACTIONS[4:9])
    expected = [live.step(action) for action in ACTIONS[4:9, 1]]
    np.testing.assert_array_equal(steps.obs[:, 1], [step[0] for step in expected])
    np.testing.assert_array_equal(steps.reward[:, 1], [step[1] for step in expected])


@pytest.mark.parametrize(
    ("key", "index", "value", "message"),
    [
        ("sizes:length", 2, 9, "`sizes` in lane 2 has 9.0 items, and its capacity is 8"),
        ("sizes:length", 2, -1, "`sizes` in lane 2 has -1.0 items"),
        ("floor", (1, 0, 0), 40_000, r"`floor\[:\]\[:\]` in lane 1 is 40000.0, .* to 32767"),
        ("counts['in']", 0, 0.5, "is 0.5, and this env only holds integers"),
        ("counts['in']", 0, 2**70, f"integers from {-(2**63)} to {2**63 - 1}"),
        ("mode:kind", 0, 5, "'mode:kind' to hold positions in the list"),
        ("held.weight", 0, 77, "another place that refers to the same object"),
        ("gymjax:stream", (0, 0), -1, "'gymjax:stream' holds -1.0, which uint32 cannot"),
    ],
)
def test_an_edit_that_the_env_cannot_hold(exported, key, index, value, message):
    exported[key] = exported[key].astype(float)
    exported[key][index] = value
    with pytest.raises(ValueError, match=message):
        depot().import_state(exported)


def test_an_edit_of_a_constant_or_of_none_is_not_ignored():
    env = gymjax.make("Pendulum-v1", backend="jax", keep=["last_u"])
    exported = env.export_state(env.reset(KEY)[0])
    with pytest.raises(ValueError, match=r"`last_u` is given a number, .* says that it is None"):
        env.import_state(exported | {"last_u": 1.5})
    with pytest.raises(ValueError, match="_has_reset` is False, and this env never changes it"):
        env.import_state(exported | {"OrderEnforcing._has_reset": False})


def test_a_damaged_export_is_named(exported):
    without = {key: array for key, array in exported.items() if key != "van"}
    for damaged, message in [
        (without, "has lost the key 'van'"),
        (exported | {"vann": 0}, "'vann' was not part of this export. Did you mean 'van'"),
        (exported | {"van": np.zeros((3, 5))}, r"'van' to have shape \(3, 2\), got \(3, 5\)"),
        (exported | {"van": np.zeros(2)}, r"'van' to have shape \(3, 2\), got \(2,\)"),
        (exported | {"sizes": np.zeros((3, 1))}, "'sizes' has fewer items than its length says"),
        (with_header(exported, format=2), "has format 2, .* Upgrade gymjax"),
        ({key: array[:2] for key, array in exported.items()}, "'gymjax:header' is damaged"),
        ({"van": 1}, "has no key 'gymjax:header'"),
    ]:
        with pytest.raises(ValueError, match=message):
            depot().import_state(damaged)


def test_another_env_is_named(exported):
    wider = wrappers.TimeLimit(depot(), 3)
    for env, message in [
        (made("CartPole-v1"), "is of Depot, and this env's state is of CartPole-v1"),
        (Track(), "is of Depot, and this env's state is of Track"),
        (wider, r"gymjax wrappers \[\], and .* \['TimeLimit'\]"),
    ]:
        with pytest.raises(ValueError, match=message):
            env.import_state(exported)
    with pytest.raises(ValueError, match=r"Gymnasium wrappers \['ClipReward'\], .*TimeLimit"):
        depot().import_state(with_header(exported, gymnasium_wrappers=["ClipReward"]))
    small_lake, large_lake = (gymjax.make("FrozenLake-v1", map_name=m) for m in ("4x4", "8x8"))
    with pytest.raises(ValueError, match=r"observation space Discrete\(16\), .* Discrete\(64\)"):
        large_lake.import_state(small_lake.export_state(small_lake.reset(KEY)[0]))


def test_another_layout_takes_the_export_unless_it_needs_more(exported):
    env = compiled(gym.wrappers.TimeLimit(Depot(fee=1), 9), capacities={"*": 20})
    for each in (exported, with_header(exported, release="0.0.1")):
        with pytest.raises(ValueError, match=r"`previous` .* was dropped .* and this env needs it"):
            env.import_state(each)
    env = compiled(python_depot(), capacities={"*": 20}, keep=["previous"])
    kept = played(env, started(env), ACTIONS[:4])[0]
    roomier = env.export_state(kept)
    np.testing.assert_array_equal(roomier["sizes"], np.pad(exported["sizes"], [(0, 0), (0, 12)]))
    # The other way round, what is not needed is left out.
    assert_same(depot().export_state(depot().import_state(roomier)), exported)


def test_what_one_env_changed_and_another_only_reads():
    class Meter(Scalar):
        def __init__(self, runs):
            self.runs, self.level = runs, 1.0

        def move(self, action):
            if self.runs:
                self.level += 1
            return self.level

    running, stopped = compiled(Meter(True)), compiled(Meter(False))
    state, _ = running.reset(KEY)
    assert stopped.step(stopped.import_state(running.export_state(state)), 0)[1].reward == 1
    with pytest.raises(ValueError, match=r"`level` is 2\.0, and this env never changes it"):
        stopped.import_state(running.export_state(running.step(state, 0)[0]))


class Shop(Scalar):
    def reset(self, *, seed=None, options=None):
        self.mode = (options or {}).get("mode", "open")
        return super().reset(seed=seed)

    def move(self, action):
        return len(self.mode)


def test_options_that_widen_the_state_are_passed_again():
    env, options = compiled(Shop()), {"mode": "closed"}
    exported = env.export_state(env.reset(KEY, options=options)[0])
    with pytest.raises(ValueError, match="`mode` is 'closed', and this env only holds 'open'"):
        env.import_state(exported)
    assert env.step(env.import_state(exported, options=options), 0)[1].reward == 6


def test_any_batch_shape(exported):
    state = jax.tree.map(lambda x: jnp.stack([x, x[::-1]]), depot().import_state(exported))
    nested = depot().export_state(state)
    np.testing.assert_array_equal(nested["sizes"][1], exported["sizes"][::-1])
    assert_same(depot().export_state(depot().import_state(nested)), nested)
    one = {key: array if key == "gymjax:header" else array[1, 0] for key, array in nested.items()}
    assert_same(depot().export_state(depot().import_state(one)), one)


def test_a_failure_survives_with_its_message_though_its_code_has_changed(exported):
    exported["tips"][2] = 1000
    failed = depot().export_state(played(depot(), depot().import_state(exported), ACTIONS[:1])[0])
    ((code, description),) = header_of(failed)["failures"].items()
    failed["gymjax:failure"][2] = other = int(code) ^ 2
    state = depot().import_state(with_header(failed, failures={other: description}))
    state, steps = played(depot(), state, ACTIONS[:1])
    assert np.isnan(steps.reward[0]).tolist() == [False, False, True]
    with pytest.raises(AssertionError, match=r"(?s)too generous.*envs.py.*lane 2"):
        depot().raise_if_failed(state)


def test_a_native_failure_survives():
    env = Fragile()
    state, _ = env.step(env.reset(KEY)[0], np.float32([6]))
    with pytest.raises(ZeroDivisionError, match="pushed too hard"):
        env.raise_if_failed(env.import_state(env.export_state(state)))


def test_normaliser_statistics_load_at_any_batch_size():
    env = stack(depot())
    trained = env.export_state(played(env, started(env), ACTIONS[:4])[0])
    keys = [f"gymjax:NormalizeObservation.{name}" for name in ("mean", "var", "count")]
    assert [trained[key].shape for key in keys] == [(2, 6), (2, 6), ()]
    for fresh in (jax.tree.map(lambda x, i=i: x[i], started(env)) for i in (slice(2), 0)):
        state = env.import_state(env.export_state(fresh) | {key: trained[key] for key in keys})
        np.testing.assert_array_equal(env.env.statistics(state)["mean"], trained[keys[0]])


class Keyed(Track):
    def initial(self, key, params):
        state = {"key": key, "a/b": jnp.zeros(0), "half": jnp.ones(2, jnp.float16)}
        return state, gymjax.TimeStep([0, 0])

    def transition(self, key, state, action, params):
        return state, gymjax.TimeStep(jax.random.uniform(state["key"], (2,)))


def test_a_native_state_with_a_key_and_an_empty_array():
    env = Keyed()
    assert_survives_every_step(env, np.zeros((1, 3, 1), np.float32))
    exported = env.export_state(started(env))
    with pytest.raises(ValueError, match=r"holds 1000000.0, which float16 cannot"):
        env.import_state(exported | {"state['half']": np.full((3, 2), 1e6)})


def test_misuse_is_explained():
    state = started(depot())
    with pytest.raises(TypeError, match="call it outside jit"):
        jax.jit(depot().export_state)(state)
    with pytest.raises(TypeError, match="Expected a dict from export_state, got EnvState"):
        depot().import_state(state)
    with pytest.raises(ValueError, match="from another env"):
        made("CartPole-v1").export_state(state)
    with pytest.raises(ValueError, match="other wrappers"):
        stack(depot()).export_state(state)
    host = wrappers.TimeLimit(gymjax.wrap(Depot(), backend="host"), 3)
    with pytest.raises(NotImplementedError, match="runs on the host"):
        host.export_state(host.reset(KEY)[0])
