"""What the nets of method `context` see around each voxel."""

from functools import partial
from itertools import chain, product

import numpy as np

import dltoolbox as dl
from dltoolbox import Array

from ...scans.brain import Brain
from ...scans.grid import Masked, interpolate
from .cubes import Cubes, box_mean
from .levels import bias_field, tissue_levels
from .stencil import Channel, Stencil

_CUBE = np.array(list(product((-1, 0, 1), repeat=3)))
_STAR = np.vstack([[0, 0, 0], -np.eye(3, dtype=int), np.eye(3, dtype=int)])
_HERE = _STAR[:1]
_CORNERS = _CUBE[_CUBE.all(axis=1)]
_BRAIN = 4.0  # The brain's centre, in spreads above the background.


class Coarse:
    """Each cube's surroundings, out to 29 cubes and across the midline.

    Intensities are counted from the `tissue_levels`, or if not `anchored` from the brain's mean and deviation.
    """

    def __init__(self, cubes: Cubes, anchored: bool = True) -> None:
        self.cubes, self.mask, self.inside = cubes, cubes.share > 0, cubes.share >= 0.5 * cubes.share.max()
        self.spreads, jobs, deep = [], [], cubes.deep(6)
        for source, grain in zip(cubes.sources, cubes.grains):
            even = source / (field := bias_field(source, self.inside))
            if anchored:
                centre, spread = tissue_levels(even[deep])
            else:
                centre, spread = float(even[self.inside].mean()), max(float(even[self.inside].std()), 1e-3)
            self.spreads.append(spread)
            jobs += [partial(self._surroundings, (even - centre) / spread, field), partial(self._grain, grain)]
        self.stencil = Stencil(list(chain(*dl.get_backend().map(lambda job: job(), jobs))))

    @staticmethod
    def columns(sources: int) -> int:
        return 122 * sources + 16

    def _surroundings(self, standard: np.ndarray, field: np.ndarray) -> list[Channel]:
        standard, field, share = dl.to_device([standard, field, self.cubes.share])
        u = (standard.clip(-5, 5) + _BRAIN) * share
        near, far = box_mean(u, 3), box_mean(u, 9)
        texture = box_mean(abs(u - near), 3)
        across = (round(2 * self.cubes.centre[2]) - dl.get_backend().xp.arange(u.shape[2])).clip(0, u.shape[2] - 1)
        # How much smooth tissue of a dark, a middling and a bright level lies around: fluid, oedema, white matter.
        smooth, bands = share / (1 + 9 * texture**2) ** 2, []
        for level in (1.5, 3, 4.5):
            band = 16 * smooth * (1 - abs(near - level) / 1.5).clip(0)
            around = 6 * _STAR if level == 3 else _HERE
            bands += [(box_mean(band, 3), _HERE), (box_mean(band, 7), around), (box_mean(band, 15), _HERE)]
        compared = [box_mean(u, 5), far, *(within_7 for within_7, _ in bands[1::3])]
        bright = share * np.exp(2 * (near.clip(max=6) - _BRAIN))
        brightest = [box_mean(bright * near, side) / box_mean(bright, side).clip(1e-3) for side in (7, 15)]
        return [
            *bands,
            (u, _CUBE),
            (near, 3 * _CUBE),
            (far, 12 * _STAR),
            (6 * texture, 3 * _STAR),
            (8 * box_mean(texture, 7), 6 * _STAR),
            *((a[..., across], _HERE) for a in compared),
            *((2 * level - 6, _HERE) for level in brightest),
            (10 * field - 7, _HERE),
            (far, 8 * _CORNERS),
            (box_mean(u, 15), 22 * _STAR),
        ]

    def _grain(self, grain: np.ndarray) -> list[Channel]:
        grain = (2 / max(float(grain[self.inside].mean()), 1e-6) * dl.to_device(grain)).clip(0, 12)
        return [(grain, _STAR), (1.5 * box_mean(grain, 3), _HERE), (2 * box_mean(grain, 7), _HERE)]

    def rows(self, places: np.ndarray) -> Array:
        """The stencil's values, then the position, its distance from the midline, and waves along each axis."""
        xp = dl.get_backend().xp
        indices = self.stencil.unravel_indices(places)
        offsets = [index - float(centre) for index, centre in zip(indices, self.cubes.centre)]
        z, y, x = ((offset * self.cubes.voxel).astype(np.float32) for offset in offsets)
        phases = xp.stack([mm / radian for mm in (z, y, abs(x)) for radian in (12, 6)])
        position = xp.stack([z, y, x, abs(x)]) / 40
        return xp.concatenate([self.stencil.read(indices) - (_BRAIN - 1), position, xp.cos(phases), xp.sin(phases)]).T


class Fine:
    """A brain at its own resolution: the coarse estimate, what the cubes lost of each source, and slopes."""

    def __init__(self, brain: Brain, coarse: Coarse, estimate: np.ndarray) -> None:
        self.mask, self.spreads, self._cubes = brain.mask, coarse.spreads, coarse.cubes
        self._finer = Masked(partial(interpolate, old=coarse.cubes.grid, new=brain.frame.native), coarse.cubes.share)
        self.estimate, *blurred = dl.get_backend().map(self.enlarged, [estimate, *coarse.cubes.sources])
        spacing = np.array(brain.frame.spacing)
        steps = np.maximum(np.round(1 / spacing), 1).astype(int)
        self.per_mm = dl.to_device(np.tile(1 / (steps * spacing), 2)[:, None], np.float32)
        around = [(a, _STAR * steps) for a in (self.estimate, *brain.sources)]
        self.stencil = Stencil([*around, *((a, _HERE) for a in (self._finer.share, *blurred))])

    def enlarged(self, a: np.ndarray) -> np.ndarray:
        """`a`, which has a value for each cube, on the brain's own grid."""
        return self._finer(self._cubes.share * a) * self.mask

    @staticmethod
    def columns(sources: int) -> int:
        return (len(_STAR) + 1) * (sources + 1)

    @staticmethod
    def sources_in(columns: int) -> int:
        return columns // (len(_STAR) + 1) - 1

    def rows(self, places: np.ndarray) -> Array:
        """The last columns, one for each source, are the detail: all zero if the scan has the cubes' grid."""
        x, n = self.stencil.read(self.stencil.unravel_indices(places)), len(self.spreads)
        stars, detail = x[: 7 * (n + 1)].reshape(n + 1, 7, -1), x[-n:]
        detail[...] = stars[1:, 0] - detail
        stars[:, 1:] -= stars[:, :1]
        stars[:, 1:] *= self.per_mm
        stars[:, 0] -= 1
        stars[0] *= 3
        for i, spread in enumerate(self.spreads):
            stars[i + 1] *= 1 / spread
            detail[i] *= 1 / spread
        return x.T
