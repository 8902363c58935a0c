"""Analyze 7.5 files, which have no affine: their axes are agreed to run to the left, the front and the top."""

import logging
from functools import lru_cache
from typing import Any

import nibabel as nib
import numpy as np
from scipy import ndimage

from . import headers

_say_once = lru_cache(1024)(logging.getLogger("dedis").warning)


def has_no_affine(image: Any) -> bool:
    """SPM keeps one in a .mat file beside the pair."""
    header = image.header
    is_analyze = isinstance(header, nib.AnalyzeHeader) and not isinstance(header, nib.Nifti1Header)
    return is_analyze and np.allclose(image.affine, header.get_best_affine())


def _asymmetry(data: np.ndarray, axis: int) -> float:
    """How unlike its mirror image `data` is, about the best plane across `axis`."""
    mirror, reach = np.flip(data, axis), data.shape[axis] // 3
    return min(float(np.square(data - np.roll(mirror, shift, axis)).sum()) for shift in range(-reach, reach + 1))


def check_convention(name: str, image: Any, data: np.ndarray) -> None:
    """Refuse a head that is plainly stored otherwise, and say of the others what is assumed."""
    steps = [max(1, round(3 / size)) for size in image.header.get_zooms()[:3]]
    coarse = data[tuple(slice(None, None, step) for step in steps)].astype(np.float32)
    is_axial = image.header["orient"].item() in (b"", b"0")
    if is_axial and len(np.unique(coarse)) > 16:  # Labels need not be symmetric.
        coarse = ndimage.gaussian_filter(coarse.clip(0, np.quantile(coarse, 0.99)), 2)
        first, *others = (_asymmetry(coarse, axis) for axis in range(3))
        is_axial = first < 1.5 * min(others)
    if not is_axial:
        raise headers.no_orientation(name, "it is an Analyze file, and is not stored in upright axial slices")
    _say_once(f"{name} has no orientation: as in all Analyze files, its axes are taken to run left, forward and up")
