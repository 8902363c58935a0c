"""One method on one fold: trained on some people, and scored on others."""

import logging
import time
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from dltoolbox import get_backend

from ..cohort import Subject
from ..errors import InputError
from ..methods import METHODS, Method, Settings
from ..methods.baselines import BASELINES
from ..metrics import Scores, paper_scores
from ..model import Model
from ..model.study import Study
from ..model.task import Task
from ..model.training import fit
from ..reporting import pictures
from ..reporting.results import Fold
from ..runtime.checkpoint import Checkpoint

log = logging.getLogger("dedis")


def split(subjects: Sequence[Subject], folds: int) -> list[list[Subject]]:
    """Deal the people out in turn, so that no one's sessions are in two folds."""
    people = sorted({subject.person for subject in subjects})
    if folds < 2:
        raise InputError(f"cross-validation cannot have {folds} folds: give 2 or more")
    if len(people) < folds:
        raise InputError(f"{len(people)} people are too few for {folds} folds: lower --folds, or add subjects")
    return [[s for s in subjects if s.person in people[fold::folds]] for fold in range(folds)]


def _scored(model: Model, study: Study, subject: Subject) -> tuple[dict[str, Any], dict[str, Any]] | None:
    """A subject's row and pictures, unless the model refuses it."""
    pair, start = study.pair(Task(model.sources, model.target), subject), time.perf_counter()
    try:
        estimate = model.method.predict(pair.brain, model.method.has_error_bars)
        output, half_width, raw = model.profile.finish(estimate, pair.brain)
    except InputError as error:
        log.warning("%s has no score for %s: %s", model.method.name, subject.name, error)
        return None
    row = {"subject": subject.name, "person": subject.person, "seconds": (time.perf_counter() - start) / len(output)}
    row |= vars(Scores.of(output, pair, half_width)) | ({"raw": paper_scores(raw[0], pair, raw[1])} if raw else {})
    volumes = dict(source=pair.brain.sources[0], truth=pair.target, output=output / output[pair.covered].mean())
    at, spacing = pictures.focus(pair), pair.brain.frame.spacing
    return row, {name: pictures.planes(a, at, spacing) for name, a in volumes.items()}


def score_on(fold: Fold, model: Model, study: Study, subjects: Sequence[Subject], part: str, timed: bool) -> None:
    """Add the `subjects`' scores to `fold`, as its test or training `part`, with pictures of the first."""
    backend, score = get_backend(), partial(_scored, model, study)
    with backend.parallel():  # Side by side is quicker, but would give a method that is `timed` only one core.
        scored = list(map(score, subjects)) if timed else backend.map(score, subjects)
    for row, planes in filter(None, scored):
        fold.rows.append(row | {"split": part})
        fold.pictures.setdefault(part, planes)


@dataclass
class Trial:
    task: Task
    kind: type[Method]
    settings: Settings
    seed: int
    number: int
    train: list[Subject]
    test: list[Subject]

    def run(self, study: Study, checkpoint: Checkpoint, full: bool = True) -> tuple[Model, Fold]:
        """A `full` trial also times the method, and scores it on training subjects."""
        start = time.perf_counter()
        model = fit(study, self.task, self.train, self.kind, self.settings, self.seed, checkpoint)
        seconds, method, size = time.perf_counter() - start + checkpoint.earlier, model.method, 0
        if method.name in METHODS:
            model.save(stored := study.folder / f"{uuid.uuid4().hex}.h5")
            size = stored.stat().st_size
            stored.unlink()
        fold = Fold(method.name, self.number, seconds, size, method.curves(), method.filters(), [], {})
        score_on(fold, model, study, self.test, "test", timed=full and self.kind not in BASELINES)
        if full and method.learns:  # Over all folds, each subject is scored about once in this way too.
            score_on(fold, model, study, self.train[: len(self.test)], "training", timed=True)
        return model, fold
