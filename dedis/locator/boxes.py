"""Oriented boxes, as nine numbers: the centre in mm, three angles in degrees, and the logarithms of the sides."""

from dataclasses import dataclass
from itertools import combinations, product
from typing import Any

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage
from scipy.spatial.transform import Rotation

from ..scans.prepare import Visit
from ..scans.volume import Volume

POSITION, ORIENTATION, SCALE = slice(0, 3), slice(3, 6), slice(6, 9)
_CORNERS = np.array(list(product((-0.5, 0.5), repeat=3)))


def matrices(poses: np.ndarray) -> np.ndarray:
    """For each row of `poses`, the affine that takes the unit cube around the origin to the box."""
    affines = np.zeros((len(poses), 4, 4))
    turns = Rotation.from_euler("xyz", poses[:, ORIENTATION], degrees=True).as_matrix()
    affines[:, :3, :3] = turns * np.exp(poses[:, None, SCALE])
    affines[:, :3, 3], affines[:, 3, 3] = poses[:, POSITION], 1
    return affines


@dataclass(frozen=True)
class Box:
    """A box in world space, whose x, y and z run to the right, the front and the top."""

    centre: tuple[float, ...]
    """In millimetres."""
    angles: tuple[float, ...]
    """In degrees about the world's x, then y, then z."""
    size: tuple[float, ...]
    """The sides, in millimetres."""

    @classmethod
    def from_pose(cls, pose: np.ndarray) -> "Box":
        return cls(*(tuple(part.tolist()) for part in (pose[POSITION], pose[ORIENTATION], np.exp(pose[SCALE]))))

    @classmethod
    def around(cls, visit: Visit) -> "Box":
        """The upright box of the solid ellipsoid that has the foreground's centre and spread along each axis."""
        points = world_points(visit)
        return cls(tuple(points.mean(axis=0).tolist()), (0, 0, 0), tuple((20**0.5 * points.std(axis=0)).tolist()))

    @property
    def pose(self) -> np.ndarray:
        return np.concatenate([self.centre, self.angles, np.log(self.size)])

    @property
    def matrix(self) -> np.ndarray:
        """Takes the unit cube around the origin to the box."""
        return matrices(self.pose[None])[0]

    @property
    def corners(self) -> np.ndarray:
        return apply_affine(self.matrix, _CORNERS)


def world_points(visit: Visit) -> np.ndarray:
    """Where the foreground's voxels are."""
    indices = np.argwhere(visit.mask) + [part.start for part in visit.crop]
    return apply_affine(visit.volume.affine, indices)


def picture(scan: Volume, box: Box) -> Any:
    """A figure of the box's outline on three world planes through its centre."""
    from matplotlib.figure import Figure

    figure, offsets = Figure((10, 3.6), layout="constrained"), np.arange(-130, 131.0)
    axes, corners, white = (
        figure.subplots(1, 3),
        box.corners - box.centre,
        np.quantile(scan.data[scan.data != 0], 0.995),
    )
    for ax, name, (across, up) in zip(axes, ("axial", "coronal", "sagittal"), combinations(range(3), 2)):
        points = np.tile(box.centre, (len(offsets), len(offsets), 1))
        points[..., across] += offsets
        points[..., up] += offsets[:, None]
        indices = np.moveaxis(apply_affine(np.linalg.inv(scan.affine), points), -1, 0)
        cut = ndimage.map_coordinates(scan.data, indices, np.float32, order=1)
        ax.imshow(cut, cmap="gray", vmin=0, vmax=white, origin="lower", extent=(-130, 130, -130, 130))
        for a, b in combinations(range(8), 2):
            if a ^ b in (1, 2, 4):
                ax.plot(*corners[[a, b]][:, [across, up]].T, color="orange", linewidth=1, scalex=False, scaley=False)
        ax.set(title=name, xticks=[], yticks=[])
    return figure
