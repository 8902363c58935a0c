"""Grids of other voxel sizes around a brain, and resampling between them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..errors import InputError

Grid = tuple[np.ndarray, ...]
"""The voxel edges along each axis, in millimetres from the corner of the brain's bounding box."""

PAPER_PIXEL = 2.0
PAPER_BOX = (200.0, 158.0)
"""In millimetres, front to back and left to right: 100×79 pixels."""


@dataclass(frozen=True)
class Frame:
    """The geometry of a brain's bounding box."""

    shape: tuple[int, ...]
    spacing: tuple[float, ...]
    centre: tuple[float, ...]
    """Of mass, in millimetres."""

    @classmethod
    def of(cls, mask: np.ndarray, spacing: np.ndarray) -> "Frame":
        plane = mask.sum(axis=0, dtype=np.int32)
        profiles = [np.array([np.count_nonzero(s) for s in mask]), plane.sum(axis=1), plane.sum(axis=0)]
        sizes = [float(f"{size:.4g}") for size in spacing]  # Rounding in an affine must not move a grid.
        centre = [np.average(np.arange(len(p)) + 0.5, weights=p) * size for p, size in zip(profiles, sizes)]
        return cls(mask.shape, tuple(sizes), tuple(centre))

    @property
    def native(self) -> Grid:
        return tuple(np.arange(n + 1) * size for n, size in zip(self.shape, self.spacing))

    def grid(self, voxel: Sequence[float | None], shape: Sequence[int | None] = (None, None, None)) -> Grid:
        """A grid centred on the brain, and moved off centre only to hold it.

        A `voxel` size of None keeps the scan's own. A `shape` of None is just enough for the brain.
        """
        edges = []
        for axis, (size, count) in enumerate(zip(voxel, shape)):
            own = self.spacing[axis]
            size = size or own
            centre = round(self.centre[axis] / own) * own  # On a voxel's edge, so that halving blurs nothing.
            first = int(np.floor(-centre / size + 1e-6))
            last = int(np.ceil((self.shape[axis] * own - centre) / size - 1e-6))
            if count is None:
                count = last - first
            elif count >= last - first:
                first = max(min(-(count // 2), first), last - count)
            else:
                first = -(count // 2)
            edges.append(centre + size * np.arange(first, first + count + 1))
        return tuple(edges)

    def box(self, voxel: Sequence[float | None], shape: Sequence[int | None], name: str) -> Grid:
        """As `grid`, but never cutting the brain off: for one that is a little too large, the voxels grow."""
        sizes = list(voxel)
        for _ in range(11):
            tight = [count and len(edges) > count + 1 for edges, count in zip(self.grid(sizes), shape)]
            if not any(tight):
                return self.grid(sizes, shape)
            sizes = [size and size * (1 + 0.01 * bool(grow)) for size, grow in zip(sizes, tight)]
        found, room = ("×".join(f"{np.ptp(e):.0f}" for e in g[::-1]) for g in (self.native, self.grid(voxel, shape)))
        raise InputError(
            f"{name} spans {found} mm and does not fit the model's box of {room} mm: "
            "train with a larger --option margin=MM, or use another method"
        )


def shape_of(grid: Grid) -> tuple[int, ...]:
    return tuple(len(edges) - 1 for edges in grid)


def _separable(a: np.ndarray, old: Grid, new: Grid, weights: Callable[..., np.ndarray]) -> np.ndarray:
    a = a.astype(np.float32, copy=False)
    shrinking_first = sorted(range(3), key=lambda axis: len(new[axis]) / len(old[axis]))
    for axis in shrinking_first:
        if not np.array_equal(old[axis], new[axis]):
            m = weights(old[axis], new[axis]).astype(np.float32)
            if axis == 0:
                a = (m @ a.reshape(len(a), -1)).reshape(-1, *a.shape[1:])
            elif axis == 1:
                a = m @ a
            else:
                a = a @ m.T
    return a


def _overlaps(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    shared = np.minimum(new[1:, None], old[1:]) - np.maximum(new[:-1, None], old[:-1])
    return (shared.clip(0) / np.diff(new)[:, None]).round(6)


def _tents(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    centres = (old[1:] + old[:-1]) / 2
    points = ((new[1:] + new[:-1]) / 2).clip(centres[0], centres[-1])
    return (1 - abs(points[:, None] - centres) / (old[1] - old[0])).clip(0).round(6)


def average(a: np.ndarray, old: Grid, new: Grid) -> np.ndarray:
    """The mean of `a` over each voxel of `new`, with zeros outside `old`."""
    return _separable(a, old, new, _overlaps)


def interpolate(a: np.ndarray, old: Grid, new: Grid) -> np.ndarray:
    """`a` linearly interpolated at the voxel centres of `new`."""
    return _separable(a, old, new, _tents)


class Masked:
    """A linear resampling of what is zero outside `mask`, without the dark rim that the zeros would leave."""

    def __init__(self, resample: Callable[[np.ndarray], np.ndarray], mask: np.ndarray, least: float = 1e-3) -> None:
        self.resample, self.share = resample, resample(mask)
        """How much of each new voxel is inside the mask."""
        self._gain = 1 / self.share.clip(least)

    def __call__(self, a: np.ndarray) -> np.ndarray:
        return self.resample(a) * self._gain


def restore(a: np.ndarray, old: Grid, mask: np.ndarray, native: Grid) -> np.ndarray:
    """`a`, which is like an `average` of what is inside `mask`, back on the scan's grid."""
    return Masked(partial(interpolate, old=old, new=native), average(mask, native, old), 0.25)(a)
