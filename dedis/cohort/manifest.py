"""Cohorts as sheets, with a row for each visit and a column for each contrast."""

import logging
import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from ..errors import InputError
from ..runtime import sheets
from ..scans import dicom, volume
from .names import ALIASES, OTHER, canonical, read_name
from .subject import Files, Subject
from .tree import remark
from .visits import people_of

log = logging.getLogger("dedis")

MANIFESTS = (".csv", ".tsv", ".txt")

_NAMES = ("subject", "participant", "subj", "sub", "case", "id", "name")
_PEOPLE = ("person", "patient", "pat")
_SESSIONS = ("session", "ses", "visit", "timepoint", "time_point", "study_date", "scan_date", "date", "study")
_OF_IDS = re.compile(rf"({'|'.join(_NAMES + _PEOPLE + _SESSIONS)})(_?(id|no|nr|number|code))?")
_OF_FILES = re.compile(r"(?<![^_])(path|file|file_?name|file_?path|image|scan|nifti|folder)(?![^_])")
_EMPTY = ("", "n/a", "na", "#n/a")
_NO_FILE = (*_EMPTY, "nan", "none", "null", "missing", "-", "–", "—", "?")


def _column(cell: str, also: Sequence[str]) -> str:
    """The usual name for the column whose header is `cell`."""
    if (name := canonical(cell)) in (*ALIASES, *also):
        return name
    plain = re.sub(r"[^\w+*]+", "_", name).strip("_")
    if role := _OF_IDS.fullmatch(plain):
        return role[1]
    named = read_name(text := _OF_FILES.sub("", plain))
    is_contrast = named.contrast in ALIASES and named.sure and not named.before and not named.after
    return named.contrast if named.contrast and is_contrast and "synthetic" not in text else name


def _header(path: Path, line: int, cells: list[str], also: Sequence[str]) -> list[str]:
    plain = [canonical(cell) for cell in cells]
    if repeated := [name for name, count in Counter(plain).items() if name and count > 1]:
        raise InputError(f"{path}, line {line}, has several columns for {repeated[0]}: keep one")
    usual = [_column(cell, also) for cell in cells]
    return [own if name in ALIASES and usual.count(name) > 1 else name for name, own in zip(usual, plain)]


def _files(row: dict[str, str], folder: Path, also: Sequence[str]) -> Files:
    """The acquired scans."""
    files, made = {}, [canonical(name) for name in re.split(r"[\s,;]+", row.get("synthetic", ""))]
    for column, cell in row.items():
        is_known = column in (*ALIASES, *also)
        if column in made or cell.lower() in _NO_FILE or (not is_known and read_name(column).contrast == OTHER):
            continue
        if cell.lower().endswith((*volume.SUFFIXES, *dicom.SUFFIXES, ".img")) or is_known:
            paths = [folder / os.path.expanduser(part.replace("\\", "/")) for part in cell.split(" | ")]
            is_path = column in also or re.search(r"[/\\]|\.[a-z]", cell, re.I) or os.path.exists(paths[0])
            if is_path and (acquired := [path for path in paths if not volume.is_synthetic(path)]):
                files[column] = acquired
    return files


def _first(row: dict[str, str], columns: Sequence[str]) -> str:
    return next((row[column] for column in columns if column in row), "")


def read(path: Path, also: Sequence[str]) -> list[Subject]:
    rows = sheets.read_rows(path)
    if len(rows) < 2:
        raise InputError(f"{path} lists no subject: it needs a header such as subject,t1,flair and a row for each")
    header = _header(path, *rows[0], also)
    if not {*ALIASES, *also}.intersection(header):
        raise InputError(f"{path}, line {rows[0][0]}, names no contrast: start with a header such as subject,t1,flair")
    if not {*_NAMES, *_PEOPLE}.intersection(header):
        log.warning("%s has no column named subject, so each row counts as another person: add one", path)
    table = {}
    for line, cells in rows[1:]:
        if any(cells[len(header) :]):
            raise InputError(
                f"{path}, line {line}, has more cells than the header: start with the header, and quote any commas"
            )
        if cells != rows[0][1]:  # The header comes again where two sheets were joined.
            table[line] = {column: cell for column, cell in zip(header, cells) if cell.lower() not in _EMPTY}
    return _subjects(path, table, also)


def _subjects(path: Path, table: dict[int, dict[str, str]], also: Sequence[str]) -> list[Subject]:
    stems = {line: _first(row, _NAMES + _PEOPLE) or f"row{line}" for line, row in table.items()}
    repeats = len(set(stems.values())) < len(stems)
    subjects: dict[str, Subject] = {}
    spellings: dict[str, str] = {}
    for (line, row), guess in zip(table.items(), people_of(list(stems.values()))):
        session = _first(row, _SESSIONS if repeats else ["session"])
        name = "_".join(filter(None, [stems[line], session]))
        if name in subjects and not _first(row, _NAMES):
            name += f"_row{line}"
        if name in subjects:
            raise InputError(f"{path}, line {line}, repeats subject {name}: add a session column, or rename it")
        person = _first(row, _PEOPLE) or guess
        subjects[name] = Subject(name, spellings.setdefault(person.casefold(), person), _files(row, path.parent, also))
    remark(f"passing over rows of {path} that name no acquired scan", [n for n, s in subjects.items() if not s.files])
    return [subject for subject in subjects.values() if subject.files]


def as_manifest(subjects: Sequence[Subject]) -> str:
    """CSV with absolute paths, so that it may be saved anywhere. Rival candidates share a cell."""
    contrasts = sorted({contrast for subject in subjects for contrast in subject.files})
    rows = [
        [s.name, s.person, *(" | ".join(map(os.path.abspath, s.files.get(c, []))) for c in contrasts)] for s in subjects
    ]
    return sheets.as_csv([["subject", "person", *contrasts], *rows])
