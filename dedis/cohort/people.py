"""Which visits the images show to be of one head, at one registration for each.

Each scan is registered to one template. Two scans of a head then lie within a few millimetres of each other, which is
near enough to shortlist them, and for a few Gauss-Newton steps to bring their folds together.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage

from ..scans.registration import Sketch, register, rigid
from . import visits
from .subject import Subject

_STEP = 3.0  # Millimetres between a likeness's voxels.
_REACH = (60, 78, 54)  # Millimetres from the brain's middle to the side, the front and the top.
_CANDIDATES, _LIKELY = 4, 0.2
_SAME = 0.62  # Two visits of a head give 0.88 or more, and two heads 0.51 at most.


def _pattern(data: np.ndarray, inside: np.ndarray, is_head: bool) -> np.ndarray:
    """Detail of a few millimetres, of even strength so that no ventricle or tumour outweighs the folds."""
    depth = ndimage.distance_transform_edt(np.pad(inside, 8, "edge"))[8:-8, 8:-8, 8:-8]
    deep = depth * _STEP > (24 if is_head else 7)  # The outlines of any two heads are alike.

    def around(values: np.ndarray, voxels: float) -> np.ndarray:
        return ndimage.gaussian_filter(values * deep, voxels) / (ndimage.gaussian_filter(deep * 1.0, voxels) + 1e-6)

    detail = (data - around(data, 1.2)) * deep
    floor = 0.3 * np.median(detail[deep] ** 2) if deep.any() else 0
    return (32 * detail / np.sqrt(around(detail**2, 2) + floor + 1e-12)).round().clip(-127, 127).astype(np.int8)


def likeness(template: Sketch, own: Sketch) -> np.ndarray:
    """The pattern of folds deep within `own`, in the `template`'s space, and zero elsewhere. It takes 80 kB."""
    middle = template.crown - [0, 0, 55 if template.is_head else 42]
    axes = [np.arange(-reach, reach + 1, _STEP) + at for reach, at in zip(_REACH, middle)]
    points = np.stack(np.meshgrid(*axes, indexing="ij"), -1)
    own = own.moved(register(template, own))
    data = own.at(points, ndimage.gaussian_filter(own.data, 1.2 / own.spacing)).reshape(points.shape[:3])
    return _pattern(data, own.at(points, own.mask, 0).reshape(data.shape), own.is_head)


def _correlation(a: np.ndarray, b: np.ndarray) -> float:
    """Where both have a pattern."""
    return float(a @ b / np.sqrt((a * a) @ (b != 0) * ((b * b) @ (a != 0)) + 1e-9))


def resemblance(first: np.ndarray, second: np.ndarray) -> float:
    """The correlation of two likenesses once they are aligned, in size: T1 and T2 have opposite patterns."""
    points = np.argwhere((first != 0) & (second != 0))
    if len(points) < 3000:  # A few folds can match by chance.
        return 0
    points = points[:: len(points) // 3000]
    centre, motion, found = points.mean(axis=0), np.eye(4), 0.0
    for blur, steps in ((1.0, 6), (0, 5)):
        a, b = (ndimage.gaussian_filter(pattern.astype(np.float32), blur) for pattern in (first, second))
        values, *slopes = (array[tuple(points.T)] for array in (a, *np.gradient(a)))
        slope = np.transpose(slopes)
        solver = np.linalg.pinv(np.hstack([np.cross(points - centre, slope), slope]))
        for _ in range(steps):
            moved = ndimage.map_coordinates(b, apply_affine(motion, points).T, order=1)
            found = _correlation(values, moved)
            step = solver @ (values - np.sign(found) * moved)
            motion = motion @ rigid(np.degrees(step[:3]), step[3:], centre)
    return abs(found)


def _candidates(likenesses: list[np.ndarray]) -> Iterator[tuple[int, int]]:
    """For each, the few earlier ones that are most like it as they lie."""
    coarse = np.empty((len(likenesses), likenesses[0][::2, ::2, ::2].size), np.float32)
    for i, pattern in enumerate(likenesses):
        coarse[i] = ndimage.gaussian_filter(pattern.astype(np.float32), 0.7)[::2, ::2, ::2].ravel()
        coarse[i] /= np.linalg.norm(coarse[i]) + 1e-9
        scores = abs(coarse[:i] @ coarse[i])
        yield from ((int(j), i) for j in np.argsort(-scores)[:_CANDIDATES] if scores[j] > _LIKELY)


def joined(subjects: Sequence[Subject], likenesses: Mapping[str, np.ndarray]) -> list[Subject]:
    """`subjects`, with one `person` for all visits whose `likenesses`, by name, show one head."""
    known = [i for i, subject in enumerate(subjects) if subject.name in likenesses]
    patterns = [likenesses[subjects[i].name] for i in known]
    same = [
        (known[i], known[j])
        for i, j in (_candidates(patterns) if known else ())
        if subjects[known[i]].person != subjects[known[j]].person and resemblance(patterns[i], patterns[j]) > _SAME
    ]
    return visits.joined(subjects, same)
