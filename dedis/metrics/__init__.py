"""The two scoring protocols. Published figures differ more by protocol than by method, so each is named."""

from dataclasses import dataclass

import numpy as np

from ..scans.brain import Pair
from .errors import DATA_RANGE, MIN_BRAIN, error_scores, interval_scores, paper_scores, zscore_slices
from .findings import fluid_scores, lesion_scores, spot_scores

__all__ = ["DATA_RANGE", "MIN_BRAIN", "Scores", "brain_scores", "mean_std", "paper_scores", "zscore_slices"]


def brain_scores(prediction: np.ndarray, pair: Pair, half_width: np.ndarray | None = None) -> dict[str, float]:
    """The scores that `pair` allows, with both volumes divided by their means inside the brain."""
    mean = np.float32(prediction[pair.covered].mean(dtype=np.float64))
    image = prediction * pair.covered / mean
    scores: dict[str, float] = {}
    for part in (error_scores, lesion_scores, spot_scores, fluid_scores):
        scores |= part(image, pair)
    if half_width is not None:
        scores |= interval_scores(image, half_width / mean, pair)
    return {name: float(value) for name, value in scores.items()}


@dataclass
class Scores:
    """One volume's scores: by slice on the `paper` protocol, and as a whole on the `brain` protocol."""

    paper: dict[str, np.ndarray]
    brain: dict[str, float]

    @classmethod
    def of(cls, prediction: np.ndarray, pair: Pair, half_width: np.ndarray | None = None) -> "Scores":
        """`half_width`, of each voxel's interval, is in the units of `prediction`."""
        return cls(paper_scores(prediction, pair), brain_scores(prediction, pair, half_width))

    def __str__(self) -> str:
        paper = "  ".join(f"{name} {mean_std(values)}" for name, values in self.paper.items())
        brain = "  ".join(f"{name} {value:.4g}" for name, value in self.brain.items())
        return (
            f"paper protocol, mean (std) over {len(self.paper['MSE'])} slices:  {paper}\n"
            f"brain protocol, data range {DATA_RANGE:g} brain means:  {brain}"
        )


def mean_std(values: np.ndarray, digits: int = 4) -> str:
    return f"{np.mean(values):.{digits}f} ({np.std(values):.{digits}f})" if len(values) else "-"
