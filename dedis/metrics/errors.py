"""How far an image is from the true scan, voxel by voxel."""

from functools import partial

import numpy as np
from scipy import ndimage

from ..scans.brain import Pair
from ..scans.grid import PAPER_BOX, PAPER_PIXEL, Grid, average

DATA_RANGE = 3.0
"""Of PSNR and SSIM, in brain means."""
MIN_BRAIN = 0.01
"""The share of the box that the brain must cover for a slice to count."""
_SSIM_WINDOW = 7


def zscore_slices(slices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each slice as a z-scored row, and its (mean, standard deviation)."""
    rows = slices.reshape(len(slices), -1)
    mean, std = rows.mean(axis=1, keepdims=True), rows.std(axis=1, keepdims=True)
    return (rows - mean) / std.clip(1e-6), np.hstack([mean, std])


def paper_scores(prediction: np.ndarray, pair: Pair, grid: Grid | None = None) -> dict[str, np.ndarray]:
    """MAE, MSE and NCC of each z-scored slice in the paper's box. `prediction` is on `grid`, or the scan's."""
    frame, mask = pair.brain.frame, pair.brain.mask
    box = frame.grid((None, PAPER_PIXEL, PAPER_PIXEL), (None, *(round(mm / PAPER_PIXEL) for mm in PAPER_BOX)))
    seen = average(pair.covered, frame.native, box)
    if grid is None:
        predicted = average(prediction * pair.covered, frame.native, box)
    else:
        predicted = average(prediction, grid, box) * (1 - average(mask & ~pair.covered, frame.native, box))
    kept = seen.mean(axis=(1, 2)) > MIN_BRAIN
    if not kept.any():
        return {name: np.zeros(0) for name in ("MAE", "MSE", "NCC")}
    p, t = (zscore_slices(a[kept])[0] for a in (predicted, average(pair.target, frame.native, box)))
    terms = {"MAE": abs(p - t), "MSE": (p - t) ** 2, "NCC": p * t}
    return {name: term.mean(axis=1, dtype=np.float64) for name, term in terms.items()}


def ssim_map(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Structural similarity (Wang et al. 2004) in a uniform window of 7³ voxels, with sample covariances."""
    local = partial(ndimage.uniform_filter, size=_SSIM_WINDOW, mode="constant")
    mean_a, mean_b, squares, product = map(local, (a, b, a * a + b * b, a * b))
    unbiased = _SSIM_WINDOW**3 / (_SSIM_WINDOW**3 - 1)
    c1, c2 = (0.01 * DATA_RANGE) ** 2, (0.03 * DATA_RANGE) ** 2
    levels, cross = mean_a**2 + mean_b**2, mean_a * mean_b
    structure = (2 * unbiased * (product - cross) + c2) / (unbiased * (squares - levels) + c2)
    return (2 * cross + c1) / (levels + c1) * structure


def error_scores(image: np.ndarray, pair: Pair) -> dict[str, float]:
    """Errors on the scan's grid, inside the brain."""
    p, t = (a[pair.covered].astype(np.float64) for a in (image, pair.target))
    mse = np.mean((p - t) ** 2)
    return {
        "MAE": np.mean(abs(p - t)),
        "MSE": mse,
        "NCC": np.mean((p - p.mean()) * (t - t.mean())) / max(p.std() * t.std(), 1e-12),
        "PSNR": 10 * np.log10(DATA_RANGE**2 / mse) if mse else np.inf,
        "SSIM": ssim_map(image, pair.target)[pair.covered].mean(dtype=np.float64),
    }


def interval_scores(image: np.ndarray, half_width: np.ndarray, pair: Pair) -> dict[str, float]:
    """The share of voxels inside their intervals, and the share of the squared error in the widest tenth."""
    errors, widths = abs(image - pair.target)[pair.covered].astype(np.float64), half_width[pair.covered]
    edge, squares = np.quantile(widths, 0.9, method="lower"), errors**2
    wider, tied = widths > edge, widths == edge  # Ties share what is left of the tenth.
    widest = squares[wider].sum() + (len(widths) / 10 - wider.sum()) * squares[tied].mean()
    return {"coverage": np.mean(errors <= widths), "widest tenth": widest / (squares.sum() or 1)}
