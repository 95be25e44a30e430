import copy
import enum
import pickle

import jax
import jax.numpy as jnp
import pytest

from gymjax.config import HyperParameters, load, replace, save
from tests.config.schemas import Run, RunModel


class Level(enum.IntEnum):
    ONE = 1


@pytest.fixture(params=[(), (0,)], ids=["as_pytree", "as_static_argument"])
def count_traces(request):
    def count_traces(*configs):
        traces = []
        function = jax.jit(lambda config: traces.append(config), static_argnums=request.param)
        for config in configs:
            function(config)
        return len(traces)

    return count_traces


def test_equal_configs_share_one_trace(count_traces, tmp_path):
    config = HyperParameters(Run())
    save(config, tmp_path / "run.yaml")
    equals = [
        HyperParameters(Run()),
        HyperParameters(RunModel()),
        HyperParameters(dict(reversed(config.get_keys().items())), Run),
        copy.copy(config),
        copy.deepcopy(config),
        pickle.loads(pickle.dumps(config)),
        load(tmp_path / "run.yaml", Run),
        replace(replace(config, {"lr": 3}), {"lr": config.lr}),
    ]
    assert count_traces(config, *equals) == 1


def test_each_change_traces_once_more(count_traces):
    config = HyperParameters(Run())
    changes = [{"lr": 0.2}, {"rollout.num_envs": 9}, {"hidden.1": 1}, {"dtype": "float16"}]
    changed = [replace(config, change) for change in changes]
    assert count_traces(config, *changed, *changed, config) == 1 + len(changes)


@pytest.mark.parametrize(
    "values",
    [(1, 1.0, True, Level.ONE), (0.0, -0.0), ("float32", jnp.float32), ([1], [1.0], {1}, {True})],
)
def test_values_that_python_calls_equal_do_not_share_a_trace(count_traces, values):
    assert count_traces(*(HyperParameters({"x": value}) for value in values)) == len(values)


def test_nan_equals_nan(count_traces):
    assert count_traces(*(HyperParameters({"x": float("nan")}) for _ in range(3))) == 1


def test_a_section_ignores_changes_elsewhere(count_traces):
    config = HyperParameters(Run())
    assert count_traces(config.rollout, replace(config, {"lr": 0.2}).rollout) == 1


def test_it_has_no_leaves_and_passes_through_vmap_and_scan():
    config = HyperParameters(Run())

    def step(config, x):
        return config, jnp.full(config.rollout.num_envs, x * config.lr, config.dtype)

    carried, out = jax.vmap(lambda c, xs: jax.lax.scan(step, c, xs))(config, jnp.ones((2, 3)))
    assert jax.tree.leaves(config) == []
    assert carried == config and out.shape == (2, 3, 8)
