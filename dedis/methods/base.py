"""What every synthesis method is: settings, and arrays in and arrays out."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from numbers import Real
from typing import Any, ClassVar, NamedTuple

import numpy as np

from dltoolbox import DivergenceError, suggestion

from ..errors import InputError
from ..runtime.checkpoint import Checkpoint
from ..scans.brain import Brain, Pair
from ..scans.grid import Grid

_ROOM = 1.1  # A box that has to grow leaves room for larger brains than it has seen.


def require(holds: bool, option: str, what: str) -> None:
    if not holds:
        raise InputError(f"option {option} must be {what}")


@dataclass(frozen=True)
class Settings:
    """A method's options: positive numbers, or tuples of shares."""

    may_be_zero: ClassVar[tuple[str, ...]] = ()

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if isinstance(value, tuple):
                require(bool(value) and all(0 <= v <= 1 for v in value), name, "numbers from 0 to 1")
            elif name in self.may_be_zero:
                require(0 <= value < math.inf, name, f"zero or more, not {value}")
            else:
                require(0 < value < math.inf, name, f"above zero, not {value}")

    def with_options(self, options: Mapping[str, Any]) -> Any:
        """A copy with these values, which may be text from a command line."""
        defaults, changes = asdict(self), {}
        for name, value in options.items():
            if name not in defaults:
                raise InputError(f"there is no option {name!r}: {suggestion(name, defaults)}")
            try:
                changes[name] = _like(defaults[name], value)
            except (TypeError, ValueError, OverflowError):
                example = ",".join(map(str, np.ravel(defaults[name])))
                raise InputError(f"option {name} cannot be {value!r}: give a value like {example}") from None
        return replace(self, **changes)

    @contextmanager
    def blaming(self, *rates: str) -> Iterator[None]:
        """Around training at these `rates`: if it diverges, the message has values to try."""
        try:
            yield
        except DivergenceError as error:
            cure = (f"--option {name}={min(getattr(self, name) / 10, getattr(type(self), name)):g}" for name in rates)
            raise DivergenceError(f"training diverged, so lower the rate: add {' '.join(cure)}") from error


def _like(default: object, value: Any) -> object:
    if isinstance(default, tuple):
        parts = value.split(",") if isinstance(value, str) else [value] if isinstance(value, Real) else value
        return tuple(map(float, parts))
    if isinstance(default, int) and not float(value).is_integer():
        raise ValueError(value)
    return int(float(value)) if isinstance(default, int) else float(value)


class Estimate(NamedTuple):
    values: np.ndarray
    """The target on the brain's grid, at a mean of about 1. What lies outside the mask is ignored."""
    half_width: np.ndarray | None = None
    """Of each voxel's 90 % interval, in the same units."""
    raw: tuple[np.ndarray, Grid] | None = None
    """The net's own output and its grid, where a paper reports that."""


@dataclass
class Method:
    """A trained method. Its fields are what a model file stores."""

    name: ClassVar[str]
    presets: ClassVar[Mapping[str, Settings]] = {"default": Settings()}
    many_sources: ClassVar[bool] = False
    learns: ClassVar[bool] = True
    """Whether a score on the training subjects means something."""

    settings: Any

    @classmethod
    def fit(cls, pairs: Sequence[Pair], settings: Any, seed: int, checkpoint: Checkpoint) -> "Method":
        """Train on `pairs`, which are read from disk at each access."""
        raise NotImplementedError

    def predict(self, brain: Brain, uncertainty: bool = False) -> Estimate:
        raise NotImplementedError

    @property
    def has_error_bars(self) -> bool:
        return False

    def curves(self) -> dict[str, list[float]]:
        """The loss in each epoch of each stage of training."""
        return {}

    def filters(self) -> list[np.ndarray]:
        """Pictures of some first-layer weights."""
        return []


def common_box(shapes: Sequence[Sequence[int]], least: Sequence[float], extra: Sequence[float]) -> list[int]:
    """`least` voxels along each axis, grown where one of `shapes` needs it, plus `extra` on every side."""
    needed = np.max(shapes, axis=0)
    box = np.where(needed <= np.round(least), np.round(least), np.ceil(_ROOM * needed))
    return (box + 2 * np.ceil(extra)).astype(int).tolist()
