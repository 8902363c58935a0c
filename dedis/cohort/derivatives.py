"""What a cohort's outputs are called, and what else makes their folder a valid BIDS derivative."""

import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from ..runtime.outputs import NOTICE, is_ours, write
from ..scans import volume
from ..version import __version__
from . import entities
from .names import LABELS, MASK
from .subject import Subject

_PLACES = {
    "t1": ("anat", "T1w"),
    "t1ce": ("anat", "T1w"),
    "t2": ("anat", "T2w"),
    "flair": ("anat", "FLAIR"),
    "pd": ("anat", "PDw"),
    "t2star": ("anat", "T2starw"),
    "dwi": ("dwi", "trace"),  # The suffix dwi is for a series of directions, with its gradient table.
    "adc": ("dwi", "ADC"),
    MASK: ("anat", "mask"),
    LABELS: ("anat", "dseg"),
}
_GRID = ("space", "res")


def file_name(name: str) -> str:
    """`name` as one part of a path. Different names stay different."""
    return re.sub(r'^\.|[\x00-\x1f<>:"\\|?*%+]', lambda match: f"%{ord(match[0]):02X}", name).replace("/", "+")


def is_bids(subjects: Sequence[Subject]) -> bool:
    """Whether all are named like ``sub-01`` or ``sub-01_ses-a``."""
    return all((visit := entities.visit_in(s.name)) and entities.joined(visit) == s.name for s in subjects)


def _place(contrast: str) -> tuple[str, str]:
    return _PLACES.get(contrast, ("anat", re.sub(r"[\W_]", "", contrast)))


def _entities(subject: Subject, contrast: str) -> dict[str, str]:
    name = entities.parse(volume.stem(subject.files[contrast][0]))
    return name.entities if name else {}


def output_path(subject: Subject, source: str, contrast: str, bids: bool, desc: str = "synthetic") -> Path:
    """Where in the output folder an image of `contrast` goes that lies on the grid of the `source` scan.

    In BIDS it keeps the source's entities, as far as its suffix may have them. A scan that was only ``registered``
    keeps its own, but for those of the grid.
    """
    if not bids:
        return Path(f"{file_name(subject.name)}_{desc}_{file_name(contrast)}.nii.gz")
    kept = _entities(subject, source)
    if desc == "registered" and contrast in subject.files:
        own = {key: label for key, label in _entities(subject, contrast).items() if key not in _GRID}
        kept = own | {key: kept[key] for key in _GRID if key in kept}
    else:
        kept.pop("ce", None)  # The agent belongs to the contrast.
    visit, (datatype, suffix) = entities.visit_in(subject.name), _place(contrast)
    keys = (entities.allowed(datatype, suffix) or entities.allowed("anat", "T1w")) - {"sub", "ses"}
    kept = {key: label for key, label in kept.items() if key in keys} | visit | {"desc": desc}
    name = entities.joined({"ce": "gad"} | kept if contrast == "t1ce" else kept)
    return Path(*entities.joined(visit).split("_"), datatype, f"{name}_{suffix}.nii.gz")


def grid_keys(output: Path, source: Path) -> dict[str, str]:
    """What BIDS requires in the sidecar of an `output` whose name has a space or a resolution."""
    name = entities.parse(volume.stem(output))
    keys = {"space": ("SpatialReference", source.absolute().as_uri()), "res": ("Resolution", f"As {source.name}")}
    return dict(item for key, item in keys.items() if name and key in name.entities)


def write_description(folder: Path, ignored: list[str], contrasts: Iterable[str] = ()) -> None:
    """Declare `folder` a derivative. Validators pass over the `ignored` patterns, and `contrasts` that BIDS lacks."""
    description, ignore = folder / "dataset_description.json", folder / ".bidsignore"
    if not description.exists():
        details = {
            "Name": "Synthetic MRI contrasts",
            "BIDSVersion": "1.10.1",
            "DatasetType": "derivative",
            "GeneratedBy": [{"Name": "dedis", "Version": __version__, "Description": NOTICE}],
        }
        write(description, json.dumps(details, indent=2))
    if is_ours(description) or not ignore.exists():
        lines = ignore.read_text("utf-8").splitlines() if ignore.exists() else []
        lines += [*ignored, *(f"*_{_place(contrast)[1]}.*" for contrast in contrasts if contrast not in _PLACES)]
        write(ignore, "".join(f"{line}\n" for line in dict.fromkeys(lines)))
