"""What the words of a name say together: its contrast, how sure that is, and what is left to tell subjects apart."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from .contrasts import ALIASES, LABELS, MASK, OTHER, canonical
from .words import Word, words_of

_IMPLIED = {"implies t1": "t1", "implies dwi": "dwi", "implies pd": "pd", "bleeding": "t2star", "agent": "t1ce"}
_IMPLIED |= {"lesion": LABELS}
_TRUTH = ("gt", "truth", "consensus")


class Named(NamedTuple):
    contrast: str | None
    """`OTHER` for a kind of image that we do not use, and None where nothing is said."""
    sure: bool = True
    before: str = ""
    """What precedes the words for the sequence, which may tell subjects apart."""
    after: tuple[str, ...] = ()
    """The unknown words that follow them."""
    is_series: bool = False
    """Whether it reads like a scanner's name for a series."""

    @property
    def rest(self) -> str:
        """All that is not about the contrast."""
        return "_".join(filter(None, [self.before, *self.after]))


def _is_an_id(words: list[Word], i: int) -> bool:
    """As in ``sub-t1``, or ``PD_012`` for a patient with Parkinson's disease."""
    following = words[i + 1] if i + 1 < len(words) else None
    numbered = following is not None and not following.meaning and following.text[0].isdigit()
    return (i > 0 and words[i - 1].text in ("sub", "ses")) or (i == 0 and words[0].text in ("pd", "ct") and numbered)


def _is_a_reference(words: list[Word], i: int) -> bool:
    """As in ``flair_to_T1``, ``mask_T1`` or ``flair_T1_space``. SPACE is also a sequence."""
    if words[i].meaning in (MASK, LABELS):
        return False
    if words[i - 1].meaning in (MASK, LABELS) and words[i - 1].text != "ot":
        return True
    if "space" in (words[i - 1].text, *(word.text for word in words[i + 1 :])):
        return words[i].meaning == "t1"
    return words[i - 1].meaning == "onto"


def _after_agent(text: str, words: list[Word], first: int, last: int) -> tuple[bool, bool]:
    """Whether the T1 scan that ``words[first:]`` name followed a contrast agent, and whether that is sure."""
    if re.search(r"\+\s?c(?![a-z])|(?<![a-z\d])c\+", text, re.I):
        return True, True
    is_surgery = re.search(r"post[\W_]?(op|surg|treat|rt)", text, re.I)
    # Further in front, "contrast" describes the whole examination.
    meanings = [w.meaning for i, w in enumerate(words) if i >= (last - 1 if w.meaning == "enhanced" else first)]
    meanings = [meaning for meaning in meanings if meaning != "post" or not is_surgery]
    agents = [i for i, meaning in enumerate(meanings) if meaning in ("agent", "enhanced", "post", "c")]
    if not agents or "without" in meanings[max(0, agents[0] - 1) :]:
        return False, True
    # In p01_post_T1 the word may as well name a visit, and in t1_c a third scan.
    said = {meanings[i] for i in agents}
    return True, "agent" in said or ("post" in said and (agents[-1] > 0 or first == 0))


def _weighting(text: str, words: list[Word], hits: list[int], first: int) -> tuple[str, bool]:
    """What the words from `first` on make of the last contrast that is named, and whether that is sure."""
    contrast, stated = words[hits[-1]].meaning, {words[i].meaning for i in hits}
    contrast, sure = _IMPLIED.get(contrast, contrast), len(stated) == 1 and words[hits[-1]].text != "ct1"
    meanings, following = {word.meaning for word in words[first:]}, [word.text for word in words[hits[-1] + 1 :]]
    near = {words[i].meaning for i in hits if i >= first}
    if {"flair", "t1"} <= near or {"flair", "t1ce"} <= near:  # An inversion recovery with T1 contrast, or a visit.
        is_sequence = "technical" in meanings or all(word.text != "t1" for word in words)
        contrast, sure = "t1ce" if "t1ce" in near else "t1", is_sequence and contrast == "flair"
    elif near == {"pd", "t2"} or (contrast == "t2" and "dual" in text.lower()):  # dcm2niix numbers the two echoes.
        echoes = [name for echo, name in (("e1", "pd"), ("e2", "t2")) if echo in following]
        return (echoes[0], True) if echoes else (contrast, False)
    elif "t2" in near and len(near) == 2 and not near & {"t1", "t1ce"}:  # FLAIR, SWI and DWI are T2-weighted.
        (contrast,), sure = near - {"t2"}, near == stated
    elif near == {"dwi", "adc"}:
        contrast, sure = "adc", True
    if contrast == "t2":
        if following[:1] == ["star"] or meanings & {"gradient", "bleeding"}:
            return "t2star", sure
        if "implies dwi" in meanings:
            return "dwi", sure
        if "inversion" in meanings:
            return "flair", False
    if contrast == "t1":
        enhanced, certain = _after_agent(text, words, first, hits[-1])
        return "t1ce" if enhanced else "t1", sure and certain
    return contrast, sure


