"""What every kind of cohort is read into."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..errors import InputError

Files = dict[str, list[Path]]


@dataclass
class Subject:
    """One visit of one person."""

    name: str
    person: str
    files: Files = field(default_factory=dict)
    """The candidates for each contrast."""

    def file(self, contrast: str) -> Path:
        first, *others = self.files[contrast]
        if others:
            raise InputError(
                f"{self.name} has several {contrast} scans ({', '.join(map(str, self.files[contrast]))}): "
                "keep one in the manifest that 'dedis list' prints"
            )
        return first

    def optional(self, contrast: str) -> Path | None:
        return self.file(contrast) if contrast in self.files else None

    def absolute(self) -> "Subject":
        """With paths that hold in any working directory."""
        return Subject(self.name, self.person, {c: [p.absolute() for p in paths] for c, paths in self.files.items()})

    def lacks(self, contrasts: Sequence[str]) -> list[str]:
        return [contrast for contrast in contrasts if contrast not in self.files]
