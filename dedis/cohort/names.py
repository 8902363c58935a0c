"""Which contrast a scan holds, by its name and by what is known of its acquisition."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..scans import dicom, volume
from . import acquisition, entities
from .contrasts import ALIASES, LABELS, MASK, OTHER, canonical
from .phrases import Named, read_name

__all__ = ["ALIASES", "LABELS", "MASK", "OTHER", "Named", "canonical", "read_name", "stated_contrast"]

_OVERRULED = (None, "t1", "t1ce", "t2", "t2star", "flair", "pd")


def with_details(named: Named, details: dict[str, Any]) -> Named:
    """The kind of image, the timings and the contrast agent in `details` outrank the name."""
    if named.contrast not in (*_OVERRULED, "dwi", "swi") or not details:
        return named
    contrast, sure = named.contrast, named.sure
    if kind := acquisition.kind(details):
        contrast, sure = kind, True
    elif contrast in _OVERRULED and (timed := acquisition.weighting(details, contrast)):
        same = timed == "t1" and contrast in ("t1", "t1ce")
        contrast, sure = (contrast, sure or contrast == "t1") if same else (timed, True)
    if contrast in ("t1", "t1ce") and acquisition.had_agent(details):
        contrast, sure = "t1ce", True
    return named._replace(contrast=contrast, sure=sure)


def of_series(details: dict[str, Any], also: Iterable[str] = ()) -> Named:
    """By a series' description, or else its protocol's name, and its acquisition."""
    names = [read_name(str(details.get(key, "")), also) for key in ("SeriesDescription", "ProtocolName")]
    return with_details(names[0] if names[0].contrast else names[1], details)


def of_file(path: Path, named: Named) -> Named:
    """`named`, which is what the name of the file at `path` says, with what dcm2niix's sidecar beside it adds."""
    details = acquisition.sidecar(path)
    if details and not named.contrast:
        return named._replace(contrast=(series := of_series(details)).contrast, sure=series.sure)
    return with_details(named, details)


def of_bids(path: Path, name: entities.Name) -> str:
    """The suffix gives the contrast. Entities and the sidecar can add only that there was a contrast agent."""
    contrast = "dwi" if name.suffix == "trace" else canonical(name.suffix)
    if name.entities.get("part", "mag") != "mag":
        return OTHER
    if contrast == "t1":
        agent, protocol = name.entities.get("ce", "no").lower(), read_name(f"T1_{name.entities.get('acq', '')}")
        given = not re.match("no|pre|without|nativ|false|off", agent) or protocol.contrast == "t1ce"
        return "t1ce" if given or acquisition.had_agent(acquisition.sidecar(path)) else "t1"
    return contrast


def stated_contrast(scan: volume.Scan) -> str | None:
    """The contrast that a scan's own name, sidecar or DICOM tags state beyond doubt, if any."""
    given = scan if isinstance(scan, str | os.PathLike) else getattr(scan, "get_filename", lambda: None)()
    if not given:
        return None
    path, named = Path(given), Named(None)
    if path.exists() and volume.is_series(path):
        with suppress(InputError):  # Reading it will name the cause.
            named = of_series(dicom.series_at(path).details)
    elif name := entities.parse(volume.stem(path)):
        named = Named(of_bids(path, name))
    else:
        named = of_file(path, read_name(volume.stem(path)))
    return named.contrast if named.sure and named.contrast in ALIASES else None
