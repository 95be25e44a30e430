"""`params`, `replace` and `params_for`."""

import dataclasses
import pickle

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import gymjax
from tests.compiler.env_support import KEY, Scalar, compiled, made, play, play_python

ACTIONS = [2, 0, 1, 2]


@dataclasses.dataclass
class Costs:
    fee: float = 0.25


class Shop(Scalar):
    TAX = 0.5

    def __init__(self, slots=2):
        self.step_size = 2
        self.threshold = 3.0
        self.prices = np.array([1.0, 2.0, 4.0])
        self.counts = np.array([1, 2, 3])
        self.costs = Costs()
        self.slots = slots
        self.unread = 1.0

    def reset(self, *, seed=None, options=None):
        self.sold = 0
        self.shelf = np.zeros(self.slots)
        return super().reset(seed=seed)

    def move(self, action):
        self.sold += self.step_size
        self.shelf[-1] += self.counts[action]
        self.x += self.prices[action] + self.shelf.sum()
        if self.sold > self.threshold:
            return self.sold * self.TAX
        return -self.costs.fee


@pytest.fixture(scope="module")
def shop():
    return compiled(Shop())


def test_params_are_the_numbers_that_are_only_read(shop):
    names = [path[0].name for path, _ in jax.tree.leaves_with_path(shop.params)]
    assert names == ["TAX", "counts", "fee", "prices", "step_size", "threshold"]
    assert shop.params.step_size == 2
    assert pickle.loads(pickle.dumps(shop.params)) == shop.params
    with pytest.raises(AttributeError, match="frozen"):
        shop.params.step_size = 3
    with pytest.raises(ValueError, match="read-only"):
        shop.params.prices[0] = 0


@pytest.mark.parametrize(
    "changes",
    [
        {"step_size": 5, "TAX": 3, "prices": np.array([0.5, 0.0, -1.0]), "fee": 2.0},
        {"threshold": 7.0},
        {"step_size": 1.25, "counts": np.array([0.5, 1.5, 2.5])},
    ],
    ids=["of every kind", "that decide a branch", "floats for integers"],
)
def test_replace_equals_setting_the_attributes(shop, changes):
    original = Shop()
    for name, value in changes.items():
        setattr(original.costs if name == "fee" else original, name, value)
    original.reset()
    _, steps = play(shop, ACTIONS, shop.params.replace(**changes))
    obs, rewards = play_python(original, ACTIONS)
    np.testing.assert_array_equal(steps.obs, obs)
    np.testing.assert_array_equal(steps.reward, rewards)


def test_a_float_for_an_integer_cannot_enter_a_state_of_integers(shop):
    state, _ = shop.reset(KEY)
    with pytest.raises(ValueError, match="same params to `reset`"):
        shop.step(state, 0, shop.params.replace(step_size=0.5))


def test_bad_params_say_what_was_expected(shop):
    with pytest.raises(TypeError, match=r"no param 'treshold'. Did you mean 'threshold'"):
        shop.params.replace(treshold=1.0)
    with pytest.raises(TypeError, match="a number or an array for the param 'fee'"):
        shop.params.replace(fee="high")
    with pytest.raises(ValueError, match=r"'prices' to have shape \(3,\), got \(2,\)"):
        shop.reset(KEY, shop.params.replace(prices=[1.0, 2.0]))
    with pytest.raises(TypeError, match="Expected this env's params"):
        shop.reset(KEY, made("Pendulum-v1").params)
    with pytest.raises(TypeError, match="real numbers for the param 'fee'"):
        shop.reset(KEY, shop.params.replace(fee=np.array(1j)))


@pytest.mark.parametrize("value", [2**70, np.uint64(2**63)], ids=["int", "uint64"])
def test_an_integer_param_never_wraps_around(shop, value):
    with pytest.raises(OverflowError, match="'step_size' does not fit"):
        shop.reset(KEY, shop.params.replace(step_size=value))


def test_a_number_that_decides_a_shape_is_not_a_param(shop):
    with pytest.raises(TypeError, match="decides a shape"):
        shop.params.replace(slots=3)
    assert "depends on them:\n  slots" in shop.explain()


def test_params_map_and_new_values_do_not_recompile(shop):
    @jax.jit
    def returns(params):
        traces.append(params)
        return jax.vmap(lambda each: play(shop, ACTIONS, each)[1].reward.sum())(params)

    def batch(*taxes):
        each = [shop.params.replace(TAX=tax) for tax in taxes]
        return jax.tree.map(lambda *values: np.stack(values), *each)

    traces = []
    assert returns(batch(0.0, 1.0)).tolist() == [-0.25, 17.75]
    assert returns(batch(2.0, 0.5)).tolist() == [35.75, 8.75]
    assert len(traces) == 1


def test_a_wrappers_param_is_qualified_when_names_clash():
    class Scaled(gym.RewardWrapper):
        threshold = 10.0

        def reward(self, reward):
            return reward * self.threshold

    env = compiled(Scaled(Shop()))
    _, steps = play(env, ACTIONS, env.params.replace(Scaled_threshold=2.0, threshold=100.0))
    assert steps.reward.tolist() == [-0.5] * 4


def test_no_two_params_share_a_name():
    class Clashing(Scalar):
        def __init__(self):
            self.costs, self.fee, self.costs_fee, self.replace = Costs(), 1.0, 2.0, 3.0

        def move(self, action):
            return self.costs.fee + self.fee + self.costs_fee + self.replace

    params = compiled(Clashing()).params
    assert (params.costs_fee_, params.fee, params.costs_fee, params.replace_) == (0.25, 1, 2, 3)


