"""Stored work: reading it back, and long training as steps that go on from the last one saved."""

import hashlib
import logging
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import dltoolbox

from ..errors import InputError
from .outputs import PathLike

log = logging.getLogger("dedis")

INTERVAL = 30.0
"""Seconds of work that are worth a checkpoint."""

State = dict[str, Any]


def fingerprint(files: Iterable[Path], *settings: object) -> str:
    """Changes when one of the files or the settings does, but not when their folder is moved."""
    parts = (part for file in files for part in (sorted(file.iterdir()) if file.is_dir() else [file]))
    stamps = [(part.name, (stat := part.stat()).st_size, stat.st_mtime_ns) for part in parts]
    return hashlib.sha256(repr((stamps, settings)).encode()).hexdigest()


def read_stored(path: PathLike, kind: str, newest: int, command: str) -> tuple[dict[str, Any], int]:
    """The content of a file that `command` wrote, and its format, which is stored under the key `kind`."""
    try:
        content = dltoolbox.load(path)
    except (FileNotFoundError, ValueError) as error:
        raise InputError(str(error)) from error
    if not isinstance(content, dict) or not isinstance(content.get(kind), int):
        raise InputError(f"{path} holds something else: give a file that '{command}' wrote")
    if (found := content.pop(kind)) > newest:
        raise InputError(f"{path} has format {found}, and this release reads up to {newest}: upgrade it")
    return content, found


def read_stamped(path: Path, stamp: str, force: bool) -> dict[str, Any] | None:
    """Work in progress that was saved with this `stamp`, or None. Other work is in the way, unless by `force`."""
    try:
        saved = dltoolbox.load(path)
    except (FileNotFoundError, ValueError):  # What is damaged is computed again.
        return None
    if isinstance(saved, dict) and saved.get("fingerprint") == stamp:
        return saved
    if not force:
        raise InputError(f"{path} is from another release, or other scans or settings: delete it, or add --force")
    return None


def checked_seed(seed: int) -> int:
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise InputError(f"the seed cannot be {seed!r}: give a whole number from 0 up")
    return int(seed)


@dataclass
class Checkpoint:
    path: Path | None = None
    """None saves nothing."""
    fingerprint: str = ""
    force: bool = False
    """Whether to replace another training's."""
    earlier: float = 0
    """The seconds that the skipped steps took."""

    def run(self, steps: Sequence[Callable[[State, np.random.Generator], None]], seed: int) -> State:
        """Pass one dict through `steps`, skipping those that an earlier run of the same training did.

        Each step has its own random stream, so a resumed training ends as an unbroken one does.
        """
        done, state = self._resume()
        start = saved = time.monotonic()
        for count, step in enumerate(steps[done:], done + 1):
            try:
                step(state, np.random.default_rng([seed, count]))
            except dltoolbox.DivergenceError:
                self.remove()  # The cure is other settings, which it would be in the way of.
                raise
            if self.path and count < len(steps) and time.monotonic() - saved >= INTERVAL:
                progress = {"done": count, "seconds": self.earlier + time.monotonic() - start, "state": state}
                dltoolbox.save({"fingerprint": self.fingerprint} | progress, self.path)
                saved = time.monotonic()
        return state

    def _resume(self) -> tuple[int, State]:
        if not self.path or not (saved := read_stamped(self.path, self.fingerprint, self.force)):
            return 0, {}
        log.info("resuming from %s", self.path)
        self.earlier = saved["seconds"]
        return saved["done"], saved["state"]

    def remove(self) -> None:
        if self.path:
            self.path.unlink(missing_ok=True)
