"""Which scans of a folder are one visit's, and whose its masks are.

A number in a name may be a subject's or a series'. Subjects' numbers pair up across contrasts, and series' do not.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from .visits import STAMP, VISIT, is_numbered, without_filler
from .words import words_of

Place = tuple[str, ...]

_SERIES_NUMBER = re.compile(r"^\d{1,4}$|(?<=\d)[_ -]\d{1,4}$")
_MOST_REPEATS = 6  # Of one contrast in one visit.


class Scan(NamedTuple):
    path: Path
    contrast: str
    place: Place
    """Its folders, but for those that name contrasts."""
    before: str
    after: tuple[str, ...]
    is_series: bool

    @property
    def whole_id(self) -> str:
        return "_".join(filter(None, [self.before, *self.after]))

    @property
    def stated_id(self) -> str:
        """What is surely not about the series: a numbered ID in front, and the labels and dates of visits."""
        before, end = STAMP.sub(r"\1", self.before), 0
        for word in words_of(before):
            if word.meaning == "technical" and end:
                break
            if VISIT.fullmatch(word.text) or (not word.meaning and re.search(r"\d", word.text)):
                end = word.end
            elif word.meaning not in ("", "processed") and not end:
                break
        labels = [match[0] for match in VISIT.finditer(STAMP.sub(r"\1", "_".join(self.after)))]
        return "_".join(filter(None, [_SERIES_NUMBER.sub("", before[:end]), *labels]))


_FINER: list[Callable[[Scan], str]] = [
    lambda scan: scan.before,
    lambda scan: "_".join(filter(None, [scan.before, *filter(STAMP.match, scan.after)])),
    lambda scan: "_".join(filter(None, [scan.before, *scan.after[:1]])),
    lambda scan: scan.whole_id,
]


def _by(key: Callable[[Scan], str], scans: list[Scan]) -> dict[str, list[Scan]]:
    groups = defaultdict(list)
    for scan in scans:
        groups[key(scan)].append(scan)
    return groups


def _has_rivals(scans: list[Scan]) -> bool:
    return len({scan.contrast for scan in scans}) < len(scans)


def _pairs_up(groups: dict[str, list[Scan]]) -> bool:
    """Whether a group has several contrasts, other than those that one series gives."""
    kinds = ({scan.contrast for scan in scans} for key, scans in groups.items() if key)
    return any(len(kind) > 1 and kind not in ({"pd", "t2"}, {"dwi", "adc"}) for kind in kinds)


def _split(scans: list[Scan], is_someones: bool) -> dict[str, list[Scan]] | None:
    """Scans that have a contrast twice, by the first part of their names that tells visits apart."""
    counts = Counter(scan.contrast for scan in scans)
    is_protocol = max(counts.values()) <= _MOST_REPEATS and (len(counts) > 1 or scans[0].is_series)
    unpaired = None
    for key in _FINER:
        if len(groups := _by(key, scans)) < 2 or (is_someones and not all(groups)):
            continue
        # In one person's folder, words without a number tell versions of a scan apart.
        ids = [label.removeprefix(own[0].before * (key is not _FINER[0])) for label, own in groups.items()]
        are_ids = not is_someones or all(re.search(r"\d", label) for label in ids)
        if _pairs_up(groups) and (are_ids or (key is _FINER[0] and not any(scan.is_series for scan in scans))):
            return groups
        if are_ids and not (is_someones and is_protocol):
            unpaired = unpaired or groups
    return unpaired


def _apart(label: str, scans: list[Scan], is_someones: bool) -> Iterator[tuple[str, list[Scan]]]:
    if _has_rivals(scans) and (groups := _split(scans, is_someones)):
        for part, group in groups.items():
            yield from _apart(part if label in part or not VISIT.search(label) else f"{label}_{part}", group, True)
        return
    shared = (next(iter(ids)) for key in (_FINER[0], _FINER[0 if label else -1]) if len(ids := _by(key, scans)) == 1)
    yield next((whole for whole in shared if whole and label in whole), label), scans


def visits_in(place: Place, scans: list[Scan]) -> list[tuple[str, list[Scan]]]:
    """The visits among the scans of one place, each with the label that tells it from the others."""
    is_someones, is_protocol = is_numbered("/".join(place)), all(scan.is_series for scan in scans)
    groups = _by(lambda scan: scan.stated_id or scan.before * (not place and not is_protocol), scans)
    labels = [label for label in groups if label]
    is_plain = _has_rivals(scans) or _pairs_up(groups) or any(map(VISIT.search, labels))
    if len(labels) < 2 or (is_someones and not is_plain):
        groups = {labels[0] if len(labels) == 1 else "": scans}
    return [
        visit
        for label, own in groups.items()
        for visit in _apart(label, own, is_someones or (is_protocol and not label))
    ]


def _words(text: str) -> Place:
    return tuple(re.findall(r"[^\W_]+", text.lower()))


class Owners:
    """Finds the visits to which a mask or labels belong."""

    def __init__(self) -> None:
        self._by_id: dict[Place, list[str]] = defaultdict(list)
        self._by_place: dict[object, dict[str, str]] = defaultdict(dict)

    def add(self, name: str, place: Place, label: str) -> None:
        for key in (place, without_filler("/".join(place)), (place[:-1], "below")):
            self._by_place[key][name] = label
        for words in {_words(label), _words(place[-1]) if place else ()} - {()}:
            self._by_id[words].append(name)

    def of(self, scan: Scan) -> list[str] | None:
        """None if it is beside several visits, and names none of them."""
        is_someones = is_numbered(folders := "/".join(scan.place))
        here = self._by_place.get(scan.place) or self._by_place.get(without_filler(folders), {})
        words = _words(scan.whole_id)
        for span in (words[i:j] for j in range(len(words), 0, -1) for i in (0, len(_words(scan.before))) if i < j):
            found = self._by_id.get(span, [])
            if near := [name for name in found if name in here]:
                return near
            if len(found) == 1 and not here and not is_someones:
                return found
        if not here and is_someones and len(below := self._by_place.get((scan.place, "below"), {})) > 0:
            return list(below) if len(below) == 1 else None
        if len(labels := set(here.values())) > 1:
            return [] if scan.stated_id else None
        return [] if any(labels) and scan.stated_id and not is_someones else list(here)