def _labels(words: list[Word], last: int) -> str:
    """A brain's mask, or lesions?"""
    near = words[max(0, last - 2) :]
    meanings = [word.meaning for word in near]
    if "lesion" in meanings or any(word.text.startswith("lesion") for word in near):
        return LABELS
    if words[last].text.startswith("segmentation") and last and words[last - 1].text == "brain":
        return MASK
    return LABELS if LABELS in meanings else MASK


def _start(words: list[Word], last: int) -> int:
    """Where the run of known words begins that ends at `last`. It may pass over one that is no ID."""
    first = last
    while first and not _is_an_id(words, first - 1):
        if words[first - 1].meaning:
            first -= 1
        elif first > 1 and words[first - 1].text.isalpha() and words[first - 2].meaning in ALIASES:
            if _is_an_id(words, first - 2):
                break
            first -= 2
        else:
            break
    return first


def _words(text: str, custom: set[str]) -> list[Word]:
    words = [word._replace(meaning=word.text) if word.text in custom else word for word in words_of(text)]
    if any(word.meaning in ("technical", "implies t1") for word in words):
        return words
    # Away from T1, and outside a series' name, C is a subject.
    return [
        word._replace(meaning="") if word.meaning == "c" and not (i and words[i - 1].meaning == "t1") else word
        for i, word in enumerate(words)
    ]


def _hits(words: list[Word], custom: set[str]) -> list[int]:
    """The words that state contrasts, or else the last that implies one."""
    usable = [i for i in range(len(words)) if not _is_an_id(words, i)]
    hits = [i for i in usable if words[i].meaning in ALIASES or words[i].text in custom]
    hits = hits[:1] + [i for i in hits[1:] if not _is_a_reference(words, i)]
    if words and words[-1].text in _TRUTH:
        hits.append(len(words) - 1)
    for meaning in _IMPLIED:
        hits = hits or [i for i in usable if words[i].meaning == meaning][-1:]
    return hits


def read_name(text: str, also: Iterable[str] = ()) -> Named:
    """What the name of a file, a folder or a series says. `also` adds words for contrasts."""
    custom = {name for name in also if canonical(name) not in ALIASES}
    words = _words(text, custom)
    hits = _hits(words, custom)
    if not hits:
        if words and words[0].text in ("pd", "ct"):
            return Named(words[0].text, False, "", tuple(word.text for word in words[1:]))
        is_other = any(word.meaning in ("other", "localizer") for word in words)
        return Named(OTHER if is_other else None, True, text)
    last = hits[-1]
    first = _start(words, last)
    named, meanings = words[last].meaning, [word.meaning for word in words[first:]]
    stated = named not in _IMPLIED
    if named in (MASK, LABELS, "lesion"):
        contrast, sure = _labels(words, last), stated and last == len(words) - 1
        if named == "lesion" and any(not w.meaning for w in words[last + 1 :]):  # An ID, such as stroke_012.
            return Named(None, True, text)
    else:
        hits = [i for i in hits if words[i].meaning not in (MASK, LABELS)]
        contrast, sure = _weighting(text, words, hits, first)
        sure &= named not in ("agent", "implies pd")
    # A word in front is more likely someone's initials than a part of the image, except in wm_mask.
    near = {word.meaning for word in words[max(first, hits[0] - (contrast in (MASK, LABELS))) :]}
    unused = "other" in meanings or "part" in near or ("map" in near and contrast != "adc")
    if (unused or any(word.meaning == "localizer" for word in words)) and words[last].text not in custom:
        contrast, sure = OTHER, True
    before = text[: words[first].start].strip(" ._-+")
    rest = [word for word in words[last + 1 :] if not word.meaning and word.text != "star"]
    is_series = "technical" in meanings or len(hits) < sum(m.startswith("implies") for m in meanings) + stated
    return Named(contrast, sure, before, tuple(text[word.start : word.end] for word in rest), is_series)
