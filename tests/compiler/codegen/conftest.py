import pytest

from gymjax._compiler.codegen.llvm import handler


@pytest.fixture
def on_xla(monkeypatch):
    """As `kernel=False`, and for the plain functions of the harness too."""
    monkeypatch.setattr(handler, "IS_SUPPORTED", False)
