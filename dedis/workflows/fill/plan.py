"""Which model fills which gap, and who teaches it."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import combinations, zip_longest

from ...cohort import Subject
from ...cohort.names import LABELS, MASK, canonical
from ...errors import InputError
from ...model.task import Task

FEWEST = 2
"""People who must teach a gap: one to learn from, and one to prove the model on."""
_ENOUGH = 6  # People from whom a further source is worth more than further people.
_MOST = 30  # Visits that a model learns from. It draws a fixed number of samples, so more would only take time.
_FIRST = ("t1", "t2", "flair", "t1ce", "pd")  # A visit's grid is that of the first of these that it has.


def ordered(contrasts: set[str]) -> list[str]:
    return [contrast for contrast in _FIRST if contrast in contrasts] + sorted(contrasts - set(_FIRST))


def acquired(subject: Subject) -> list[str]:
    return ordered(subject.files.keys() - {MASK, LABELS})


def people(subjects: Sequence[Subject]) -> int:
    return len({subject.person for subject in subjects})


def counted(number: int, one: str, many: str = "") -> str:
    return f"{number} {one if number == 1 else many or one + 's'}"


def wanted_contrasts(subjects: Sequence[Subject], asked: Sequence[str] | None) -> list[str]:
    """Those `asked` for, or else those that at least half of the visits have."""
    counts = Counter(contrast for subject in subjects for contrast in acquired(subject))
    found = ", ".join(f"{count} {contrast}" for contrast, count in counts.items()) or "no scans"
    wanted = list(
        dict.fromkeys(map(canonical, asked or ordered({c for c in counts if 2 * counts[c] >= len(subjects)})))
    )
    if not wanted:
        raise InputError(
            f"no contrast is in half of the {len(subjects)} visits (found {found}): name some with --contrasts"
        )
    for contrast in wanted:
        if contrast not in counts:
            raise InputError(f"no visit has a {contrast} scan to learn from (found {found}): check with 'dedis list'")
    return wanted


@dataclass
class Lesson:
    """One model: what it learns, from whom, and for whom."""

    task: Task
    teachers: list[Subject]
    gaps: list[Subject] = field(default_factory=list)

    @property
    def name(self) -> str:
        return f"{self.task.target} from {' and '.join(self.task.sources)}"


def _spread(subjects: Sequence[Subject]) -> list[Subject]:
    """At most `_MOST` visits, of as many people as can be, from all over the study."""
    by_person = defaultdict(list)
    for subject in subjects:
        by_person[subject.person].append(subject)
    chosen = list(by_person.values())
    chosen = [chosen[i * len(chosen) // _MOST] for i in range(_MOST)] if len(chosen) > _MOST else chosen
    return [subject for visits in zip_longest(*chosen) for subject in visits if subject][:_MOST]


@dataclass
class Plan:
    subjects: list[Subject]
    wanted: list[str]
    lessons: dict[str, Lesson] = field(default_factory=dict)
    unteachable: dict[str, dict[str, str]] = field(default_factory=dict)
    """By visit and contrast, why no model can be made."""

    @classmethod
    def of(
        cls, subjects: list[Subject], wanted: list[str], masks: bool, partial: Mapping[str, Sequence[str]] = {}
    ) -> "Plan":
        """A visit's `partial` scans are no sources, or its image would lack what they do."""
        plan = cls(subjects, wanted)

        @cache
        def lesson(has: tuple[str, ...], target: str) -> Lesson | str:
            choices = [sources for n in range(len(has), 0, -1) for sources in combinations(has, n)]
            teachers = {sources: [s for s in subjects if not s.lacks([*sources, target])] for sources in choices}
            counts = {sources: people(found) for sources, found in teachers.items()}
            if (most := max(counts.values(), default=0)) < FEWEST:
                return (
                    f"{counted(most, 'person has', 'people have')} {target} beside {' or '.join(has) or 'nothing'}, "
                    f"and it takes {FEWEST} to teach and prove a model: add people who have both"
                )
            enough = [sources for sources in choices if counts[sources] >= max(FEWEST, min(_ENOUGH, most / 2))]
            best = max(enough, key=lambda sources: (len(sources), counts[sources]))
            made = Lesson(Task(list(best), target, masks), _spread(teachers[best]))
            return plan.lessons.setdefault(made.name, made)

        for subject in subjects:
            has = tuple(contrast for contrast in acquired(subject) if contrast not in partial.get(subject.name, ()))
            for target in subject.lacks(wanted):
                if isinstance(found := lesson(has, target), Lesson):
                    found.gaps.append(subject)
                else:
                    plan.unteachable.setdefault(subject.name, {})[target] = found
        return plan

    @property
    def contrasts(self) -> list[str]:
        """All that are delivered: those wanted, and what else a visit with a gap has."""
        more = {contrast for subject in self.subjects if subject.lacks(self.wanted) for contrast in acquired(subject)}
        return ordered(more | set(self.wanted))

    def describe(self, new: list[Lesson], pending: list[Subject]) -> str:
        """With the time that it takes to learn the `new` models, and to deliver the `pending` visits."""
        visits, gaps = len(pending), sum(len(subject.lacks(self.wanted)) for subject in pending)
        whole = sum(not subject.lacks(self.wanted) for subject in self.subjects)
        lines = [
            f"{counted(len(self.subjects), 'visit')} of {counted(people(self.subjects), 'person', 'people')}, "
            f"of which {whole} have {', '.join(self.wanted)}."
        ]
        for name, lesson in self.lessons.items():
            how = (
                f"learnt from {counted(people(lesson.teachers), 'person', 'people')}" if lesson in new else "as before"
            )
            lines.append(f"  {name}, {how}, for {_some([subject.name for subject in lesson.gaps])}")
        reasons = defaultdict(list)
        for name, causes in self.unteachable.items():
            for target, why in causes.items():
                reasons[target, why].append(name)
        lines += [f"  no {target} for {_some(names)}: {why}" for (target, why), names in reasons.items()]
        seconds = 0.5 * visits * len(self.contrasts) + 2 * gaps + sum(60 + 2 * len(lesson.teachers) for lesson in new)
        time = "under a minute" if seconds < 45 else f"about {counted(round(seconds / 60), 'minute')}"
        return "\n".join(
            [*lines, f"Expected time: {time} for 1 mm scans on 2 cores, with {counted(visits, 'visit')} to do."]
        )


def _some(names: list[str]) -> str:
    return ", ".join(names[:6]) + f" and {len(names) - 6} more" * (len(names) > 6)
