"""`context` on brains unlike its training brains: the same people with wide ventricles, and other patients."""

from argparse import Namespace
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from scipy import ndimage

import dedis
from dedis.cohort import Subject
from dedis.cohort.names import LABELS
from dedis.metrics import brain_scores
from dedis.scans.brain import Pair
from dedis.scans.prepare import prepare

from .synthesis import cohort_folder
from .timing import header, row

_COLUMNS = ("MSE", "lesion Dice", "true Dice", "spots invented", "fluid", "true fluid", "coverage")


def atrophied(pair: Pair, mm: float = 7) -> Pair:
    """A T1 and FLAIR `pair` of 1 mm, warped so that the ventricles' walls lie `mm` further out."""
    brain, t1, flair = pair.brain, pair.brain.sources[0], pair.target
    z, y, x = (index - centre for index, centre in zip(np.indices(t1.shape, sparse=True), brain.frame.centre))
    depth = ndimage.distance_transform_edt(np.pad(brain.mask, 1))[1:-1, 1:-1, 1:-1]
    central = (depth > 15) & (abs(z - 8) < 20) & (abs(y) < 45) & (abs(x) < 28)
    dark = (ndimage.uniform_filter(flair, 3) < 0.55) & (ndimage.uniform_filter(t1, 3) < 0.7)
    ventricles = ndimage.binary_opening(central & dark)
    signed = ndimage.distance_transform_edt(~ventricles) - ndimage.distance_transform_edt(ventricles)
    distance = ndimage.gaussian_filter(signed.astype(np.float32), 1.5)
    push = np.interp(distance, [-2, mm, mm + 30], [0, mm, 0]) * (depth / 15).clip(0, 1)
    origins = np.indices(t1.shape) - push * np.gradient(ndimage.gaussian_filter(distance, 2))

    def warped(scan: np.ndarray, inside: np.ndarray) -> np.ndarray:
        scan = ndimage.map_coordinates(scan, origins, order=1) * inside
        return scan / scan[inside].mean()

    lesion = None if pair.lesion is None else ndimage.map_coordinates(pair.lesion, origins, order=0)
    brain = replace(brain, sources=[warped(source, brain.mask) for source in brain.sources])
    return replace(pair, brain=brain, target=warped(flair, pair.covered), lesion=lesion)


def _read(subject: Subject, sources: list[str]) -> Pair:
    return prepare(*map(subject.file, [*sources, "flair"]), labels=subject.optional(LABELS)).pair()


def _report(name: str, model: dedis.Model, pairs: Iterable[Pair]) -> None:
    scores = []
    for pair in pairs:
        values, half_width, _ = model.profile.finish(model.method.predict(pair.brain, True), pair.brain)
        scores.append(brain_scores(values, pair, half_width))
    row([name, *(f"{np.mean([score.get(column, np.nan) for score in scores]):.3f}" for column in _COLUMNS)])


def other_brains(args: Namespace) -> None:
    """Each fold's test subjects with and without atrophy, and the `--patients` by a model of the whole cohort."""
    with cohort_folder(args) as cohort:
        subjects = dedis.find_subjects(cohort)
        header("to FLAIR", *_COLUMNS)
        for fold in args.only_folds:
            tested = subjects[fold - 1 :: 7]
            model = dedis.train([subject for subject in subjects if subject not in tested], "t1", "flair")
            pairs = [_read(subject, ["t1"]) for subject in tested]
            _report(f"fold {fold}, from t1", model, pairs)
            _report(f"fold {fold} atrophied, from t1", model, map(atrophied, pairs))
        for sources in (["t1"], ["t1", "t2"]) if args.patients else ():
            pairs = [_read(subject, sources) for subject in dedis.find_subjects(args.patients)]
            _report(f"other patients, from {' and '.join(sources)}", dedis.train(subjects, sources, "flair"), pairs)
