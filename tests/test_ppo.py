"""The PPO example. tests/benchmarks/training.py trains it to the end."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from gymnasium import spaces

import gymjax
from tests.compiler.env_support import Scalar

EXAMPLES = Path(__file__).parents[1] / "examples"


class Dials(Scalar):
    def __init__(self, counts):
        self.action_space = spaces.MultiDiscrete(counts, start=[5, -1])

    def move(self, action):
        return action.sum()


@pytest.fixture(scope="module")
def ppo():
    return SimpleNamespace(**runpy.run_path(str(EXAMPLES / "ppo.py")))


def config_of(ppo, name, **changes):
    config = gymjax.config.load(EXAMPLES / f"ppo_{name}.yaml", ppo.Config)
    return gymjax.config.replace(config, changes)


@pytest.mark.longest
def test_each_seed_learns_on_a_compiled_env(ppo):
    small = {"total_steps": 16_000, "num_envs": 16, "hidden": [16], "learning_rate": 0.02}
    config = config_of(ppo, "cartpole", backend="jax", stretches=2, **small)
    trainer = ppo.Trainer(ppo.make_env(config), config)
    keys = jax.random.split(jax.random.key(0), 2)
    curves = np.hstack([returns for _, returns in trainer.train(keys)])
    assert curves.shape == (2, 16)
    assert (curves[:, 0] < 30).all()
    assert (np.nanmean(curves[:, -4:], axis=1) > 100).all()
    assert curves[0, 0] != curves[1, 0]


@pytest.mark.longest
def test_the_command_trains_on_a_host_env_and_plots(ppo, tmp_path, capsys):
    small = {"total_steps": 400, "num_envs": 1, "num_seeds": 2, "minibatches": 2, "hidden": []}
    gymjax.config.save(config_of(ppo, "pendulum", backend="host", **small), tmp_path / "run.yaml")
    ppo.main([str(tmp_path / "run.yaml"), "--plot", str(tmp_path / "curve.png")])
    out, progress = capsys.readouterr()
    returns = [float(x) for x in out.splitlines()[0].partition(":")[2].split(",")]
    assert len(set(returns)) == 2
    assert all(-2000 < x < -100 for x in returns)
    assert "100%" in progress
    assert (tmp_path / "curve.png").read_bytes().startswith(b"\x89PNG")


def test_a_class_with_several_choices_for_an_action(ppo):
    values = {"env": f"{__name__}:Dials", "env_kwargs": {"counts": [2, 3]}, "hidden": []}
    config = gymjax.config.HyperParameters(values, ppo.Config)
    env = ppo.make_env(config)

    @jax.jit
    @jax.vmap
    def act(key):
        policy = ppo.Agent(env, config, key).policy(np.zeros(1))
        action = policy.sample(key)
        return action, policy.log_prob(action), policy.entropy()

    actions, log_probs, entropies = act(jax.random.split(jax.random.key(1), 100))
    assert set(map(tuple, actions.tolist())) == {(a, b) for a in (5, 6) for b in (-1, 0, 1)}
    assert np.allclose(-log_probs, np.log(6)) and np.allclose(entropies, np.log(6))


def test_a_bad_config_is_explained(ppo, tmp_path, capsys):
    path = tmp_path / "run.yaml"
    path.write_text((EXAMPLES / "ppo_breakout.yaml").read_text() + "epoch: 3\n")
    with pytest.raises(SystemExit):
        ppo.main([str(path)])
    assert "Did you mean 'epochs'" in capsys.readouterr().err
    with pytest.raises(gymjax.config.ConfigError, match="minibatches must divide"):
        config_of(ppo, "breakout", minibatches=7)
