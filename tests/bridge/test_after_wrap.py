"""All that follows `wrap` works on the user's own object, and never mentions our wrapper."""

import pickle

import jax
import numpy as np
import pytest
from gymnasium import spaces

import gymjax
from tests.bridge.envs import STYLES, DeepMind, OldGym, OldMethods, Plain, needs

KEY = jax.random.key(0)
styles = pytest.mark.parametrize("cls", [OldGym, Plain, DeepMind])
backends = pytest.mark.parametrize("backend", ["jax", "host"])


def wrapped(cls, backend="jax", **arguments):
    return gymjax.wrap(cls(**arguments), backend=backend, **needs(cls))


@pytest.mark.slow
@backends
@pytest.mark.parametrize(
    "cls", [pytest.param(cls, marks=[pytest.mark.longest] * (cls is not OldGym)) for cls in STYLES]
)
def test_check_passes(cls, backend):
    report = gymjax.check(wrapped(cls, backend, noise=0.125), num_steps=20, num_envs=2)
    assert report.ok, report
    assert report.subject == cls.__name__
    assert "Bridge" not in str(report)


@backends
@pytest.mark.parametrize("cls", [OldMethods, OldGym, Plain, DeepMind])
def test_explain_and_render(cls, backend):
    env = wrapped(cls, backend)
    assert env.explain().splitlines()[0] == cls.__name__
    assert "Bridge" not in env.explain() + repr(env)
    state, _ = env.step(env.reset(KEY)[0], 1)
    assert (env.render(state) == 10).all()


@styles
def test_state_from_takes_the_users_object(cls):
    env, live = wrapped(cls), cls()
    live.reset()
    live.step(2)
    state = env.state_from(live, KEY)
    assert env.step(state, 2)[1].obs.tolist() == [2, 2]
    exported = env.export_state(state)
    assert (exported["x"], exported["t"]) == (1, 1)
    assert b"Bridge" not in bytes(exported["gymjax:header"])


@styles
def test_params_go_by_the_users_names(cls):
    env = wrapped(cls)
    assert (env.params.stride, env.params.goal) == (1, 4)
    assert env.params_for(stride=2.0).goal == 8


@backends
@styles
def test_a_pickled_env_gives_the_same_steps(cls, backend):
    def run(env):
        state, _ = env.reset(KEY)
        return env.step(state, 2)[1].obs.tolist()

    env = wrapped(cls, backend, noise=0.5)
    expected, pickled = run(env), pickle.dumps(env)
    del env
    assert run(pickle.loads(pickled)) == expected


@pytest.mark.longest
@pytest.mark.parametrize("source", [OldGym(noise=0.5), lambda: OldGym(noise=0.5)])
def test_workers_give_the_same_steps(source):
    envs = [gymjax.wrap(source, backend="host", workers=n) for n in (0, 1)]
    alone, apart = (np.asarray(gymjax.rollout(env, None, KEY, 8, 2).obs) for env in envs)
    envs[1].close()
    assert (alone == apart).all()


def test_an_observation_outside_its_space_is_only_a_warning_on_the_host():
    narrow = spaces.Box(0, 1, (2,), np.int32)
    env = gymjax.wrap(OldGym(noise=0.5), backend="host", observation_space=narrow)
    report = gymjax.check(env, num_steps=10, num_envs=2)
    assert report.ok
    assert "unlike its space" in report.warnings[0]
