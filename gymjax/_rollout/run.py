"""The rollout loop."""

import functools
from collections.abc import Callable
from typing import Any

import attrs
import jax
import jax.numpy as jnp
import numpy as np

from gymjax._core.actions import conform_action
from gymjax._core.counts import require_count
from gymjax._core.env import Env
from gymjax._core.native import require_same_shapes
from gymjax._core.select import select
from gymjax._core.stream import Stream, require_key
from gymjax._rollout.arguments import lane_count, params_axes, require_same_memory
from gymjax._rollout.policy import contains_tracer, split_policy
from gymjax._rollout.program import Program
from gymjax._rollout.trajectory import Checkpoint, Trajectory
from gymjax.spaces import sample
from gymjax.wrappers._cycle import SAME_STEP, cycling_state, episodic_state


def rollout(
    env: Env,
    policy: Callable | None,
    key: jax.Array,
    num_steps: int,
    num_envs: int | None = None,
    *,
    params: Any = None,
    policy_state: Any = None,
    resume: Any = None,
) -> Trajectory:
    """Run `policy` for `num_steps` steps in each of `num_envs` lanes, resetting ended episodes.

    Lane `i` starts from `env.reset(jax.random.fold_in(key, i))`. Outside a trace, a lane's
    recorded failure is raised.

    Args:
        env: With or without `AutoReset`; the result is the same.
        policy: `policy(key, obs) -> action` for one lane, or None for random actions. New values
            in the arrays that it holds or closes over do not cause a recompilation.
        key: Seeds the envs and the policy.
        num_steps: The length of the time axis.
        num_envs: The number of lanes. The default is that of `resume`, or else 1.
        params: The env's params. A leaf with an extra leading axis gives each lane its own value.
        policy_state: One lane's memory at the start of every episode. With it, the policy is
            `policy(key, obs, policy_state) -> (action, policy_state)`.
        resume: An earlier rollout's `end`, which continues it exactly if `key` is the same, or a
            batched `(state, timestep)` from `reset` or `step`.
    """
    if not isinstance(env, Env):
        raise TypeError(
            f"rollout needs a gymjax.Env, got {type(env).__name__}. "
            "Pass a Gymnasium env through gymjax.wrap first."
        )
    if not (callable(policy) or (policy is None and policy_state is None)):
        expected = "policy(key, obs)" if policy_state is None else "policy(key, obs, policy_state)"
        raise TypeError(f"Expected a function {expected} as the policy, got {policy!r}.")
    require_key(key, "rollout derives a key for each of its `num_envs` lanes.")
    num_steps = require_count("num_steps", num_steps, least=0)
    num_envs = lane_count(num_envs, resume)
    policy_state = jax.tree.map(lambda x: jnp.asarray(x, jnp.asarray(x).dtype), policy_state)
    lanes = _Lanes(env, num_envs, params_axes(env, params, num_envs))

    if isinstance(resume, Checkpoint):
        require_same_memory(resume.policy_state, policy_state)
        start = resume
    else:
        start = _begin(lanes, key, params, policy_state, resume)
    inputs = key, params, policy_state, start

    if policy is None:
        trajectory = _run_program(lanes, num_steps, None, None, *inputs)
    else:
        program, arrays = split_policy(policy, *_policy_arguments(start))
        if contains_tracer((arrays, inputs)):
            # A program is not good for differentiation, and the caller's own jit does the caching.
            return _run(lanes, num_steps, policy, *inputs)
        trajectory = _run_program(lanes, num_steps, program, arrays, *inputs)
    if not contains_tracer(trajectory.end):
        env.raise_if_failed(trajectory.end.state)
    return trajectory


@attrs.frozen
class _Lanes:
    """A batch of one env. `params_axes` has a vmap axis for each leaf of the params."""

    env: Env
    count: int
    params_axes: tuple[int | None, ...]

    def map(self, function: Callable, params: Any, *args: Any) -> Any:
        """`function(params, *args)` in every lane."""
        leaves, structure = jax.tree.flatten(params)
        return jax.vmap(
            lambda leaves, args: function(jax.tree.unflatten(structure, leaves), *args),
            in_axes=(self.params_axes, 0),
        )(tuple(leaves), args)

    def keys(self, key: jax.Array) -> jax.Array:
        """One key for each lane, whatever the number of lanes."""
        indices = jnp.arange(self.count, dtype=np.uint32)
        return jax.vmap(jax.random.fold_in, in_axes=(None, 0))(key, indices)


