"""Scoring one synthetic scan."""

import logging
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..metrics import Scores
from ..scans import volume
from ..scans.foreground import fill_holes
from ..scans.intensity import mended
from ..scans.prepare import Preparation, resampled
from ..scans.volume import Scan

log = logging.getLogger("dedis")


def score(
    prediction: Scan, truth: Scan, source: Scan, *, labels: Scan | None = None, mask: Scan | None = None
) -> Scores:
    """Both protocols' scores, inside the foreground of `source`, and inside the lesion `labels` if given.

    The truth is registered to the source. The prediction moves with the one on whose grid it lies.
    """
    preparation, made = Preparation([source, truth], mask, labels), mended(volume.read(prediction))
    if volume.ERROR_BARS in str(made.original.header):
        raise InputError(f"{made.name} is a map of error bars: give the synthetic image itself")
    visit, (true,) = preparation.visit(), preparation.further
    pair = visit.pair()
    if isinstance(truth, str | Path) and volume.is_synthetic(Path(truth)):
        log.warning("the truth, %s, is synthetic: the prediction comes first", truth)
    if pair.lesion is not None and np.count_nonzero(pair.lesion) in (0, np.count_nonzero(pair.covered)):
        log.warning("the labels mark none of the brain, or all of it, so there are no lesion scores")
    if made.shares_grid(true.given) and (
        np.array_equal(made.data, true.given.data) or not made.shares_grid(visit.volume)
    ):
        made, seen = true.carry(made), true.seen
    else:
        seen = fill_holes(made.data != 0)
    values = resampled(made, seen, visit.volume, visit.crop)[0].astype(np.float32)
    if not values[pair.covered].mean() > 0:
        raise InputError(f"{made.name} is empty or negative where {pair.brain.name} has brain: check the files")
    return Scores.of(values, pair)
