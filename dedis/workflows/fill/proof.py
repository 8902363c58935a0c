"""A model is proved on people whom it did not see, and is only then trained on all of them and kept."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path

import dltoolbox

from ...cohort.derivatives import file_name
from ...errors import InputError
from ...methods import Settings
from ...methods.baselines import BASELINES
from ...methods.context import Context, ContextSettings
from ...model import load
from ...model.study import Study
from ...model.training import fit
from ...reporting.evidence import Comparison
from ...reporting.results import Fold, Results
from ...runtime.checkpoint import Checkpoint, fingerprint, read_stamped
from ..folds import Trial, split
from .plan import Lesson, counted, people

log = logging.getLogger("dedis")

_FOLDS, _HELD_OUT = 3, 6  # As many of the folds are run as it takes to score so many people.
_SHORTER = 6  # The folds' nets see so many times fewer samples, which makes their scores err on the safe side.
_MARGIN = 0.95  # The share of the best baseline's error that a model must stay below.


def verdict(results: Results) -> str:
    """Why the model must not be used, or nothing."""
    found = Comparison.of(results, Context.name)
    if found.ours.mean() < _MARGIN * found.theirs.mean() and 2 * found.wins >= len(found.ours):
        return ""
    return (
        f"its model did not clearly beat the baseline '{found.baseline}' on held-out people "
        f"(MSE {found.ours.mean():.4f} against {found.theirs.mean():.4f}): "
        "it needs more people who have all scans, or sources that tell more"
    )


@dataclass
class Models:
    """The folder in which a study's models and their proofs are kept."""

    folder: Path
    settings: ContextSettings
    seed: int
    force: bool

    def path(self, lesson: Lesson, suffix: str = ".h5") -> Path:
        return self.folder / (file_name(lesson.name.replace(" ", "_")) + suffix)

    def _stamp(self, lesson: Lesson) -> str:
        return fingerprint([], lesson.task, self.settings, self.seed)

    def _taught(self, lesson: Lesson) -> str:
        return fingerprint([file for s in lesson.teachers for file in lesson.task.files(s) if file.exists()])

    def proof(self, lesson: Lesson) -> Results | None:
        """An earlier run's. One that failed counts only until there are other teachers."""
        if self.force or not (saved := read_stamped(self.path(lesson, ".proof"), self._stamp(lesson), False)):
            return None
        results = Results(lesson.name, saved["k"], [Fold(**fold) for fold in saved["folds"]])
        return None if verdict(results) and saved["taught"] != self._taught(lesson) else results

    def settled(self, lesson: Lesson) -> Results | None:
        """The proof, if there is nothing left to do for this lesson."""
        if (results := self.proof(lesson)) and not verdict(results):
            try:
                load(self.path(lesson))
            except InputError:
                return None
        return results

    def _prove(self, study: Study, lesson: Lesson) -> Results:
        groups, folds, tested = split(lesson.teachers, min(_FOLDS, people(lesson.teachers))), [], 0
        brief = replace(
            self.settings, samples=max(self.settings.samples // _SHORTER, min(self.settings.samples, 100_000))
        )
        for number, test in enumerate(groups, 1):
            log.info("%s: proving it on %s", lesson.name, counted(people(test), "held-out person", "held-out people"))
            train = [subject for subject in lesson.teachers if subject not in test]
            for kind, settings in [(Context, brief), *((baseline, Settings()) for baseline in BASELINES)]:
                trial = Trial(lesson.task, kind, settings, self.seed, number, train, test)
                folds.append(trial.run(study, Checkpoint(), full=False)[1])
            if (tested := tested + people(test)) >= _HELD_OUT:
                break
        self.path(lesson).unlink(missing_ok=True)  # Or it would pass for the model of this proof.
        saved = {"fingerprint": self._stamp(lesson), "taught": self._taught(lesson), "k": len(groups)}
        dltoolbox.save(saved | {"folds": list(map(vars, folds))}, self.path(lesson, ".proof"))
        return Results(lesson.name, len(groups), folds)

    def learn(self, study: Study, lesson: Lesson) -> Results:
        self.folder.mkdir(exist_ok=True)
        if not verdict(results := self.proof(lesson) or self._prove(study, lesson)):
            log.info("%s: proved; training on all %s", lesson.name, counted(len(lesson.teachers), "visit"))
            checkpoint = Checkpoint(self.path(lesson, ".checkpoint"), self._stamp(lesson) + self._taught(lesson), True)
            fit(study, lesson.task, lesson.teachers, Context, self.settings, self.seed, checkpoint).save(
                self.path(lesson)
            )
            checkpoint.remove()
        return results
