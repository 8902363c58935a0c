"""Whether an image shows what a reader looks for: the lesions, no others, and the ventricles."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from ..scans.brain import Pair

_SPOT = 15.0  # The least volume, in mm³.
_SPOT_DEPTH = {False: 4.0, True: 25.0}  # Millimetres below the surface of a brain, and of a head.
_FLUID_DEPTH = 10.0


def _sides(mm: float, spacing: Sequence[float]) -> list[int]:
    return [2 * round(mm / size) + 1 for size in spacing]


def _deep(pair: Pair, mm: float) -> np.ndarray:
    return ndimage.minimum_filter(pair.covered, _sides(mm, pair.brain.frame.spacing), mode="constant")


def _smooth(a: np.ndarray, pair: Pair) -> np.ndarray:
    return ndimage.uniform_filter(a, _sides(1, pair.brain.frame.spacing))


def _dice(values: np.ndarray, lesion: np.ndarray) -> float:
    """Of `lesion` and as many of the highest `values`. Ties share the last places."""
    count = np.count_nonzero(lesion)
    edge = np.partition(values, -count)[-count]
    above = lesion[values > edge]
    return (above.sum() + (count - len(above)) * lesion[values == edge].mean()) / count


def lesion_scores(image: np.ndarray, pair: Pair) -> dict[str, float]:
    """The error inside the labels, and how well they stand out in the image and in the true scan."""
    if pair.lesion is None or not 0 < (lesion := pair.lesion[pair.covered]).sum() < len(lesion):
        return {}
    p, t = (a[pair.covered].astype(np.float64) for a in (image, pair.target))
    return {
        "lesion MSE": np.mean((p - t)[lesion] ** 2),
        "lesion contrast": p[lesion].mean() / p[~lesion].mean(),
        "true contrast": t[lesion].mean() / t[~lesion].mean(),
        "lesion Dice": _dice(p, lesion),
        "true Dice": _dice(t, lesion),
    }


def spot_scores(image: np.ndarray, pair: Pair) -> dict[str, float]:
    """How many bright spots the true scan has, how many of them the image shows, and how many it made up."""
    deep = _deep(pair, _SPOT_DEPTH[pair.brain.is_head])
    if not deep.any():
        return {}
    p, t = (a / max(np.median(a[deep]), 1e-6) - 1 for a in (_smooth(image, pair), _smooth(pair.target, pair)))
    threshold = max(0.2, 3 * 1.4826 * np.median(abs(t[deep])))

    def shown(spotted: np.ndarray, other: np.ndarray) -> np.ndarray:
        """For each spot of one image, whether the other is at least half as bright there as a spot must be."""
        bright = deep & (spotted > threshold)
        labels = ndimage.label(bright)[0][bright]
        sizes, sums = np.bincount(labels), np.bincount(labels, other[bright])
        return (sums > sizes * threshold / 2)[sizes * np.prod(pair.brain.frame.spacing) >= _SPOT]

    found = shown(t, p)
    return {"true spots": len(found), "spots found": found.sum(), "spots invented": np.sum(~shown(p, t))}


def fluid_scores(image: np.ndarray, pair: Pair) -> dict[str, float]:
    """The level of the ventricles in the image and in the true scan. In a head, bone and air would pass for them."""
    if pair.brain.is_head or not (deep := _deep(pair, _FLUID_DEPTH)).any():
        return {}

    def darkest(values: np.ndarray) -> np.ndarray:
        return values <= np.quantile(values, 0.01)

    target, *sources = (_smooth(a, pair)[deep] for a in (pair.target, *pair.brain.sources))
    fluid = darkest(np.min([target, *sources], axis=0))
    if target[fluid].mean() < np.median(target):
        fluid = darkest(target)
    return {"fluid": image[deep][fluid].mean(), "true fluid": pair.target[deep][fluid].mean()}
