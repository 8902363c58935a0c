"""Trees of DICOM series: tags give the contrasts and the visits, and only folders give names."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ..errors import InputError
from ..scans import conversion, dicom
from . import acquisition
from .names import OTHER, of_series, read_name, with_details
from .subject import Files
from .tree import Folder, remark
from .visits import trimmed

_NO_ONE = re.compile(r"\W*(anon.*|unknown|none|n/?a|removed|patient|0*)\W*", re.I)
_REBUILT = {"MPR", "REFORMATTED", "PROJECTION", "SCREEN", "CSA", "SUBTRACTION", "RESAMPLED"}


class _Scan(NamedTuple):
    series: dicom.Series
    contrast: str
    path: Path | None
    """None if no path of its own may stand for it."""
    parts: tuple[str, ...]
    home: tuple[str, ...]
    """The folder that it would share with the rest of its visit."""

    @property
    def is_derived(self) -> bool:
        """Diffusion images always are."""
        return self.contrast not in ("dwi", "adc") and "DERIVED" in acquisition.terms(self.series.details, "ImageType")


def _reveals(series: dicom.Series) -> bool:
    """Whether its first file is named after the patient, the date or a UID."""
    secrets = [series.patient[0], *re.split(r"[\W_]+", series.patient[1]), series.date]
    name = series.files[0].name.lower()
    return any(len(secret) > 2 and secret.lower() in name for secret in secrets) or bool(re.search(r"(\d+\.){4}", name))


def _contrast(
    series: dicom.Series, folder: Folder, is_alone: bool, also: Sequence[str], doubts: list[str]
) -> str | None:
    named = of_series(series.details, also)
    if is_alone and named.contrast in (None, "t1"):  # Anonymisers may leave only the folder's name to tell.
        outer = next((n for part in folder.parts[::-1][:2] if (n := read_name(part, also)).contrast), named)
        if outer.sure and (not named.contrast or outer.contrast == "t1ce"):
            named = with_details(outer, series.details)
    if named.contrast != OTHER and not (named.contrast and named.sure):
        doubts.append(f"series {series.number} in {folder.path} as {named.contrast or 'nothing'}")
    return None if named.contrast == OTHER else named.contrast


def _scans(folders: Iterable[Folder], also: Sequence[str]) -> list[_Scan]:
    scans: list[_Scan] = []
    doubts: list[str] = []
    latest: dict[object, int] = {}
    for folder in folders:
        if not any(dicom.is_dicom(folder.path / name) for name in folder.files):
            continue
        found = dicom.series_in(folder.path)
        is_alone = len({series.key[:2] for series in found}) == 1
        inner = trimmed(folder.parts)
        for series in found:
            earlier = scans[i] if (i := latest.get(key := (series.patient, series.key), -1)) >= 0 else None
            if earlier and not earlier.series.instances & series.instances:  # It goes on in this folder.
                files, instances = earlier.series.files + series.files, earlier.series.instances | series.instances
                whole = replace(earlier.series, files=files, instances=instances, images=len(files))
                scans[i] = earlier._replace(series=whole, path=None)
            elif contrast := _contrast(series, folder, is_alone, also, [] if series.is_localizer else doubts):
                path = folder.path if len(found) == 1 else None if _reveals(series) else series.files[0]
                latest[key] = len(scans)
                scans.append(_Scan(series, contrast, path, inner, inner[:-1] if is_alone else inner))
    remark("ambiguous DICOM series, taken as follows", doubts)
    return [scan for scan in scans if not scan.series.is_localizer]


def _visits(scans: list[_Scan]) -> Iterator[list[_Scan]]:
    """By their studies, except where an anonymiser gave all one UID, or each series its own."""
    studies: dict[object, list[_Scan]] = defaultdict(list)
    days: dict[object, list[_Scan]] = defaultdict(list)
    for scan in scans:
        studies[scan.series.patient, scan.series.study].append(scan)
    for study in studies.values():
        homes = defaultdict(list)
        for scan in study:
            homes[scan.home].append(scan)
        repeats = Counter(contrast for own in homes.values() for contrast in {scan.contrast for scan in own})
        for visit in homes.values() if max(repeats.values()) > 1 else [study]:
            if len(visit) > 1:
                yield visit
            else:
                days[visit[0].series.patient, visit[0].series.date, visit[0].home] += visit
    for day in days.values():
        yield from [day] if len({scan.contrast for scan in day}) == len(day) else ([scan] for scan in day)


def _names(visits: list[list[_Scan]]) -> list[str]:
    """The folders that a visit's series share. Where those do not tell it from others, a digest of its UID does."""
    homes = Counter(home for visit in visits for home in {scan.home for scan in visit})
    names = []
    for first, *others in visits:
        if others:
            parts = [same[0] for same in zip(first.parts, *(scan.parts for scan in others)) if len(set(same)) == 1]
        else:
            is_its_own = homes[first.home] == 1 and (first.home or read_name("/".join(first.parts)).contrast)
            parts = list(first.home if is_its_own else first.parts)
        names.append("/".join(part for part in trimmed(parts) if read_name(part).rest))
    counts = Counter(names)
    for i, (first, *others) in enumerate(visits):
        if counts[names[i]] > 1:
            study = first.series.patient, first.series.study, () if others else first.parts
            names[i] = f"{names[i]}/study-x{hashlib.sha256(repr(study).encode()).hexdigest()[:8]}".lstrip("/")
    return names


def _order(scan: _Scan) -> tuple[object, ...]:
    """The last is taken."""
    series = scan.series
    is_trace = scan.contrast == "dwi" and "TRACEW" in acquisition.terms(series.details, "ImageType")
    return is_trace, not acquisition.had_agent(series.details), series.images, series.number.zfill(12)


def _files(visit: list[_Scan], choices: list[str], problems: list[str]) -> Files:
    # Some programs mark all that they write as derived.
    kept = [scan for scan in visit if not scan.is_derived]
    if not any(scan.contrast not in ("dwi", "adc") for scan in kept):
        kept = [scan for scan in visit if not _REBUILT & acquisition.terms(scan.series.details, "ImageType")]
    files: Files = {}
    for contrast in dict.fromkeys(scan.contrast for scan in kept):
        *rivals, scan = sorted((scan for scan in kept if scan.contrast == contrast), key=_order)
        if rivals:
            choices.append(f"series {scan.series.number} in {scan.series.files[0].parent} as {contrast}")
        try:
            files[contrast] = [scan.path or conversion.converted_copy(scan.series)]
        except InputError as error:
            problems.append(str(error))
    return files


def find(folders: Iterable[Folder], also: Sequence[str]) -> tuple[dict[str, Files], list[list[Path]]]:
    """The files of each visit, by its name; and the scans of each patient."""
    visits = list(_visits(_scans(folders, also)))
    found, patients = {}, defaultdict[str, list[Path]](list)
    choices: list[str] = []
    problems: list[str] = []
    for name, visit in zip(_names(visits), visits):
        if files := _files(visit, choices, problems):
            found[name] = files
            if known := [tag for tag in visit[0].series.patient if not _NO_ONE.fullmatch(tag)]:
                patients[known[0]] += [paths[0] for paths in files.values()]
    remark("of several series, taking", choices)
    remark("passing over", problems)
    # An ID that everyone has was put there by an anonymiser.
    return found, list(patients.values()) if len(patients) > 1 else []
