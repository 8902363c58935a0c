"""A scan as the classifiers see it: smoothed, and sampled at a lattice of points that moves with each box."""

from itertools import product

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage

import dltoolbox as dl
from dltoolbox import Array

from ..scans import prepare, volume
from ..scans.grid import average
from ..scans.intensity import mended
from ..scans.prepare import Visit
from ..scans.volume import Image, Volume

LATTICE = np.array([(*point, 1) for point in product(np.linspace(-0.54, 0.54, 11), repeat=3)], np.float32)
"""In the unit cube's coordinates, reaching a little beyond it."""
BACKGROUND = -1.0
"""The brain's mean is 1, and what lies beyond the field of view is 0."""

_VOXEL, _SMOOTHING = 2.0, 3.5  # Millimetres.


class Sampler:
    def __init__(self, visit: Visit) -> None:
        brain, spacing = visit.brain(), np.array(visit.frame.spacing)
        start = np.array([part.start for part in visit.crop]) * spacing
        counts = np.maximum(np.round(spacing * visit.volume.data.shape / _VOXEL), 1)
        whole = tuple(np.arange(n + 1) * _VOXEL - offset for n, offset in zip(counts, start))
        data = average((brain.sources[0].clip(0, 2) + 1) * brain.mask, brain.frame.native, whole)
        self.data = np.pad(ndimage.gaussian_filter(data, _SMOOTHING / _VOXEL, truncate=2.5) + BACKGROUND, 1)
        to_scan = np.diag([*_VOXEL / spacing, 1])
        to_scan[:3, 3] = -0.5 * _VOXEL / spacing - 0.5
        self.affine = visit.volume.affine @ to_scan
        """From `data`'s indices to the world."""

    def foreground(self, every: int) -> np.ndarray:
        """World positions in the foreground, `every` voxels apart."""
        indices = np.argwhere(self.data[::every, ::every, ::every] > 0.1) * every
        return apply_affine(self.affine, indices)

    def content(self, box: np.ndarray) -> np.ndarray:
        """The whole lattice in one box's matrix."""
        return dl.to_host(self.sample(box[None], LATTICE))[0]

    def sample(self, boxes: np.ndarray, points: np.ndarray) -> Array:
        """(boxes, points) on the device: the nearest voxel to each of `points` in each box's matrix."""
        backend = dl.get_backend()
        to_index = np.linalg.inv(self.affine)[:3] @ boxes
        to_index[:, :, 3] += 0.5
        data, points, to_index = dl.to_device([self.data.ravel(), points.T, to_index.swapaxes(0, 1)], np.float32)
        values = backend.xp.empty((len(boxes), points.shape[1]), np.float32)

        def fill(rows: slice) -> None:
            flat = 0
            for axis, n in zip(to_index, self.data.shape):
                flat = flat * n + (axis[rows] @ points).clip(0, n - 1).astype(np.int32)
            values[rows] = data.take(flat)

        with backend.parallel():
            backend.map(fill, backend.blocks(len(boxes), 4 * points.shape[1]))
        return values


def is_labels(data: np.ndarray) -> bool:
    """Whether most voxels that are marked equal their neighbour, as those of no scan do."""
    marked = (data[..., 1:] != data.flat[0]) & (data[..., :-1] != data.flat[0])
    return not marked.any() or bool(np.mean((data[..., 1:] == data[..., :-1])[marked]) > 0.6)


def resampled(scan: Volume, transform: np.ndarray, affine: np.ndarray, shape: list[int], labels: bool) -> Image:
    """`scan`, moved by the world-to-world `transform`, on the grid that `affine` and `shape` describe."""
    onto = Volume("", np.empty(shape, bool), np.linalg.solve(transform, affine), None)
    whole = tuple(slice(0, n) for n in shape)
    if labels:
        data = scan.sample(scan.data, onto, whole, order=0)
    else:
        data, seen = prepare.resampled(mended(scan), scan.data != 0, onto, whole)
        data = data.astype(np.float32) * seen
    image = volume.from_grid(data, affine)
    if isinstance(scan.original, Image):
        image.header["descrip"] = scan.original.header["descrip"]  # A synthetic scan stays marked as one.
    return image
