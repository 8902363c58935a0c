"""Which voxels of a scan are the brain, or the head."""

from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ..errors import InputError
from .volume import Volume

Crop = tuple[slice, ...]

LARGEST_BRAIN = 2.1
"""In litres, with its fluid."""
_DIM = 0.2  # Of the bright tissue's level: air lies below, the scalp above.
_AIR = 0.25  # A scan has air if this share of its non-zero voxels is dim.
_RIM = 0.004  # And a rim, from resampling or from a scanner's own mask, if this share lies clear of all tissue.
_GAP = 3.0  # Millimetres by which the scalp's outline is closed, so that the dark skull counts as a hole.
_SKULL = 0.25  # The share of the skull's layer that is dark, at least.


class Foreground(NamedTuple):
    crop: Crop
    """The smallest box around it."""
    mask: np.ndarray
    """Within `crop`."""
    is_head: bool
    """Or else a skull-stripped brain."""

    def whole(self, shape: tuple[int, ...]) -> np.ndarray:
        mask = np.zeros(shape, bool)
        mask[self.crop] = self.mask
        return mask


def litres(mask: np.ndarray, spacing: np.ndarray | tuple[float, ...]) -> float:
    return float(np.count_nonzero(mask) * np.prod(spacing) / 1e6)


def every(mm: float, spacing: np.ndarray | tuple[float, ...]) -> Crop:
    """An index that keeps voxels about `mm` apart."""
    return tuple(slice(None, None, max(1, round(mm / size))) for size in spacing)


def bounding_box(mask: np.ndarray) -> Crop:
    """As ``ndimage.find_objects``, but faster; see ``python -m benchmarks libraries``."""
    plane = np.logical_or.reduce(mask)
    spans = map(np.flatnonzero, (mask.any(axis=(1, 2)), plane.any(axis=1), plane.any(axis=0)))
    return tuple(slice(int(span[0]), int(span[-1]) + 1) for span in spans)


def fill_holes(mask: np.ndarray, by_slice: bool = False) -> np.ndarray:
    """As ``ndimage.binary_fill_holes``, but faster."""
    links = ndimage.generate_binary_structure(3, 1)
    if by_slice:
        links[[0, 2]] = False
    labels, count = ndimage.label(np.pad(~mask, 1, constant_values=True), links)
    inside = np.ones(count + 1, bool)
    inside[labels[:, 0, 0]] = False
    return mask if inside.sum() == 1 else inside[labels[1:-1, 1:-1, 1:-1]]


def _large_parts(mask: np.ndarray) -> np.ndarray:
    labels, _ = ndimage.label(mask)
    sizes = np.bincount(labels.ravel())
    sizes[0] = 0
    return (sizes > 0.02 * sizes.max())[labels]  # The skull can part the brain from the scalp.


