"""Intensities that stray voxels cannot upset."""

from dataclasses import replace
from itertools import product

import numpy as np

from ..errors import InputError
from .volume import Volume

_SPIKE = 5.0  # Times the 98th percentile. Vessels and fat reach 3.5.
_AROUND = np.array(list(product((-1, 0, 1), repeat=3)))


def mended(scan: Volume) -> Volume:
    """The scan without 16-bit overflow, and with each spike replaced by the median around it."""
    data = scan.data
    low, high = float(data.min()), float(data.max())
    if data.dtype == np.int16 and low < -30_000 and high > 30_000:  # Unsigned values that were stored as signed.
        data = np.where(data < -1000, data + np.float32(1 << 16), data)
        low, high = 0, float(data.max())
    sample = abs(data[::3, ::3, ::3].astype(np.float64))
    limit = _SPIKE * np.quantile(sample[sample > 0], 0.98) if sample.any() else np.inf
    # More than a few are no spikes, but a small head in much air.
    if max(high, -low) > limit and np.mean(sample[sample > 0] > limit) < 0.005:
        at = np.argwhere((data > limit) | (data < -limit))
        around = data[tuple((at[:, None] + _AROUND).clip(0, np.array(data.shape) - 1).transpose(2, 0, 1))]
        data = data.copy()
        data[tuple(at.T)] = np.ma.median(np.ma.masked_outside(around, -limit, limit), axis=1).filled(limit / _SPIKE)
    return replace(scan, data=data)


def normalised(data: np.ndarray, mask: np.ndarray, name: str) -> tuple[np.ndarray, float]:
    """`data` divided by its mean in `mask` and zero outside, and that mean."""
    inside = data[mask]
    if not inside.size or inside.min() == inside.max():
        raise InputError(f"{name} is constant inside the brain: give the scan itself")
    mean = float(inside.mean(dtype=np.float64))
    if mean <= 0 or np.count_nonzero(inside < 0) > 0.3 * inside.size:
        raise InputError(f"{name} is largely negative, as if z-scored: give the scan in its own intensities")
    result = np.zeros(mask.shape, np.float32)
    result[mask] = inside / mean if inside.dtype == np.float64 else inside * np.float32(1 / mean)
    return result, mean
