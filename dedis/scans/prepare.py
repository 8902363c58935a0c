"""The one path from a visit's files to what the methods take: read, mended, registered, cropped and masked."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain

import numpy as np

from ..errors import InputError
from . import foreground, volume
from .brain import Brain, Pair
from .foreground import Crop, Foreground
from .grid import Frame, Masked
from .intensity import mended, normalised
from .registration import Sketch, align, distance
from .volume import Image, Scan, Volume

log = logging.getLogger("dedis")

_SLAB = 0.25  # A foreground that is thinner than this share of its length is no brain to work on.


@dataclass
class Contrast:
    """One scan within a visit's crop."""

    name: str
    data: np.ndarray
    covered: np.ndarray
    """The part of the visit's mask that it saw."""
    motion: np.ndarray | None = None
    """From its world into the first scan's, if it had to be moved."""
    millimetres: float = 0.0
    """How far that is, on average."""


@dataclass
class Visit:
    """A visit's scans, on the grid and within the foreground of the first."""

    volume: Volume
    """The first scan."""
    crop: Crop
    mask: np.ndarray
    is_head: bool
    frame: Frame
    scans: list[Contrast]
    lesion: np.ndarray | None = None

    def brain(self, sources: Iterable[int] | None = None) -> Brain:
        """These scans, or all, where each of them saw the brain."""
        scans = self.scans if sources is None else [self.scans[i] for i in sources]
        mask = np.logical_and.reduce([scan.covered for scan in scans]) if len(scans) > 1 else scans[0].covered
        values = [normalised(scan.data, mask, scan.name)[0] for scan in scans]
        return Brain(scans[0].name, values, mask, self.frame, self.is_head)

    def pair(self, sources: Iterable[int] | None = None, target: int = -1) -> Pair:
        """By default the last scan is the target of the others."""
        brain, true = self.brain(range(len(self.scans) - 1) if sources is None else sources), self.scans[target]
        covered = true.covered & brain.mask
        values, scale = normalised(true.data, covered, true.name)
        return Pair(brain, values, covered, scale, None if self.lesion is None else self.lesion & covered)

    def coverage(self, scan: Contrast) -> float:
        return float(np.count_nonzero(scan.covered) / np.count_nonzero(self.mask))

    def is_partial(self, scan: Contrast) -> bool:
        """A head's neck may be missing."""
        return self.coverage(scan) < (0.75 if self.is_head else 0.9)

    def sketch(self) -> Sketch:
        """Of the first scan."""
        data = np.zeros(self.volume.data.shape, self.scans[0].data.dtype)
        data[self.crop] = self.scans[0].data
        return Sketch.of(replace(self.volume, data=data), Foreground(self.crop, self.mask, self.is_head))

    def image(self, values: np.ndarray, contrast: str, note: str = "") -> Image:
        """What was made within the crop, back on the first scan's grid and marked as synthetic."""
        return self.volume.synthetic(values, self.crop, contrast, note)


def _checked(scan: Volume, found: Foreground) -> Foreground:
    extent = np.multiply(found.mask.shape, scan.spacing)
    if extent.min() < _SLAB * extent.max():
        raise InputError(f"{scan.name} is a slab of only {extent.min():.0f} mm: give a scan of the whole brain")
    return found


def resampled(scan: Volume, seen: np.ndarray, onto: Volume, crop: Crop) -> tuple[np.ndarray, np.ndarray]:
    """`scan` at the voxels `crop` of `onto`, without a dark rim around what it has `seen`, and where that is."""
    if scan.shares_grid(onto):
        return scan.data[crop], seen[crop]
    moved = Masked(partial(scan.sample, onto=onto, crop=crop), seen, 0.5)
    return moved(scan.data * seen), moved.share >= 0.5


class Registered:
    """A scan, and the motion that takes it to `first`."""

    def __init__(self, scan: Scan, first: "Registered | None" = None) -> None:
        self.raw, self.first = volume.read(scan), first
        self.given = mended(self.raw)

    @cached_property
    def foreground(self) -> Foreground:
        return _checked(self.given, foreground.find(self.given))

    @cached_property
    def sketch(self) -> Sketch:
        return Sketch.of(self.given, self.foreground)

    @cached_property
    def motion(self) -> np.ndarray | None:
        return None if self.first is None else align(self.first.sketch, self.sketch)

    @cached_property
    def seen(self) -> np.ndarray:
        """A head is dark in other places in each contrast, so there it is all that was not blanked."""
        data = self.given.data
        return foreground.fill_holes(data != 0, True) if self.foreground.is_head else self.foreground.whole(data.shape)

    def carry(self, other: Volume) -> Volume:
        """What lies on this scan's grid, moved with it."""
        return other if self.motion is None else replace(other, affine=self.motion @ other.affine)


