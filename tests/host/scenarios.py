"""Whole programs for test_processes.py. Each prints what the test needs to know."""

import contextlib
import os
import signal
import sys
import threading

import gymnasium as gym
import numpy as np


class Frames(gym.Env):
    """Large observations make XLA move the callbacks to its own threads."""

    observation_space = gym.spaces.Box(0, 1, (300, 300))
    action_space = gym.spaces.Box(-1, 1, (300, 300))

    def reset(self, *, seed=None, options=None):
        self.steps, self.options = 0, options or {}
        return np.zeros((300, 300), np.float32), {}

    def step(self, action):
        self.steps += 1
        if self.steps == self.options.get("interrupt_at"):
            os.kill(self.options["parent"], self.options["signal"])
            if self.options["hang"]:
                threading.Event().wait()
        return action, 1.0, False, True, {"pid": os.getpid()}


class Spinning(gym.Env):
    """It only computes, and from its ninth step on it does so for ever."""

    observation_space = action_space = Frames.observation_space

    def reset(self, *, seed=None, options=None):
        self.steps, self.is_endless = 0, seed == 1234
        return np.zeros((300, 300), np.float32), {}

    def step(self, action):
        self.steps += 1
        while self.is_endless and self.steps == 9:
            pass
        return action, 1.0, False, True, {}


def endless_step():
    env = gymjax.wrap(Spinning(), backend="host")
    assert not env._blueprint.may_wait

    def run(key):
        return jax.lax.fori_loop(0, 99, lambda _, c: env.step(c[0], c[1].obs ** 2), env.reset(key))

    run, key = jax.jit(run), jax.random.key(1234)
    jax.block_until_ready(run(jax.random.key(0)))
    threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
    try:
        with contextlib.ExitStack():  # Python acts on the signal in its next function.
            jax.block_until_ready(run(key))
    except KeyboardInterrupt:
        print("interrupted, then", env.step(*first_move(env))[1].reward)


def endless_run(workers, policy, signal_number=signal.SIGINT):
    """Ctrl-C comes in the middle of a jitted loop. The env then also hangs."""
    env = gymjax.wrap(Frames(), backend="host", workers=workers)
    options = {"interrupt_at": 9, "parent": os.getpid(), "signal": signal_number, "hang": True}

    def body(_, carry):
        return env.step(carry[0], policy(carry[1].obs))

    run = jax.jit(lambda key: jax.lax.fori_loop(0, 10**9, body, env.reset(key, options=options)))
    print("worker", env.step(*first_move(env))[1].info["pid"], flush=True)
    try:
        jax.block_until_ready(run(jax.random.key(0)))
    except KeyboardInterrupt:
        print("interrupted, then", env.step(*first_move(env))[1].reward)


def first_move(env):
    state, first = env.reset(jax.random.key(0))
    return state, first.obs


def interrupts():
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for workers in (0, 1):
        for policy in (lambda obs: obs, lambda obs: obs @ obs):
            endless_run(workers, policy)
    endless_step()
    # One that Python has dealt with must not stop a later run.
    try:
        signal.raise_signal(signal.SIGINT)
    except KeyboardInterrupt:
        queued_steps()


def killed_parent():
    endless_run(1, lambda obs: obs, signal.SIGKILL)


def queued_steps():
    for _ in ("buffer_callback", "io_callback"):
        env = gymjax.wrap(Frames(), backend="host")
        state, timestep = env.reset(jax.random.key(0))
        step = jax.jit(lambda state, obs, env=env: env.step(state, jax.numpy.tanh(obs @ obs)))
        for _ in range(100):
            state, timestep = step(state, timestep.obs)
        print("reward", timestep.reward)
        callback._buffer_callback = None


def sharded():
    env = gymjax.make("CartPole-v1", backend="host", workers=2)
    keys = jax.random.split(jax.random.key(0), 4)
    run = jax.vmap(lambda key: env.step(env.reset(key)[0], 1)[1].obs)
    mesh, lanes = jax.sharding.Mesh(np.array(jax.devices()), "x"), jax.sharding.PartitionSpec("x")
    spread = jax.device_put(keys, jax.sharding.NamedSharding(mesh, lanes))
    mapped = jax.shard_map(run, mesh=mesh, in_specs=lanes, out_specs=lanes)
    expected = jax.jit(run)(keys)
    print("equal", [np.array_equal(jax.jit(f)(spread), expected) for f in (run, mapped)])
    explicit = jax.make_mesh((2,), ("x",))
    actions = np.array([0, 1, 0, 1])

    def two_steps(key, action):
        state, _ = env.reset(key)
        return jax.lax.scan(env.step, env.step(state, action)[0], action[None])[1].obs

    shared_key = jax.jit(jax.vmap(two_steps, (None, 0)))
    wanted = jax.jit(jax.vmap(two_steps))(keys, actions), shared_key(keys[0], actions)
    one_key = np.asarray(jax.random.key_data(keys[0]))
    inside = jax.shard_map(jax.vmap(two_steps), mesh=mesh, in_specs=lanes, out_specs=lanes)
    found = [jax.jit(inside)(spread, actions)]
    with jax.set_mesh(explicit):
        keys, actions = jax.device_put((keys, actions), jax.NamedSharding(explicit, lanes))
        found += [jax.jit(jax.vmap(two_steps))(keys, actions), shared_key(one_key, actions)]
    print("meshes", list(map(np.array_equal, found, (wanted[0], *wanted))))
    for child in psutil.Process().children():
        print("worker", child.pid)


if __name__ == "__main__":
    if len(sys.argv) > 2:
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: int(sys.argv[2])])
    import jax
    import psutil

    import gymjax
    from gymjax._host import callback

    globals()[sys.argv[1]]()
