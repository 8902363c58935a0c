"""The words of scanners' and data sets' file names, by what they mean."""

import re
from functools import lru_cache
from typing import NamedTuple

_MEANINGS = {
    # Weightings, and what is named like one.
    "t1ce": r"t1w?(c|ce|gd|gad|post|ks|km)|c(e?t1w?|et1)|t1cw",
    "t1": r"t1(wi?|n)?|st1w",
    "t2star": r"t2w?(star|\*)w?",
    "flair": r"flair|t2f|t2w?flair|dark[\W_]?fluid|da[_-]fl",
    "t2": r"t2(wi?)?|st2w",
    "pd": r"pdw?",
    "dwi": r"dwi",
    "adc": r"d?adc|apparent[\W_]?diffusion([\W_]?coeff[a-z]*)?",
    "swi": r"swip?|swan|venobold",
    "ct": r"(nc)?ct",
    "mask": r"(brain|bet)?masks?|brainmask",
    "seg": r"d?seg|segm|segs|segmentations?|ot|lesions?|labels?|msk",
    # Sequences that imply a weighting where none is stated, or that change one.
    "implies t1": r"(me)?mp[\W_]?rage|rage|(ir)?f?spgr|bravo|tfe",
    "implies dwi": r"diff|diffusion|tracew?|b1000",
    "implies pd": r"dp",
    "bleeding": r"hemo|haemo|hemosid[a-z]*|mpgr",
    "gradient": r"gre|ffe|fgre|fl[23]d|medic|merge",
    "inversion": r"tirm|ir|spcir",
    "agent": r"gd|gado?|gadolinium|km|ce|postcontrast|postgad",
    "enhanced": r"contrast|enhanced",
    "post": r"post",
    "c": r"c",
    "without": r"pre|no|non|without|wo|nativ|precontrast",
    "lesion": r"tumou?r|stroke|infarct|wmh|consensus|gt|truth",
    "onto": r"to|in|on|onto|from|ref|space|(co)?reg|(co)?registered|aligned",
    # What is no scan of ours, wherever the word stands or only after a weighting.
    "localizer": r"locali[sz]er|scout|aahead|survey|3[\W_]?pl(ane)?|planes?[\W_]?loc",
    "other": r"stir|dir|psir|ciss|fiesta|tof|mra|angio|bold|fmri|sbref|asl|pcasl|perf|perfusion|dsc|dce|(col)?fa|eadc"
    r"|exponential|m(in)?ip|fieldmap|field[\W_]map(ping)?|t[12]w?(star)?map|inv[12]|uncertainty|defacemask|probseg|pve"
    r"|aseg|aparc|parenchyma|4dpwi|cbf|cbv|mtt|ttp|tmax|\w+dividedby\w+",
    "map": r"map|maps|mapping",
    "part": r"wm|gm|csf|ventricles?|phase|pha|ph|real|imaginary|loc|ratio|divided|b0|warp|field|jacobian",
    # What says how a scan was made or processed, and not whose it is.
    "technical": r"[23]d|[\d.]+mm|[\d.]+t|ax|axials?|sag|sagittal|cor|coronal|tra|trans|t?se|(fr|ss)?fse|tfl|mpr\d?"
    r"|spc\d?|cube|vista|blade|prop(eller)?|grase|ep2d|epi|iso|fs|sense|clear|ipat|nd|ns|wip|weighted|e\d|mr|mri|thin",
    "processed": r"brain|head|raw|orig|original|pp|preproc|(pre)?processed|bias|corr|corrected|n4|bet|ss|stripped|skull"
    r"|unstripped|resampled|norm|normali[sz]ed|mni(152)?|acpc|dc|restore|defaced|anon|img|images?|nifti|nii|manual",
}
_PATTERNS = {meaning: re.compile(pattern) for meaning, pattern in _MEANINGS.items()}
_PHRASE = r"dark[\W_]fluid|da[_-]fl|apparent[\W_]diffusion(?:[\W_]coeff[a-z]*)?|mp[\W_]rage|field[\W_]map(?:ping)?"
_WORD = re.compile(rf"(?:{_PHRASE}|3[\W_]pl(?:ane)?|\d\.\d+(?:mm|t))(?![^\W_])|[^\W_]+\*?", re.I)
# Where a word that is partly unknown may be cut: at a capital, and around what no one's ID contains.
_SEAMS = re.compile(
    r"(?<=[a-z\d])(?=T[12](?!\d)|DWI|ADC)|(?<=post|hemo)(?=[A-Z])|(?i:(?=flair|mprage|(?<!f)spgr)|(?<=flair))"
)
# Other short words count only where they stand alone.
_GLUED = {"ax", "se", "2d", "3d", "t1", "t2", "gd", "pd", "ir", "mr", "fs", "no", "ce"}


class Word(NamedTuple):
    text: str
    meaning: str
    """Empty for a word that we do not know, such as someone's ID."""
    start: int
    end: int


def _meaning(word: str) -> str:
    return next((meaning for meaning, pattern in _PATTERNS.items() if pattern.fullmatch(word)), "")


@lru_cache(maxsize=4096)
def _pieces(word: str) -> tuple[tuple[str, str], ...]:
    """`word` as known words that were run together, as in ``t1mpragetra``, or nothing."""
    for end in range(len(word), 1, -1):
        piece, rest = word[:end], word[end:]
        if (end > 2 or piece in _GLUED) and (meaning := _meaning(piece)) and (not rest or _pieces(rest)):
            return ((piece, meaning), *_pieces(rest))
    return ()


@lru_cache(maxsize=1 << 16)
def _split(word: str) -> tuple[tuple[str, str], ...]:
    """The pieces of `word`, each with its meaning."""
    lower = word.lower()
    if word.isdigit() or len(lower) != len(word) or len(word) > 40:
        return ((word, ""),)
    if meaning := _meaning(lower):
        return ((word, meaning),)
    if numbered := re.fullmatch(r"(mask|seg|flair|dwi|t[12]w|mprage)(\d)", lower):
        return (numbered[1], "seg" if numbered[1] == "mask" else _meaning(numbered[1])), (numbered[2], "")  # Raters.
    if not re.search(r"\d{3}", word) and (pieces := _pieces(lower)):
        return pieces
    if len(parts := list(filter(None, _SEAMS.split(word)))) > 1:
        return tuple(piece for part in parts for piece in _split(part))
    return ((word, ""),)


def words_of(text: str) -> list[Word]:
    words = []
    for match in _WORD.finditer(text):
        start = match.start()
        for piece, meaning in _split(match[0]):
            words.append(Word(piece.lower(), meaning, start, start := start + len(piece)))
    return words
