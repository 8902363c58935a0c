"""Where a completed study's files go, for each kind of tool that reads it next."""

import json
import logging
from dataclasses import dataclass
from pathlib import Path

from ...cohort import Subject
from ...cohort.derivatives import file_name, output_path, write_description
from ...cohort.names import LABELS
from ...runtime.outputs import Claim, is_ours, write_sheet
from ..delivery import sidecar_of

LAYOUTS = ("folders", "bids", "brats", "nnunet")
_BRATS_2023 = {"t1": "t1n", "t1ce": "t1c", "t2": "t2w", "flair": "t2f"}
_OURS = ["*.html", "*.csv", "dedis.sha256", "figures", "models", "records", "dedis.json"]


@dataclass
class Layout:
    """Paths are relative to the output folder."""

    kind: str
    channels: list[str]

    @property
    def is_strict(self) -> bool:
        """Whether the next tool wants a folder of complete visits, with nothing else in it."""
        return self.kind in ("brats", "nnunet")

    def image(self, subject: Subject, grid: str, contrast: str, desc: str) -> Path:
        """Of an image that is ``registered``, ``synthetic`` or an ``uncertainty``, on the grid of another contrast."""
        name, plain = file_name(subject.name), output_path(subject, grid, contrast, self.kind == "bids", desc)
        if not self.is_strict:
            return plain if self.kind == "bids" else Path("images", name, plain)
        if desc == "uncertainty" or contrast not in (*self.channels, LABELS):
            return Path("extras", plain)
        if self.kind == "nnunet":
            labels = contrast == LABELS
            return (
                Path("labelsTs", f"{name}.nii.gz")
                if labels
                else Path("imagesTs", f"{name}_{self.channels.index(contrast):04d}.nii.gz")
            )
        ending = f"-{_BRATS_2023.get(contrast, contrast)}" if name.startswith("BraTS-") else f"_{contrast}"
        return Path("images", name, f"{name}{file_name(ending)}.nii.gz")

    def sidecar(self, subject: Subject, grid: str, contrast: str, desc: str) -> Path:
        if self.is_strict:
            return sidecar_of(Path("extras", output_path(subject, grid, contrast, False, desc)))
        return sidecar_of(self.image(subject, grid, contrast, desc))

    def describe(self, folder: Path, contrasts: list[str], right: Claim) -> None:
        if self.kind == "bids":
            write_description(folder, _OURS, contrasts)
        elif self.kind == "nnunet":
            details = {"channel_names": dict(enumerate(self.channels)), "file_ending": ".nii.gz"}
            if (path := folder / "dataset.json").exists() and not right.force and not is_ours(path):
                logging.getLogger("dedis").warning(
                    "keeping your %s; the channels are %s", path, ", ".join(self.channels)
                )
            else:
                write_sheet(path, json.dumps(details, indent=2).encode())
