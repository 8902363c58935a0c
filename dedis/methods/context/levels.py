"""Bringing the intensities of any scanner to one scale."""

from itertools import product

import numpy as np

_QUADRATIC = np.array([powers for powers in product(range(3), repeat=3) if sum(powers) <= 2])


def bias_field(values: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """A quadratic fitted to the brighter tissue, with a mean of 1: the scanner's uneven sensitivity."""
    powers = [np.linspace(-1, 1, n)[:, None] ** [0, 1, 2] for n in values.shape]
    at = np.argwhere(inside[::3, ::3, ::3]).T * 3
    if at.shape[1] < 200:
        return np.ones_like(values)
    samples, fit = values[tuple(at)], np.ones(at.shape[1])
    basis = np.prod([table[where][:, exponents] for table, where, exponents in zip(powers, at, _QUADRATIC.T)], axis=0)
    for _ in range(3):
        ranked = np.argsort(samples / fit)
        bright = ranked[int(0.6 * len(ranked)) : int(0.99 * len(ranked))]
        weights = np.linalg.lstsq(basis[bright], samples[bright])[0]
        fit = basis @ weights
        fit = fit.clip(0.5 * fit.mean())
    cube = np.zeros((3, 3, 3))
    cube[tuple(_QUADRATIC.T)] = weights / fit.mean()
    return np.einsum("ijk,ai,bj,ck->abc", cube, *powers, optimize=True).clip(0.5, 2).astype(np.float32)


def tissue_levels(deep: np.ndarray) -> tuple[float, float]:
    """A centre and a spread like a usual brain's mean and deviation, from the intensities `deep` below its surface.

    They rest on the level of tissue and on how far that of fluid lies from it, so they stay put when the ventricles
    widen. Bright extremes count for less, as they may be lesions. The spread is drawn towards a fifth of the
    tissue's level, since narrow ventricles hold little pure fluid.
    """
    dark, tissue, bright = np.quantile(deep, [0.003, 0.65, 0.997])
    reach = max(tissue - dark, 0.6 * (bright - tissue))
    spread = max((reach / 3.3) ** 0.7 * abs(tissue / 5) ** 0.3, 1e-3)
    return float(tissue - 0.6 * spread), float(spread)
