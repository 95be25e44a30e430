from tests.core.conftest import quick_compilation

__all__ = ["quick_compilation"]
