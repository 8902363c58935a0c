"""What was delivered for each visit, by which a later run knows what is done, what is damaged and what was edited."""

import json
from collections.abc import Collection
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from ...cohort.derivatives import file_name
from ...runtime.outputs import Claim, digest, write
from ...scans import volume

INCOMPLETE = "incomplete"


@dataclass
class Record:
    """Paths are relative to the output folder."""

    stamp: str
    person: str
    notes: dict[str, Any]
    images: dict[str, str] = field(default_factory=dict)
    synthetic: dict[str, dict[str, Any]] = field(default_factory=dict)
    """By contrast: its ``sources``, ``model`` digest, ``uncertainty`` file and mean ``width``, and so on."""
    unfilled: dict[str, str] = field(default_factory=dict)
    digests: dict[str, str] = field(default_factory=dict)


def _is_spent(path: Path) -> bool:
    """Whether nothing is lost with a file of ours, as there would be with one that someone has edited."""
    if path.name.endswith(".nii.gz"):
        return volume.is_damaged(path)
    try:
        return not json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return True


@dataclass
class Records:
    folder: Path

    def _path(self, name: str) -> Path:
        return self.folder / "records" / f"{file_name(name)}.json"

    @staticmethod
    def _read(path: Path) -> Record | None:
        with suppress(OSError, ValueError, TypeError):
            return Record(**json.loads(path.read_bytes()))
        return None

    def _is_whole(self, file: str, record: Record) -> bool:
        return (self.folder / file).is_file() and digest(self.folder / file) == record.digests.get(file)

    def done(self, name: str, stamp: str) -> Record | None:
        """A visit's record, if it has this `stamp` and all that it lists is as it was written."""
        record = self._read(self._path(name))
        whole = record and record.stamp == stamp and all(self._is_whole(file, record) for file in record.digests)
        return record if whole else None

    def replace(self, name: str, record: Record, staged: dict[str, Path], right: Claim) -> None:
        """Move the `staged` files in, in the place of those of the visit's old record."""
        record.digests, old = {file: digest(path) for file, path in staged.items()}, self._read(self._path(name))
        ours = {file for file in staged if self._is_whole(file, record)}
        if old:
            ours |= {file for file in old.digests if self._is_whole(file, old) or _is_spent(self.folder / file)}
        right.allow(*(self.folder / file for file in staged.keys() - ours))
        replace(right, force=True).allow(*(self.folder / file for file in ours))
        for file in ours:
            (self.folder / file).unlink(missing_ok=True)
        self._path(name).parent.mkdir(exist_ok=True)
        write(self._path(name), json.dumps(asdict(record), indent=2))
        for file, path in staged.items():
            self._move(path, file)

    def _move(self, path: Path, file: str) -> None:
        (self.folder / file).parent.mkdir(parents=True, exist_ok=True)
        path.replace(self.folder / file)

    def set_aside_all_but(self, names: Collection[str]) -> None:
        """Take the images of visits that are no longer listed out of the next tool's way."""
        for path in set(self.folder.glob("records/*.json")) - set(map(self._path, names)):
            if record := self._read(path):
                for file in [file for file in record.images.values() if Path(file).parts[0] != INCOMPLETE]:
                    if (self.folder / file).exists() and not (self.folder / INCOMPLETE / file).exists():
                        self._move(self.folder / file, f"{INCOMPLETE}/{file}")
                        record.digests[f"{INCOMPLETE}/{file}"] = record.digests[file]
                write(path, json.dumps(asdict(record), indent=2))
