import jax
import pytest

import gymjax
from gymjax._host import callback


@pytest.fixture
def host():
    """Wraps an env, or an id, on the host backend, and closes it after the test."""
    made = []

    def wrap(env, **options):
        function = gymjax.make if isinstance(env, str) else gymjax.wrap
        made.append(function(env, backend="host", **options))
        return made[-1]

    yield wrap
    for env in made:
        env.close()


@pytest.fixture(params=["buffer_callback", "io_callback"])
def route(request, monkeypatch):
    if request.param == "io_callback":
        monkeypatch.setattr(callback, "_buffer_callback", None)
    elif jax.default_backend() != "cpu":
        pytest.skip("The buffer callback is only used on the CPU.")
    return request.param
