import functools
import os
import types

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import gymjax
from gymjax import rollout
from gymjax.wrappers import AutoReset, TimeLimit
from tests.core.small_envs import KEY, Fragile, Track, Walk, compilations, keys, run


def rows(trajectory):
    return jax.tree.map(np.asarray, trajectory.replace(end=None))


@pytest.fixture(scope="module")
def random_walk():
    return rows(rollout(Walk(), None, KEY, 8, 4))


def test_a_rollout_is_what_stepping_by_hand_gives(random_walk):
    lane_keys = jax.vmap(lambda lane: jax.random.fold_in(KEY, lane))(np.arange(4))
    _, by_hand = run(AutoReset(Walk()), random_walk.action, lane_keys)
    before, after = (jax.tree.map(lambda x, s=s: x[s], by_hand) for s in (np.s_[:-1], np.s_[1:]))
    chex.assert_trees_all_equal(random_walk.obs, before.obs)
    chex.assert_trees_all_equal(random_walk.next_obs, after.info["final_obs"])
    chex.assert_trees_all_equal(random_walk.reward, after.reward)
    assert random_walk.obs["clock"][0][:, 0].tolist() == [0, 1, 2, 0, 1, 2, 0, 1]
    assert random_walk.next_obs["clock"][0][:, 0].tolist() == [1, 2, 3, 1, 2, 3, 1, 2]
    assert random_walk.done.sum() == 8
    assert not random_walk.truncated.any()


def test_random_actions_differ_between_steps_and_lanes(random_walk):
    assert len(np.unique(random_walk.action)) == 32


def test_a_lane_does_not_depend_on_the_batch_size_or_the_kind_of_key(random_walk):
    alone = rows(rollout(Walk(), None, jax.random.PRNGKey(0), 8))
    chex.assert_trees_all_equal(alone, jax.tree.map(lambda x: x[:, :1], random_walk))


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["same_step", "next_step"])
def test_resumed_halves_under_autoreset_are_the_same_rollout(random_walk, mode):
    env = AutoReset(Walk(), mode)
    first = rollout(env, None, KEY, 4, 4)
    second = rollout(env, None, KEY, 4, resume=first.end)
    joined = jax.tree.map(lambda *halves: np.concatenate(halves), rows(first), rows(second))
    chex.assert_trees_all_equal(joined, random_walk)
    jax.eval_shape(jax.vmap(env.step), second.end.state, np.zeros(4))


def test_starting_from_a_pair_resets_the_lanes_that_are_done():
    env = Track()
    state, timesteps = run(env, np.float32([[[1], [3]]]))
    last = jax.tree.map(lambda x: x[-1], timesteps)
    trajectory = rollout(env, None, KEY, 1, resume=(state, last))
    assert trajectory.obs[0].tolist() == [[1.5, 1], [0.5, 0]]
    assert trajectory.next_obs[0, :, 1].tolist() == [2, 1]


def test_recurrent_state_restarts_with_the_episode_and_resumes():
    def policy(key, obs, count):
        return count[None] / 8, count + 1

    env = TimeLimit(Track(), 3)
    first = rollout(env, policy, KEY, 4, policy_state=0)
    second = rollout(env, policy, KEY, 4, policy_state=0, resume=first.end)
    assert (np.append(first.action, second.action) * 8).tolist() == [0, 1, 2, 0, 1, 2, 0, 1]
    with pytest.raises(ValueError, match="Resume with the policy_state"):
        rollout(env, policy, KEY, 4, resume=first.end)


def test_params_may_differ_between_lanes(random_walk):
    env = Walk()
    moved = rollout(env, None, KEY, 1, 4, params=env.params.replace(speed=np.arange(4.0)))
    expected = random_walk.next_obs["x"][0] + (np.arange(4) - 1) * random_walk.action[0]
    np.testing.assert_allclose(moved.next_obs["x"][0], expected, atol=1e-6)


def constant(weights, key, obs):
    return jax.nn.relu(weights)


@gymjax.struct
class Module:
    weights: jax.Array

    def __call__(self, key, obs):
        return constant(self.weights, key, obs)


