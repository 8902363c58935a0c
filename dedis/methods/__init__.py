"""The synthesis methods, by name."""

from collections.abc import Mapping
from typing import Any

from dltoolbox import suggestion

from ..errors import InputError
from .base import Method, Settings
from .context import Context
from .dedis import Dedis
from .propagation import Propagation

METHODS: dict[str, type[Method]] = {method.name: method for method in (Context, Dedis, Propagation)}


def configure(
    method: str | type[Method], sources: int, preset: str, options: Mapping[str, Any]
) -> tuple[type[Method], Settings]:
    """The method and its checked settings."""
    if isinstance(method, str):
        if method not in METHODS:
            raise InputError(f"there is no method {method!r}: {suggestion(method, METHODS)}")
        method = METHODS[method]
    if sources > 1 and not method.many_sources:
        raise InputError(f"method {method.name} takes one source: name one, or use method context")
    if preset not in method.presets:
        cure = "add --method dedis" if preset == "paper" else suggestion(preset, method.presets)
        raise InputError(f"method {method.name} has no preset {preset!r}: {cure}")
    return method, method.presets[preset].with_options(options)
