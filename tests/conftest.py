import gc

import jax
import pytest

# Tracing makes millions of small objects, and by default the collector runs after every 700.
gc.set_threshold(50_000, 20, 20)


@pytest.fixture(autouse=True, scope="module")
def quick_compilation(request):
    """Most programs here run too briefly for optimising them to pay."""
    name = "jax_disable_most_optimizations"
    before = jax.config.read(name)
    jax.config.update(name, not request.node.get_closest_marker("optimised"))
    yield
    jax.config.update(name, before)
