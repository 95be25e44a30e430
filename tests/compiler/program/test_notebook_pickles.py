"""A compiled env whose code is in no importable module loads in another process."""

import gc
import linecache
import pickle
import weakref

import jax
import numpy as np
import pytest

from tests.compiler.env_support import KEY, Scalar, compiled
from tests.state.test_storing import in_a_new_process

CELLS = [
    """
import dataclasses, enum, typing, gymnasium as gym, numpy as np, gymjax
PASSWORD = "not for the pickle"
SCALE = 3
class Mode(enum.Enum):
    UP, DOWN = 1, -1
@dataclasses.dataclass
class Body:
    height: float = 0.0
    marks: list = dataclasses.field(default_factory=list)
class Move(typing.NamedTuple):
    size: float
    sign: int
def lifted(height, mode):
    move = Move(SCALE, mode.value)
    return height + move.size * move.sign
""",
    """
class Lift(gym.Env):
    action_space, observation_space = gym.spaces.Discrete(2), gym.spaces.Discrete(1)
    class Log:
        def __init__(self):
            self.__count = 0
        def add(self):
            self.__count += 1
            return self.__count
    def __init__(self):
        self.weights = np.array([[1.0, 2.0], [3.0, 4.0]])
    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.body, self.mode, self.log = Body(), Mode.UP, self.Log()
        self.rule = lambda x: 2 * x
        return 0, {}
    def step(self, action):
        self.mode = Mode.UP if action else Mode.DOWN
        self.body.height = lifted(self.body.height, self.mode)
        assert self.body.height >= 0, "below ground"
        reward = self.rule(self.body.height) + self.log.add() * self.weights[1, 1]
        return 0, reward, False, False, {}
env = gymjax.wrap(gym.wrappers.TransformReward(Lift(), lambda r: r + 0.5), backend="jax")
""",
]
LOADER = """
import pickle, sys
env, state, params = pickle.load(open(sys.argv[1], "rb"))
state, timestep = env.step(state, 1, params)
print(timestep.reward)
for _ in range(3):
    state, _ = env.step(state, 0)
try:
    env.raise_if_failed(state)
except AssertionError as error:
    print(error)
print(b"FunctionDef" in pickle.dumps(env))
"""


@pytest.mark.slow
def test_an_env_from_notebook_cells(tmp_path, monkeypatch):
    names = {"__name__": "__main__"}
    for number, cell in enumerate(CELLS):
        # This is how IPython files the text of a cell.
        file = f"<ipython-input-{number}-0123456789ab>"
        monkeypatch.setitem(linecache.cache, file, (len(cell), None, cell.splitlines(True), file))
        exec(compile(cell, file, "exec"), names)
    env = names["env"]
    state, _ = env.step(env.reset(KEY)[0], 1)
    stored = pickle.dumps((env, state, env.params.replace(weights=np.ones((2, 2)))))
    assert b"not for the pickle" not in stored
    (tmp_path / "env.pickle").write_bytes(stored)
    lines = in_a_new_process("-c", LOADER, "env.pickle", cwd=tmp_path).splitlines()
    assert lines[:2] == ["14.5", "below ground"]
    assert lines[3:] == ['    assert self.body.height >= 0, "below ground"', "True"]


def test_an_env_is_freed():
    class Counter(Scalar):
        def move(self, action):
            self.x += action
            return self.x

    live = Counter()
    env = compiled(live)
    live.reset()
    jax.jit(env.step)(env.state_from(live, KEY), 1)
    pickle.dumps(env)
    references = [weakref.ref(each) for each in (env, env._program, env._original)]
    del env
    gc.collect()
    gc.collect()  # For the cycles that weak caches held until the first one.
    assert [reference() for reference in references] == [None] * 3
