"""The way to the gymnax adapter, whose classes need gymnax to be installed."""

from typing import Any

from gymjax._core.env import Env, require_env
from gymjax._process.installed import how_to_install, is_installed


def to_gymnax(env: Env, *, five_values: bool = False, params: Any = None) -> Any:
    """Return `env` as a gymnax `Environment`, which resets in the step that ends an episode.

    `step` returns `(obs, state, reward, terminated, truncated, info)`, as in gymnax 1.x. Outside
    jit it raises a run-time failure; for a state that comes out of jit there is `raise_if_failed`.

    Args:
        env: A gymjax env on any backend.
        five_values: Return `(obs, state, reward, done, info)`, as rejax and PureJaxRL need.
        params: What `default_params` stands for, if not `env.params`.
    """
    require_env(env, "to_gymnax")
    if not is_installed("gymnax"):
        raise ModuleNotFoundError(
            f"to_gymnax needs gymnax. {how_to_install('gymnax')}", name="gymnax"
        )
    from gymjax.adapters._gymnax_env import GymnaxAdapter

    return GymnaxAdapter(env._episodic, env.params if params is None else params, bool(five_values))
