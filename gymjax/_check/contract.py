"""The contract of `Env`, checked on a running env."""

import copy
import operator
import pickle
from collections.abc import Iterator
from typing import Any

import chex
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces

from gymjax._check.report import Report
from gymjax._core import native
from gymjax._core.env import Env
from gymjax._objects.origin import Origin, last_line
from gymjax._pytree.tree_map import each_part, map_parts
from gymjax._rollout import rollout
from gymjax.spaces import contains, sample


def check_contract(env: Env, num_steps: int, num_envs: int, seed: int) -> Report:
    """Check `env` and its wrappers over a rollout of the given size."""
    inner = env._innermost
    report, key = Report(type(inner).__name__), jax.random.key(seed)
    try:
        jax.eval_shape(env.reset, key)
        if type(inner).transition is not Env.transition:
            _check_native_types(inner, key, report)
        _check_steps(env, key, report)
        _check_rollout(env, key, num_steps, num_envs, report)
        _check_copies(env, report)
    except Exception as error:  # The env's own code can raise anything, and that is a finding.
        lines = last_line(error, Origin.USER), f"{type(error).__name__}: {error}"
        report.problems.append("\n".join(filter(None, lines)))
    return report


def _check_native_types(env: Env, key: jax.Array, report: Report) -> None:
    """Look at what the env itself returns, before `reset` and `step` give it common types."""
    start, _ = native.trace_initial(env, env.params)
    after, _ = native.trace_transition(env, start, env.params)
    later = native.named_leaves(after, "state")
    for path, leaf in native.named_leaves(start, "state").items():
        new = later[path]
        # A Python number has no dtype of its own yet.
        if leaf.weak_type or leaf.dtype == new.dtype:
            continue
        if new.weak_type and jnp.result_type(leaf, new) == leaf.dtype:
            continue
        report.problems.append(
            f"{path} is {leaf.dtype} after initial but {new.dtype} after transition. "
            "Give it one dtype."
        )
    first = jax.jit(lambda key: native.call_initial(env, key, env.params, None)[1])(key)
    if np.any(first.reward) or first.done:
        report.warnings.append("The reward and flags that initial returns are ignored.")


def _check_steps(env: Env, key: jax.Array, report: Report) -> None:
    """Step from Python, twice over: each run must trace once, and both must agree."""
    action, runs = sample(env.action_space, key), []
    for _ in range(2):
        timesteps, traces = _first_steps(env, key, action)
        runs.append(native.named_leaves(timesteps[:2], "timesteps"))
        if len(traces) > 1:
            changed = [path for path in traces[0] if traces[0][path] != traces[1].get(path)]
            report.problems.append(
                f"step is traced again after its first call, because "
                f"{', '.join(changed) or 'a static field of the state'} changed type."
            )
            return
    try:
        chex.assert_trees_all_equal(*runs)
    except AssertionError:
        report.problems.append(
            "The same key gives different results from one trace to the next. Draw from the key "
            "with jax.random: np.random, a clock or a changing attribute becomes a constant."
        )


def _first_steps(env: Env, key: jax.Array, action: Any) -> tuple[list, list[dict]]:
    """A few timesteps from functions that are newly jitted, and the state's types in each trace."""
    traces = []

    @jax.jit
    def step(state: Any) -> Any:
        traces.append(native.named_leaves(jax.tree.map(jax.typeof, state), "state"))
        return env.step(state, action)

    state, timestep = jax.jit(lambda key: env.reset(key))(key)
    timesteps = [timestep]
    while len(timesteps) < 4 and not timestep.done:
        state, timestep = step(state)
        timesteps.append(timestep)
    return timesteps, traces


def _check_rollout(env: Env, key: jax.Array, num_steps: int, num_envs: int, report: Report) -> None:
    trajectory = rollout(env, None, key, num_steps, num_envs)
    seen = jax.tree.map(
        lambda obs, after: np.concatenate([*np.asarray(obs), *np.asarray(after)]),
        trajectory.obs,
        trajectory.next_obs,
    )
    for text, is_harmless in _misfits(env.observation_space, seen):
        # A host env gives the original's observations, so any misfit is the original's too.
        (report.warnings if is_harmless or env.backend == "host" else report.problems).append(text)
    rewards = np.asarray(trajectory.reward)
    if not np.isfinite(rewards).all():
        index = tuple(np.argwhere(~np.isfinite(rewards))[0])
        report.problems.append(f"The reward is {rewards[index]} at step {index[0] + 1}.")
    episodes = int(np.sum(trajectory.done))
    report.notes.append(
        f"Ran {num_steps} random steps in {num_envs} lanes, in which {episodes} episodes ended."
    )


def _misfits(space: spaces.Space, obs: Any) -> Iterator[tuple[str, bool]]:
    """Each way in which the batch `obs` is unlike `space`, and whether that is harmless."""
    try:
        map_parts(lambda *_: None, space, obs, "obs")
    except ValueError as error:
        yield f"The observation is unlike its space {space}. {error}", False
        return
    for part, values, path in each_part(space, obs):
        if part.shape is not None and (misfit := _type_misfit(part, values, path)):
            text, is_harmless = misfit
            yield text, is_harmless
            if not is_harmless:
                continue
        inside = np.asarray(jax.jit(jax.vmap(lambda x, part=part: contains(part, x)))(values))
        if not inside.all():
            example = jax.tree.map(operator.itemgetter(inside.argmin()), values)
            often = f"in {np.sum(~inside)} of {inside.size} observations"
            yield f"{path} is outside its space {often}: {example} is not in {part}.", False


def _type_misfit(space: spaces.Space, values: Any, path: str) -> tuple[str, bool] | None:
    if not isinstance(values, jax.Array | np.ndarray):
        return f"{path} is a {type(values).__name__}, but {space} holds arrays.", False
    if values.shape[1:] != space.shape:
        return f"{path} has shape {values.shape[1:]}, unlike its space {space}.", False
    expected = np.dtype(jax.dtypes.canonicalize_dtype(space.dtype))
    if values.dtype == expected:
        return None
    are_integers = values.dtype.kind in "iu" and expected.kind in "iu"
    return f"{path} has dtype {values.dtype}, unlike its space {space}.", are_integers


def _check_copies(env: Env, report: Report) -> None:
    copiers = {"deepcopy": copy.deepcopy, "pickle": lambda env: pickle.loads(pickle.dumps(env))}
    for name, copier in copiers.items():
        try:
            twin = copier(env)
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            report.warnings.append(f"The env does not survive {name}: {error}")
            continue
        if twin != env or hash(twin) != hash(env):
            report.warnings.append(
                f"After {name} the env is not equal to itself, so jit compiles the copy again."
            )
