"""A synthetic image on disk, with its uncertainty map and its sidecar."""

import json
import os
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from dltoolbox import atomic_path

from ..cohort.derivatives import grid_keys
from ..model import Model, load
from ..model.model import Synthesis
from ..model.profile import ADVICE
from ..runtime.outputs import NOTICE, Claim, write
from ..scans import volume
from ..scans.prepare import Contrast
from ..version import __version__


@lru_cache(maxsize=4)
def stored_model(path: Path, digest: str) -> Model:
    """Read once by each worker."""
    return load(path)


def sidecar_of(image: Path) -> Path:
    return image.with_name(f"{volume.stem(image)}.json")


def motion_of(scan: Contrast) -> dict[str, Any]:
    """For a sidecar: the rigid transform from the scan's world (RAS, mm) into the first source's, and its size."""
    return {
        "Transform": (np.eye(4) if scan.motion is None else scan.motion).round(6).tolist(),
        "Millimetres": round(scan.millimetres, 2),
    }


@dataclass
class Delivery:
    image: Path
    uncertainty: Path | None
    sidecar: Path
    stamp: str
    """Of all that the image depends on."""

    def done(self, right: Claim) -> dict[str, Any] | None:
        """The sidecar, if all is there and whole. If not, it makes sure that we may write."""
        images = list(filter(None, [self.image, self.uncertainty]))
        details = None
        with suppress(FileNotFoundError, ValueError):
            details = json.loads(self.sidecar.read_bytes())
        if details is None and self.sidecar.exists() and volume.is_synthetic(self.image):
            return None  # Our sidecar is damaged.
        if right.force or not isinstance(details, dict) or details.get("Fingerprint") != self.stamp:
            right.allow(*images)
            right.allow(*map(sidecar_of, images), renew=True)
            return None
        if any(map(volume.is_damaged, images)):
            return None
        return details

    def write(
        self, made: Synthesis, sources: Sequence[Path], scans: Sequence[Contrast], model: dict[str, str]
    ) -> dict[str, Any]:
        """Returns the sidecar, which appears first: by it a rerun knows the rest as ours. The image appears last."""
        shared = {"Synthetic": True, "SkullStripped": not made.visit.is_head, **grid_keys(self.image, sources[0])}
        shared["Foreign"] = bool(made.foreign)
        if made.foreign:
            shared["Warning"] = f"The {' and '.join(made.foreign)} scan is unlike those of the training. {ADVICE}."
        details = shared | {
            "Description": f"Synthetic {made.target}. {NOTICE}",
            "Model": model,
            "Version": __version__,
            "SourceFiles": [os.path.abspath(path) for path in sources],
            "Motion": [motion_of(scan) for scan in scans],
            "Coverage": round(min(map(made.visit.coverage, scans)), 3),
            "Fingerprint": self.stamp,
        }
        images, sidecars = {self.image: made.image}, {self.sidecar: details}
        if self.uncertainty:
            meaning = f"The half-width of each voxel's 90 % interval in {self.image.name}. {NOTICE}"
            images[self.uncertainty] = made.uncertainty
            sidecars = {sidecar_of(self.uncertainty): shared | {"Description": meaning}} | sidecars
        for path in [*images, *sidecars]:
            path.parent.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:  # They take their places in the reverse order.
            for path, image in images.items():
                volume.write(image, stack.enter_context(atomic_path(path)))
            for path, content in sidecars.items():
                write(stack.enter_context(atomic_path(path)), json.dumps(content, indent=2))
            for path in images:
                path.unlink(missing_ok=True)  # No image ever stands beside another's description.
        return details