def _solid(above: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """The outline of the voxels `above` a threshold, without specks and with its holes filled."""
    corner = above[:, 1:, 1:] & above[:, :-1, 1:] & above[:, 1:, :-1] & above[:, :-1, :-1]
    opened = np.zeros_like(above)
    for y, x in product((slice(-1), slice(1, None)), repeat=2):
        opened[:, y, x] |= corner
    reach = np.round(_GAP / spacing).astype(int)
    padded = np.pad(_large_parts(opened), [(r, r) for r in reach])
    closed = ndimage.minimum_filter(fill_holes(ndimage.maximum_filter(padded, 2 * reach + 1), True), 2 * reach + 1)
    return closed[tuple(slice(r, r + n) for r, n in zip(reach, above.shape))]


def _has_skull(data: np.ndarray, mask: np.ndarray, spacing: np.ndarray) -> bool:
    """Whether a dark layer lies below the surface of the upper half."""
    step = every(3, spacing)
    data, mask = data[step], mask[step]
    depth = ndimage.distance_transform_edt(np.pad(mask, 1), spacing * [s.step for s in step])[1:-1, 1:-1, 1:-1]
    if not (core := depth > 20).any():
        return False
    top = slice(len(data) // 2, None)
    dark, depth = data[top] < 0.35 * np.median(data[core]), depth[top]
    layers = [dark[(depth > mm) & (depth <= mm + 4)] for mm in (5, 8, 11, 14)]
    return any(layer.size and layer.mean() > _SKULL for layer in layers)


def _tightened(crop: Crop, mask: np.ndarray) -> tuple[Crop, np.ndarray]:
    inner = bounding_box(mask)
    return tuple(slice(a.start + b.start, a.start + b.stop) for a, b in zip(crop, inner)), mask[inner]


def find(volume: Volume) -> Foreground:
    """A skull-stripped scan's non-zero voxels, or what a threshold parts from air or a dim rim; holes are filled."""
    nonzero = volume.data != 0
    corners = volume.data[np.ix_(*[[0, -1]] * 3)]
    if corners.min() == corners.max() != 0:  # Some tools leave a background of another value.
        nonzero &= volume.data != corners.max()
    if not nonzero.any():
        raise InputError(f"{volume.name} is constant, all zero or NaN: give the scan itself")
    crop = bounding_box(nonzero)
    mask = nonzero[crop]
    if not all(mask.any(axis=others).all() for others in ((1, 2), (0, 2), (0, 1))):  # Stray voxels lie apart.
        crop, mask = _tightened(crop, _large_parts(mask))
    data = volume.data[crop]
    sample = data[::2, ::2, ::2][mask[::2, ::2, ::2]]
    if not sample.size or sample.min() == sample.max():
        raise InputError(f"{volume.name} is constant, or is a mask: give the scan itself")
    threshold = _DIM * np.median(sample[sample >= sample.mean(dtype=np.float64)])
    trimmed = np.mean(abs(sample) < threshold) > _AIR
    if trimmed or np.mean(abs(sample) < 0.3 * threshold) > 2 * _RIM:
        solid = _solid(data > threshold, volume.spacing)
        if not solid.any():
            raise InputError(f"{volume.name} shows no head, only noise: check the file, or give a mask")
        # Dark fluid, as in FLAIR, is no rim: it lies next to tissue.
        trimmed = trimmed or np.count_nonzero(mask & ~ndimage.maximum_filter(solid, 3)) > _RIM * 8 * sample.size
        if trimmed:
            crop, mask = _tightened(crop, solid)
    mask = fill_holes(mask)
    large = litres(mask, volume.spacing) > LARGEST_BRAIN
    return Foreground(crop, mask, bool(large or (trimmed and _has_skull(volume.data[crop], mask, volume.spacing))))


def _darker_than_elsewhere(scan: Volume, marked: np.ndarray) -> bool:
    """Whether a mask holds far more air and bone than it would if it were shifted."""
    step = every(4, scan.spacing)
    strides = np.array([s.step for s in step])
    at = np.argwhere(marked[step]) * strides

    def values(mm: np.ndarray) -> np.ndarray:
        return ndimage.map_coordinates(scan.data, (at + np.round(mm / scan.spacing)).T, order=0)

    dark = 0.25 * np.quantile(values(np.zeros(3)), 0.7)
    shift, given = np.zeros(3), np.mean(values(np.zeros(3)) <= dark)
    if given < 0.04:
        return False
    for mm in (32, 16, 8, 4):
        shift = min(
            (shift + mm * way for way in np.vstack([np.zeros(3), np.eye(3), -np.eye(3)])),
            key=lambda s: np.mean(values(s) <= dark),
        )
    return bool(np.mean(values(shift) <= dark) < 0.5 * given)


def from_mask(mask: Volume, onto: Volume) -> Foreground:
    """The voxels of `onto` that `mask` marks."""
    level = min(0.5, mask.data.max() / 2)  # Labels count, and probabilities from one half.
    marked = mask.sample(mask.data > level, onto, tuple(slice(0, n) for n in onto.data.shape), order=0)
    if not marked.any():
        raise InputError(f"{mask.name} marks no voxel of {onto.name}: give this scan's own mask")
    size = litres(marked, onto.spacing)
    if size < 0.6 and (share := size / litres(find(onto).mask, onto.spacing)) < 0.18:  # A brain is more of a head.
        raise InputError(
            f"{mask.name} marks {share:.1%} of {onto.name}, like a lesion: give a brain mask or none "
            "(in a cohort, add --no-masks)"
        )
    if _darker_than_elsewhere(onto, marked):
        raise InputError(f"{mask.name} lies beside the brain of {onto.name}: give this scan's own mask")
    crop = bounding_box(marked)
    return Foreground(crop, marked[crop], size > LARGEST_BRAIN)
