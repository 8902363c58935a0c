"""Which visits their names show to be one person's. Joining two people does little harm; splitting one does."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from .subject import Subject

_YEAR, _MONTH, _DAY = r"(?:19|20)\d\d", r"(?:0[1-9]|1[0-2])", r"(?:[0-2]\d|3[01])"
_DATE = rf"{_YEAR}[-_.]?{_MONTH}[-_.]?{_DAY}|{_DAY}[-_.]{_DAY}[-_.]{_YEAR}"
_DATE += rf"|{_DAY}[-_ ]?(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[-_ ]?{_YEAR}"
STAMP = re.compile(rf"(?<![^\W_])({_DATE})[T_-]?\d\d(?:[_-]?\d\d){{2}}(?:\.\d+)?(?![^\W_])")
_PLAIN = (
    rf"ses-[^\W_]+(?:\+[^\W_]+)*|(?:{_DATE})(?:T?\d{{6}})?|{_YEAR}-{_MONTH}"
    r"|(?:ses|sess|session|visit|time[_ -]?point|time|tp|fu|week|wk|month|day|year|wave)[_ -]?\d+[a-z]?"
    r"|\d+[_ -]?(?:days?|weeks?|months?|years?|mo|yr)"
    r"|base[_ -]?line|bl|screening|follow[_ -]?up[_ -]?\d*|fu|(?:pre|post)[_ -]?(?:op|treatment)?|(?:re)?test|rescan"
)
# These may number people as well.
_NUMBERED = rf"(?:study|exam|scan|mri?|[vtmdy])[_ -]?\d\d?|d\d{{4}}|(?<=/){_YEAR}(?=/|$)"
VISIT = re.compile(rf"(?<![^\W_])(?<!sub-)(?:(?P<plain>{_PLAIN})|{_NUMBERED})(?![^\W_])", re.I)

_FILLER = re.compile(
    r"(?:anat|anatomy|anatomical|struct|structural|raw|rawdata|orig|original|(?:pre|un)?processed|preproc|data|images?"
    r"|imaging|scans?|mri?|nifti|nii|dicoms?|dcm|(?:co)?registered|(?:un|skull)?stripped|resampled|native|files"
    r"|resources|[\W_])+",
    re.I,
)
_GROUP = re.compile(
    r"(?<![^\W_])(?:(?:site|cent(?:er|re)|batch|fold|group|cohort|scanner|hospital|dataset|ds|set|part|task)[_ -]?\d*"
    rf"|[a-z]*{_YEAR}|(?:oas|adni|brats|isles)\d{{1,2}}|\d(?:\.\d)?t|train(?:ing)?|testing|val(?:idation)?|patients|controls"
    r"|subjects|cases|[hl]gg)(?![^\W_])",
    re.I,
)
_SOMEONE = re.compile(r"(?<![^\W_])(?:p|pt|pat|patient|sub|subj|subject|case|id)[_ -]?\d+", re.I)
_SUFFIX = re.compile(
    r"(?<=\d)(?:[_/. -]\d{1,2}|[_/-]?[a-dA-D])$|(?<=-\d{5})-\d{3}$|(?<=pat\d{3})_\d{4}$|(?<=\d{5})_\d_\d$"
)
_MOST_VISITS, _MOST_SUFFIXES = 60, 12


def without_filler(name: str) -> str:
    """`name` without folders such as ``anat``, ``raw`` or ``nifti``."""
    return "/".join(part for part in name.split("/") if not _FILLER.fullmatch(part))


def trimmed(parts: Sequence[str]) -> tuple[str, ...]:
    """Without last folders such as ``DICOM`` or ``files``."""
    return trimmed(parts[:-1]) if parts and _FILLER.fullmatch(parts[-1]) else tuple(parts)


def by_day(name: str) -> str:
    """`name` with dates for its time stamps, and without the folder that ADNI adds for each image."""
    return re.sub(r"/[IS]\d+$", "", dated) if (dated := STAMP.sub(r"\1", name)) != name else name


def is_numbered(text: str) -> bool:
    """Whether `text` has a number other than that of a site or a data set."""
    return bool(re.search(r"\d|(?<![^\W_])sub-", _GROUP.sub("", text)))


def _person(name: str, cut: bool) -> str:
    """`name` without its visit's labels and, to `cut`, without the series' numbers and the like that follow them."""
    name = re.sub(r"(?i)[_-]nifti$", "", without_filler(name)) or name
    kept, position = "", 0
    for label in VISIT.finditer(name):
        kept, position = kept + name[position : label.start()], label.end()
        rest = name[position:]
        if cut and is_numbered(kept) and not _SOMEONE.search(rest) and "sub-" not in rest:
            return kept.strip("_/. -")
        has_name = bool(_GROUP.sub("", kept).strip("_/. -")) and not re.search(r"\d\d", label[0])
        if not (label["plain"] or has_name or is_numbered(kept) or is_numbered(VISIT.sub("", rest))):
            kept += label[0]
    kept = re.sub(r"([_/. -])[_/. -]+", r"\1", kept + name[position:]).strip("_/. -")
    return kept if _GROUP.sub("", kept).strip("_/. -") else name


def people_of(names: Sequence[str]) -> list[str]:
    """Each visit's person. A rule that would give someone too many visits has met a site's name, and is not used."""
    people = [_person(name, cut=True) for name in names]
    counts = Counter(people)
    people = [p if counts[p] <= _MOST_VISITS else _person(name, cut=False) for name, p in zip(names, people)]
    stems = {p: p if re.search(r"sub-[^\W_]+$", p) else _SUFFIX.sub("", p) for p in people}
    counts = Counter(stems.values())
    sure = {stem for stem, count in counts.items() if count <= _MOST_SUFFIXES and is_numbered(stem)}
    return [stems[p] if stems[p] in sure and (counts[stems[p]] > 1 or "BraTS-" in p) else p for p in people]


def joined(subjects: Sequence[Subject], same: Iterable[tuple[int, int]]) -> list[Subject]:
    """`subjects`, where each pair of indices in `same` is one person, named as at the first of their visits."""
    first: dict[str, int] = {}
    leaders = [first.setdefault(subject.person, i) for i, subject in enumerate(subjects)]

    def leader(i: int) -> int:
        while leaders[i] != i:
            i = leaders[i]
        return i

    for pair in same:
        earlier, later = sorted(map(leader, pair))
        leaders[later] = earlier
    return [replace(subject, person=subjects[leader(i)].person) for i, subject in enumerate(subjects)]
