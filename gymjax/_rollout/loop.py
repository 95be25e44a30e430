"""The rollout loop, as it is traced."""

import functools
from collections.abc import Callable
from typing import Any

import attrs
import jax
import jax.numpy as jnp
import numpy as np

from gymjax._core.env import Env
from gymjax._core.exact import all_rounded
from gymjax._core.guards import require_own
from gymjax._core.native import require_same_shapes
from gymjax._core.stream import Stream
from gymjax._pytree.dict_keys import sortable
from gymjax._pytree.meshes import placed_like, with_auto_axes
from gymjax._pytree.select import select
from gymjax._rollout.lanes import Inputs, Lanes
from gymjax._rollout.resuming import kept_params, without_params
from gymjax._rollout.trajectory import Checkpoint, Folded, Trajectory, Transition
from gymjax.spaces import sample
from gymjax.wrappers._cycle import NEXT_STEP, SAME_STEP, cycling_state, episodic_state


def begin(env: Env, lanes: Lanes, inputs: Inputs) -> Checkpoint:
    """Where the lanes start. Their own input is None or `(state, obs, done)`."""
    episodic, mode = lanes.episodic(env), env._autoreset_mode

    def begin_lane(memory: Any, params: Any, key: jax.Array, given: Any) -> Checkpoint:
        if given is None:
            state, timestep = episodic.reset(key, params)
            obs = timestep.obs
        else:
            state, obs, done = given
            require_own(env, state)
            done = done | state.pop()[1] if mode == NEXT_STEP else done
            state = episodic_state(mode, state)
            like = jax.eval_shape(episodic._reset_where, done, state, params)[1].obs
            obs = _as_observed(obs, like)
            if mode != SAME_STEP:
                state, first = with_auto_axes(episodic._reset_where)(done, state, params)
                obs = select(done, first.obs, obs)
        start = Checkpoint(cycling_state(mode, state), obs, memory, jnp.uint32(0), None, np.False_)
        return placed_like(start, key)

    def begin_device(inputs: Inputs) -> tuple[Checkpoint, None]:
        params, (key, memory, _), given = inputs
        lane = functools.partial(begin_lane, memory)
        return lanes.map(lane, params, lanes.keys(key), given), None

    return lanes.spread(begin_device, inputs)[0]


def _as_observed(obs: Any, like: Any) -> Any:
    """The observation of `resume`, in the dtypes of the env's own."""
    expected, found = (jax.tree.map(lambda x: x.shape, tree) for tree in (like, obs))
    if expected != found:
        raise ValueError(f"Expected each obs of resume to have shape {expected}, got {found}.")
    return jax.tree.map(lambda given, own: given.astype(own.dtype), obs, like)


def advance(
    env: Env,
    lanes: Lanes,
    num_steps: int,
    functions: tuple,
    has_params: bool,
    arrays: tuple,
    inputs: Inputs,
) -> Trajectory | Folded:
    """Take `num_steps` steps. The lanes' own input is a checkpoint.

    `functions` are the policy and the fold's update, or None. Each takes its `arrays` first.
    `has_params` says whether the caller passed params.
    """

    def advance_device(inputs: Inputs) -> tuple:
        params, (arrays, shared), start = inputs
        policy, update = (
            None if function is None else functools.partial(function, *held)
            for function, held in zip(functions, arrays, strict=True)
        )
        start = without_params(start, has_params)
        return _scan(env, lanes, num_steps, policy, update, Inputs(params, shared, start))

    (end, value), rows = lanes.spread(
        advance_device, inputs._replace(shared=(arrays, inputs.shared))
    )
    kept = placed_like(kept_params(inputs.params, lanes.params_axes, end.steps), end.steps)
    end = attrs.evolve(end, params=kept, params_lost=jnp.zeros_like(end.steps, bool))
    if rows is None:
        return Folded(value, end)
    return Trajectory(**attrs.asdict(rows, recurse=False), end=end)


