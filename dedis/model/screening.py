"""What reading a visit finds, and what follows from that of many: who is odd, and what a model is to expect."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import numpy as np

from ..cohort.names import stated_contrast
from ..scans.foreground import litres
from ..scans.prepare import Visit
from ..scans.traits import Traits, other_contrast, traits
from .profile import Profile
from .task import Task

T = TypeVar("T")


@dataclass
class Notes:
    """The dicts are by contrast."""

    contrasts: list[str]
    """Of the visit's scans, in their order."""
    litres: float
    is_head: bool
    traits: dict[str, list[float]] = field(default_factory=dict)
    stated: dict[str, str] = field(default_factory=dict)
    scales: dict[str, float] = field(default_factory=dict)
    signed: list[str] = field(default_factory=list)
    partial: list[str] = field(default_factory=list)
    """The scans that miss a good part of the brain."""
    dropped: dict[str, str] = field(default_factory=dict)
    """The files that the visit had to do without, and why."""

    @classmethod
    def of(cls, visit: Visit, files: Mapping[str, Path]) -> "Notes":
        notes = cls(list(files), litres(visit.mask, visit.frame.spacing), visit.is_head)
        for i, (contrast, scan) in enumerate(zip(files, visit.scans)):
            inside = scan.data[scan.covered]
            notes.traits[contrast] = list(traits(visit.brain([i]), 0))
            notes.stated[contrast] = stated_contrast(files[contrast]) or ""
            notes.scales[contrast] = float(inside.mean(dtype=np.float64))
            notes.signed += [contrast] * bool(inside.min() < 0)
            notes.partial += [contrast] * visit.is_partial(scan)
        return notes

    def indices(self, contrasts: Sequence[str]) -> list[int]:
        return [self.contrasts.index(contrast) for contrast in contrasts]


def _most_common(values: Iterable[T]) -> T:
    return Counter(values).most_common(1)[0][0]


def odd_ones(notes: Mapping[str, Notes]) -> Iterator[tuple[str, str]]:
    """The visits that are unlike most, and how. A model would learn from them, and then let their like pass."""
    if len(notes) < 3:
        return
    for contrast in {contrast for n in notes.values() for contrast in n.contrasts}:
        having = {name: n for name, n in notes.items() if contrast in n.contrasts}
        known = np.array([n.traits[contrast] for n in having.values()])
        usual = _most_common(n.stated[contrast] for n in having.values())
        for name, n in having.items() if len(having) > 2 else ():
            if why := other_contrast(Traits(*n.traits[contrast]), known, strict=False):
                yield name, f"its {contrast} scan is unlike the others, as {why}: check which contrast it is"
            elif n.stated[contrast] not in ("", contrast, usual):
                yield name, f"its {contrast} scan is {n.stated[contrast]} by its name or sidecar: check it"
    heads, size = _most_common(n.is_head for n in notes.values()), np.median([n.litres for n in notes.values()])
    for name, n in notes.items():
        if n.is_head != heads and not 0.8 < n.litres / size < 1.25:
            kind = "a brain among whole heads" if heads else "a whole head among brains"
            yield name, f"it is {kind}: strip or mask all or none (--no-masks ignores masks)"


def profile_of(task: Task, notes: Sequence[Notes]) -> Profile:
    return Profile(
        [n.scales[task.target] for n in notes],
        [n.litres for n in notes],
        [[n.traits[source] for source in task.sources] for n in notes],
        [_most_common(n.stated[source] for n in notes) for source in task.sources],
        any(task.target in n.signed for n in notes),
        _most_common(n.is_head for n in notes),
    )
