"""What an env's constructor makes of its arguments and attributes."""

from typing import Any


def params_for(env: Any, params: Any, paths: dict[str, str], arguments: dict[str, Any]) -> Any:
    raise NotImplementedError


def derivation_notes(env: Any, paths: dict[str, str]) -> dict[str, str]:
    return {}
