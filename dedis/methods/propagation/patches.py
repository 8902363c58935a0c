"""The patch search of Modality Propagation, as matrix products.

The voxels of a cell are taken in columns of 4×4, and each row of four shares nearly all its candidates. For a
patch q and a candidate c, ‖q − c‖² is ‖c‖² − 2q·c but for a constant, so one product gives all such distances
between a row and a plane. The distance of 3-D patches is then a sum over neighbouring planes.
"""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy import ndimage

import dltoolbox as dl
from dltoolbox import Array

_OUTSIDE = 1e9  # Added to the distance of a row's candidate that is not in the voxel's own window.


def nearest_atlases(source: Array, atlases: Array, cell: int, k: int) -> np.ndarray:
    """For each cell, the `k` atlases whose source is nearest there: (cells z, cells y, cells x, k)."""
    backend = dl.get_backend()

    def distances(i: int) -> Array:
        squares = backend.xp.pad((atlases[i] - source) ** 2, [(0, -n % cell) for n in source.shape])
        z, y, x = (n // cell for n in squares.shape)
        return squares.reshape(z, cell, y, cell, x, cell).sum(axis=1).sum(axis=(2, 4))

    by_atlas = dl.to_host(backend.xp.stack(backend.map(distances, range(len(atlases))), axis=-1))
    return np.argsort(by_atlas, axis=-1, kind="stable")[..., :k]


def _cut(a: Array, box: list[slice], reach: int) -> Array:
    """The `box` of the volume `a` and `reach` voxels around it, in float32, with zeros beyond its borders."""
    starts, shape = [part.start - reach for part in box], [part.stop - part.start + 2 * reach for part in box]
    inside = a[tuple(slice(max(start, 0), start + n) for start, n in zip(starts, shape))]
    cut = dl.get_backend().xp.zeros(shape, np.float32)
    cut[tuple(slice(max(-start, 0), max(-start, 0) + n) for start, n in zip(starts, inside.shape))] = inside
    return cut


class _Search:
    """The atlases around the `box` that is to be filled."""

    def __init__(self, sources: Array, targets: Array, box: list[slice], patch: int, window: int, side: int) -> None:
        self.backend = backend = dl.get_backend()
        self.patch, self.window, self.side, self.span = patch, window, side, side + window - 1
        reach = patch // 2 + window // 2
        shape = [part.stop - part.start + 2 * reach for part in box]
        self.atlases = backend.xp.empty((2, len(sources), *shape), np.float32)

        def cut(i: int) -> None:
            self.atlases[0, i], self.atlases[1, i] = _cut(sources[i], box, reach), _cut(targets[i], box, reach)

        backend.map(cut, range(len(sources)))
        offset = np.arange(self.span) - np.arange(side)[:, None]
        outside = np.where((offset < 0) | (offset >= window), _OUTSIDE, 0)
        self.voxel_place, self.outside = dl.to_device(
            [np.tile(np.eye(side), side), np.tile(outside, self.span)], np.float32
        )

    def _blocks(self, volumes: Array, which: Array, corners: Array, depth: int, width: int) -> Array:
        """(kinds, columns, depth, width, width, k) from each column's corner, in the volumes `which` (columns, k)."""
        (kinds, _, z, y, x), (columns, k) = volumes.shape, which.shape
        xp = self.backend.xp
        across = (xp.arange(width)[:, None] * x + xp.arange(width))[..., None]
        origins = (corners[:, 0] * y + corners[:, 1]) * x + corners[:, 2]
        plane = (which * (z * y * x) + origins[:, None])[:, None, None] + across
        places = plane.reshape(columns, 1, -1) + xp.arange(0, depth * y * x, y * x)[:, None]
        return volumes.reshape(kinds, -1).take(places, axis=1).reshape(kinds, columns, depth, width, width, k)

    def _rows(self, blocks: list[Array], side: int) -> Array:
        """In-plane patches as (columns, planes, features + a spare one for each voxel of a row, side²·k)."""
        (columns, planes, width, _, k), patch = blocks[0].shape, self.patch
        rows = self.backend.empty((columns, planes, len(blocks) * patch**2 + self.side, side, side * k), np.float32)
        shape = (columns, planes, patch, patch, side, side * k)
        strides = tuple(4 * n for n in (planes * width**2 * k, width**2 * k, width * k, k, width * k, 1))
        for i, block in enumerate(blocks):
            rows[:, :, i * patch**2 : (i + 1) * patch**2].reshape(shape)[...] = self.backend.strided(
                block, shape, strides
            )
        return rows.reshape(*rows.shape[:3], -1)

    def best(self, images: Array, alpha: float, which: Array, corners: Array, depth: int) -> Array:
        """The atlas target at the centre of each voxel's best patch: (columns, depth, side, side)."""
        backend, patch, window, side, span = self.backend, self.patch, self.window, self.side, self.span
        xp, (columns, k), planes = backend.xp, which.shape, depth + patch - 1
        weights = [math.sqrt(1 - alpha), math.sqrt(alpha)][: 2 if alpha else 1]

        own = self._blocks(images, which[:, :1] * 0, corners, planes, side + patch - 1)
        q = self._rows([-2 * w * block for w, block in zip(weights, own)], side)
        q[:, :, -side:] = self.voxel_place
        q = xp.ascontiguousarray(q.swapaxes(2, 3)).reshape(columns, planes, side, side, -1)
        found = self._blocks(self.atlases, which, corners, planes + window - 1, span + patch - 1)
        c = self._rows([w * block for w, block in zip(weights, found)], span)
        xp.add((c[:, :, :-side] ** 2).sum(axis=2)[:, :, None], self.outside.repeat(k, axis=1), out=c[:, :, -side:])
        # Each row of voxels sees its own `window` rows of the column's candidates.
        features, line, candidates = c.shape[2], span * k, window * span * k
        strides = tuple(4 * n for n in (c.size // columns, features * span * line, line, span * line, 1))
        c = backend.strided(c, (*c.shape[:2], side, features, candidates), strides)

        flat = backend.empty((columns, planes, side, side, candidates), np.float32)
        total = backend.empty((columns, depth, side, side, candidates), np.float32)
        first = xp.arange(0, total.size, candidates).reshape(total.shape[:-1])
        winners, distances = [], []
        for dz in range(window):
            backend.matmul(q, c[:, dz : dz + planes], flat)
            xp.add(flat[:, :depth], flat[:, 1 : depth + 1] if patch > 1 else 0, out=total)
            for z in range(2, patch):
                total += flat[:, z : z + depth]
            winners.append(total.argmin(axis=-1))
            distances.append(total.take(first + winners[-1]))

        r = patch // 2
        centres = found[1][:, r:, r : r + span, r : r + span].reshape(columns, -1, span * line)
        dz = xp.stack(distances).argmin(axis=0)
        winner = xp.take_along_axis(xp.stack(winners), dz[None], axis=0)[0] + line * xp.arange(side)[:, None]
        return centres[xp.arange(columns)[:, None, None, None], dz + xp.arange(depth)[:, None, None], winner]


def propagate(
    source: np.ndarray,
    mask: np.ndarray,
    sources: np.ndarray,
    targets: np.ndarray,
    patch: int,
    window: int,
    k: int,
    cell: int,
    alphas: Sequence[float],
) -> np.ndarray:
    """The target for the voxels `mask` of `source`, from the atlases `sources` and `targets`.

    Each pass copies the centre of the atlas target patch, within the window and the cell's `k` atlases, with
    the least (1 − α)·‖source patch − atlas source patch‖² + α·‖last output's patch − atlas target patch‖².
    Volumes are zero beyond their borders.
    """
    backend = dl.get_backend()
    xp, (volume, sources, targets) = backend.xp, dl.to_device([source, sources, targets])
    output = np.zeros([n + -n % cell for n in mask.shape], np.float32)
    within, side = tuple(map(slice, mask.shape)), next(side for side in (4, 5, 3, 2, 1) if cell % side == 0)
    if not mask.any():
        return output[within]
    (tight,) = ndimage.find_objects(mask.astype(np.uint8))
    box = [slice(part.start // cell * cell, part.stop + -part.stop % cell) for part in tight]
    inside = np.pad(mask, [(0, -n % cell) for n in mask.shape])[tuple(box)]
    z, y, x = inside.shape
    planes: Array = inside.reshape(z // cell, cell, y // side, side, x // side, side).any(axis=(3, 5))
    planes = planes.transpose(0, 2, 3, 1)
    places = np.argwhere(planes.any(axis=-1))
    batches = backend.blocks(len(places), (cell + patch) * side**2 * (side + window) ** 2 * k)
    filled = xp.zeros(inside.shape, np.float32)
    corners = places * [cell, side, side]
    depths = []
    for batch in batches:  # Each batch searches only the planes of its cells that hold some of its voxels.
        needed = np.flatnonzero(planes[tuple(places[batch].T)].any(axis=0))
        corners[batch, 0] += needed[0]
        depths.append(int(needed[-1] - needed[0] + 1))

    def fill_batch(images: Array, alpha: float, index: int) -> None:
        batch, depth = batches[index], depths[index]
        values = search.best(images, alpha, atlas_indices[batch], corners[batch], depth)
        z, y, x = corners[batch].T[..., None, None, None]
        filled[z + xp.arange(depth)[:, None, None], y + xp.arange(side)[:, None], x + xp.arange(side)] = values

    with backend.parallel():
        chosen = nearest_atlases(volume[tuple(box)], sources[:, box[0], box[1], box[2]], cell, k)
        atlas_indices, corners, inside = dl.to_device([chosen[tuple((corners // cell).T)], corners, inside])
        search = _Search(sources, targets, box, patch, window, side)
        for alpha in alphas:
            images = xp.stack([_cut(volume, box, patch // 2), xp.pad(filled, patch // 2)])[:, None]
            backend.map(partial(fill_batch, images, alpha), range(len(batches)))
            filled *= inside
    output[tuple(box)] = dl.to_host(filled)
    return output[within]
