"""Running Gymnasium's vector envs beside a batch of gymjax envs."""

import jax
import numpy as np
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from tests.core.small_envs import GymTrack

MODES = {"same_step": AutoresetMode.SAME_STEP, "next_step": AutoresetMode.NEXT_STEP}


def sync_env(mode, lanes, wrap=lambda env: env):
    return SyncVectorEnv([lambda: wrap(GymTrack())] * lanes, autoreset_mode=MODES[mode])


def assert_same_run(timesteps, reference, actions, tolerance=0.0):
    """Compare with what the vector env `reference` does, and return its infos."""
    obs, info = reference.reset()
    zeros = np.zeros(reference.num_envs)
    results = [(obs, zeros, zeros, zeros, info), *map(reference.step, actions)]
    *expected, infos = zip(*results, strict=True)
    for name, values in zip(["obs", "reward", "terminated", "truncated"], expected, strict=True):
        found = getattr(timesteps, name)
        np.testing.assert_allclose(found, values, rtol=tolerance, atol=tolerance, err_msg=name)
    assert timesteps.terminated.any()
    assert timesteps.truncated.any()
    return infos


def assert_same_infos(found, expected_infos, tolerance=0.0):
    for time, expected in enumerate(expected_infos):
        info = jax.tree.map(lambda x, time=time: x[time], found)
        _assert_same_info(info, expected, np.True_, tolerance)


def _assert_same_info(info, expected, within, tolerance):
    assert {key.lstrip("_") for key in expected} <= set(info)
    for key in (key for key in info if not key.startswith("_")):
        present = within & info.get(f"_{key}", True)
        np.testing.assert_array_equal(present, expected.get(f"_{key}", False), err_msg=key)
        if key not in expected:
            continue
        if isinstance(info[key], dict):
            _assert_same_info(info[key], expected[key], present, tolerance)
        else:
            lanes = expected[f"_{key}"]
            values = np.stack(expected[key][lanes])
            np.testing.assert_allclose(info[key][lanes], values, rtol=tolerance, atol=tolerance)
