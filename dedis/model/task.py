"""What a model is for."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..cohort import Subject
from ..cohort.names import MASK, canonical
from ..errors import InputError


@dataclass
class Task:
    """Which contrasts go in and which comes out."""

    sources: list[str]
    target: str
    masks: bool = True
    """Whether to use the masks that the cohort has."""

    @classmethod
    def of(cls, source: str | Sequence[str], target: str, masks: bool = True) -> "Task":
        task = cls([canonical(s) for s in ([source] if isinstance(source, str) else source)], canonical(target), masks)
        if not task.sources or len(set(task.contrasts)) < len(task.contrasts):
            raise InputError(f"cannot make {task}: name one or more sources and a target, all different")
        return task

    def __str__(self) -> str:
        return f"{'+'.join(self.sources)} -> {self.target}"

    @property
    def contrasts(self) -> list[str]:
        return [*self.sources, self.target]

    def mask(self, subject: Subject) -> Path | None:
        return subject.optional(MASK) if self.masks else None

    def files(self, subject: Subject) -> list[Path]:
        return [*map(subject.file, self.contrasts), *filter(None, [self.mask(subject)])]
