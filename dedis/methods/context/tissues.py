"""Where a training subject's fluid, white matter and abnormal tissue lie, found without labels or contrasts' names."""

import numpy as np
from scipy import ndimage

from .cubes import Example, box_mean

_SCALP = 14.0  # Millimetres from a head's skin to its brain.
_VAULT = 95.0  # Within this of the top lie the ventricles, and none of the skull's base.
_VENTRICLES = (50.0, 35.0)  # How far they reach from the centre: to the front and back, and to the sides.


def ramp(a: np.ndarray, low: float, high: float) -> np.ndarray:
    """From 0 at `low` to 1 at `high`."""
    return ((a - float(low)) / float(high - low or 1e-6)).clip(0, 1)


class Tissues:
    """Maps of one subject's cubes. The contrasts are the target, then the sources."""

    def __init__(self, example: Example) -> None:
        cubes, self.example = example.cubes, example
        self._vault = (cubes.grid[0][1:] > cubes.grid[0][-1] - _VAULT)[:, None, None]
        self.core, self._inner = self.below_surface(4), self.below_surface(10)
        contrasts = np.stack([example.target, *cubes.sources])
        darkest = contrasts.min(axis=0)  # Fluid is dark in one contrast of almost any pair.
        pure = self._inner & (darkest <= np.quantile(darkest[self._inner], 0.01))
        self.tissue_levels = np.median(contrasts[:, self.core], axis=1).clip(1e-3)
        self.fluid_levels = np.median(contrasts[:, pure], axis=1)
        self.fluid = example.known * np.min(list(map(ramp, contrasts, self.tissue_levels, self.fluid_levels)), axis=0)
        """The share of it in each cube: what all contrasts allow."""
        self.excess = self._excess(contrasts)
        """How much brighter than the usual tissue each cube is, as a share of that, where lesions are bright."""
        edge, high, top = np.quantile(self.excess[self.core], [0.96, 0.99, 0.998])
        self.abnormality = self.core * ramp(self.excess, edge, top)
        self.scarcity = float(ramp(high, 0.4, 0.25))
        """From 0 if clear lesions fill 1 % of the brain, as a tumour does, to 1 if they are few and small."""
        self.has_dark_fluid = bool(self.fluid_levels[0] < self.tissue_levels[0])
        """In the target."""
        self.from_ventricles = self._from_ventricles()
        """The millimetres from their walls, negative inside them."""

    def below_surface(self, mm: float) -> np.ndarray:
        """The cubes that the target saw, `mm` deep in the brain."""
        cubes, known = self.example.cubes, self.example.known
        seen = known & (cubes.deep(mm + _SCALP) & self._vault if cubes.is_head else cubes.deep(mm))
        return seen if seen.any() else known

    def _excess(self, contrasts: np.ndarray) -> np.ndarray:
        """In the contrast with the longest bright tail, or in a like one whose fluid is darker: FLAIR before T2."""
        wet = self.fluid_levels / self.tissue_levels - 1
        parts = zip(contrasts, self.tissue_levels, wet.clip(0))
        excesses = [a / level - 1 - self.fluid * bright for a, level, bright in parts]
        dry = self.core & (self.fluid <= np.median(self.fluid[self.core]))
        offsets = [a[dry] - a[dry].mean() for a in excesses]
        excesses = [box_mean(a, 3) for a in excesses]
        tails = [np.quantile(a[self.core], 0.999) / (np.median(abs(a[self.core])) + 1e-3) for a in excesses]
        best = int(np.argmax(tails))
        if wet[best] > 0:
            alike = [i for i, a in enumerate(offsets) if a @ offsets[best] >= 0 and tails[i] >= 0.55 * tails[best]]
            best = min(alike, key=wet.__getitem__, default=best)
        return excesses[best]

    def white_matter(self) -> np.ndarray:
        """Deep, smooth and normal tissue."""
        source = self.example.cubes.sources[0]
        texture = box_mean(abs(source - box_mean(source, 3)), 3)
        plain = self._inner & (self.fluid < 0.2) & (self.excess <= np.quantile(self.excess[self.core], 0.7))
        return plain & (texture <= np.median(texture[plain])) if plain.any() else self._inner

    def _from_ventricles(self) -> np.ndarray:
        cubes = self.example.cubes
        axes = zip(cubes.share.shape[1:], cubes.centre[1:], _VENTRICLES)
        y, x = (abs(np.arange(count) - centre) * cubes.voxel < mm for count, centre, mm in axes)
        inside = self._inner & self._vault & y[:, None] & x & (box_mean(self.fluid, 3) > 0.5)
        if not inside.any():
            return np.full(inside.shape, 1000, np.float32)
        signed = ndimage.distance_transform_edt(~inside) - ndimage.distance_transform_edt(inside)
        return box_mean(cubes.voxel * signed.astype(np.float32), 3)
