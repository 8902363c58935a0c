"""Our own method: small nets that are shared by all voxels.

The coarse nets turn the wide surroundings of each 2 mm cube into the target there. The fine net adds, at
the scan's own resolution, the detail that the cubes lost. None works in tiles, so there can be no seams.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import dltoolbox as dl

from ...runtime.checkpoint import Checkpoint
from ...scans.brain import Brain, Pair
from ..base import Estimate, Method
from .cubes import Cubes
from .features import Coarse, Fine
from .intervals import ErrorBars, half_widths
from .nets import apply
from .review import Review
from .settings import ContextSettings
from .training import Training


@dataclass
class Context(Method):
    name = "context"
    presets = {"default": ContextSettings()}  # noqa: RUF012
    many_sources = True

    coarse: list[dl.NN]
    """Two, so that some of their errors cancel."""
    fine: dl.NN
    error_bars: ErrorBars | None = None
    anchored: bool = True
    """Whether the nets count intensities from the levels of tissue, as `Coarse` explains."""
    review: dl.NN | None = None

    @classmethod
    def fit(cls, pairs: Sequence[Pair], settings: ContextSettings, seed: int, checkpoint: Checkpoint) -> Method:
        people = getattr(pairs, "people", None) or [pair.person or pair.brain.name for pair in pairs]
        training = Training(pairs, people, settings)
        with settings.blaming("rate"):
            return cls(settings, **checkpoint.run([training.coarse, training.fine], seed))

    def predict(self, brain: Brain, uncertainty: bool = False) -> Estimate:
        bars = self.error_bars if uncertainty else None
        with dl.get_backend().parallel():
            coarse = Coarse(Cubes.of(brain, self.settings.voxel), self.anchored)
            estimate, *spread = apply([self.coarse, bars["spread"]] if bars else [self.coarse], coarse)
            estimate += 1
            fine = Fine(brain, coarse, Review(coarse.cubes, estimate).by(self.review) if self.review else estimate)
            values = fine.estimate + apply([[self.fine]], fine)[0]
            return Estimate(values, half_widths(bars, fine, *spread) if bars else None)

    @property
    def has_error_bars(self) -> bool:
        return self.error_bars is not None

    def curves(self) -> dict[str, list[float]]:
        return {"coarse net": self.coarse[0].history.train.e, "fine net": self.fine.history.train.e}
