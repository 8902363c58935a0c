"""Finds a cohort's subjects and their contrasts. Each kind of tree has its own module and rules."""

import logging
import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from ..errors import InputError
from ..runtime.outputs import PathLike
from ..scans import dicom, volume
from . import bids, folders, manifest, series, tree
from .manifest import MANIFESTS, as_manifest
from .names import canonical
from .subject import Files, Subject
from .visits import by_day, joined, people_of, without_filler

__all__ = ["MANIFESTS", "Cohort", "Subject", "as_manifest", "complete", "files_of", "find_subjects"]

log = logging.getLogger("dedis")

Cohort = PathLike | Sequence[Subject]


def _gathered(visits: dict[str, Files]) -> dict[str, Files]:
    """With ``p1/anat`` and ``p1/dicom`` as one visit, unless they are versions of the same scans.

    The same goes for folders that are named after the times of one day.
    """
    versions, gathered = defaultdict(list), dict[str, Files]()
    for name in visits:
        versions[by_day(without_filler(name))].append(name)
    for plain, names in versions.items():
        files = {contrast: paths for name in names for contrast, paths in visits[name].items()}
        is_one = plain and len(names) > 1 and len(files) == sum(len(visits[name]) for name in names)
        gathered |= {plain: files} if is_one else {name: visits[name] for name in names}
    return gathered


def _in_tree(root: Path, also: Sequence[str]) -> list[Subject]:
    visits, left = bids.find(tree.walk(root), also)
    for name, files in folders.find(left, also).items():
        for contrast, paths in files.items():
            visits.setdefault(name, {}).setdefault(contrast, []).extend(paths)
    exported, patients = series.find(left, also)
    twins = {without_filler(name): name for name in visits}
    for name, files in exported.items():  # A series that has been converted already is not taken twice.
        name = twins.get(without_filler(name), name)
        visits[name] = files | visits.get(name, {})
    if not (visits := _gathered(visits)):
        raise InputError(f"{root} has no acquired scan named after its contrast, like s01_t1.nii.gz: use a manifest")
    names = sorted(visits)
    top = root.resolve().name
    shown = [name or top + "/." * (top in visits) for name in names]
    subjects = [Subject(own, person, visits[name]) for name, own, person in zip(names, shown, people_of(shown))]
    index = {path: i for i, subject in enumerate(subjects) for paths in subject.files.values() for path in paths}
    return joined(subjects, (pair for own in patients for pair in pairwise(index[p] for p in own if p in index)))


def find_subjects(cohort: Cohort, contrasts: Sequence[str] = ()) -> list[Subject]:
    """The subjects of a folder or a manifest. `contrasts` may add names to those that are known."""
    if not isinstance(cohort, str | os.PathLike):
        return list(cohort)
    path, also = Path(cohort), [canonical(name) for name in contrasts]
    if not path.exists():
        raise InputError(f"{path}: no such folder or manifest; check the path")
    if path.is_dir() or path.name.upper() == dicom.INDEX:
        return _in_tree(path if path.is_dir() else path.parent, also)
    if path.suffix.lower() not in MANIFESTS:
        raise InputError(f"{path} is no cohort: give a folder of scans, or a .csv or .tsv manifest")
    return manifest.read(path, also)


def complete(subjects: list[Subject], contrasts: Sequence[str]) -> list[Subject]:
    """Those who have each contrast. The others are listed in the log."""
    kept = [subject for subject in subjects if not subject.lacks(contrasts)]
    if not kept:
        counts = Counter(contrast for subject in subjects for contrast in subject.files)
        found = ", ".join(f"{count} {contrast}" for contrast, count in counts.items()) or "nothing"
        raise InputError(f"no subject has {' and '.join(contrasts)} (found {found}): check with 'dedis list'")
    if left_out := [f"{s.name} (no {', '.join(s.lacks(contrasts))})" for s in subjects if s.lacks(contrasts)]:
        log.warning("leaving out %s", "; ".join(left_out))
    return kept


def files_of(cohort: Cohort, subjects: Sequence[Subject] = ()) -> list[Path]:
    """What no output may replace: a manifest or a scan, and all the files of the `subjects`' scans."""
    paths = [Path(cohort)] if isinstance(cohort, str | os.PathLike) else []
    paths += [path for subject in subjects for candidates in subject.files.values() for path in candidates]
    return [part for path in paths for part in volume.parts(path)]
