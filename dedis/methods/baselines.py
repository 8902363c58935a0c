"""The trivial baselines that a method has to beat. They use the first source alone."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..runtime.checkpoint import Checkpoint
from ..scans.brain import Brain, Pair
from ..scans.grid import average, interpolate
from .base import Estimate, Method, Settings

_VOXEL, _SHAPE = (1.0, 2.0, 2.0), (256, 128, 128)
_LEVELS = np.linspace(0, 4, 129)  # In brain means.


@dataclass
class SourceCopied(Method):
    name, many_sources, learns = "source copied", True, False

    @classmethod
    def fit(cls, pairs: Sequence[Pair], settings: Settings, seed: int, checkpoint: Checkpoint) -> Method:
        return cls(settings)

    def predict(self, brain: Brain, uncertainty: bool = False) -> Estimate:
        return Estimate(brain.sources[0])


@dataclass
class MeanTarget(Method):
    """At each place relative to the brain's centre, the mean of the training targets that have brain there."""

    name, many_sources, learns = "mean target", True, False

    image: np.ndarray

    @classmethod
    def fit(cls, pairs: Sequence[Pair], settings: Settings, seed: int, checkpoint: Checkpoint) -> Method:
        total, seen = np.zeros((2, *_SHAPE), np.float32)
        for pair in pairs:
            native, grid = pair.brain.frame.native, pair.brain.frame.grid(_VOXEL, _SHAPE)
            total += average(pair.target, native, grid)
            seen += average(pair.covered, native, grid)
        return cls(settings, (total + 1e-3) / (seen + 1e-3))

    def predict(self, brain: Brain, uncertainty: bool = False) -> Estimate:
        return Estimate(interpolate(self.image, brain.frame.grid(_VOXEL, _SHAPE), brain.frame.native))


@dataclass
class Lookup(Method):
    """The mean target at each source intensity."""

    name, many_sources, learns = "intensity lookup", True, False

    table: np.ndarray

    @classmethod
    def fit(cls, pairs: Sequence[Pair], settings: Settings, seed: int, checkpoint: Checkpoint) -> Method:
        total, count = np.zeros((2, len(_LEVELS)))
        for pair in pairs:
            bins = np.rint(pair.brain.sources[0][pair.covered] / _LEVELS[1]).clip(0, len(_LEVELS) - 1).astype(int)
            total += np.bincount(bins, pair.target[pair.covered], len(_LEVELS))
            count += np.bincount(bins, minlength=len(_LEVELS))
        seen = count > 0
        return cls(settings, np.interp(_LEVELS, _LEVELS[seen], total[seen] / count[seen]))

    def predict(self, brain: Brain, uncertainty: bool = False) -> Estimate:
        return Estimate(np.interp(brain.sources[0], _LEVELS, self.table).astype(np.float32))


BASELINES: list[type[Method]] = [SourceCopied, MeanTarget, Lookup]
