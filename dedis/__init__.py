"""Synthesis of one MRI contrast from another. For research, not for diagnosis."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .errors import InputError
from .version import __version__ as __version__

if TYPE_CHECKING:
    from .cohort import find_subjects
    from .locator import Locator
    from .model import Model, load, train
    from .workflows.evaluate import evaluate
    from .workflows.fill import fill
    from .workflows.score import score
    from .workflows.synthesize import synthesize_cohort

__all__ = [
    "InputError",
    "Locator",
    "Model",
    "evaluate",
    "fill",
    "find_subjects",
    "load",
    "score",
    "synthesize_cohort",
    "train",
]

_HOMES = {  # Imported on first use, so that the command starts at once.
    **dict.fromkeys(["Model", "load", "train"], "model"),
    "Locator": "locator",
    "evaluate": "workflows.evaluate",
    "fill": "workflows.fill",
    "find_subjects": "cohort",
    "score": "workflows.score",
    "synthesize_cohort": "workflows.synthesize",
}


def __getattr__(name: str) -> Any:
    if name in ("locator", "phantom"):
        return import_module(f".{name}", __name__)
    if name not in _HOMES:
        raise AttributeError(f"module 'dedis' has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return __all__
