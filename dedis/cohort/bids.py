"""BIDS data sets, and files that are named as in one."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

from ..scans import volume
from . import entities
from .names import ALIASES, LABELS, MASK, of_bids, read_name
from .subject import Files
from .tree import Folder, remark

_USED = ("anat", "dwi")
_LESION = re.compile(r"les(ion|seg)|tumou?r|stroke|infarct|wmh|edema|^l$", re.I)
_BY_HAND = re.compile(r"manual|label|truth", re.I)
_NATIVE = ("orig", "individual", "scanner", "native", "anat", "t1w", "t2w", "flair")


class _Image(NamedTuple):
    path: Path
    contrast: str
    name: entities.Name
    is_derived: bool

    @property
    def space(self) -> str:
        space = self.name.entities.get("space", "orig")
        return "" if space.lower() in _NATIVE else space


def _ignored(folder: Path) -> Any:
    from pathspec import GitIgnoreSpec

    file = folder / ".bidsignore"
    return GitIgnoreSpec.from_lines(file.read_text("utf-8-sig", "replace").splitlines() if file.is_file() else [])


def _labels(name: entities.Name, pipeline: str) -> str | None:
    """Whether a mask or a segmentation is of the brain or of lesions. Tissues and atlases are neither."""
    said = [name.entities[key] for key in ("label", "desc", "seg", "atlas") if key in name.entities]
    said = [label for label in said if label not in ("registered", "manual")]
    if any(map(_LESION.search, [*said, name.suffix])):
        return LABELS
    if name.suffix.lower() in ("mask", "brainmask"):
        if any("brain" in label.lower() for label in [*said, name.suffix]):
            return MASK
        return None if said else LABELS if _LESION.search(pipeline) else MASK
    is_tissues = name.suffix == "dseg" and pipeline and not (_LESION.search(pipeline) or _BY_HAND.search(pipeline))
    return None if said or is_tissues else LABELS


def _image(path: Path, name: entities.Name, parts: tuple[str, ...], also: Sequence[str]) -> _Image | None:
    is_derived = "derivatives" in parts
    inner = parts[parts.index("derivatives") :] if is_derived else ()
    pipeline = "/".join(part for part in inner if not part.startswith(("sub-", "ses-")))
    contrast: str | None = "seg" if name.suffix == "roi" else name.suffix.lower()
    if contrast not in also and read_name(contrast or "").contrast in (MASK, LABELS):
        contrast = _labels(name, pipeline)
    elif is_derived or name.entities.get("desc") == "uncertainty":
        return None
    else:
        contrast = of_bids(path, name)
        if contrast not in (*ALIASES, *also) and name.suffix not in entities.suffixes():
            contrast = read_name(name.suffix).contrast
    is_used = contrast in (*ALIASES, *also) and not volume.is_synthetic(path)
    return _Image(path, contrast, name, is_derived) if contrast and is_used else None


def _loose_name(stem: str) -> entities.Name | None:
    """For labels such as ``sub-01_T2w_lesion-manual``, which predate the rules for derivatives."""
    visit, named = entities.visit_in(stem), read_name(stem)
    if not visit or not (named.contrast == MASK or (named.contrast == LABELS and _LESION.search(stem))):
        return None
    return entities.Name(entities.entities_in(stem), "lesion" if named.contrast == LABELS else MASK)


def _order(image: _Image) -> tuple[Any, ...]:
    """The first is taken: raw before derived, a trace before its series, the plainest name, and the last run."""
    keys = image.name.entities
    run, echo = (int(label) if (label := keys.get(key, "")).isdigit() else 0 for key in ("run", "echo"))
    echo *= -1 if image.contrast in ("t2", "t2star") else 1
    return image.is_derived, image.name.suffix == "dwi", len(keys.keys() - {"run"}), -run, echo, image.path


def _agree(a: _Image, b: _Image) -> bool:
    """Whether the names allow that one was drawn on the other."""
    return all(b.name.entities.get(key, label) == label for key, label in a.name.entities.items() if key != "desc")


def _choose(images: list[_Image], choices: list[str]) -> Files:
    """One image of each contrast, and the masks that are in their space."""
    scans = [image for image in images if image.contrast not in (MASK, LABELS)]
    spaces = sorted({scan.space for scan in scans}) or [""]
    space = max(spaces, key=lambda space: len({scan.contrast for scan in scans if scan.space == space}))
    masks = [image for image in images if image.contrast in (MASK, LABELS) and image.space == space]
    if any(scan.path.parent.name != "dwi" for scan in scans):
        masks = [mask for mask in masks if mask.contrast == LABELS or mask.path.parent.name != "dwi"]
    files: Files = {}
    taken: list[_Image] = []
    for contrast in dict.fromkeys(image.contrast for image in [*scans, *masks]):
        rivals = [image for image in [*scans, *masks] if image.contrast == contrast]
        if len(rivals) > 1:
            others = taken if contrast in (MASK, LABELS) else masks
            rivals.sort(key=lambda i: (i.space != space, -sum(_agree(i, other) for other in others), _order(i)))
            choices.append(rivals[0].path.name)
        taken.append(rivals[0])
        files[contrast] = [rivals[0].path]
    return files


def _within_data_sets(folders: Iterable[Folder]) -> Iterator[tuple[Folder, bool]]:
    """The folders with the files that BIDS has us look at, and whether each is in a declared data set."""
    roots: dict[tuple[str, ...], Any] = {}
    unused = entities.datatypes() - set(_USED)
    for folder in folders:
        parts = folder.parts
        if "dataset_description.json" in folder.files and any(name.startswith("sub-") for name in folder.folders):
            roots[parts] = _ignored(folder.path)
        if parts and parts[-1] in unused and any(part.startswith("sub-") for part in parts):
            continue
        depth = next((n for n in range(len(parts), -1, -1) if parts[:n] in roots), None)
        if depth is None:
            yield folder, False
        elif (inner := parts[depth:]) and (inner[0].startswith("sub-") or inner[0] == "derivatives"):
            # Derivatives are often listed as ignored only to spare them the validator.
            ignored = roots[parts[:depth]].match_file if inner[0] != "derivatives" else lambda _: False
            files = [name for name in folder.scans if not ignored("/".join([*inner, name]))]
            yield folder._replace(files=files), True


def _images(folder: Folder, is_declared: bool, also: Sequence[str]) -> dict[str, _Image | None]:
    """The files whose names are BIDS, with None for those that we do not use."""
    images, is_strict = {}, is_declared or "derivatives" in folder.parts
    has_tissues = any("_probseg." in file for file in folder.files)
    for file in folder.scans:
        stem = volume.stem(file)
        if name := entities.parse(stem) or (_loose_name(stem) if is_strict else None):
            is_tissues = has_tissues and name.suffix == "dseg" and "desc" not in name.entities
            image = None if is_tissues else _image(folder.path / file, name, folder.parts, also)
            if image or is_strict or name.suffix in entities.suffixes():
                images[file] = image
    return images


def find(folders: Iterable[Folder], also: Sequence[str]) -> tuple[dict[str, Files], list[Folder]]:
    """The files of each visit, by its name; and the folders with the files that are left to other rules."""
    visits: dict[str, list[_Image]] = defaultdict(list)
    derived: dict[str, list[_Image]] = defaultdict(list)
    left: list[Folder] = []
    misnamed: list[Folder] = []
    for folder, is_declared in _within_data_sets(folders):
        named = _images(folder, is_declared, also)
        for image in filter(None, named.values()):
            outer = takewhile(lambda part: part != "derivatives" and not part.startswith("sub-"), folder.parts)
            visit = entities.visit_name([part for part in outer if read_name(part).rest], image.name.entities)
            (derived if image.is_derived else visits)[visit].append(image)
        if "derivatives" not in folder.parts:
            rest = folder._replace(files=[file for file in folder.files if file not in named])
            (misnamed if is_declared else left).append(rest)
    if visits:
        remark("passing over names that are not BIDS", [str(f.path / name) for f in misnamed for name in f.scans])
    sessions = defaultdict(list)
    for visit in visits:
        sessions[visit.partition("_ses-")[0]].append(visit)
    for visit, images in derived.items():
        owners = [visit] if visit in visits else sessions.get(visit, [])
        if len(owners) == 1:
            visits[owners[0]] += images
    choices: list[str] = []
    found = {visit: _choose(images, choices) for visit, images in visits.items()}
    remark("of several runs or versions, taking", choices)
    return found, left if visits else left + misnamed
