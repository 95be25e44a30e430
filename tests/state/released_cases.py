"""What the files in `released/` hold. They were written by running this module on commit 07b309c.

Every later release must open them: never write them again, and leave these cases as they are.
Each is stored with the steps that followed it, which draw no random numbers.
"""

import dataclasses
import enum
import gzip
import pickle
import sys
from pathlib import Path

import gymnasium as gym
import jax
import numpy as np

import gymjax
from gymjax import wrappers
from tests.core.small_envs import Fragile
from tests.state.envs import Depot, depot, stack

FOLDER = Path(__file__).with_name("released")
LANES = 3


def pendulum():
    env = wrappers.RescaleAction(gymjax.make("Pendulum-v1"), np.float32(-1), np.float32(1))
    env = wrappers.NormalizeObservation(wrappers.ClipAction(env), shared=False)
    return wrappers.AutoReset(wrappers.NormalizeReward(env, shared=False))


def cartpole():
    env = gym.wrappers.FrameStackObservation(gym.make("CartPole-v1"), 2)
    return wrappers.FlattenObservation(gymjax.wrap(env, backend="jax"))


# For each name, the env and the action that it is always given.
ENVS = {
    "cartpole": (cartpole, 1),
    "pendulum": (pendulum, np.float32([0.5])),
    "lake": (lambda: gymjax.make("FrozenLake-v1", is_slippery=False, keep=["lastaction"]), 2),
    "blackjack": (lambda: gymjax.make("Blackjack-v1"), 0),
    "depot": (lambda: stack(depot()), 3),
    "native": (lambda: wrappers.TimeLimit(Fragile(), 5), np.float32([0.25])),
}
# Gymnasium does not promise that its own envs unpickle in its later releases.
PICKLED = ("pendulum", "depot", "native")


def played(env, action, resume=None, params=None):
    def policy(key, obs):
        return action

    return gymjax.rollout(env, policy, jax.random.key(0), 2, LANES, params=params, resume=resume)


def next_step(env, state, action, params=None):
    """The observation and, unless the dealer of Blackjack draws for it, the reward."""
    timestep = jax.jit(jax.vmap(lambda state: env.step(state, action, params)))(state)[1]
    outputs = timestep.obs if isinstance(timestep.obs, tuple) else (timestep.obs, timestep.reward)
    return [np.asarray(each) for each in outputs]


class Activation(enum.Enum):
    RELU = enum.auto()
    TANH = enum.auto()


@dataclasses.dataclass
class Network:
    hidden: tuple[int, ...] = (64, 64)
    activation: Activation = Activation.TANH
    dtype: str = "float32"
    param_dtype: str = "dtype"


@dataclasses.dataclass
class Run:
    name: str = "no"
    ticker: str = "005930"
    lr: float = 3e-4
    resume: str | None = None
    network: Network = dataclasses.field(default_factory=Network)


def configs():
    """Each config, with its schema."""
    plain = {"a": "off", "b": "None", "c": None, "d": {"x": [1, 2.0, True], "y": "010"}, "e": 1e-8}
    typed = {"network": {"hidden": [32], "activation": "RELU", "dtype": "bfloat16"}}
    return {
        "plain": (gymjax.config.HyperParameters(plain), None),
        "typed": (gymjax.config.HyperParameters(typed, Run), Run),
    }


class Shelf(gym.Env, gym.utils.EzPickle):
    """Pickles by its constructor, holds a view, and has state that only an option gives it."""

    observation_space = gym.spaces.Box(-99, 99, (3,))
    action_space = gym.spaces.Discrete(2)

    def __init__(self):
        gym.utils.EzPickle.__init__(self)
        self.stock = np.zeros(3, np.float32)
        self.front = self.stock[:2]

    def reset(self, seed=None, options=None):
        self.stock[:] = 1
        self.extra = np.ones((options or {}).get("extra", 1), np.float32)
        return self.stock.copy(), {}

    def step(self, action):
        self.extra += 1
        self.front += self.extra.sum()
        return self.stock.copy(), 0.0, False, False, {}


def shelves():
    env = gymjax.wrap(Shelf(), backend="jax")
    state, _ = env.reset(jax.random.key(0), options={"extra": 3})
    return {"env": env, "state": state, "host": gymjax.wrap(Shelf(), backend="host")}


def load(name):
    return pickle.loads(gzip.decompress((FOLDER / f"{name}.pickle.gz").read_bytes()))


def _store(name, value):
    (FOLDER / f"{name}.pickle.gz").write_bytes(gzip.compress(pickle.dumps(value), mtime=0))


def write():
    for name, (make, action) in ENVS.items():
        env = make()
        params = env.params.replace(g=1.6) if name == "pendulum" else None
        trajectory = played(env, action, params=params)
        state = trajectory.end.state
        np.savez_compressed(FOLDER / f"{name}.npz", **env.export_state(state))
        stored = {"trajectory": trajectory, "params": params}
        stored["rewards"] = np.asarray(trajectory.reward)
        stored["next"] = next_step(env, state, action, params)
        _store(name, stored | ({"env": env} if name in PICKLED else {}))
    _store("host", gymjax.wrap(Depot(fee=1.0), backend="host"))
    _store("shelves", shelves())
    _store("configs", {name: config for name, (config, _) in configs().items()})
    for name, (config, _) in configs().items():
        gymjax.config.save(config, FOLDER / f"{name}.yaml")


if __name__ == "__main__":
    import tests.state.released_cases  # Pickles must name this module, and not `__main__`.

    sys.exit(tests.state.released_cases.write())
