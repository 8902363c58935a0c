"""The locator's two commands."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from ..cohort import files_of, find_subjects
from ..errors import InputError
from ..locator import Location, Locator
from ..reporting.pictures import png
from ..runtime.outputs import claim, write
from ..scans import volume


def train_locator(cohort: str, contrast: str, output: str, samples: int, seed: int, force: bool) -> None:
    subjects = find_subjects(cohort, [contrast])
    with claim(output, files_of(cohort, subjects), force):
        Locator.train(subjects, contrast, samples=samples, seed=seed).save(output)


def locate(stored: str, scans: Sequence[str], folder: Path, align: bool, force: bool) -> Location:
    """Locate the first of `scans`, and write ``box.json``, ``box.png`` and, with `align`, all of them aligned."""
    if len(scans) > 1 and not align:
        raise InputError(f"only the first scan is searched: add --align to write {scans[1]} aligned")
    aligned = [folder / f"{volume.stem(scan)}.nii.gz" for scan in scans] * align
    if len(set(aligned)) < len(aligned):
        raise InputError(f"in {folder} the aligned scans would overwrite each other: rename them")
    with claim(folder, [stored, *scans], force, folder=True) as right:
        right.allow(*aligned, folder / "box.png", folder / "box.json")
        location = (locator := Locator.load(stored)).locate(scans[0])
        for scan, output in zip(scans, aligned):
            volume.write(locator.align(scan, location), output)
        write(folder / "box.png", png(locator.picture(scans[0], location)))
        details = {"transform": location.transform.tolist(), "confidence": location.confidence}
        write(folder / "box.json", json.dumps(asdict(location.box) | details, indent=2))
    return location
