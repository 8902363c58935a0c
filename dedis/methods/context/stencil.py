"""Reading volumes at fixed offsets from many voxels at once."""

from collections.abc import Sequence

import numpy as np

import dltoolbox as dl
from dltoolbox import Array

Channel = tuple[Array, np.ndarray]
"""A volume, and the offsets (z, y, x) at which it is read."""


def _padded(channel: Channel) -> tuple[Array, Array, tuple[int, ...]]:
    """The flat volume, its flat offsets, and its shape.

    The zeros after each row also serve as those before the next, and likewise for planes. An index before the first
    plane wraps around to the zeros after the last.
    """
    volume, offsets = channel
    volume = dl.to_device(volume, np.float32)
    if (reach := abs(offsets).max(axis=0)).any():
        volume = dl.get_backend().xp.pad(volume, [(0, r) for r in reach.tolist()])
    _, y, x = volume.shape
    return volume.ravel(), dl.to_device(offsets @ [[y * x], [x], [1]]), volume.shape


class Stencil:
    """Reads several volumes of one shape, which are zero beyond their borders, at fixed offsets from each voxel."""

    def __init__(self, channels: Sequence[Channel]) -> None:
        self.shape, self._channels = channels[0][0].shape, dl.get_backend().map(_padded, channels)
        self._shapes = {shape for _, _, shape in self._channels}

    def unravel_indices(self, flat_indices: np.ndarray) -> tuple[Array, Array, Array]:
        """(z, y, x) on the device, for flat indices into the volumes."""
        return dl.get_backend().xp.unravel_index(dl.to_device(flat_indices), self.shape)

    def read(self, indices: tuple[Array, Array, Array]) -> Array:
        """(offsets, voxels) on the device, for the voxels at `indices` (z, y, x)."""
        z, y, x = indices
        within = {shape: (z * shape[1] + y) * shape[2] + x for shape in self._shapes}
        return dl.get_backend().xp.concatenate([a.take(at + within[shape]) for a, at, shape in self._channels])
