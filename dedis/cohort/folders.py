"""Trees that follow no standard: the names of files and folders give the contrasts and the visits."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..scans import volume
from . import entities
from .grouping import Owners, Place, Scan, visits_in
from .names import LABELS, MASK, OTHER, Named, of_file, read_name
from .subject import Files
from .tree import Folder, remark
from .visits import is_numbered, trimmed

_TIME_POINT = re.compile(r"(.*\d[_-]T\d)[_-]((?:T[12]|FLAIR|MASK|PD).*)", re.I)
_SPACES = ("t1", "t2", "flair", "dwi")
_TREATMENT = re.compile(r"(.*\d[_-](?:pre|post))[_-](.+)", re.I)


class _Reader:
    """Reads names in the light of the whole tree, where some words may name visits."""

    def __init__(self, folders: Sequence[Folder], also: Sequence[str]) -> None:
        self.also, self.doubts = also, list[str]()
        self.has_time_points = False
        """As in ``P14_T2_T1.nii.gz`` or ``p14/T2/t1.nii.gz``."""
        treatments = set()
        for folder in folders:
            is_later = bool(folder.parts and re.fullmatch(r"[Tt][02-9]", folder.parts[-1]))
            for stem in map(volume.stem, folder.scans):
                match = _TIME_POINT.fullmatch(stem)
                self.has_time_points |= bool(match and re.fullmatch("T[12]w?", match[2], re.I))
                self.has_time_points |= is_later and read_name(stem)[:2] == ("t1", True)
                if (match := _TREATMENT.fullmatch(stem)) and read_name(match[2]).contrast in ("t2", "flair"):
                    treatments.add(match[1][-3:].lower())
        self.visit_first = [_TIME_POINT] * self.has_time_points + [_TREATMENT] * (len(treatments) > 1)

    def file(self, stem: str) -> Named:
        match = next(filter(None, (pattern.fullmatch(stem) for pattern in self.visit_first)), None)
        named = read_name(match[2], self.also)._replace(before=match[1]) if match else read_name(stem, self.also)
        is_mslesseg = self.has_time_points and re.fullmatch(r"P\d+(_T\d)?_MASK", stem)
        return named._replace(contrast=LABELS) if is_mslesseg else named

    def folder(self, name: str) -> Named:
        named = read_name(name, self.also)
        is_group = re.fullmatch("tumou?r|stroke|infarct", name, re.I)
        is_id = is_group or _may_be_an_id(named) or (self.has_time_points and re.fullmatch(r"[Tt]\d", name))
        return Named(None, True, name) if is_id else named

    def scans(self, folder: Folder) -> Iterator[Scan]:
        above = [self.folder(part) for part in folder.parts]
        outer = next((named for named in reversed(above) if named.contrast), Named(None))
        own = {name: self.file(volume.stem(name)) for name in folder.scans}
        stated = {named.contrast for named in own.values() if named.sure} - {None, OTHER, MASK, LABELS}
        # Beside scans that are named after their contrast, a subject's other files are not what their folder says.
        is_someones = len(above) > 1 and is_numbered(folder.parts[-2])
        inherits = outer.contrast and not stated - {outer.contrast} and not (stated and is_someones)
        sidecars = {name for name in folder.files if name.endswith(".json")}
        for name, named in own.items():
            path, stem = folder.path / name, volume.stem(name)
            if inherits and (not named.contrast or _may_be_an_id(named)):
                named = outer._replace(before=stem, after=())
            elif (named.contrast, outer.contrast) in (("t1", "t1ce"), (MASK, LABELS)) and above[-1] is outer:
                named = named._replace(contrast=outer.contrast)
            if f"{stem}.json" in sidecars:
                named = of_file(path, named)
            if not (contrast := named.contrast) or contrast == OTHER or volume.is_synthetic(path):
                continue
            if not named.sure and contrast not in (MASK, LABELS):
                self.doubts.append(f"{path} as {contrast}")
            parts, inner = folder.parts, len(trimmed(folder.parts)) - 1
            # A scan's own folder may have a series' number, as a file's name may.
            is_its_own = len(own) == 1 and inner >= 0 and above[inner].contrast == contrast and above[inner].rest
            if is_its_own and (stem == parts[inner] or not re.search(r"\d", named.before)):
                parts, named = parts[:inner], above[inner]
            yield Scan(path, contrast, _place(parts, above, contrast), named.before, named.after, named.is_series)


def _may_be_an_id(named: Named) -> bool:
    return named.contrast in ("pd", "ct") and not named.sure and bool(named.after)


def _place(parts: Sequence[str], above: Sequence[Named], contrast: str) -> Place:
    """`parts` without the words that name contrasts."""
    place = []
    for part, named in zip(parts, above):
        # A folder T1w may hold all that is in that scan's space, while PD or CT may hold a group of patients.
        is_kin = not named.rest and ({named.contrast, contrast} == {MASK, LABELS} or named.contrast in _SPACES)
        place.append(named.rest if named.contrast == contrast or is_kin else part)
    return tuple(filter(None, place))


def _one_rater(paths: list[Path]) -> list[Path]:
    """Of several raters' labels: their consensus, a person's before a program's, or the first of a numbered row."""
    agreed = [path for path in paths if "consensus" in path.name.lower()]
    paths = agreed or [path for path in paths if "auto" not in path.name.lower()] or paths
    return paths[:1] if len({re.sub(r"\d+", "", str(path)) for path in paths}) == 1 else paths


def _name(place: Place, label: str, first: Path) -> str:
    if visit := entities.visit_in(volume.stem(first)):
        return entities.visit_name(place, visit)
    return "/".join(filter(None, [*place, label]))


def find(folders: Sequence[Folder], also: Sequence[str]) -> dict[str, Files]:
    """The files of each visit, by its name."""
    folders = [folder for folder in folders if folder.scans]
    reader = _Reader(folders, also)
    places: dict[Place, list[Scan]] = defaultdict(list)
    masks: list[Scan] = []
    for scan in (scan for folder in folders for scan in reader.scans(folder)):
        (masks if scan.contrast in (MASK, LABELS) else places[scan.place]).append(scan)
    remark("ambiguous names, taken as follows", reader.doubts)

    found: dict[str, Files] = defaultdict(dict)
    owners, strays, raters = Owners(), [], []
    for place, scans in places.items():
        for label, own in (visits := visits_in(place, scans)):
            name = _name(place, label if len(visits) > 1 or not place else "", own[0].path)
            owners.add(name, place, label)
            for scan in own:
                found[name].setdefault(scan.contrast, []).append(scan.path)
    for scan in masks:
        if (names := owners.of(scan)) is None:
            strays.append(str(scan.path))
            continue
        for name in names or [_name(scan.place, scan.whole_id * (scan.place in places or not scan.place), scan.path)]:
            found[name].setdefault(scan.contrast, []).append(scan.path)
    for files in found.values():
        if len(paths := files.get(LABELS, [])) > 1 and len(chosen := _one_rater(paths)) == 1:
            files[LABELS] = chosen
            raters.append(str(chosen[0]))
    remark("passing over masks that could be any of several visits'", strays)
    remark("of several raters' labels, taking", raters)
    return found
