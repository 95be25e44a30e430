import runpy
from pathlib import Path

import attrs
import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces

import gymjax
from tests.core.small_envs import Place, Track, Walk


def check(env):
    return gymjax.check(env, num_steps=10, num_envs=2)


@pytest.mark.slow
def test_a_sound_env_passes_and_a_warning_does_not_fail_it():
    class Local(Walk):
        pass

    report = check(Local())
    assert report.ok
    verdict, warning, note = str(report).splitlines()
    assert verdict == "Local: ok"
    assert warning.startswith("  warning: The env does not survive pickle")
    assert note == "  note: Ran 10 random steps in 2 lanes, in which 6 episodes ended."


class ShapeDrift(Track):
    def initial(self, key, params):
        return Place(jnp.zeros(()), 0), gymjax.TimeStep([0, 0])

    def transition(self, key, state, action, params):
        return Place(state.position + action, state.time), gymjax.TimeStep([0, 0])


class Sloppy(Walk):
    observation_space = spaces.Dict(
        x=spaces.Box(-np.inf, np.inf, (1,)),
        clock=spaces.Tuple([spaces.Discrete(3), spaces.Box(0, 1, (2,), int)]),
    )

    def initial(self, key, params):
        state = Place(jnp.int32(0), jnp.int32(0))
        return state, gymjax.TimeStep(self.observe(state), reward=1.0)

    def transition(self, key, state, action, params):
        state, timestep = super().transition(key, state, action, params)
        return state, timestep.replace(reward=1 / (state.time - 2))


class Impure(Track):
    def transition(self, key, state, action, params):
        return super().transition(key, state, action + np.random.default_rng().random(), params)


class Branching(Track):
    def transition(self, key, state, action, params):
        if action[0] > 0:
            action = -action
        return super().transition(key, state, action, params)


class Retracing(Track):
    def _reset(self, stream, params, state, options):
        state, timestep = super()._reset(stream, params, state, options)
        return attrs.evolve(state, data=Place(jnp.asarray(0.5), state.data.time)), timestep


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env", "findings"),
    [
        (ShapeDrift(), ["state.position has shape ()", "(1,) after transition"]),
        (Impure(), ["The same key gives different results"]),
        (Branching(), ["test_contract_check.py:", "if action[0] > 0:", "TracerBoolConversion"]),
        (Retracing(), ["traced again", "position changed type"]),
        (
            Sloppy(),
            [
                "state.position is int32 after initial but float32 after transition",
                "obs['x'] has shape ()",
                "obs['clock'][0] is outside its space in 6 of 40 observations: 3 is not in",
                "obs['clock'][1] has dtype float32",
                "The reward is inf at step 2",
                "warning: The reward and flags that initial returns are ignored",
            ],
        ),
    ],
    ids=lambda value: type(value).__name__,
)
def test_each_fault_is_named(env, findings):
    report = check(env)
    assert not report.ok
    assert not report
    assert [finding for finding in findings if finding not in str(report)] == [], report


def test_a_gymnasium_env_is_refused():
    with pytest.raises(TypeError, match=r"gymjax\.wrap"):
        gymjax.check(gym.Env())


@pytest.mark.longest
def test_the_falling_body_example(capsys):
    with jax.numpy_rank_promotion("raise"):
        runpy.run_path(
            str(Path(__file__).parents[2] / "examples/falling_body.py"), None, "__main__"
        )
    output = capsys.readouterr().out.splitlines()
    assert output[0] == "FallingBody: ok"
    earth, earth_braking, moon, moon_braking = (float(line.split()[-2]) for line in output[-4:])
    # A fall from about 7.5 m ends at sqrt(2 g h).
    assert earth == pytest.approx(np.sqrt(2 * 9.81 * 7.5), rel=0.05)
    assert moon == pytest.approx(np.sqrt(2 * 1.62 * 7.5), rel=0.05)
    assert earth_braking < earth / 3
    assert moon_braking < moon / 3
