"""Exports in files, in other processes and from earlier releases, and a serialised step."""

import ast
import runpy
import subprocess
import sys
import warnings
from pathlib import Path

import jax
import numpy as np
import pytest

from gymjax import wrappers
from tests.compiler.env_support import KEY, made
from tests.core.small_envs import Fragile
from tests.state.envs import ACTIONS, assert_same, depot, played, stack, started

# Orbax uses names that the newest JAX deprecates.
with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
    import orbax.checkpoint as ocp
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:orbax")

HERE = Path(__file__).parent
EXAMPLE = HERE.parents[1] / "examples" / "checkpoint.py"
PUSHES = np.float32([[[0.5], [6], [1]], [[0.25], [1], [2]]])

# The stored files are `np.savez(path, **env.export_state(state))` after these actions, in format 1.
# Every later release must open them: add new ones, and never write these again.
STORED = {
    "stored_depot.npz": (lambda: stack(depot()), ACTIONS[:4], ACTIONS[4:10]),
    "stored_native.npz": (lambda: stack(Fragile()), PUSHES, PUSHES[::-1] / 8),
}


def in_a_new_process(*arguments, cwd):
    command = [sys.executable, *map(str, arguments)]
    ran = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=250)
    assert ran.returncode == 0, ran.stderr
    return ran.stdout


@pytest.mark.parametrize("name", STORED)
def test_a_stored_export_opens_and_goes_on(name):
    make, before, after = STORED[name]
    env = make()
    with np.load(HERE / name) as stored:
        state = env.import_state(stored)
    _, expected = played(env, played(env, started(env), before)[0], after)
    _, got = played(env, state, after)
    for one, other in zip(jax.tree.leaves(got), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(one, other, rtol=1e-5, atol=1e-5)


def test_an_export_keeps_64_bits_with_x64_on_and_off(tmp_path):
    edited = depot().export_state(played(depot(), started(depot()), ACTIONS[:4])[0])
    assert (edited["van"].dtype, edited["sizes"].dtype) == (np.float64, np.int64)
    edited["van"][0], edited["counts['out']"][1] = (0.1, 1e300), 2**53 + 1
    np.savez(tmp_path / "edited.npz", **edited)
    for x64 in (False, True):
        with jax.enable_x64(x64), np.load(tmp_path / "edited.npz") as stored:
            assert_same(depot().export_state(depot().import_state(stored)), edited)


def test_orbax_takes_every_kind_of_key(tmp_path):
    env = stack(depot())
    exported = env.export_state(played(env, started(env), ACTIONS[:4])[0])
    with ocp.StandardCheckpointer() as checkpointer:
        checkpointer.save(tmp_path / "saved", exported)
        checkpointer.wait_until_finished()
        for target in (None, env.export_state(started(env))):
            restored = checkpointer.restore(tmp_path / "saved", target)
            assert_same(env.export_state(env.import_state(restored)), exported)


@pytest.mark.longest
def test_a_run_resumed_in_a_new_process_equals_the_uninterrupted_one(tmp_path, capsys):
    runpy.run_path(str(EXAMPLE))["main"]([str(tmp_path), "--rounds", "2"])
    first, second = capsys.readouterr().out.splitlines()
    with ocp.StandardCheckpointer() as checkpointer:
        uninterrupted = checkpointer.restore(tmp_path / "2" / "default")
        (tmp_path / "2").rename(tmp_path / "uninterrupted")
        resumed = in_a_new_process(EXAMPLE, tmp_path, "--rounds", "1", cwd=tmp_path)
        assert_same(checkpointer.restore(tmp_path / "2" / "default"), uninterrupted)
    assert resumed.splitlines() == [second] != [first]
    # Episodes ended after the checkpoint, so the random stream had to carry over.
    assert int(second.split()[2]) > 0


def test_a_serialised_step_runs_in_a_process_without_the_env(tmp_path):
    env = wrappers.AutoReset(made("CartPole-v1"))
    leaves, structure = jax.tree.flatten(jax.jit(env.reset)(KEY)[0])

    @jax.jit
    def step(leaves, action):
        state, timestep = env.step(structure.unflatten(leaves), action)
        return jax.tree.leaves(state), timestep.obs, timestep.done

    (tmp_path / "step").write_bytes(jax.export.export(step)(leaves, np.int32(0)).serialize())
    np.savez(tmp_path / "leaves.npz", *leaves)
    script = """
import sys, jax, numpy as np
step = jax.jit(jax.export.deserialize(bytearray(open("step", "rb").read())).call)
leaves = list(np.load("leaves.npz").values())
for _ in range(15):
    leaves, obs, done = step(leaves, np.int32(1))
assert not {"gymjax", "gymnasium"} & set(sys.modules)
print(obs.tolist())
"""
    ends = 0
    for _ in range(15):
        leaves, obs, done = step(leaves, np.int32(1))
        ends += done
    assert ends
    printed = ast.literal_eval(in_a_new_process("-c", script, cwd=tmp_path))
    assert printed == pytest.approx(obs.tolist(), rel=1e-5)
