"""The walk through a cohort's folders, and what is said about it."""

import logging
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ..scans import volume

log = logging.getLogger("dedis")

_NOT_SCANS = ("sourcedata", "__MACOSX", "$RECYCLE.BIN", "System Volume Information", "@eaDir")


class Folder(NamedTuple):
    path: Path
    parts: tuple[str, ...]
    """From the cohort's folder down."""
    files: list[str]
    folders: list[str]

    @property
    def scans(self) -> list[str]:
        return [name for name in self.files if name.lower().endswith(volume.SUFFIXES)]


def remark(what: str, cases: Sequence[str]) -> None:
    """One line about a choice that was made, however many `cases` there are."""
    if cases:
        more = f"; and {len(cases) - 5} more" * (len(cases) > 5)
        log.warning("%s: %s%s. Check with 'dedis list'", what, "; ".join(cases[:5]), more)


def _is_our_copy(files: list[str], beside_scans: bool) -> bool:
    """Scans that 'dedis locate' aligned beside their originals, or a study that 'dedis fill' completed."""
    return ("box.json" in files and beside_scans) or {"cohort.csv", "dedis.sha256"} <= set(files)


def walk(root: Path) -> Iterator[Folder]:
    """Each folder once, before those in it. What cannot be entered is said."""
    pending: list[tuple[Path, tuple[str, ...], bool]] = [(root, (), False)]
    visited, problems = set(), []
    while pending:
        path, parts, beside_scans = pending.pop()
        try:
            stat = path.stat()
            with os.scandir(path) as found:
                entries = sorted((e for e in found if e.name[0] != "."), key=lambda entry: entry.name)
        except OSError as error:
            if not parts:
                raise
            problems.append(f"{path} ({error.strerror})")
            continue
        if (identity := (stat.st_dev, stat.st_ino) if stat.st_ino else path.resolve()) in visited:
            continue
        visited.add(identity)
        folder = Folder(path, parts, [], [])
        for entry in entries:
            if entry.is_symlink() and not os.path.exists(entry):
                problems.append(f"{entry.path} (a dangling link)")
                folder.files.append(entry.name)
            else:
                (folder.folders if entry.is_dir() else folder.files).append(entry.name)
        if not parts or not _is_our_copy(folder.files, beside_scans):
            yield folder
            has_scans = bool(folder.scans)
            pending += [(path / n, (*parts, n), has_scans) for n in reversed(folder.folders) if n not in _NOT_SCANS]
    remark("cannot read", problems)
