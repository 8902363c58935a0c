"""Rigid registration of one scan to another, and whether the two then show one head."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from nibabel.affines import apply_affine, from_matvec
from nibabel.quaternions import angle_axis2mat
from scipy import ndimage

from ..errors import InputError
from . import foreground
from .foreground import Foreground
from .grid import average
from .volume import Volume

_LEVELS = ((6.0, 5000, 4.0), (3.0, 10_000, 1.0), (1.5, 20_000, 0.4))  # Voxel in mm, samples, and first step in mm.
_RADIUS = 60.0  # Millimetres from the centre, at which a rotation is weighed against a shift.
_WAYS = np.vstack([np.eye(3), -np.eye(3)])
_STILL = 0.75  # Millimetres of motion that are within the registration's noise.
_KIN, _SURE = 0.16, 0.22  # Two people's kinship reaches 0.14, and a mirror image's 0.19. One brain's is about 0.4.


@dataclass
class Sketch:
    """A scan's foreground at about 1.5 mm, without its extremes: what registration looks at."""

    name: str
    data: np.ndarray
    mask: np.ndarray
    affine: np.ndarray
    is_head: bool

    @classmethod
    def of(cls, scan: Volume, found: Foreground | None = None) -> "Sketch":
        crop, mask, is_head = found or foreground.find(scan)
        data = scan.data[crop] * mask
        high = np.quantile(data[::2, ::2, ::2][mask[::2, ::2, ::2]], 0.99) or 1
        step = np.maximum(1.5 / scan.spacing, 1)
        old = tuple(np.arange(n + 1.0) for n in mask.shape)
        new = tuple(s * np.arange(-3, n / s + 4) for n, s in zip(mask.shape, step))
        to_scan = from_matvec(np.diag(step), [part.start for part in crop] - 2.5 * step - 0.5)
        data = (average(data, old, new) / np.float32(high)).clip(0, 1)
        return cls(scan.name, data, average(mask, old, new) > 0.5, scan.affine @ to_scan, is_head)

    @property
    def spacing(self) -> np.ndarray:
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    @cached_property
    def points(self) -> np.ndarray:
        """World positions, at random in the foreground."""
        rng, inside = np.random.default_rng(0), np.flatnonzero(self.mask)
        at = np.transpose(np.unravel_index(np.sort(rng.choice(inside, 20_000)), self.mask.shape))
        return apply_affine(self.affine, at + rng.uniform(-0.5, 0.5, at.shape))

    @cached_property
    def centre(self) -> np.ndarray:
        return self.points.mean(axis=0)

    @property
    def crown(self) -> np.ndarray:
        """The centre of the top 40 mm."""
        return self.points[self.points[:, 2] > self.points[:, 2].max() - 40].mean(axis=0)

    def at(self, points: np.ndarray, data: np.ndarray | None = None, order: int = 1) -> np.ndarray:
        indices = apply_affine(np.linalg.inv(self.affine), points.reshape(-1, 3)).T
        return ndimage.map_coordinates(self.data if data is None else data, indices, order=order)

    def moved(self, transform: np.ndarray) -> "Sketch":
        return Sketch(self.name, self.data, self.mask, transform @ self.affine, self.is_head)

    def itk(self, mm: float) -> Any:
        import SimpleITK as sitk

        image = sitk.GetImageFromArray(self.data)
        image.SetSpacing(self.spacing[::-1].tolist())
        image.SetOrigin(self.affine[:3, 3].tolist())
        image.SetDirection((self.affine[:3, :3] / self.spacing)[:, ::-1].ravel().tolist())
        return sitk.BinShrink(image, [max(1, round(mm / size)) for size in image.GetSpacing()])


def rigid(degrees: Any, mm: Any, centre: np.ndarray) -> np.ndarray:
    radians = np.radians(degrees)
    turn = angle_axis2mat(np.linalg.norm(radians), radians) if np.linalg.norm(radians) else np.eye(3)
    return from_matvec(turn, centre - turn @ centre + mm)


def distance(transform: np.ndarray, fixed: Sketch) -> float:
    """By how many millimetres `transform` moves the foreground, on average."""
    return float(np.linalg.norm(apply_affine(transform, fixed.points) - fixed.points, axis=1).mean())


