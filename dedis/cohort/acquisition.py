"""What a scan's acquisition says of its contrast. `details` have the keys of a BIDS sidecar, with times in seconds."""

import json
import logging
import os
import re
from pathlib import Path
from typing import Any

from ..scans import volume
from .contrasts import OTHER

log = logging.getLogger("dedis")

Details = dict[str, Any]

_UNUSED = {"LOCALIZER", "P", "PHASE", "REAL", "IMAGINARY", "MIP", "MNIP", "FA", "EADC", "EXP", "SUB", "PERFUSION"}
_NO_AGENT = re.compile(r"\W*(|n|no|none|n/a|na|nil|nein|0|false|without.*|no .*)\W*", re.I)


def sidecar(path: Path) -> Details:
    name = os.path.join(os.path.dirname(path), f"{volume.stem(path)}.json")
    try:
        with open(name, "rb") as file:
            details = json.load(file)
    except FileNotFoundError:
        return {}
    except (OSError, ValueError):
        log.warning("%s cannot be read as JSON, so only the scan's name tells its contrast: repair or delete it", name)
        return {}
    return details if isinstance(details, dict) else {}


def terms(details: Details, key: str) -> set[str]:
    return set(re.findall(r"[A-Z]+", str(details.get(key, "")).upper()))


def had_agent(details: Details) -> bool:
    agents = (str(details.get(key) or "") for key in ("ContrastBolusAgent", "ContrastBolusIngredient"))
    return not all(map(_NO_AGENT.fullmatch, agents))


def kind(details: Details) -> str | None:
    """What the modality or the type of image settles, whatever the timings."""
    types = terms(details, "ImageType")
    if (modality := details.get("Modality", "MR")) not in ("MR", "OT"):
        return "ct" if modality == "CT" and "LOCALIZER" not in types else OTHER
    if types & _UNUSED:
        return OTHER
    return "adc" if "ADC" in types else "dwi" if types & {"TRACEW", "DIFFUSION"} else None


def _number(details: Details, key: str) -> float:
    try:
        return float(details[key])
    except (KeyError, TypeError, ValueError):
        return 0


def weighting(details: Details, named: str | None) -> str | None:
    """The contrast that the timings give, or None where they leave it to the name, which says `named`."""
    tr, te, ti, flip = (_number(details, key) for key in ("RepetitionTime", "EchoTime", "InversionTime", "FlipAngle"))
    sequence = terms(details, "ScanningSequence")
    if not tr or not 0 < te < 2:
        return None
    if "EP" in sequence and te < 0.25 and not ti and named in (None, "t1", "t1ce"):
        return OTHER  # Functional, perfusion or diffusion series.
    if ti > 0.05:
        if ti > 1.4 and te > 0.06:
            return "flair"
        if ti < 0.3 and tr > 1.5 and te > 0.015:
            return OTHER  # STIR.
        return "t1" if ti < 1.6 and te < 0.04 else None
    if "GR" in sequence and "SE" not in sequence:
        if te > 0.012 and flip < 40:
            return "t2star"
        return "t1" if te < 0.008 and named is None and "SS" not in terms(details, "SequenceVariant") else None
    if tr < 0.9 and te < 0.03:
        return "t1" if named != "t2star" or "SE" in sequence else None
    # Some scanners and anonymisers leave the inversion time out.
    if "IR" in sequence or (named == "flair" and tr > (8 if sequence else 4.5)):
        return "flair" if tr > 4.5 and te > 0.06 else None
    if tr > 1.5 and te > 0.06:
        return "t2"
    return "pd" if tr > 1.5 and 0.005 < te < 0.04 and (sequence == {"SE"} or named == "t2") else None