def _scan(
    env: Env,
    lanes: Lanes,
    num_steps: int,
    policy: Callable | None,
    update: Callable | None,
    inputs: Inputs,
) -> tuple[tuple[Checkpoint, Any], Transition | None]:
    episodic, mode = lanes.episodic(env), env._autoreset_mode
    params, (key, first_memory, first_value), start = inputs

    def step_lane(params: Any, stream: Stream, carry: tuple) -> tuple[tuple, Transition | None]:
        at, value = carry
        require_own(env, at.state)
        action, memory = _act(episodic, policy, stream.key(at.steps), at)
        state = episodic_state(mode, at.state)
        state, action = episodic._admit(state, action, "the policy's action")
        state, last, first = with_auto_axes(episodic._step_then_reset)(state, action, params)
        obs, memory = select(last.done, (first.obs, first_memory), (last.obs, memory))
        after = Checkpoint(cycling_state(mode, state), obs, memory, at.steps + np.uint32(1))
        row = Transition(
            at.obs,
            all_rounded(action),
            last.reward,
            last.terminated,
            last.truncated,
            last.obs,
            last.info,
        )
        if update is not None:
            value, row = _fold(update, value, row), None
        return placed_like((after, value), carry), row

    def scan(params: Any, own: tuple) -> tuple:
        keys, start = own
        # The policy's keys must not be those that the env's generator yields.
        streams = jax.vmap(lambda key: Stream.from_key(jax.random.fold_in(key, 0)))(keys)
        values = jax.vmap(lambda _: first_value)(start.steps)

        def step(carry: tuple, _: None) -> tuple:
            return lanes.map(step_lane, params, streams, carry)

        carry = placed_like((start, values), (params, keys, start, first_memory))
        if lanes.mesh is None and jax.sharding.get_abstract_mesh().manual_axes:
            # In a caller's shard_map, the policy and the fold may differ between devices too.
            carry = _placed_like_results(step, carry)
        return jax.lax.scan(step, carry, length=num_steps)

    own = lanes.keys(key), start
    # A trajectory would have to be copied to put its blocks side by side.
    size = None if update is None else lanes.block_size(env)
    return scan(params, own) if size is None else lanes.in_blocks(size, scan, params, own)


def _placed_like_results(step: Callable, carry: Any) -> Any:
    types = jax.make_jaxpr(lambda carry: step(carry, None)[0])(carry).out_avals
    axes = frozenset().union(*(each.manual_axis_type.varying for each in types))
    return placed_like(carry, jax.lax.pcast(jnp.zeros(()), tuple(sorted(axes)), to="varying"))


def _act(env: Env, policy: Callable | None, key: jax.Array, at: Checkpoint) -> tuple[Any, Any]:
    """The action and the policy's next state."""
    if policy is None:
        action, memory = sample(env.action_space, key), None
    elif at.policy_state is None:
        action, memory = sortable(policy(key, at.obs)), None
    else:
        result = sortable(policy(key, at.obs, at.policy_state))
        if not (isinstance(result, tuple) and len(result) == 2):
            raise TypeError("With policy_state, the policy must return (action, policy_state).")
        action, memory = result
        require_same_shapes(at.policy_state, memory, "policy_state", "the policy's step")
        memory = _keep_dtypes(at.policy_state, memory, "policy_state", "the policy")
    return action, memory


def _fold(update: Callable, value: Any, row: Transition) -> Any:
    new = sortable(update(value, row))
    before, after = (list(map(np.shape, jax.tree.leaves(tree))) for tree in (value, new))
    if before != after or jax.tree.structure(value) != jax.tree.structure(new):
        raise ValueError(
            "Expected the fold's update to return the structure and shapes of its initial value, "
            f"which is one lane's: {jax.tree.map(np.shape, value)} became "
            f"{jax.tree.map(np.shape, new)}."
        )
    return _keep_dtypes(value, new, "value", "the fold")


def _keep_dtypes(olds: Any, news: Any, name: str, function: str) -> Any:
    def keep(path: tuple, old: jax.Array, new: Any) -> jax.Array:
        if old.dtype != jnp.asarray(new).dtype and not np.can_cast(
            jnp.result_type(old, new), old.dtype, "same_kind"
        ):
            raise TypeError(
                f"{name}{jax.tree_util.keystr(path)} starts as {old.dtype}, but {function} returns "
                f"{jnp.result_type(new)}. Give the first {name} the dtype that {function} returns."
            )
        return jnp.asarray(new, old.dtype)

    return jax.tree.map_with_path(keep, olds, news)