def first_action(policy):
    return np.asarray(rollout(Track(), policy, KEY, 1).action).item()


@pytest.mark.parametrize(
    "make_policy",
    [
        Module,
        lambda weights: Module(weights).__call__,
        lambda weights: jax.tree_util.Partial(constant, weights),
        lambda weights: functools.partial(constant, np.asarray(weights)),
        lambda weights: lambda key, obs: constant(weights, key, obs),
        lambda weights: functools.partial(lambda w, k, o: jnp.full(1, w), weights.item()),
    ],
    ids=["pytree", "method", "Partial", "partial", "closure", "float"],
)
def test_new_weights_take_effect_without_compiling(make_policy):
    old, new = jnp.asarray(np.float32([1])), jnp.asarray(np.float32([2]))
    assert first_action(make_policy(old)) == 1
    with compilations() as compiled:
        assert first_action(make_policy(new)) == 2
    assert not compiled


def test_a_policy_that_is_handed_its_weights_sees_what_it_reads_by_any_route(monkeypatch):
    def policy(weights, key, obs):
        return weights * float(os.environ["GAIN"])

    for gain in (1, 2):
        monkeypatch.setenv("GAIN", str(gain))
        assert first_action(functools.partial(policy, np.float32([1]))) == gain


def test_a_float_that_the_policy_branches_on_stays_concrete():
    def policy(key, obs, *, epsilon):
        return jnp.ones(1) if epsilon > 0 else jnp.zeros(1)

    assert [first_action(functools.partial(policy, epsilon=e)) for e in (0.0, 0.1)] == [0, 1]


SETTINGS = types.ModuleType("settings")


@pytest.mark.parametrize("weights", [0, np.float32([0])], ids=["closure", "weights"])
def test_a_policy_is_never_stale(weights):
    class Agent:
        bias = 0.0

    def helper():
        return SETTINGS.bias

    def act(weights, key, obs):
        return weights + table + np.float32([number + helpers[0]() + agent.extra + Agent.bias])

    number, table, agent, SETTINGS.bias = 0.0, np.zeros(1, np.float32), Agent(), 0.0
    agent.extra, helpers = 0.0, {0: helper}
    policy = functools.partial(act, weights)
    assert first_action(policy) == 0
    number = 1.0
    assert first_action(policy) == 1
    table[0] = 1
    assert first_action(policy) == 2
    SETTINGS.bias = 1.0
    assert first_action(policy) == 3
    agent.extra = 1.0
    assert first_action(policy) == 4
    Agent.bias = 1.0
    assert first_action(policy) == 5


def test_policies_that_differ_inside_a_jitted_function_are_told_apart():
    for value in (1, 2):
        table = np.float32([value, 0])
        assert first_action(jax.jit(lambda key, obs, table=table: obs[:1] * 0 + table @ obs)) == (
            value / 2
        )


@pytest.mark.slow
def test_gradients_for_weights_and_params_match_finite_differences():
    env = Walk()

    def total(numbers):
        params = env.params.replace(speed=numbers[1])

        def policy(key, obs):
            return jnp.tanh(numbers[0] * obs["x"])

        return rollout(env, policy, KEY, 5, 2, params=params).reward.sum()

    point = np.float32([0.3, 0.7])
    nudges = 0.01 * np.concatenate([np.eye(2), -np.eye(2)], dtype=np.float32)
    values = jax.jit(jax.vmap(total))(point + nudges)
    expected = (values[:2] - values[2:]) / 0.02
    np.testing.assert_allclose(jax.jit(jax.grad(total))(point), expected, rtol=1e-3)


def tally(value, step):
    return {"reward": value["reward"] + step.reward, "episodes": value["episodes"] + step.done}


TALLY = tally, {"reward": np.zeros(2), "episodes": 0}


