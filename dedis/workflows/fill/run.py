"""One run of `fill`: what earlier runs left, its three stages, and its result."""

from collections.abc import Iterable, Mapping
from concurrent.futures import Executor
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from ...cohort import Subject
from ...cohort.names import LABELS, MASK
from ...errors import InputError
from ...model.screening import Notes
from ...model.study import Study, without
from ...model.task import Task
from ...reporting.results import Results
from ...runtime.outputs import Claim, digest, write_sheet
from ...runtime.parallel import run_all
from ...runtime.sheets import as_csv
from .plan import Lesson, Plan
from .proof import Models, verdict
from .records import Record, Records
from .visits import Order, Visits


@dataclass
class Completion:
    """What `fill` did. The dicts are by visit, but for `proofs`."""

    plan: str
    manifest: Path
    report: Path
    written: dict[str, dict[str, Path]] = field(default_factory=dict)
    """The synthetic images of this run, by contrast."""
    already_done: dict[str, dict[str, Path]] = field(default_factory=dict)
    unfilled: dict[str, dict[str, str]] = field(default_factory=dict)
    """By contrast, why there is no image, and what would help."""
    left_out: dict[str, str] = field(default_factory=dict)
    dropped: dict[str, dict[str, str]] = field(default_factory=dict)
    """The bad files that a visit could do without: labels, and contrasts that were not asked for."""
    foreign: dict[str, str] = field(default_factory=dict)
    proofs: dict[str, Results] = field(default_factory=dict)
    """For each model, its scores and the baselines' on held-out people."""

    def __str__(self) -> str:
        lines = [f"left out {name}: {why}" for name, why in self.left_out.items()]
        lines += [f"no {c} for {name}: {why}" for name, gaps in self.unfilled.items() for c, why in gaps.items()]
        lines += [f"{name} does without its {c}: {why}" for name, bad in self.dropped.items() for c, why in bad.items()]
        lines += [f"foreign {name}: {warning}" for name, warning in self.foreign.items()]
        states: dict[str, dict] = {
            "written": self.written,
            "already done": self.already_done,
            "not made": self.unfilled,
        }
        counts = ", ".join(f"{sum(map(len, images.values()))} {state}" for state, images in states.items())
        lines.append(f"Synthetic images: {counts}. Visits left out: {len(self.left_out)}.")
        return "\n".join([*lines, f"The study is listed in {self.manifest}. Check it in {self.report}"])


