"""A state's 64-bit numbers come whole through whatever is done with arrays, in both precisions."""

import pickle
import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tests.compiler.codegen.ledger import (
    GENERATORS,
    ORDERS,
    assert_stands_like,
    in_python,
    ledger,
    played,
)
from tests.compiler.env_support import KEY, Scalar, compiled

# Orbax uses names that the newest JAX deprecates.
with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
    import orbax.checkpoint as ocp
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:orbax")


def chosen(state, folder):
    other = ledger().reset(KEY)[0]
    return jax.jit(lambda mask: jax.tree.map(lambda a, b: jnp.where(mask, a, b), state, other))(
        True
    )


def buffered(state, folder):
    buffer = jax.tree.map(lambda x: jnp.zeros((3, *x.shape), x.dtype), state)
    return jax.tree.map(lambda rows, x: rows.at[1].set(x)[1], buffer, state)


def checkpointed(state, folder):
    with ocp.StandardCheckpointer() as checkpointer:
        checkpointer.save(folder / "state", state)
        checkpointer.wait_until_finished()
        return checkpointer.restore(folder / "state", ledger().reset(KEY)[0])


TRIPS = {
    "where": chosen,
    "zeros": buffered,
    "device_get": lambda state, _: jax.device_get(state),
    "pickle": lambda state, _: pickle.loads(pickle.dumps(state)),
    "orbax": checkpointed,
    "export": lambda state, _: ledger().import_state(ledger().export_state(state)),
}
go_on = jax.jit(lambda state: played(ledger(), state=state)[0])


@pytest.mark.parametrize("trip", TRIPS)
def test_a_state_comes_whole_through(trip, tmp_path):
    state = TRIPS[trip](go_on(ledger().reset(KEY)[0]), tmp_path)
    assert_stands_like(ledger(), go_on(state), in_python([*ORDERS, *ORDERS])[0])


def test_a_state_that_was_pickled_with_x64_on_is_whole_with_it_off():
    with jax.enable_x64(True):
        pickled = pickle.dumps(go_on(ledger().reset(KEY)[0]))
    assert_stands_like(ledger(), go_on(pickle.loads(pickled)), in_python([*ORDERS, *ORDERS])[0])


class Still(Scalar):
    def move(self, action):
        self.x = self.x * int(action)
        return 0.0


@pytest.mark.parametrize("generator", GENERATORS)
def test_floats_that_32_bits_lack_stay_what_they_are(generator):
    env = compiled(Still(), kernel=generator == "kernel")
    values = np.array([1e300, -1e-300, 1e-40, -0.0, np.inf, np.nan, 1 + 2**-24, 3.4028235e38])
    exported = env.export_state(jax.vmap(env.reset)(jax.random.split(KEY, len(values)))[0])
    state = env.import_state(exported | {"x": values})
    for _ in range(2):
        state, timestep = jax.vmap(env.step, (0, None))(jax.tree.map(lambda x: x * 1, state), 1)
    assert env.export_state(state)["x"].tobytes() == values.tobytes()
    # As on the host, an output is rounded to JAX's float, of which the largest is infinity.
    assert timestep.obs[0, 0] == np.inf
    env.raise_if_failed(state)


@pytest.mark.parametrize("generator", GENERATORS)
def test_an_edit_of_a_floats_own_leaf_counts(generator):
    env = ledger(generator)
    halved = jax.tree.map(lambda x: x / 2 if x.dtype.kind == "f" else x, env.reset(KEY)[0])
    assert env.export_state(halved)["cash"] == 5e5
    assert env.step(halved, 0.0)[1].reward == 5e5
