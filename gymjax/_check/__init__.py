"""Checking that an env does what it should."""

from gymjax._check.contract import check_contract
from gymjax._check.host import check_host
from gymjax._check.report import Report
from gymjax._core.counts import require_count
from gymjax._core.env import Env


def check(env: Env, *, num_steps: int = 200, num_envs: int = 8, seed: int = 0) -> Report:
    """Run `env` on random actions, and return a printable report of what is wrong with it.

    It names a state field whose shape or dtype drifts, an observation outside its space, a reward
    that is not finite, code that is not pure, and retracing. `report.ok` says if all is well.
    """
    if not isinstance(env, Env):
        raise TypeError(
            f"check needs a gymjax.Env, got {type(env).__name__}. "
            "Pass a Gymnasium env through gymjax.wrap first."
        )
    num_steps = require_count("num_steps", num_steps, least=1)
    num_envs = require_count("num_envs", num_envs, least=1)
    if env.backend == "host":
        return check_host(env, num_steps, num_envs, require_count("seed", seed, least=0))
    return check_contract(env, num_steps, num_envs, require_count("seed", seed, least=0))
