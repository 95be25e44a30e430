"""`rollout`: from its arguments to one compiled program."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, overload

import attrs
import jax
import jax.numpy as jnp
from jax.sharding import Mesh

from gymjax._arguments import require_count
from gymjax._core.env import Env, require_env
from gymjax._core.stream import Stream, require_key
from gymjax._pytree.leaves import contains_tracer
from gymjax._pytree.meshes import placed_like
from gymjax._rollout import arguments
from gymjax._rollout.cache import jitted
from gymjax._rollout.lanes import Inputs, Lanes
from gymjax._rollout.loop import advance, begin
from gymjax._rollout.placement import readable
from gymjax._rollout.policy import as_on_one_device, split_policy
from gymjax._rollout.resuming import params_of, shaped_like
from gymjax._rollout.trajectory import Checkpoint, Folded, Trajectory, Transition


@overload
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
    devices: Sequence[Any] | Mesh | None = None,
    fold: None = None,
) -> Trajectory: ...
@overload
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
    devices: Sequence[Any] | Mesh | None = None,
    fold: tuple[Callable, Any],
) -> Folded: ...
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
    devices: Sequence[Any] | Mesh | None = None,
    fold: tuple[Callable, Any] | None = None,
) -> Trajectory | Folded:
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
            The default is those of the rollout that is resumed, or else `env.params`.
        policy_state: One lane's memory at the start of every episode. With it, the policy is
            `policy(key, obs, policy_state) -> (action, policy_state)`.
        resume: An earlier rollout's `end`, which continues it exactly if `key` is the same, or a
            batched `(state, timestep)` from `reset` or `step`.
        devices: A list of devices or a `jax.sharding.Mesh`. Each device steps an equal share of
            the lanes, and keeps their results. If they span processes, every process must make
            the same call.
        fold: A pair `(update, initial)`, to keep no trajectory. Each lane starts from `initial`
            and calls `update(value, step) -> value`, where `step` is one row of the trajectory.
            The result has `value`, with a leading env axis, and `end`.
    """
    require_env(env, "rollout")
    if not (callable(policy) or (policy is None and policy_state is None)):
        expected = "policy(key, obs)" if policy_state is None else "policy(key, obs, policy_state)"
        raise TypeError(f"Expected a function {expected} as the policy, got {policy!r}.")
    require_key(key, "rollout derives a key for each of its `num_envs` lanes.")
    num_steps = require_count("num_steps", num_steps, least=0)
    num_envs = arguments.lane_count(num_envs, resume)
    mesh = None if devices is None else arguments.mesh_of(devices)
    if mesh is None:
        arguments.require_movable("resume", resume)
        arguments.require_movable("params", params)
    else:
        arguments.require_spreadable(env, num_envs, mesh.size)
    update, initial = arguments.fold_parts(fold)
    has_params = params is not None
    if not has_params and isinstance(resume, Checkpoint) and resume._params is not None:
        params, axes = params_of(resume._params)
    else:
        params, axes = arguments.params_with_axes(env, params, num_envs)
    lanes = Lanes(num_envs, axes, mesh)

    shared = key, arguments.strong_arrays(policy_state, "policy_state"), initial
    if isinstance(resume, Checkpoint):
        arguments.require_same_memory(resume.policy_state, policy_state)
        inputs = lanes.placed(Inputs(params, shared, attrs.evolve(resume, params=None)))
    else:
        start = None if resume is None else arguments.start_from(env, resume, num_envs)
        inputs = lanes.placed(Inputs(params, shared, start))
        inputs = inputs._replace(own=jitted(env, begin, 1)(lanes, inputs))
        if env.backend == "host":
            # With inputs pending, XLA would run the loop in another thread, which is slower.
            jax.block_until_ready(inputs.own)

    programs, arrays = _split_functions(env, lanes, policy, update, inputs)
    run = jitted(env, advance, 4)
    in_shard_map = bool(jax.sharding.get_abstract_mesh().manual_axes)
    if any(programs) and (in_shard_map or contains_tracer((arrays, inputs))):
        # Equal programs may have different derivatives, and the caller's jit does the caching.
        run = functools.partial(advance, env)
        # Our own shard_map must be handed the arrays that the functions close over.
        if mesh is None:
            inputs = inputs._replace(own=placed_like(inputs.own, arrays))
            programs, arrays = (policy, update), ((), ())
    result = run(lanes, num_steps, programs, has_params, arrays, inputs)
    if not contains_tracer(result.end):
        state = result.end.state
        env.raise_if_failed(attrs.evolve(state, failure=readable(state.failure)))
    return attrs.evolve(result, end=shaped_like(result.end, resume))


def _split_functions(
    env: Env, lanes: Lanes, policy: Callable | None, update: Callable | None, inputs: Inputs
) -> tuple[tuple, tuple]:
    """The programs of the policy and of the fold's update, and the arrays that each holds."""

    def split(function: Callable, *args: Any) -> tuple:
        with as_on_one_device(lanes.mesh):
            program, arrays = split_policy(function, *args)
        return program, lanes.copied(arrays)

    start = inputs.own
    acting = folding = None, ()
    if policy is not None:
        key = _without_axes(jax.eval_shape(_key_like_the_streams), 0)
        obs, memory = _without_axes((start.obs, start.policy_state), 1)
        acting = split(policy, *((key, obs) if memory is None else (key, obs, memory)))
    if update is not None:
        no_steps = functools.partial(jitted(env, advance, 4), lanes, 0, (acting[0], None), True)
        rows = jax.eval_shape(no_steps, (acting[1], ()), inputs)
        step = Transition(*(getattr(rows, field.name) for field in attrs.fields(Transition)))
        folding = split(update, _without_axes(inputs.shared[2], 0), _without_axes(step, 2))
    return (acting[0], folding[0]), (acting[1], folding[1])


def _without_axes(tree: Any, count: int) -> Any:
    return jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape[count:], x.dtype), tree)


def _key_like_the_streams() -> jax.Array:
    return Stream(jnp.uint32(0), jnp.uint32(0)).key(0)
