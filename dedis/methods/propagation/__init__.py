"""Modality Propagation (Ye et al., MICCAI 2013): each voxel is copied from the atlas patch that is most alike."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...runtime.checkpoint import Checkpoint
from ...scans.brain import Brain, Pair
from ...scans.grid import PAPER_BOX, PAPER_PIXEL, average, restore, shape_of
from ..base import Estimate, Method, Settings, common_box, require
from .patches import propagate

_HEIGHT = 160.0  # Millimetres that the box has at least, however few and small the atlases are.
_UNSEEN = -3.0  # An atlas's source where its target saw nothing: unlike any tissue, so never chosen.


@dataclass(frozen=True)
class PropagationSettings(Settings):
    may_be_zero = ("margin",)

    pixel: float = PAPER_PIXEL
    margin: float = 0.0
    patch: int = 3
    window: int = 9
    k: int = 5
    cell: int = 16
    alphas: tuple[float, ...] = (0.0, 0.45, 0.9)

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.patch % 2 == 1, "patch", "odd")
        require(self.window % 2 == 1, "window", "odd")
        require(self.alphas[0] == 0, "alphas", "a list that starts with 0, since the first pass has no output")


@dataclass
class Propagation(Method):
    name = "mp"
    presets = {"default": PropagationSettings()}  # noqa: RUF012
    learns = False

    voxel: list[float]
    sources: np.ndarray
    """(atlases, slices, rows, columns), in float16."""
    targets: np.ndarray

    @classmethod
    def fit(cls, pairs: Sequence[Pair], settings: PropagationSettings, seed: int, checkpoint: Checkpoint) -> Method:
        subjects = []
        for pair in pairs:
            frame = pair.brain.frame
            tight = frame.grid((None, settings.pixel, settings.pixel))
            source, target, unseen = (
                average(a, frame.native, tight).astype(np.float16)
                for a in (pair.brain.sources[0], pair.target, pair.brain.mask & ~pair.covered)
            )
            source[unseen > 0.25] = _UNSEEN
            subjects.append((frame, tight, source, target))

        voxel = [float(np.median([frame.spacing[0] for frame, *_ in subjects])), settings.pixel, settings.pixel]
        needed = [shape_of(frame.grid(voxel)) for frame, *_ in subjects]
        least, extra = np.divide((0, *PAPER_BOX), voxel), np.divide(settings.margin, voxel)
        box = common_box(needed, least.tolist(), extra.tolist())
        box[0] = max(box[0], round(_HEIGHT / voxel[0]))
        atlases = np.empty((2, len(subjects), *box), np.float16)
        for i, (frame, tight, *volumes) in enumerate(subjects):
            atlases[:, i] = [average(a, tight, frame.grid(voxel, box)) for a in volumes]
        return cls(settings, voxel, *atlases)

    def predict(self, brain: Brain, uncertainty: bool = False) -> Estimate:
        native, s = brain.frame.native, self.settings
        grid = brain.frame.box(self.voxel, self.sources.shape[1:], brain.name)
        source, mask = average(brain.sources[0], native, grid), average(brain.mask, native, grid) > 0
        output = propagate(source, mask, self.sources, self.targets, s.patch, s.window, s.k, s.cell, s.alphas)
        return Estimate(restore(output, grid, brain.mask, native))
