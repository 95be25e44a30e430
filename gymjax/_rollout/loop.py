"""The rollout loop, as it is traced."""

import functools
from collections.abc import Callable
from typing import Any

import attrs
import jax
import jax.numpy as jnp
import numpy as np

from gymjax._core.actions import conform_action
from gymjax._core.env import Env
from gymjax._core.native import named_leaves, require_same_shapes
from gymjax._core.select import select
from gymjax._core.stream import Stream
from gymjax._rollout.blocks import block_size, in_blocks
from gymjax._rollout.lanes import Inputs, Lanes
from gymjax._rollout.trajectory import Checkpoint, Folded, Trajectory, Transition
from gymjax.spaces import sample
from gymjax.wrappers._cycle import SAME_STEP, cycling_state, episodic_state


@functools.partial(jax.jit, static_argnums=0)
def begin(lanes: Lanes, inputs: Inputs) -> Checkpoint:
    """Where the lanes start. Their own input is None or a `(state, timestep)`."""
    episodic, mode = lanes.env._episodic, lanes.env._autoreset_mode

    def begin_lane(memory: Any, params: Any, key: jax.Array, given: Any) -> Checkpoint:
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

    def begin_device(inputs: Inputs) -> tuple[Checkpoint, None]:
        params, (key, memory, _), given = inputs
        lane = functools.partial(begin_lane, memory)
        return lanes.map(lane, params, lanes.keys(key), given), None

    return lanes.spread(begin_device, inputs)[0]


def advance(
    lanes: Lanes, num_steps: int, functions: tuple, arrays: tuple, inputs: Inputs
) -> Trajectory | Folded:
    """Take `num_steps` steps. The lanes' own input is a checkpoint.

    `functions` are the policy and the fold's update, or None. Each takes its `arrays` first.
    """

    def advance_device(inputs: Inputs) -> tuple:
        params, (arrays, shared), start = inputs
        policy, update = (
            None if function is None else functools.partial(function, *held)
            for function, held in zip(functions, arrays, strict=True)
        )
        return _scan(lanes, num_steps, policy, update, Inputs(params, shared, start))

    (end, value), rows = lanes.spread(
        advance_device, inputs._replace(shared=(arrays, inputs.shared))
    )
    if rows is None:
        return Folded(value, end)
    return Trajectory(**attrs.asdict(rows, recurse=False), end=end)


def _scan(
    lanes: Lanes, num_steps: int, policy: Callable | None, update: Callable | None, inputs: Inputs
) -> tuple[tuple[Checkpoint, Any], Transition | None]:
    env, mode = lanes.env._episodic, lanes.env._autoreset_mode
    params, (key, first_memory, first_value), start = inputs

    def step_lane(params: Any, stream: Stream, carry: tuple) -> tuple[tuple, Transition | None]:
        at, value = carry
        lanes.env._require_own(at.state)
        action, memory = _act(env, policy, stream.key(at.steps), at)
        state, last, first = env._step_then_reset(episodic_state(mode, at.state), action, params)
        obs, memory = select(last.done, (first.obs, first_memory), (last.obs, memory))
        after = Checkpoint(cycling_state(mode, state), obs, memory, at.steps + np.uint32(1))
        row = Transition(
            at.obs, action, last.reward, last.terminated, last.truncated, last.obs, last.info
        )
        if update is None:
            return (after, value), row
        return (after, _fold(update, value, row)), None

    def scan(params: Any, own: tuple) -> tuple:
        keys, start = own
        # The policy's keys must not be those that the env's generator yields.
        streams = jax.vmap(lambda key: Stream.from_key(jax.random.fold_in(key, 0)))(keys)
        values = jax.vmap(lambda _: first_value)(start.steps)
        return jax.lax.scan(
            lambda carry, _: lanes.map(step_lane, params, streams, carry),
            (start, values),
            length=num_steps,
        )

    own = lanes.keys(key), start
    # A trajectory would have to be copied to put its blocks side by side.
    size = None if update is None else block_size(lanes)
    return scan(params, own) if size is None else in_blocks(lanes, size, scan, params, own)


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
        memory = _keep_dtypes(at.policy_state, memory, "policy_state", "the policy")
    return conform_action(env.action_space, action, "the policy's action"), memory


def _fold(update: Callable, value: Any, row: Transition) -> Any:
    new = update(value, row)
    before, after = (
        {path: np.shape(leaf) for path, leaf in named_leaves(tree, "value").items()}
        for tree in (value, new)
    )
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
