"""A brain in cubes of a few millimetres, on which the coarse nets work."""

from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

import dltoolbox as dl

from ...scans.brain import Brain, Pair
from ...scans.grid import Grid, Masked, average


@lru_cache(maxsize=256)
def _create_band_matrix(length: int, side: int, backend: dl.Backend | None) -> dl.Array:
    """On the device of `backend`, or if that is None on the host."""
    band = (abs(np.arange(length) - np.arange(length)[:, None]) <= side // 2) / np.float32(side)
    return backend.to_device(band) if backend else band


def box_mean(a: dl.Array, side: int) -> dl.Array:
    """The mean of the `side`³ voxels around each, as three products, which beat a running sum."""
    backend = None if isinstance(a, np.ndarray) else dl.get_backend()
    z, y, x = (_create_band_matrix(length, side, backend) for length in a.shape)
    return y @ (z @ a.reshape(len(a), -1)).reshape(a.shape) @ x


def _squared_slope(scan: np.ndarray, brain: Brain, grid: Grid) -> np.ndarray:
    """Between the scan's own voxels, as a mean over each cube."""
    total = np.zeros(1, np.float32)
    for axis, size in enumerate(brain.frame.spacing):
        if scan.shape[axis] > 1:
            before, after = ((slice(None),) * axis + (part,) for part in (slice(-1), slice(1, None)))
            step, between = scan[after] - scan[before], list(brain.frame.native)
            step *= step
            step *= brain.mask[after] & brain.mask[before]
            between[axis] = between[axis][1:] - size / 2
            total = total + average(step, tuple(between), grid) / size**2
    return total


@dataclass(frozen=True)
class Cubes:
    voxel: float
    """A cube's side, in mm."""
    grid: Grid
    centre: np.ndarray
    """The brain's, as an index."""
    share: np.ndarray
    """How much of each cube is brain."""
    sources: list[np.ndarray]
    """Their means over that part."""
    grains: list[np.ndarray]
    """How much each source's own voxels differ from their neighbours."""
    is_head: bool

    @classmethod
    def of(cls, brain: Brain, voxel: float) -> "Cubes":
        grid = brain.frame.grid([voxel] * 3)
        mean = Masked(partial(average, old=brain.frame.native, new=grid), brain.mask)
        centre = np.array([(c - edges[0]) / voxel - 0.5 for c, edges in zip(brain.frame.centre, grid)])
        slopes = dl.get_backend().map(partial(_squared_slope, brain=brain, grid=grid), brain.sources)
        grains = [np.sqrt(slope * mean.share) for slope in slopes]
        return cls(voxel, grid, centre, mean.share, list(map(mean, brain.sources)), grains, brain.is_head)

    def around(self, a: np.ndarray, mm: float) -> np.ndarray:
        """The mean of `a` within `mm` of each cube."""
        return box_mean(a, 2 * max(1, round(mm / self.voxel)) + 1)

    def deep(self, mm: float) -> np.ndarray:
        """The cubes that lie `mm` below the surface, or the deepest of a brain that is too thin for that."""
        filled = self.around(self.share, mm)
        return filled >= 0.995 * filled.max()


@dataclass(frozen=True)
class Example:
    """A training pair in cubes."""

    cubes: Cubes
    target: np.ndarray
    known: np.ndarray
    """Where the target scan saw the brain."""

    @classmethod
    def of(cls, pair: Pair, voxel: float) -> "Example":
        cubes = Cubes.of(pair.brain, voxel)
        target, seen = (average(a, pair.brain.frame.native, cubes.grid) for a in (pair.target, pair.covered))
        return cls(cubes, target / seen.clip(1e-3), (seen > 0.1 * seen.max()) & (seen > 0.9 * cubes.share))
