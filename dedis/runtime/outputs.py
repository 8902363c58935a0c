"""The owner of every write: a file appears whole or not at all, from one run, and in no input's place."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from dltoolbox import atomic_path

from ..errors import InputError

PathLike = str | os.PathLike[str]

NOTICE = "Synthetic images are for research, not for diagnosis."
"""Our pages and sidecars carry it, and are known by it."""
CHOICES = "dedis.json"
"""What ``fill`` chose. A folder that has it is that command's, and so is the report there."""
_RECEIPTS = "dedis.sha256"  # Sheets can carry no mark, so their digests are listed here.


def write(path: PathLike, content: bytes | str) -> None:
    with atomic_path(path) as scratch:
        scratch.write_bytes(content.encode(errors="backslashreplace") if isinstance(content, str) else content)


def digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def write_sheet(path: Path, content: bytes) -> None:
    """`write`, with a receipt by which a later run knows the file as ours for as long as no one changes it."""
    with path.with_name(_RECEIPTS).open("a+") as receipts:
        receipts.seek(0)
        if (receipt := hashlib.sha256(content).hexdigest()) not in receipts.read():
            print(receipt, file=receipts)
    write(path, content)


def is_ours(path: Path) -> bool:
    content, receipts = path.read_bytes(), path.with_name(_RECEIPTS)
    return not content or NOTICE.encode() in content or (receipts.exists() and digest(path) in receipts.read_text())


def _identity(path: PathLike) -> tuple[int, int]:
    return (stat := os.stat(path)).st_dev, stat.st_ino


@dataclass(frozen=True)
class Claim:
    """One run's right to write."""

    inputs: frozenset[tuple[int, int]]
    force: bool

    def allow(self, *paths: Path, renew: bool = False) -> None:
        """The one rule for overwriting: never an input, and else only by force, or to `renew` what we wrote."""
        for path in filter(Path.exists, paths):
            if _identity(path) in self.inputs:
                raise InputError(f"{path} is an input: choose another name for the output")
            if path.is_dir():
                raise InputError(f"{path} is a folder: give the name of a file to write")
            if not self.force and not (renew and is_ours(path)):
                why = ", and is not as this release left it" * renew
                raise InputError(f"{path} exists{why}: choose another name, or add --force")


@contextmanager
def claim(path: PathLike, inputs: Iterable[PathLike], force: bool, folder: bool = False) -> Iterator[Claim]:
    """Hold the file or the `folder` at `path` against other runs. Enter before the work, which it may refuse."""
    from filelock import FileLock, Timeout

    path, right = Path(path), Claim(frozenset(map(_identity, filter(os.path.exists, inputs))), force)
    lock = path / ".dedis.lock" if folder else path.with_name(f".{path.name}.lock")
    with ExitStack() as stack:
        try:
            lock.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(lock, timeout=0))
        except Timeout:
            raise InputError(f"another run is writing {path}: wait for it, or choose another output") from None
        except OSError as error:
            raise InputError(f"cannot write {path} ({error.strerror}): choose another place") from error
        try:
            if not folder:
                right.allow(path)
            yield right
        finally:
            with suppress(OSError):  # Safe while it is held: filelock never takes a lock on a deleted file.
                lock.unlink()
