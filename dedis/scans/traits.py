"""What a scan looks like, in a few numbers that hold whatever the scanner's scale."""

from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from .brain import Brain
from .foreground import every

_T1_LIKE, _T2_LIKE = -0.035, 0.2  # `Traits.grey` lies between them in FLAIR and DWI.
_SPREAD = np.array([0.1, 0.02, 0.03, 0.03, 0.1, 0.1])  # Of each trait among one scanner's subjects, at least.
_FOREIGN = 4.0  # A Mahalanobis distance that one in 80 scans of a cohort has from the others.


class Traits(NamedTuple):
    """NaN where a scan is too small to tell."""

    fluid: float
    """How bright it is: about −0.5 in T1, 0.3 in FLAIR, 0.9 in T2."""
    grey: float = np.nan
    """How much brighter the folded tissue is than the smooth white matter beside it."""
    dark: float = np.nan
    bright: float = np.nan
    """With `dark`, the ends of the histogram, over its median."""
    texture: float = np.nan
    """The logarithm of the typical local range, over the median: sharpness and contrast."""
    noise: float = np.nan
    """The same for the smoothest places."""


def _fluid_brightness(data: np.ndarray, mask: np.ndarray, spacing: tuple[float, ...], head: bool) -> float:
    """Fluid is the histogram's long tail, lines the surface, and lies at sharp edges. Sums how bright each is."""
    data, mask = data[every(3, spacing)], mask[every(3, spacing)]
    if head:  # Leave out the scalp and the skull.
        mask = ndimage.minimum_filter(mask, 9, mode="constant")
    depth = ndimage.uniform_filter(mask.astype(np.float32), 5, mode="constant")
    core, rim = depth > 0.999, mask & (depth > 0.7) & (depth < 0.95)
    if np.count_nonzero(core) < 100 or not rim.any():
        return float("nan")
    low, middle, high = np.quantile(data[core], [0.03, 0.5, 0.97])
    spread = float(high - low) or 1.0
    edges = abs(data - ndimage.uniform_filter(data, 3))[core]
    tail = (high + low - 2 * middle) / spread
    surface = (np.median(data[rim]) - middle) / spread
    sharp = (np.median(data[core][edges >= np.quantile(edges, 0.8)]) - middle) / spread
    return float(tail + surface + sharp)


def _around(a: np.ndarray) -> list[np.ndarray]:
    """The nine in-plane neighbours of each voxel that has them all."""
    parts = (slice(-2), slice(1, -1), slice(2, None))
    return [a[:, y, x] for y in parts for x in parts]


def traits(brain: Brain, source: int) -> Traits:
    data, spacing = brain.sources[source], brain.frame.spacing
    fluid = _fluid_brightness(data, brain.mask, spacing, brain.is_head)
    step = (every(5, spacing)[0], *every(2, spacing)[1:])
    data, sizes = np.ascontiguousarray(data[step]), np.multiply(spacing, [s.step for s in step])

    def side(mm: float) -> np.ndarray:
        return np.round(mm / sizes).astype(int) // 2 * 2 + 1

    inner = ndimage.minimum_filter(brain.mask[step], side(34 if brain.is_head else 10), mode="constant")[:, 1:-1, 1:-1]
    inner[: -round(125 / sizes[0]) * brain.is_head] = False  # The neck.
    if np.count_nonzero(inner) < 500:
        return Traits(fluid)
    span = ndimage.uniform_filter(reduce(np.maximum, _around(data)) - reduce(np.minimum, _around(data)), (1, 3, 3))
    data, (noise, texture) = data[:, 1:-1, 1:-1], np.quantile(span[inner], [0.1, 0.45])
    smooth = (inner & (span <= texture)).astype(np.float32)
    share, white = (ndimage.uniform_filter(a, side(14), mode="constant") for a in (smooth, smooth * data))
    folded = inner & (span > texture) & (share > 0.03) & (white > 0)
    dark, level, bright = np.quantile(data[inner], [0.05, 0.5, 0.85])
    if not folded.any() or level <= 0:
        return Traits(fluid)
    low, middle, high, top = np.quantile(data[folded] * share[folded] / white[folded], [0.1, 0.5, 0.9, 0.99])
    grey = (middle - 1) / max(high - low, 1e-3) + 0.1 * np.log(max(top, 1e-3))
    return Traits(
        fluid,
        *map(float, (grey, dark / level, bright / level, *np.log([texture / level + 1e-3, noise / level + 1e-3]))),
    )


def other_contrast(found: Traits, known: np.ndarray, strict: bool = True) -> str | None:
    """Why a scan is of another contrast than the `known` ones (scans, traits), if it is.

    Unless `strict`, the known ones may be wrong themselves, and only a plain difference from most of them counts.
    """
    (fluids, greys), (fluid, grey) = known.T[:2], np.median(known, axis=0)[:2]
    step = abs(found.grey - grey)
    crossed = [(found.grey < edge) != (grey < edge) for edge in (_T1_LIKE, _T2_LIKE)]
    if strict:
        unlike = (crossed[0] and step > 0.09) or (crossed[1] and step > 0.13)
        unlike &= not greys.min() - 0.02 < found.grey < greys.max() + 0.02
    else:
        unlike = any(crossed) and step > 0.16
    if unlike:
        return f"its grey matter is {'brighter' if found.grey > grey else 'darker'} beside the white"
    usual = fluids[abs(fluids - fluid) <= 0.9]
    if abs(found.fluid - fluid) > 0.9 and (strict or np.isnan(step)) and not (abs(usual - found.fluid) < 0.2).any():
        return f"its fluid is much {'brighter' if found.fluid > fluid else 'darker'}"
    return None


def is_foreign(found: Traits, known: np.ndarray) -> bool:
    """Whether a scan lies outside the spread of the `known` ones, as one from another scanner may."""
    if not len(known := known[np.isfinite(known).all(axis=1)]):
        return False
    spread = np.cov(known.T, ddof=0) + np.diag(_SPREAD**2) * (0.5 + 8 / len(known))
    offset = found - known.mean(axis=0)
    return bool(offset @ np.linalg.solve(spread, offset) > _FOREIGN**2)