class Match:
    """How well another scan's edges fit those of `fixed`, in any two contrasts.

    Only what lies well below the surface of both counts, since the outlines of any two heads are alike.
    """

    def __init__(self, fixed: Sketch, moving: Sketch) -> None:
        points = fixed.points
        for sketch in (fixed, moving):
            depth = 24 if sketch.is_head else 7
            points = points[np.all([sketch.at(points + depth * way, sketch.mask, 0) for way in _WAYS], axis=0)]
        self.points, self.moving, self.centre = points[:: 1 + len(points) // 4000], moving, fixed.centre
        self.reach = max(1.5, 0.5 * max(*fixed.spacing, *moving.spacing))
        self.parallel = self.kinship = 0.0
        """By how much more parallel the edges are as they lie than 6 mm apart. One brain's folds make it large."""
        if len(self.points) >= 200:
            self.edges = self._edges(fixed, self.points)
            self.parallel = self._parallel(self.points)
            self.kinship = 1.5 * (self.parallel - self._parallel(self.points + 6 * np.resize(_WAYS, self.points.shape)))

    def _edges(self, sketch: Sketch, points: np.ndarray) -> np.ndarray:
        slope = np.subtract(*sketch.at(points + self.reach * _WAYS[:, None]).reshape(2, 3, -1))
        squares = (slope * slope).sum(axis=0)
        return slope / np.sqrt(squares + np.median(squares) + 1e-12)

    def _parallel(self, points: np.ndarray) -> float:
        a, b = self.edges, self._edges(self.moving, points)
        return float(((a * b).sum(axis=0) ** 2).sum() / ((a * a).sum(axis=0) @ (b * b).sum(axis=0) + 1e-12))

    def is_best(self, mm: float = 1.2) -> bool:
        """Whether every shift and turn by `mm` makes it worse. That is far cheaper to see than to register."""
        nudges = (rigid(*pair, self.centre) for step in mm * _WAYS for pair in ((0 * step, step), (step, 0 * step)))
        return bool(self.parallel) and all(
            self._parallel(apply_affine(nudge, self.points)) < self.parallel for nudge in nudges
        )


def _optimised(fixed: Sketch, moving: Sketch, shift: np.ndarray, levels: Any = _LEVELS) -> np.ndarray:
    import SimpleITK as sitk

    motion = sitk.Euler3DTransform(fixed.centre.tolist(), 0, 0, 0, shift.tolist())
    for mm, samples, step in levels:
        a, b, method = fixed.itk(mm), moving.itk(mm), sitk.ImageRegistrationMethod()
        method.SetNumberOfWorkUnits(1)  # The result is then the same on every machine.
        method.SetMetricAsMattesMutualInformation(32)
        method.SetMetricSamplingStrategy(method.RANDOM)
        method.SetMetricSamplingPercentage(min(1, samples / a.GetNumberOfPixels()), 1)
        method.MetricUseFixedImageGradientFilterOff()
        method.MetricUseMovingImageGradientFilterOff()
        if moving.is_head and not fixed.is_head:  # Only the brain is in both.
            method.SetMetricFixedMask(a > 0.02)
        method.SetInterpolator(sitk.sitkLinear)
        method.SetOptimizerAsRegularStepGradientDescent(step, mm / 50, 100, 0.6, 1e-9)
        method.SetOptimizerScales([_RADIUS**2] * 3 + [1] * 3)
        method.SetInitialTransform(motion, True)
        try:
            method.Execute(a, b)
        except RuntimeError:  # The two do not overlap, which `Match` will show.
            break
    turn = np.reshape(motion.GetMatrix(), (3, 3))
    return np.linalg.inv(from_matvec(turn, fixed.centre - turn @ fixed.centre + motion.GetTranslation()))


def _search(fixed: Sketch, moving: Sketch) -> tuple[float, np.ndarray]:
    """The best kinship and its transform, from the centres, the headers, or the crowns as for a partial view."""
    if fixed.is_head and not moving.is_head:
        kinship, back = _search(moving, fixed)
        return kinship, np.linalg.inv(back)
    found: list[tuple[float, np.ndarray]] = []
    for shift in (moving.centre - fixed.centre, np.zeros(3), moving.crown - fixed.crown):
        transform = _optimised(fixed, moving, shift)
        match = Match(fixed, moving.moved(transform))
        if not found and distance(transform, fixed) <= _STILL:  # From elsewhere, it came back to the headers.
            return match.kinship, transform
        if not match.is_best():  # The steps can shrink too soon.
            again = _optimised(fixed, match.moving, np.zeros(3), _LEVELS[1:]) @ transform
            if (better := Match(fixed, moving.moved(again))).parallel > match.parallel:
                match, transform = better, again
        found.append((match.kinship, transform))
        if found[-1][0] >= _SURE:
            break
    return max(found, key=lambda attempt: attempt[0])


def register(fixed: Sketch, moving: Sketch) -> np.ndarray:
    """The rigid transform from `moving`'s world into `fixed`'s, from their centres. They may be of two people."""
    return _optimised(fixed, moving, moving.centre - fixed.centre)


def align(fixed: Sketch, moving: Sketch) -> np.ndarray | None:
    """The rigid transform from `moving`'s world into `fixed`'s, or None if they are aligned. Refuses two heads."""
    given = Match(fixed, moving)
    overlap = moving.at(fixed.points, moving.mask, 0).mean()
    stripped_as_one = not fixed.is_head and min(overlap, fixed.at(moving.points, fixed.mask, 0).mean()) > 0.995
    if given.kinship >= _SURE and given.is_best(2.0 if stripped_as_one else 1.2):
        return None
    if stripped_as_one and distance(_optimised(fixed, moving, np.zeros(3), _LEVELS[-1:]), fixed) <= _STILL:
        return None
    kinship, transform = _search(fixed, moving)
    moved = distance(transform, fixed) > _STILL
    if kinship < _SURE:
        mirror = from_matvec(np.diag([-1.0, 1, 1]), [2 * moving.centre[0], 0, 0])
        if _search(fixed, moving.moved(mirror))[0] > max(_KIN, 1.4 * kinship):
            raise InputError(f"{moving.name} is the mirror image of {fixed.name}: mend left and right in its header")
        # However poor the scans are, two heads do not lie in register by chance.
        if kinship < _KIN and (moved or overlap < 0.9):
            raise InputError(
                f"{moving.name} and {fixed.name} do not show the same brain, even once registered: "
                "check that they are of one person, and that their headers have the right orientation"
            )
    return transform if moved and kinship > given.kinship else None
