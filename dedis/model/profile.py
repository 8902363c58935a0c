"""What a model remembers of its training scans: their intensity scale, and what a like scan looks like."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..cohort.names import ALIASES, stated_contrast
from ..errors import InputError
from ..methods.base import Estimate
from ..scans.brain import Brain
from ..scans.traits import is_foreign, other_contrast, traits
from ..scans.volume import Scan

ADVICE = "Lesions may be lost or invented, and error bars may not hold: train on subjects of this scanner, even on two"


@dataclass
class Profile:
    """The first three lists have an entry for each training subject."""

    scales: list[float]
    """The target's mean over the brain."""
    litres: list[float]
    traits: list[list[list[float]]]
    """Of each source."""
    stated: list[str]
    """For each source, the contrast that most files' names or sidecars gave, or nothing."""
    signed: bool
    """Whether a target had negative values."""
    is_head: bool

    def finish(self, estimate: Estimate, brain: Brain) -> Estimate:
        """A method's output, masked, and at the training targets' median brain mean."""
        values = (estimate.values if self.signed else np.maximum(estimate.values, 0)) * brain.mask
        mean = values.sum(dtype=np.float64) / np.count_nonzero(brain.mask)
        if not mean > 0:
            raise InputError(f"the model finds nothing like its training scans in {brain.name}: check the scan")
        gain = np.float32(np.median(self.scales) / mean)
        values *= gain
        return Estimate(
            values, None if estimate.half_width is None else estimate.half_width * brain.mask * gain, estimate.raw
        )

    def check_extent(self, brain: Brain) -> None:
        usual = float(np.median(self.litres))
        sizes = f"{brain.litres:.1f} litres, against about {usual:.1f} in training"
        if not self.is_head and brain.litres > (1.15 if brain.is_head else 2) * usual:
            raise InputError(
                f"{brain.name} looks like a whole head ({sizes}), and the model knows skull-stripped brains: "
                "give a brain mask with --mask, or strip it with HD-BET or SynthStrip"
            )
        if self.is_head and not brain.is_head and brain.litres < 0.75 * usual:
            raise InputError(
                f"{brain.name} looks skull-stripped ({sizes}), and the model knows whole heads: "
                "give the whole head, or train with masks"
            )
        if brain.litres > 2.2 * usual:
            raise InputError(f"{brain.name} has no dark air to part from the head ({sizes}): give a mask with --mask")

    def check_names(self, scans: Sequence[Scan], contrasts: list[str]) -> None:
        for scan, wanted, usual in zip(scans, contrasts, self.stated):
            if (usual or wanted in ALIASES) and (stated := stated_contrast(scan)) not in (None, wanted, usual):
                name = scan.get_filename() if hasattr(scan, "get_filename") else scan
                raise InputError(
                    f"{name} is {stated} by its name or sidecar, and the model takes {wanted}: {_cure(contrasts)}"
                )

    def compare(self, brain: Brain, names: list[str], contrasts: list[str], insist: bool) -> list[str]:
        """The contrasts whose scans are unlike the training's. Refuses another contrast, unless we `insist`."""
        foreign = []
        for i, (name, contrast, known) in enumerate(zip(names, contrasts, np.swapaxes(self.traits, 0, 1))):
            why = other_contrast(found := traits(brain, i), known)
            if why and not insist:
                raise InputError(
                    f"{name} is unlike the {contrast} scans that the model was trained on, as {why}: {_cure(contrasts)}"
                )
            if why or is_foreign(found, known):
                foreign.append(contrast)
        return foreign


def _cure(contrasts: list[str]) -> str:
    return f"give {' then '.join(contrasts)}, or insist with --any-contrast"
