"""Finds the brain's oriented box by marginal space deep learning (Ghesu et al. 2016).

Nothing else in `dedis` depends on this package.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from nibabel.affines import from_matvec
from scipy.spatial.transform import Rotation

import dltoolbox as dl

from ..cohort import Cohort, complete, find_subjects
from ..cohort.names import canonical
from ..errors import InputError
from ..runtime.checkpoint import checked_seed, read_stored
from ..runtime.parallel import read_ahead
from ..scans import volume
from ..scans.prepare import prepare
from ..scans.volume import Image, PathLike, Scan
from .boxes import ORIENTATION, POSITION, SCALE, Box, picture
from .sampling import Sampler, is_labels, resampled
from .stages import SPACES, Space, scores, search, train_stage

__all__ = ["Box", "Location", "Locator"]

FORMAT = 1
_REACH = np.repeat([0, 24, 0.19], 3)  # In degrees and log sizes: beyond ±20° and ±15 %.
_UNSURE = 0.7
_TURNS = [  # First none, then the rest of a cube's, and 45° about each axis.
    from_matvec(turn)
    for turns in (Rotation.create_group("O"), Rotation.from_rotvec(np.vstack([np.eye(3), -np.eye(3)]) * np.pi / 4))
    for turn in turns[np.argsort(turns.magnitude())].as_matrix()
]


@dataclass
class Location:
    box: Box
    transform: np.ndarray
    """4×4, from the scan's world space to the cohort's."""
    confidence: float
    """The correlation of what is in the box with what was in the training scans' boxes."""


@dataclass(repr=False)
class Locator:
    """Trained on one contrast of a cohort."""

    contrast: str
    space: Space
    stages: list[list[dl.NN]]
    template: np.ndarray
    """The mean content of the training boxes."""
    affine: np.ndarray
    """With `shape`, the grid that aligned scans get: that of the first training scan."""
    shape: list[int]

    @classmethod
    def train(
        cls, cohort: Cohort, contrast: str, *, boxes: Sequence[Box] | None = None, samples: int = 150_000, seed: int = 0
    ) -> "Locator":
        """Learn from the scans of `contrast`, with `samples` hypotheses for each stage.

        `boxes` are their true boxes, in the order of `find_subjects`. Without them the scans must be upright,
        as those registered to a template are, and each gets the box around its foreground.
        """
        contrast, seed = canonical(contrast), checked_seed(seed)
        subjects = complete(find_subjects(cohort, [contrast]), [contrast])
        if boxes is not None and len(boxes) != len(subjects):
            raise InputError(f"got {len(boxes)} boxes for {len(subjects)} {contrast} scans: give one for each")

        def read(i: int) -> tuple[Sampler, Box]:
            visit = prepare(subjects[i].file(contrast))
            return Sampler(visit), Box.around(visit) if boxes is None else boxes[i]

        samplers, known = zip(*read_ahead(read, range(len(subjects))))
        poses, first = np.array([box.pose for box in known]), volume.read(subjects[0].file(contrast))
        space = Space(poses.mean(axis=0), _REACH.copy())
        if np.ptp(poses[:, POSITION], axis=0).max() > 30:  # No common origin: the first scan's grid must hold it.
            space.typical[POSITION] = poses[0, POSITION]
        space.reach[ORIENTATION] += poses[:, ORIENTATION].std(axis=0)
        space.reach[SCALE] += 1.5 * poses[:, SCALE].std(axis=0)
        scans = [(sampler, box.matrix) for sampler, box in zip(samplers, known)]
        stages = [train_stage(scans, space, i, samples, np.random.default_rng([seed, i])) for i in range(len(SPACES))]
        template = np.mean([sampler.content(box) for sampler, box in scans], axis=0)
        return cls(contrast, space, stages, template, first.affine, list(first.data.shape))

    def _likeness(self, content: np.ndarray) -> float:
        seen = content != 0
        return float(np.corrcoef(content[seen], self.template[seen])[0, 1])

    def locate(self, scan: Scan) -> Location:
        """The brain's box in a scan of this contrast, and the transform that takes it to the cohort's typical box."""
        visit = prepare(scan)
        sampler = Sampler(visit)
        box = Box.from_pose(search(self.stages, self.space, sampler))
        confidence, *others = (self._likeness(sampler.content(box.matrix @ turn)) for turn in _TURNS)
        turned = abs(box.pose - self.space.typical)[ORIENTATION] > self.space.reach[ORIENTATION] + 5
        # Any blob is rather like a brain. The last net must approve too, and the brain must not fit better once turned.
        doubted = scores(self.stages[-1][-1], sampler, box.pose[None])[0] < _UNSURE or 1 - confidence > 1.2 * (
            1 - max(others)
        )
        if not confidence >= _UNSURE or turned.any() or doubted:
            raise InputError(
                f"found no brain in {visit.volume.name} (confidence {confidence:.2f}): give a {self.contrast} "
                "scan, skull-stripped if those of the training were, of like size, and turned by less than 25°"
            )
        return Location(box, Box.from_pose(self.space.typical).matrix @ np.linalg.inv(box.matrix), confidence)

    def align(self, scan: Scan, location: Location, labels: bool | None = None) -> Image:
        """The located scan, or another in its world space, on the cohort's grid.

        `labels` are not interpolated. By default a scan is taken for labels if it is made of patches of equal values.
        """
        read = volume.read(scan)
        return resampled(
            read, location.transform, self.affine, self.shape, is_labels(read.data) if labels is None else labels
        )

    def picture(self, scan: Scan, location: Location) -> Any:
        """A matplotlib figure of the box on the scan."""
        return picture(volume.read(scan), location.box)

    def save(self, path: PathLike) -> None:
        dl.save({"locator": FORMAT} | vars(self) | {"space": vars(self.space)}, path)

    @classmethod
    def load(cls, path: PathLike) -> "Locator":
        content, _ = read_stored(path, "locator", FORMAT, "dedis locate train")
        return cls(space=Space(**content.pop("space")), **content)