@dataclass
class Run:
    """Call `resume`, unless all is to be done again; then `read`, `learn`, `deliver` and `conclude`."""

    plan: Plan
    visits: Visits
    models: Models
    executor: Executor | None
    records: dict[str, Record] = field(default_factory=dict)
    """Of the visits that are done."""
    proofs: dict[str, Results] = field(default_factory=dict)
    """Of the lessons that are done."""

    def __post_init__(self) -> None:
        self.stamps = {subject.name: self.visits.stamp(subject) for subject in self.plan.subjects}

    @property
    def pending(self) -> list[Subject]:
        return [subject for subject in self.plan.subjects if subject.name not in self.records]

    @property
    def lessons(self) -> list[Lesson]:
        """Those that are still to be learnt."""
        needed = [
            lesson for lesson in self.plan.lessons.values() if any(s.name not in self.records for s in lesson.gaps)
        ]
        return [lesson for lesson in needed if lesson.name not in self.proofs]

    def _recall(self, lessons: Iterable[Lesson]) -> None:
        for lesson in lessons:
            if lesson.name not in self.proofs and (found := self.models.settled(lesson)):
                self.proofs[lesson.name] = found

    def _replan(self, subjects: list[Subject], notes: Mapping[str, Notes]) -> None:
        """With what reading the visits has shown."""
        subjects = [without(s, notes[s.name].dropped) if s.name in notes else s for s in subjects]
        self.plan = Plan.of(
            subjects, self.plan.wanted, self.visits.masks, {name: n.partial for name, n in notes.items()}
        )
        self._recall(self.plan.lessons.values())

    def _still_stands(self, target: str, made: Mapping[str, Any]) -> bool:
        """Whether the model that made an image is there, with its proof."""
        self._recall([lesson := Lesson(Task(made["sources"], target, self.visits.masks), [])])
        proved = lesson.name in self.proofs and not verdict(self.proofs[lesson.name])
        return proved and digest(self.models.path(lesson)) == made["model"]

    def resume(self) -> None:
        for name, stamp in self.stamps.items():
            record = Records(self.visits.folder).done(name, stamp)
            if record and all(self._still_stands(*item) for item in record.synthetic.items()):
                self.records[name] = record
        known = [
            replace(s, person=self.records[s.name].person) if s.name in self.records else s for s in self.plan.subjects
        ]
        self._replan(known, {name: Notes(**record.notes) for name, record in self.records.items()})
        for name, lesson in self.plan.lessons.items():
            if name not in self.proofs or not verdict(self.proofs[name]):  # There is new hope for its gaps.
                for subject in lesson.gaps:
                    if subject.name in self.records and lesson.task.target in self.records[subject.name].unfilled:
                        del self.records[subject.name]

    def read(self, study: Study) -> None:
        """Read the visits to deliver and the teachers. What that shows changes the plan, which may need others."""
        stage, seen = partial(self.visits.stage, replace(study, notes={})), set[str]()
        study.notes |= {name: Notes(**record.notes) for name, record in self.records.items()}
        while True:
            needed = [*self.pending, *(teacher for lesson in self.lessons for teacher in lesson.teachers)]
            if not (unread := {subject.name: subject for subject in needed if subject.name not in seen}):
                return
            study.read(list(unread.values()), self.executor, stage)
            seen |= unread.keys()
            good = [subject for subject in self.plan.subjects if subject.name not in study.left_out]
            self._replan(study.with_people(good, self.executor), study.notes)

    def learn(self, study: Study) -> None:
        for lesson, result in run_all(partial(self.models.learn, study), self.lessons, self.executor, "learning"):
            self.proofs[lesson.name] = result()

    def _order(self, subject: Subject, notes: Notes) -> Order:
        models, unfilled = {}, dict(self.plan.unteachable.get(subject.name, {}))
        for name, lesson in self.plan.lessons.items():
            if any(gap is subject for gap in lesson.gaps):
                if refusal := verdict(self.proofs[name]):
                    unfilled[lesson.task.target] = refusal
                else:
                    models[lesson.task.target] = self.models.path(lesson)
        return Order(subject, self.stamps[subject.name], notes, models, unfilled)

    def deliver(self, study: Study, right: Claim) -> dict[str, str]:
        """Returns the visits that were left out, with their causes."""
        orders, left_out = [self._order(s, study.notes[s.name]) for s in self.pending], dict(study.left_out)
        deliver = partial(self.visits.deliver, replace(study, notes={}), right)
        for order, result in run_all(deliver, orders, self.executor, "delivering"):
            try:
                self.records[order.subject.name] = result()
            except InputError as error:
                left_out[order.subject.name] = str(error)
        return left_out

    def conclude(self, result: Completion, earlier: set[str], right: Claim) -> None:
        """Fill in the `result`, and write the list of the study and its report."""
        from ...reporting.completion import write_completion

        folder, layout = self.visits.folder, self.visits.layout
        records = {
            s.name: replace(self.records[s.name], person=s.person) for s in self.plan.subjects if s.name in self.records
        }
        for name, record in records.items():
            if made := {contrast: folder / record.images[contrast] for contrast in record.synthetic}:
                (result.already_done if name in earlier else result.written)[name] = made
            if record.unfilled:
                result.unfilled[name] = record.unfilled
            if record.notes["dropped"]:
                result.dropped[name] = record.notes["dropped"]
            if warning := " ".join(dict.fromkeys(filter(None, (m["warning"] for m in record.synthetic.values())))):
                result.foreign[name] = warning
        result.proofs = dict(sorted(self.proofs.items()))
        if layout.is_strict:
            Records(folder).set_aside_all_but(records)
        layout.describe(folder, self.visits.contrasts, right)
        write_sheet(result.manifest, _manifest(self.visits.contrasts, records))
        used = {"layout": layout.kind, "seed": self.models.seed, "masks": self.visits.masks}
        facts = {name: asdict(record) for name, record in records.items()}
        refusals = {name: verdict(results) for name, results in result.proofs.items()}
        write_completion(
            folder,
            facts,
            result.left_out,
            result.proofs,
            refusals,
            self.plan.wanted,
            used | asdict(self.models.settings),
        )


def _manifest(contrasts: list[str], records: dict[str, Record]) -> bytes:
    columns = [*contrasts, *(c for c in (MASK, LABELS) if any(c in r.images for r in records.values()))]
    rows = [
        [name, r.person, *(r.images.get(c, "") for c in columns), " ".join(r.synthetic)] for name, r in records.items()
    ]
    return as_csv([["subject", "person", *columns, "synthetic"], *rows]).encode(errors="surrogateescape")