def test_a_fold_sees_the_rows_of_the_trajectory_and_restarts_when_resumed(random_walk):
    first = rollout(Walk(), None, KEY, 4, 4, fold=TALLY)
    second = rollout(Walk(), None, KEY, 4, resume=first.end, fold=TALLY)
    for result, steps in ((first, np.s_[:4]), (second, np.s_[4:])):
        np.testing.assert_array_equal(result.value["reward"], random_walk.reward[steps].sum(0))
        np.testing.assert_array_equal(result.value["episodes"], random_walk.done[steps].sum(0))


def test_a_fold_is_never_stale_and_new_arrays_in_it_compile_nothing():
    def count(weight):
        fold = (lambda total, step: total + weight * step.reward[0], np.zeros(1))
        return np.asarray(rollout(Walk(), None, KEY, 3, fold=fold).value).item()

    old, new = jnp.asarray(np.float32([1])), jnp.asarray(np.float32([2]))
    assert count(old) == 3
    with compilations() as compiled:
        assert count(new) == 6
    assert not compiled


@pytest.mark.slow
def test_the_memory_of_a_fold_does_not_grow_with_the_length():
    def memory(num_steps, fold):
        program = jax.jit(lambda key: rollout(Walk(), None, key, num_steps, 64, fold=fold))
        sizes = program.lower(KEY).compile().memory_analysis()
        return sizes.temp_size_in_bytes + sizes.output_size_in_bytes

    assert memory(10**9, TALLY) == memory(100, TALLY) < memory(100, None) / 10


def test_a_fold_can_be_differentiated():
    def total(gain, fold):
        result = rollout(Walk(), lambda key, obs: gain * obs["x"], KEY, 2, 2, fold=fold)
        return (result.reward if fold is None else result.value["reward"]).sum()

    slopes = jax.jit(lambda gain: [jax.grad(total)(gain, fold) for fold in (TALLY, None)])(0.5)
    assert slopes[0] == pytest.approx(slopes[1])
    assert slopes[0] > 0


def test_a_failure_is_raised_outside_a_trace_and_returned_inside():
    def fail():
        return rollout(Fragile(), lambda key, obs: jnp.full(1, 9.0), KEY, 2, 2)

    with pytest.raises(ZeroDivisionError, match="lane 0"):
        fail()
    assert np.isnan(jax.jit(fail)().reward).all()


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"env": "Track"}, TypeError, r"gymjax\.wrap"),
        ({"policy": 3}, TypeError, r"policy\(key, obs\)"),
        ({"key": 0}, TypeError, r"jax\.random\.key"),
        ({"key": keys(2)}, ValueError, "num_envs"),
        ({"num_steps": 1e3}, TypeError, "num_steps"),
        ({"num_envs": 0}, ValueError, "at least 1"),
        ({"resume": {}}, TypeError, "`end`"),
        ({"params": Walk.params.replace(speed=np.ones(3))}, ValueError, r"params\.speed"),
        ({"policy": lambda key, obs: np.ones(4)}, ValueError, "the policy's action of shape"),
        ({"policy": lambda k, o, m: 0.0, "policy_state": 0}, TypeError, "must return"),
        ({"policy": lambda k, o, m: (0.0, 0.5), "policy_state": 0}, TypeError, "starts as int32"),
        ({"policy": lambda k, o, m: (0.0, m[None]), "policy_state": 0}, ValueError, "has shape"),
        ({"fold": tally}, TypeError, r"pair \(update, initial\)"),
        ({"fold": (tally, "zero")}, TypeError, "initial value to hold only numbers"),
        ({"fold": (lambda v, s: v + s.reward, 0.0)}, ValueError, r"\(\) became \(2,\)"),
        ({"fold": (lambda v, s: [s.reward[0]], [0])}, TypeError, r"value\[0\] starts as int32"),
        ({"devices": 2}, TypeError, r"jax\.devices\(\)"),
        ({"devices": []}, TypeError, r"jax\.devices\(\)"),
        ({"devices": jax.devices()[:1] * 2}, ValueError, "each device once"),
    ],
)
def test_bad_arguments_are_explained(arguments, error, message):
    defaults = {"env": Walk(), "policy": None, "key": KEY, "num_steps": 8, "num_envs": 4}
    with pytest.raises(error, match=message):
        rollout(**defaults | arguments)
