import pytest

from gymjax.config import ConfigError, load
from tests.config.schemas import Run, RunModel


@pytest.fixture(params=[Run, RunModel], ids=["dataclass", "model"])
def schema(request):
    return request.param


@pytest.fixture
def load_text(tmp_path, monkeypatch):
    """Load text or bytes as the file run.yaml."""
    monkeypatch.chdir(tmp_path)

    def load_text(content, schema=None):
        data = content if isinstance(content, bytes) else content.encode()
        (tmp_path / "run.yaml").write_bytes(data)
        return load("run.yaml", schema)

    return load_text


@pytest.fixture
def refusal(load_text):
    """The message with which a file is refused."""

    def refusal(content, schema=None):
        with pytest.raises(ConfigError) as caught:
            load_text(content, schema)
        return str(caught.value)

    return refusal