@functools.partial(jax.jit, static_argnums=0)
def _begin(lanes: _Lanes, key: jax.Array, params: Any, memory: Any, given: Any) -> Checkpoint:
    episodic, mode = lanes.env._episodic, lanes.env._autoreset_mode

    def begin_lane(params: Any, key: jax.Array, given: Any) -> Checkpoint:
        if given is None:
            state, timestep = episodic.reset(key, params)
            obs = timestep.obs
        else:
            state, timestep = given
            lanes.env._require_own(state)
            state, obs = episodic_state(mode, state), timestep.obs
            if mode != SAME_STEP:
                state, first = episodic._reset_where(timestep.done, state, params)
                obs = select(timestep.done, first.obs, obs)
        return Checkpoint(cycling_state(mode, state), obs, memory, jnp.uint32(0))

    return lanes.map(begin_lane, params, lanes.keys(key), given)


def _run(
    lanes: _Lanes,
    num_steps: int,
    policy: Callable | None,
    key: jax.Array,
    params: Any,
    first_memory: Any,
    start: Checkpoint,
) -> Trajectory:
    env, mode = lanes.env._episodic, lanes.env._autoreset_mode

    def step_lane(params: Any, stream: Stream, at: Checkpoint) -> tuple[Checkpoint, tuple]:
        lanes.env._require_own(at.state)
        action, memory = _act(env, policy, stream.key(at.steps), at)
        state, last, first = env._step_then_reset(episodic_state(mode, at.state), action, params)
        obs, memory = select(last.done, (first.obs, first_memory), (last.obs, memory))
        row = at.obs, action, last.reward, last.terminated, last.truncated, last.obs, last.info
        return Checkpoint(cycling_state(mode, state), obs, memory, at.steps + np.uint32(1)), row

    # The policy's keys must not be those that the env's generator yields.
    streams = jax.vmap(lambda key: Stream.from_key(jax.random.fold_in(key, 0)))(lanes.keys(key))
    end, rows = jax.lax.scan(
        lambda at, _: lanes.map(step_lane, params, streams, at), start, length=num_steps
    )
    return Trajectory(*rows, end=end)


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def _run_program(
    lanes: _Lanes, num_steps: int, program: Program | None, arrays: Any, *inputs: Any
) -> Trajectory:
    policy = None if program is None else functools.partial(program, *arrays)
    return _run(lanes, num_steps, policy, *inputs)


def _act(env: Env, policy: Callable | None, key: jax.Array, at: Checkpoint) -> tuple[Any, Any]:
    """The action and the policy's next state."""
    if policy is None:
        action, memory = sample(env.action_space, key), None
    elif at.policy_state is None:
        action, memory = policy(key, at.obs), None
    else:
        result = policy(key, at.obs, at.policy_state)
        if not (isinstance(result, tuple) and len(result) == 2):
            raise TypeError("With policy_state, the policy must return (action, policy_state).")
        action, memory = result
        require_same_shapes(at.policy_state, memory, "policy_state", "the policy's step")
        memory = jax.tree.map(_keep_dtype, at.policy_state, memory)
    return conform_action(env.action_space, action, "the policy's action"), memory


def _keep_dtype(old: jax.Array, new: Any) -> jax.Array:
    if old.dtype != jnp.asarray(new).dtype and not np.can_cast(
        jnp.result_type(old, new), old.dtype, "same_kind"
    ):
        raise TypeError(
            f"policy_state starts as {old.dtype}, but the policy returns {jnp.result_type(new)}. "
            "Give the first policy_state the dtype that the policy returns."
        )
    return jnp.asarray(new, old.dtype)


def _policy_arguments(start: Checkpoint) -> tuple:
    """The shapes and dtypes of what the policy receives in one lane."""
    key = jax.eval_shape(_key_like_the_streams)
    obs, memory = jax.tree.map(
        lambda x: jax.ShapeDtypeStruct(x.shape[1:], x.dtype), (start.obs, start.policy_state)
    )
    return (key, obs) if memory is None else (key, obs, memory)


def _key_like_the_streams() -> jax.Array:
    return Stream(jnp.uint32(0), jnp.uint32(0)).key(0)
