"""A second look at the bright places of a coarse estimate.

Pasting makes lesions commoner than they are, so the coarse nets take some islands of grey matter for them. The review
net has seen estimates for strangers, in which nothing was pasted, beside the truth. From the extent of a bright place,
the fluid near it and its position, it tells how much of the brightness to believe.
"""

import numpy as np

import dltoolbox as dl

from .cubes import Cubes, Example, box_mean
from .nets import outputs_for
from .tissues import ramp
from .variants import pick

_SIDES = (3, 7, 15)
_TRUST = 0.5  # The review learns from one scout's errors, and the finished pair of nets makes smaller ones.


class Review:
    """The cubes that an `estimate` makes brighter than its mean, and a row of features for each."""

    def __init__(self, cubes: Cubes, estimate: np.ndarray) -> None:
        share = cubes.share
        self.estimate, self.mean = estimate, max(float(np.average(estimate, weights=share)), 0.1)
        level = estimate / self.mean
        self.bright = bright = (share > 0) & (level > 1)
        self.level = level[bright]
        filled = [box_mean(share, side)[bright].clip(1e-3) for side in _SIDES]
        maps = [share * a for a in (3 * (level - 1), 3 * ramp(level, 1.2, 1.5), 6 * ramp(level, 0.8, 0.4))]
        around = [box_mean(a, side)[bright] / brain for a in maps for side, brain in zip(_SIDES, filled)]
        z, y, x = (np.array(np.nonzero(bright)) - cubes.centre[:, None]) * cubes.voxel / 40
        columns = [3 * (self.level - 1), *around, *(2 * brain - 2 for brain in filled[1:]), z, y, abs(x)]
        self.rows = np.stack(columns, axis=1, dtype=np.float32)

    def sample(self, example: Example, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Up to `count` rows, most of them of the brightest cubes, and the truth's excess at each, in brain means."""
        odds = example.known[self.bright] * (0.1 + ramp(self.level, 1.05, 1.25))
        chosen = pick(np.cumsum(odds, dtype=np.float64), count, rng) if odds.any() else slice(0)
        return self.rows[chosen], (example.target[self.bright] - self.level)[chosen]

    def by(self, nn: dl.NN) -> np.ndarray:
        """The estimate as the review net `nn` corrects it."""
        corrected = self.estimate.copy()
        if len(self.rows):
            corrected[self.bright] += _TRUST * self.mean * ramp(self.level, 1, 1.2) * outputs_for(nn, self.rows)
        return corrected
