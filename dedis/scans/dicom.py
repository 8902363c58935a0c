"""Which series the DICOM files of a folder belong to, and how each was acquired.

A series is addressed by its folder if it has that to itself, and otherwise by any one of its files.
"""

import logging
import os
import re
import warnings
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

from ..errors import InputError

log = logging.getLogger("dedis")

SUFFIXES = (".dcm", ".ima", ".dicom")
INDEX = "DICOMDIR"

_APART = ("SeriesInstanceUID", "SeriesNumber", "EchoNumbers", "ImageType")
_TEXTS = (
    *("Modality", "ImageType", "SeriesDescription", "ProtocolName", "SequenceName", "ScanningSequence"),
    *("MRAcquisitionType", "FlipAngle", "ContrastBolusAgent"),
)
_TIMES = {name: name for name in ("RepetitionTime", "EchoTime", "InversionTime")}
_TIMES |= {"EffectiveEchoTime": "EchoTime", "InversionTimes": "InversionTime"}  # In files of many frames.
_GEOMETRY = ("ImageOrientationPatient", "ImagePositionPatient", "PixelSpacing")
_GROUPS = ("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence")
_FEWEST_IMAGES = 4
_DIRECTORY = "1.2.840.10008.1.3.10"  # The class of an index under another name.
_OTHER_FILES = (".json", ".txt", ".csv", ".tsv", ".bval", ".bvec", ".nii", ".gz", ".png", ".jpg", ".html", ".xml")

Stamps = tuple[tuple[str, int, int], ...]


@dataclass
class Series:
    """The files of one image. Each echo, and the phase, is a series of its own."""

    files: list[Path]
    number: str
    details: dict[str, Any] = field(repr=False)
    """How it was acquired, with the keys and units of a BIDS sidecar."""
    images: int
    is_oriented: bool
    # The rest may identify someone. It serves to group series, and is never written.
    key: tuple[str, ...] = field(repr=False)
    instances: set[str] = field(repr=False)
    patient: tuple[str, str] = field(repr=False)
    """The ID and the name."""
    study: str = field(repr=False)
    date: str = field(repr=False)
    is_whole: bool = True

    @property
    def is_localizer(self) -> bool:
        text = f"{self.details.get('ImageType')} {self.details.get('SeriesDescription')}"
        return self.images < _FEWEST_IMAGES or bool(re.search("locali[sz]er|scout|survey", text, re.I))


def is_dicom(path: Path) -> bool:
    if (name := path.name.lower()).endswith(SUFFIXES + _OTHER_FILES):
        return name.endswith(SUFFIXES)
    with suppress(OSError), path.open("rb") as file:
        return file.read(132)[128:] == b"DICM"
    return False


def stamps(files: Iterable[Path]) -> Stamps:
    return tuple((os.path.abspath(file), (stat := file.stat()).st_size, stat.st_mtime_ns) for file in files)


def files_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.name[0] != "." and path.is_file())


def _header(path: Path, tags: tuple[str, ...] = ()) -> Any:
    """All that comes before the pixels, or only the `tags`."""
    from pydicom.filereader import read_partial
    from pydicom.tag import Tag

    wanted: list[Any] = [Tag(tag) for tag in tags]
    last = int(max(wanted, default=Tag(_GROUPS[-1])))
    with path.open("rb") as file:
        return read_partial(file, lambda tag, *_: int(tag) > last, force=True, specific_tags=wanted or None)


def _details(header: Any) -> dict[str, Any]:
    details: dict[str, Any] = {name: str(value) for name in _TEXTS if (value := header.get(name))}
    groups = [frames[0] for name in _GROUPS if (frames := header.get(name))]
    for part in (header, *(item for group in groups for tag in group if tag.VR == "SQ" for item in tag.value)):
        for tag, name in _TIMES.items():
            if isinstance(value := part.get(tag), float):
                details[name] = value / 1000
    return details


def _series(key: tuple[str, ...], instances: dict[Path, str]) -> Series:
    header = _header(next(iter(instances)))
    frames = _FEWEST_IMAGES if "MOSAIC" in str(header.get("ImageType")) else int(header.get("NumberOfFrames") or 1)
    images = len(instances) * frames * ("Rows" in header)
    number, identity, name, study, date = (
        str(header.get(tag) or "")
        for tag in ("SeriesNumber", "PatientID", "PatientName", "StudyInstanceUID", "StudyDate")
    )
    is_oriented = all(map(header.get, _GEOMETRY)) or _GROUPS[-1] in header
    private = key, set(instances.values()), (identity, name), study, date
    return Series(list(instances), number, _details(header), images, is_oriented, *private)


@lru_cache(maxsize=16)
def _series_among(files: tuple[Path, ...], unchanged: Stamps) -> list[Series]:
    instances: dict[tuple[str, ...], dict[Path, str]] = defaultdict(dict)
    found, sound = [], set()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="pydicom")  # They quote the values of tags.
        for path in files:
            with suppress(Exception):  # Damage makes pydicom raise a dozen kinds.
                header = _header(path, (*_APART, "InstanceNumber"))
                if header.get("SeriesInstanceUID"):
                    instances[tuple(str(header.get(tag)) for tag in _APART)][path] = str(header.get("InstanceNumber"))
                elif header.file_meta.MediaStorageSOPClassUID == _DIRECTORY:
                    sound.add(path)
        for key, numbers in instances.items():
            with suppress(Exception):
                found.append(_series(key, numbers))
                sound.update(numbers)
    if damaged := len(files) - len(sound):
        if len(found) == 1:
            found[0].is_whole = False
        elif found:
            log.warning("%s has %d damaged DICOM files, which are passed over: copy it again", files[0].parent, damaged)
    return found


def series_in(folder: Path) -> list[Series]:
    files = tuple(path for path in files_in(folder) if path.name.upper() != INDEX and is_dicom(path))
    return _series_among(files, stamps(files))


def series_at(path: Path) -> Series:
    """The series that is alone in the folder `path`, but for localizers, or that the file `path` is part of."""
    if path.name.upper() == INDEX:
        raise InputError(f"{path} lists DICOM series: give its folder as a cohort, or one file of a series")
    if not path.is_dir():
        for series in series_in(path.parent):
            if path in series.files:
                return series
        raise InputError(f"{path} is damaged, or is no DICOM image: export its series again")
    found = series_in(path)
    found = [series for series in found if not series.is_localizer] or found
    if not found:
        raise InputError(
            f"{path} is a folder with no DICOM images: give one volume or series. "
            "To synthesize a cohort, make -o a folder"
        )
    if len(found) > 1:
        raise InputError(
            f"{path} holds {len(found)} DICOM series or echoes: give one file of the one that you mean, "
            "as 'dedis list' does. To synthesize a cohort, make -o a folder"
        )
    return found[0]


def restamped(series: Series, folder: Path) -> list[Path]:
    """Copies in `folder` that are all of one study and time."""
    from pydicom import dcmread

    copies = [folder / f"{i}.dcm" for i in range(len(series.files))]
    for path, copy in zip(series.files, copies):
        file = dcmread(path, force=True)
        file.StudyInstanceUID, file.StudyDate, file.StudyTime = "1.2", "20000101", "120000"
        file.save_as(copy)
    return copies