class Preparation:
    """A visit's files, registered to the first of `scans`.

    A mask or labels move with the scan on whose grid they lie. `others` are read only to find that scan.
    """

    def __init__(
        self, scans: Sequence[Scan], mask: Scan | None = None, labels: Scan | None = None, others: Sequence[Scan] = ()
    ) -> None:
        self.first, self.others = Registered(scans[0]), others
        self.further = [Registered(scan, self.first) for scan in scans[1:]]
        given = self.first.given
        self.mask = None if mask is None else self.carried(volume.read(mask))
        self.found = (
            self.first.foreground if self.mask is None else _checked(given, foreground.from_mask(self.mask, given))
        )
        if self.mask is not None and self.further and self.first.foreground.mask.mean() > 0.9:
            self.first.foreground = self.found  # Its air is as bright as tissue.
        self.labels = None if labels is None else self.carried(volume.read(labels))

    def _unused(self) -> Iterator[Registered]:
        for scan in self.others:
            with suppress(InputError):
                yield Registered(scan, self.first)

    def carried(self, marks: Volume) -> Volume:
        scans = chain(self.scans, self._unused())
        return next((scan.carry(marks) for scan in scans if marks.shares_lattice(scan.given)), marks)

    def _contrast(self, scan: Registered) -> Contrast:
        first, (crop, mask, _) = self.first.given, self.found
        data, seen = resampled(scan.carry(scan.given), scan.seen, first, crop)
        contrast = Contrast(scan.given.name, data, seen & mask, scan.motion)
        if scan.motion is not None:
            contrast.millimetres = distance(scan.motion, self.first.sketch)
            log.info("%s is moved by %.1f mm, onto %s", contrast.name, contrast.millimetres, first.name)
        elif not scan.given.shares_grid(first):
            log.info("%s is on another grid: resampling it onto that of %s", contrast.name, first.name)
        return contrast

    @property
    def scans(self) -> list[Registered]:
        return [self.first, *self.further]

    def _on_grid(self, other: Volume, seen: np.ndarray | None = None, keep: np.ndarray | None = None) -> Image | None:
        """`other` on the first scan's grid, interpolated if it has `seen` something. None if its file is that."""
        first = self.first.given
        whole, stored = tuple(slice(0, n) for n in first.data.shape), other.original
        if seen is not None and not other.shares_grid(first):
            data = np.multiply(*resampled(other, seen, first, whole))
        else:
            alike = stored.shape == first.original.shape and np.allclose(
                stored.affine, first.original.affine, atol=1e-5
            )
            if keep is None and alike and other.shares_grid(first) and other.name.endswith(".nii.gz"):
                return None
            data = other.sample(other.data, first, whole, order=0)
        return first.image(data if keep is None else data * keep)

    def images(self) -> Iterator[Image | None]:
        """Each scan as acquired, then any mask and labels, `_on_grid`. A mask strips heads, as it does our images."""
        for scan in self.scans:
            strip = self.mask is not None and scan.foreground.is_head
            keep = self.found.whole(self.first.given.data.shape) if strip else None
            yield self._on_grid(scan.carry(scan.raw), None if scan is self.first else scan.seen, keep)
        yield from (self._on_grid(marks) for marks in (self.mask, self.labels) if marks is not None)

    def visit(self) -> Visit:
        first, (crop, mask, is_head) = self.first.given, self.found
        scans = [Contrast(first.name, first.data[crop], mask), *map(self._contrast, self.further)]
        lesion = None if self.labels is None else self.labels.sample(self.labels.data > 0, first, crop, order=0)
        visit = Visit(first, crop, mask, is_head, Frame.of(mask, first.spacing), scans, lesion)
        for scan in filter(visit.is_partial, scans):
            log.warning("%s covers only %.0f %% of %s", scan.name, 100 * visit.coverage(scan), first.name)
        return visit


def prepare(*scans: Scan, mask: Scan | None = None, labels: Scan | None = None) -> Visit:
    return Preparation(scans, mask, labels).visit()
