"""The locator's errors on unseen subjects under random poses, beside image moments, and its effect on `mp`."""

from argparse import Namespace
from collections import defaultdict
from functools import partial
from itertools import permutations

import numpy as np
from scipy.spatial.transform import Rotation

import dedis
from dedis.locator import Box, sampling
from dedis.locator.boxes import world_points
from dedis.scans import volume
from dedis.scans.prepare import prepare
from dedis.scans.volume import Image

from .synthesis import cohort_folder
from .timing import duration, header, once, row

POSES = 5
_GRID = (np.array([[0, 0, 1, -120], [0, 1, 0, -140], [1, 0, 0, -120], [0, 0, 0, 1.0]]), [240, 280, 240])


def by_moments(image: Image) -> Box:
    """The foreground's principal axes, each given the name of the world axis that it is nearest to."""
    points = world_points(prepare(image))
    variances, axes = np.linalg.eigh(np.cov(points.T))
    order = list(max(permutations(range(3)), key=lambda p: abs(axes[:, p]).trace()))
    angles = Rotation.from_matrix(axes[:, order] * np.sign(axes[:, order].diagonal())).as_euler("xyz", degrees=True)
    return Box(tuple(points.mean(axis=0)), tuple(angles), tuple(np.sqrt(20 * variances[order])))


def without_a_fifth(image: Image, rng: np.random.Generator) -> Image:
    """Cropped along a random axis, from a random side."""
    axis, step = rng.integers(3), rng.choice([-1, 1])
    counts = np.count_nonzero(image.dataobj, axis=tuple({0, 1, 2} - {axis}))[::step].cumsum()
    start = int(counts.searchsorted(0.2 * counts[-1]))
    return image.slicer[(slice(None),) * axis + (slice(start, None) if step > 0 else slice(None, -start),)]


def accuracy(args: Namespace) -> None:
    """Trains outside the first of seven folds, unless ``--output`` has the locator of section ``synthesis``."""
    rng, errors, seconds, scores = np.random.default_rng(0), defaultdict(list), [], defaultdict(list)
    with cohort_folder(args) as cohort:
        subjects = dedis.find_subjects(cohort)
        known = [subject for i, subject in enumerate(subjects) if i % 7]
        locator = dedis.Locator.load(f"{args.output}/locator.h5") if args.output else dedis.Locator.train(known, "t1")
        mp = dedis.train(known, "t1", "flair", "mp")
        for subject in subjects[::7]:
            scans = [subject.file("t1"), subject.file("flair")]
            own = Box.around(prepare(scans[0]))
            for pose in range(POSES):
                shift, angles, scales = rng.uniform(-1, 1, (3, 3)) * [[25], [20], [0.15]]
                truth = Box(tuple(shift), tuple(angles), tuple(own.size * (1 + scales)))
                move = truth.matrix @ np.linalg.inv(own.matrix)
                posed = [sampling.resampled(volume.read(scan), move, *_GRID, False) for scan in scans[: 2 - bool(pose)]]
                for view, image in (("whole", posed[0]), ("a fifth cut off", without_a_fifth(posed[0], rng))):
                    for name, box in (("locator", locator.locate(image).box), ("image moments", by_moments(image))):
                        offsets = box.corners - truth.corners
                        errors[name, view].append(
                            [np.linalg.norm(offsets.mean(axis=0)), np.linalg.norm(offsets, axis=1).mean()]
                        )
                if not pose:
                    seconds.append(once(partial(locator.locate, posed[0])))
                    aligned = [locator.align(image, locator.locate(posed[0])) for image in posed]
                    for name, (t1, flair) in (("originals", scans), ("posed, then aligned", aligned)):
                        scores[name].append(dedis.score(mp.synthesize(t1), flair, t1))

    header("method", "field of view", "centre error, mm", "corner error, mm", "worst corner error, mm")
    for (name, view), found in errors.items():
        row([name, view, *(f"{value:.1f}" for value in (*np.mean(found, axis=0), np.max(found, axis=0)[1]))])
    print(f"\nLocating takes {duration(np.mean(seconds))} a volume.")
    header("mp on", "paper MSE", "brain MSE")
    for name, found in scores.items():
        paper, brain = np.hstack([s.paper["MSE"] for s in found]).mean(), np.mean([s.brain["MSE"] for s in found])
        row([name, f"{paper:.4f}", f"{brain:.4f}"])