def test_the_time_limit_is_a_param():
    env = made("Pendulum-v1")
    _, steps = play(env, np.zeros((3, 1)), env.params.replace(_max_episode_steps=2))
    assert steps.truncated.tolist() == [False, True, True]


def test_params_for_an_argument_keeps_the_others_and_the_wrappers():
    env = gymjax.make("Pendulum-v1", backend="jax", g=3.0, max_episode_steps=7)
    assert env.params_for(g=jnp.array(1.5)) == env.params.replace(g=1.5)
    assert env.params_for(m=2) == env.params.replace(m=2.0, g=3.0, _max_episode_steps=7)
    assert type(env.params_for(m=2).m) is float


def test_params_for_an_attribute_changes_what_is_derived_from_it():
    env = made("CartPole-v1")
    assert env.params_for(length=1.0) == env.params.replace(length=1.0, polemass_length=0.1)
    assert env.params_for(masscart=2.0) == env.params.replace(total_mass=2.1)
    assert "length = 0.5  (the constructor derives polemass_length from it" in env.explain()
    assert "gravity = 9.8\n" in env.explain()


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"sutton_barto_reward": True}, ValueError, "changes _sutton_barto_reward, which params"),
        ({"x_threshold": 3.0}, ValueError, "changes observation_space"),
        ({"gravity": None}, ValueError, "makes gravity a NoneType"),
        ({"gravity": np.ones(2)}, ValueError, "changes the shape of gravity"),
        ({"lenght": 1.0}, TypeError, "Did you mean 'length'"),
    ],
)
def test_params_for_refuses_what_params_cannot_hold(arguments, error, message):
    with pytest.raises(error, match=message):
        made("CartPole-v1").params_for(**arguments)


def test_params_for_refuses_a_traced_value():
    with pytest.raises(TypeError, match="'g' is traced"):
        jax.vmap(lambda g: made("Pendulum-v1").params_for(g=g))(jnp.ones(2))


class Spring(Scalar):
    DRAG = 0.5

    def __init__(self, mass=1.0, stiffness=4.0, gain=1.0, start=0.0, credit=0.0):
        self.mass = mass
        self.gain = gain
        self.start = start
        self.x = start
        self.balance = credit
        self.ratio = stiffness / mass
        self.push = 2.0
        self.offset = 1.0
        self.offset += 1.0
        self._prepare()

    def _prepare(self):
        scaled = self.push * self.gain
        self.force = scaled * self.DRAG

    def reset(self, *, seed=None, options=None):
        self.x = self.start
        return np.array([self.x]), {}

    def move(self, action):
        self.x += self.force * action - self.ratio * self.x + self.push * self.DRAG
        self.balance += self.mass
        return self.balance + self.offset


def test_params_for_notices_what_only_options_bring_into_use():
    def head_start(env):
        return env.lead

    class Race(Scalar):
        def __init__(self, pace=1.0, lead=2.0, handicap=3.0, title=4.0):
            self.pace, self.lead, self.handicap, self.title = pace, lead, handicap, title

        def reset(self, *, seed=None, options=None):
            self.hard = bool(options)
            self.x = head_start(self) if options else 0.0
            return np.array([self.x]), {}

        def move(self, action):
            return self.pace - (self.handicap if self.hard else 0.0)

    env = compiled(Race())
    for name in ("lead", "handicap"):
        with pytest.raises(ValueError, match=f"changes {name} .which reset options"):
            env.params_for(**{name: 9.0})
    assert env.params_for(pace=5.0, title=9.0) == env.params.replace(pace=5.0)


def test_params_for_an_env_that_was_constructed_directly():
    original = Spring(gain=3.0)
    original.reset()
    original.step(1)
    env = compiled(original)
    assert env.params_for(mass=2.0) == compiled(Spring(mass=2.0, gain=3.0)).params
    assert env.params_for(push=4.0, DRAG=2.0) == env.params.replace(push=4.0, DRAG=2.0, force=24.0)
    # `x` changes too, but `reset` overwrites it. Nothing overwrites `balance`.
    assert env.params_for(start=5.0) == env.params.replace(start=5.0)
    with pytest.raises(ValueError, match="changes balance"):
        env.params_for(credit=9.0)
    with pytest.raises(ValueError, match="sets it more than once"):
        env.params_for(offset=3.0)
    assert "push = 2.0  (the constructor derives force from it" in env.explain()
    assert "mass = 1.0  (the constructor derives ratio from it" in env.explain()


def test_params_for_asks_for_an_argument_that_left_no_record():
    env = compiled(Spring(stiffness=9.0))
    with pytest.raises(ValueError, match="defaults for stiffness"):
        env.params_for(mass=3.0)
    assert env.params_for(mass=3.0, stiffness=9.0, credit=0.0).ratio == 3.0


def test_params_for_refuses_an_attribute_that_the_constructor_goes_around():
    class Rod(Scalar):
        def __init__(self):
            size = 2.0
            self.length = size
            self.area = size**2

        def move(self, action):
            return self.length + self.area

    with pytest.raises(ValueError, match="also uses its value as `size`"):
        compiled(Rod()).params_for(length=3.0)


def test_params_for_keeps_later_changes_unless_they_matter():
    original = gym.make("CartPole-v1")
    original.unwrapped.masspole = 0.3
    env = compiled(original)
    assert env.params_for(gravity=1.0) == env.params.replace(gravity=1.0)
    with pytest.raises(ValueError, match="`masspole` is not what the constructor makes it"):
        env.params_for(length=1.0)
    assert env.params_for(length=1.0, masspole=0.3).polemass_length == 0.3


def test_params_for_says_which_object_holds_a_param():
    with pytest.raises(TypeError, match=r"'fee' is `costs.fee` of Shop. Use env.params.replace"):
        compiled(Shop()).params_for(fee=1.0)
