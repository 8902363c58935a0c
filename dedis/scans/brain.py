"""A subject's scans as the methods see them: on one grid, cropped, masked and divided by their means."""

from dataclasses import dataclass

import numpy as np

from .foreground import litres
from .grid import Frame


@dataclass
class Brain:
    """The source scans, within the bounding box of their foreground. Axes are as in `Volume`."""

    name: str
    sources: list[np.ndarray]
    """Float32, with a mean of 1 in `mask` and zero outside."""
    mask: np.ndarray
    frame: Frame
    is_head: bool = False

    @property
    def litres(self) -> float:
        return litres(self.mask, self.frame.spacing)


@dataclass
class Pair:
    """A brain with its true target."""

    brain: Brain
    target: np.ndarray
    """Float32, with a mean of 1 in `covered` and zero outside."""
    covered: np.ndarray
    """The part of the brain that the target scan saw."""
    scale: float
    """The mean that the target was divided by."""
    lesion: np.ndarray | None = None
    person: str = ""
