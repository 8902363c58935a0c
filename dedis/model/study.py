"""A cohort's visits, each read, registered and checked once. They wait on disk, so memory does not grow with them."""

import logging
import pickle
import shutil
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from isal import isal_zlib

from ..cohort import Subject
from ..cohort.names import LABELS, MASK
from ..cohort.people import joined, likeness
from ..errors import InputError
from ..runtime.checkpoint import fingerprint
from ..runtime.parallel import read_ahead, run_all
from ..scans.brain import Pair
from ..scans.prepare import Preparation, Visit
from ..scans.registration import Sketch
from .profile import Profile
from .screening import Notes, odd_ones, profile_of
from .task import Task

log = logging.getLogger("dedis")

_TOLERATED = 0.25  # The share of visits that may be bad.

Also = Callable[[Subject, Preparation, Visit], object]


def without(subject: Subject, contrasts: Collection[str]) -> Subject:
    return replace(subject, files={name: paths for name, paths in subject.files.items() if name not in contrasts})


def other_scans(subject: Subject, used: Sequence[str]) -> list[Path]:
    """The scans that are not `used`, on whose grid a mask or labels may lie."""
    return [paths[0] for contrast, paths in subject.files.items() if contrast not in (*used, MASK, LABELS)]


def _unpacked(path: Path) -> Visit:
    return pickle.loads(isal_zlib.decompress(path.read_bytes()))  # Only ever what this run wrote.


@lru_cache(maxsize=1)
def _template(path: Path, written: int) -> Sketch:
    return _unpacked(path).sketch()


@dataclass
class Study:
    """It goes to workers as it is, who must see its `folder`."""

    folder: Path
    contrasts: list[str]
    """A visit is registered to the first of these that it has."""
    masks: bool = True
    labels: bool = False
    spare: Sequence[str] = ()
    """The contrasts that a visit does without if their files are bad."""
    notes: dict[str, Notes] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    """The bad visits, with their causes."""

    def _path(self, subject: Subject) -> Path:
        return self.folder / fingerprint([], subject.name)

    def _prepare(self, also: Also | None, subject: Subject) -> Notes:
        try:
            files = {contrast: subject.file(contrast) for contrast in self.contrasts if contrast in subject.files}
            mask, labels = (
                subject.optional(MASK) if self.masks else None,
                subject.optional(LABELS) if self.labels else None,
            )
            preparation = Preparation(list(files.values()), mask, labels, other_scans(subject, self.contrasts))
            notes = Notes.of(visit := preparation.visit(), files)
        except InputError as error:
            culprits = [name for name in self.spare if any(str(p) in str(error) for p in subject.files.get(name, ()))]
            if not culprits or len((rest := without(subject, culprits[-1:])).lacks(self.contrasts)) == len(
                self.contrasts
            ):
                raise
            notes = self._prepare(also, rest)
            notes.dropped[culprits[-1]] = str(error)
            return notes
        if also:
            also(subject, preparation, visit)
        light = replace(visit, volume=replace(visit.volume, data=np.zeros(visit.volume.data.shape, bool)))
        self._path(subject).write_bytes(isal_zlib.compress(pickle.dumps(light, 5), 0))
        return notes

    def read(
        self, subjects: Sequence[Subject], executor: Executor | None = None, also: Also | None = None
    ) -> list[Subject]:
        """Prepare the `subjects`, and return the good ones. Each is `also` given to that function."""
        with ThreadPoolExecutor(2) as threads:
            job = partial(replace(self, notes={}, left_out={})._prepare, also)
            for subject, result in run_all(job, subjects, executor or threads, "reading"):
                try:
                    self.notes[subject.name] = result()
                except InputError as error:
                    self.left_out[subject.name] = str(error)
        self.left_out |= dict(odd_ones(self.notes))
        if (bad := len(self.left_out)) > _TOLERATED * (everyone := len({*self.notes, *self.left_out})):
            causes = "; ".join(f"{name}: {why}" for name, why in sorted(self.left_out.items())[:5])
            raise InputError(f"{bad} of {everyone} visits are bad, which is over a quarter. {causes}")
        for subject in subjects:
            if subject.name in self.left_out:
                log.warning("leaving out %s: %s", subject.name, self.left_out[subject.name])
        return [subject for subject in subjects if subject.name not in self.left_out]

    def _likeness(self, template: Subject, subject: Subject) -> np.ndarray:
        return likeness(
            _template(self._path(template), self._path(template).stat().st_mtime_ns), self.visit(subject).sketch()
        )

    def with_people(self, subjects: list[Subject], executor: Executor | None = None) -> list[Subject]:
        """The `subjects`, with one `person` for those that were read and show one head."""
        read = [subject for subject in subjects if self._path(subject).exists()]
        if len({subject.person for subject in read}) < 2:
            return subjects
        with ThreadPoolExecutor(2) as threads:
            job = partial(replace(self, notes={})._likeness, read[0])
            found = {s.name: result() for s, result in run_all(job, read, executor or threads, "comparing heads")}
        people = joined(subjects, found)
        for before, after in zip(subjects, people):
            if before.person != after.person:
                log.info("%s shows the head of %s, and is counted as that person", before.name, after.person)
        return people

    def visit(self, subject: Subject) -> Visit:
        return _unpacked(self._path(subject))

    def pair(self, task: Task, subject: Subject) -> Pair:
        *sources, target = self.notes[subject.name].indices(task.contrasts)
        return replace(self.visit(subject).pair(sources, target), person=subject.person)

    def profile(self, task: Task, subjects: Sequence[Subject]) -> Profile:
        return profile_of(task, [self.notes[subject.name] for subject in subjects])


@contextmanager
def open_study(
    folder: Path, contrasts: list[str], masks: bool = True, labels: bool = False, spare: Sequence[str] = ()
) -> Iterator[Study]:
    """A study that waits in `folder`, which must be under a claim, and which goes with it."""
    shutil.rmtree(folder, ignore_errors=True)  # What a killed run left.
    folder.mkdir(parents=True)
    try:
        yield Study(folder.absolute(), contrasts, masks, labels, spare)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


class Pairs(Sequence[Pair]):
    """Some of a study's visits as a method sees them."""

    def __init__(self, study: Study, task: Task, subjects: Sequence[Subject]) -> None:
        self._read, self._subjects = partial(study.pair, task), subjects
        self.people = [subject.person for subject in subjects]

    def __len__(self) -> int:
        return len(self._subjects)

    def __getitem__(self, index: Any) -> Any:
        return self._read(self._subjects[index])

    def __iter__(self) -> Iterator[Pair]:
        return read_ahead(self._read, self._subjects)
