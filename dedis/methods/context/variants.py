"""Altered copies of a training subject: other lesions, wider ventricles, another scanner.

A cohort has few lesions, few of them small, and little atrophy, and nets learn to tell its scanners apart. Anatomy
is altered in all contrasts at once and with the subject's own tissue, so the copies are as true as the subject.
"""

from dataclasses import replace

import numpy as np

from .cubes import Example, box_mean
from .tissues import Tissues, ramp

_LARGE, _SMALL = (14.0, 32.0), (2.0, 7.0)  # The radii of pasted lesions, in mm.
_ZOOM = (1.0, 2.2)  # How much their tissue is enlarged.
_LAKE = (26.0, 48.0, 34.0)  # The largest radii of merged ventricles, in mm.
_MIDDLE = 10  # The added odds of their middle: a net that seldom saw one would take it for a lesion.
_SHIFT = (5.0, 5.0, 0.0)  # Of the centre, in mm, so that a net cannot learn where a subject's lesion lies.


def pick(summed_odds: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """`count` indices in order, drawn by the odds of which `summed_odds` is the running sum."""
    return np.searchsorted(summed_odds, np.sort(rng.uniform(0, summed_odds[-1], count)))


def _bent(a: np.ndarray, spread: float, rng: np.random.Generator) -> np.ndarray:
    """`a` to a random power near 1."""
    return np.copysign(abs(a) ** np.float32(rng.lognormal(0, spread)), a)


class Lesions:
    """Pastes soft ellipsoids of a subject's abnormal tissue into its white matter."""

    def __init__(self, tissues: Tissues, volumes: np.ndarray) -> None:
        self.volumes, self.cubes, self.scarcity = volumes, tissues.example.cubes, tissues.scarcity
        self.solid = tissues.core * (1 - tissues.fluid)
        self.outline = ramp(box_mean(ramp(tissues.excess, 0.05, 0.2), 3), 0, 0.5)
        self.white = np.argwhere(tissues.white_matter())
        walls = np.argwhere((tissues.from_ventricles > 0) & (tissues.from_ventricles < 6))
        self.walls = walls if len(walls) else self.white
        edge = np.quantile(tissues.excess[tissues.core], 0.96)
        self.donors = np.argwhere(tissues.core & (tissues.excess >= edge))
        self.odds = np.cumsum((tissues.excess[tuple(self.donors.T)] - edge) ** (1 + self.scarcity), dtype=np.float64)

    def add(self, copies: np.ndarray, rng: np.random.Generator) -> None:
        """Up to six large ones, and to half of the copies many small ones, some beside the ventricles as in MS.

        One source hardly tells a small lesion from an island of cortex, so with more of them it would invent some.
        """
        for _ in range(rng.integers(7)):
            self._paste(copies, _LARGE, rng.choice(self.white), self.outline, 1, rng)
        for _ in range(rng.integers(2) * rng.integers(25, 75) * min(len(self.cubes.sources), 2)):
            place = rng.choice(self.walls if rng.random() < 0.3 else self.white)
            gain = 1 + self.scarcity * rng.uniform(0, 0.5)  # Partial volume has dimmed lesions that are scarce.
            self._paste(copies, _SMALL, place, self.solid, gain, rng)

    def _paste(
        self,
        copies: np.ndarray,
        mm: tuple[float, float],
        place: np.ndarray,
        shape: np.ndarray,
        gain: float,
        rng: np.random.Generator,
    ) -> None:
        """Blend in what `shape` leaves of an ellipsoid, which is flipped and enlarged at random."""
        radius, zoom = np.exp(rng.uniform(*np.log([mm, _ZOOM]).T))
        radii, origin = radius * rng.uniform(0.7, 1.4, 3) / self.cubes.voxel, self.donors[pick(self.odds, 1, rng)[0]]
        reads, writes = [], []
        for reach, start, end, side in zip(radii.astype(int) + 2, origin, place, shape.shape):
            offsets = np.arange(-reach, reach + 1)
            read, write = start + np.rint(rng.choice([-1, 1]) * offsets / zoom).astype(int), end + offsets
            within = (np.minimum(read, write) >= 0) & (np.maximum(read, write) < side)
            reads.append(read[within])
            writes.append(write[within])
        cut, hole = np.ix_(*reads), np.ix_(*writes)
        distance = np.sqrt(sum(((index - end) / r) ** 2 for index, end, r in zip(hole, place, radii)))
        soft = ((1 - distance) * min(radii.mean(), 4) + 0.5).clip(0, 1)
        weight = (gain * soft * np.minimum(shape[cut], self.solid[cut]) * self.solid[hole]).astype(np.float32)
        for copy, volume in zip(copies, self.volumes):
            copy[hole] += weight * (volume[cut] - copy[hole])


class Atrophy:
    """Pushes the ventricles' walls outwards. The next 30 mm of tissue give way, and the surface stays."""

    def __init__(self, tissues: Tissues) -> None:
        cubes, self.known, distance = tissues.example.cubes, tissues.example.known, tissues.from_ventricles
        freedom = ramp(cubes.around(cubes.share, 12), 0.5, 1) * self.known * (distance < 40)
        self.movable = np.nonzero(freedom)
        slopes = np.gradient(np.pad(box_mean(distance, 3), (0, 1)), cubes.voxel)
        self.distance = distance[self.movable]
        self.outwards = np.array([slope[self.movable] for slope in slopes]) * freedom[self.movable] / cubes.voxel
        self.offsets = (np.transpose(self.movable) - cubes.centre) * cubes.voxel
        wet = tissues.fluid[self.movable]
        self.purest = np.transpose(self.movable)[np.argsort(-wet)[: 1 + len(wet) // 100]]

    def add(self, copies: np.ndarray, mm: float) -> None:
        push = np.interp(self.distance, [-2, mm, mm + 30], [0, mm, 0])
        origins = np.rint(self.movable - self.outwards * push).astype(int)
        origins, places = (np.ravel_multi_index(tuple(at), self.known.shape, "clip") for at in (origins, self.movable))
        seen, flat = self.known.take(origins), copies.reshape(len(copies), -1)
        flat[:, places[seen]] = flat[:, origins[seen]]

    def flood(self, copies: np.ndarray, volumes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Merge the ventricles into one lake of the purest fluid in `volumes`, wider than any push makes them.

        Returns the lake.
        """
        inside = np.linalg.norm((self.offsets - rng.normal(0, 5, 3)) / (rng.uniform(0.5, 1, 3) * _LAKE), axis=1) < 1
        lake, drops = np.zeros_like(self.known), rng.choice(self.purest, np.count_nonzero(inside))
        lake[self.movable] = inside
        copies[:, lake] = volumes[(slice(None), *drops.T)]
        return lake


class Variants:
    """Makes any number of copies of one subject."""

    def __init__(self, example: Example) -> None:
        self.example, cubes, tissues = example, example.cubes, Tissues(example)
        # A net hedges between fluid and tissue, and leaves dark fluid too bright unless it is taught a darker one.
        dark = tissues.below_surface(6) * ramp(tissues.fluid, 0.3, 0.9) * tissues.has_dark_fluid
        odds = 6 * tissues.scarcity * tissues.abnormality
        self.volumes = np.stack([example.target * (1 - 0.2 * dark), odds, *cubes.sources, *cubes.grains])
        self.lesions, self.atrophy = Lesions(tissues, self.volumes), Atrophy(tissues)

    def _rescanned(self, source: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """With another contrast, and sharper or more blurred."""
        share, source = self.example.cubes.share, _bent(source, 0.32, rng)
        blurred = box_mean(source * share, 3) / box_mean(share, 3).clip(1e-3)
        return source + rng.uniform(-0.8, 0.8) * (blurred - source)

    def make(self, mirrored: bool, rng: np.random.Generator) -> tuple[Example, np.ndarray]:
        """A copy, and the odds of drawing each cube: higher in scarce lesions, which a net would smooth away."""
        cubes, copies = self.example.cubes, self.volumes.copy()
        self.lesions.add(copies, rng)
        if rng.random() < 0.6:
            self.atrophy.add(copies, rng.uniform(2, 10))
        if rng.random() < 0.25:
            lake = self.atrophy.flood(copies, self.volumes, rng)
            copies[1] += _MIDDLE * ramp(cubes.around(lake.astype(np.float32), 10), 0.8, 1)
        sources, grains = np.split(copies[2:], 2)
        sources[:] = [self._rescanned(source, rng) for source in sources]
        grains[:] = [_bent(grain, 0.45, rng) for grain in grains]

        share, known = cubes.share, self.example.known
        centre = cubes.centre + rng.normal(0, _SHIFT) / cubes.voxel
        if mirrored:
            copies, share, known = (np.ascontiguousarray(a[..., ::-1]) for a in (copies, share, known))
            centre = np.array([*centre[:2], share.shape[2] - 1 - centre[2]])
        sources, grains = np.split(copies[2:], 2)
        cubes = replace(cubes, centre=centre, share=share, sources=list(sources), grains=list(grains))
        return Example(cubes, copies[0], known), 1 + copies[1].clip(0)
