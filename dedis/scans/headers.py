"""What a file's header alone rules out, before any memory is asked for its voxels."""

import math
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from isal import isal_zlib
from nibabel.filebasedimages import ImageFileError
from nibabel.spatialimages import HeaderDataError

from ..errors import InputError

UNREADABLE: Any = (OSError, EOFError, ValueError, OverflowError, ImageFileError, HeaderDataError)
UNREADABLE += (zlib.error, isal_zlib.error)

MAX_VOXELS = 1 << 29
_FINEST, _COARSEST, _WIDEST = 0.01, 25, 1000  # Voxels and the field of view, in millimetres.


def _size(shape: Sequence[float]) -> str:
    return "×".join(f"{n:g}" for n in shape)


def truncated(name: str, shape: Sequence[int]) -> InputError:
    return InputError(
        f"{name} is truncated or damaged, and does not hold the {_size(shape)} voxels that its header claims: "
        "copy or download it again"
    )


def no_orientation(name: str, cause: str) -> InputError:
    return InputError(
        f"{name} has no orientation ({cause}): convert it again from DICOM, or give it an affine that says which way "
        "its axes run"
    )


def check_shape(name: str, shape: Sequence[int]) -> None:
    if math.prod(shape) > MAX_VOXELS:
        raise InputError(f"{name} claims {_size(shape)} voxels, over the limit of {MAX_VOXELS:,}: crop or repair it")
    if math.prod(shape[3:]) > 1:
        raise InputError(f"{name} is a 4-D series ({_size(shape)}): save one volume of it, with fslroi or mrconvert")
    if len(shape) < 3 or min(shape[:3]) < 2:
        raise InputError(f"{name} is no 3-D volume ({_size(shape)}): give the whole scan")


def check_geometry(name: str, shape: Sequence[int], affine: np.ndarray) -> None:
    """`affine` is in millimetres."""
    spacing = np.linalg.norm(affine[:3, :3], axis=0)
    if np.isfinite(affine).all() and (
        spacing.min() < _FINEST or spacing.max() > _COARSEST or (spacing * shape[:3]).max() > _WIDEST
    ):
        raise InputError(
            f"{name} has an impossible voxel size, {_size(spacing)} mm for {_size(shape)} voxels: "
            "correct the sizes or their unit in its header, or convert it again"
        )
    if not np.isfinite(affine).all() or abs(np.linalg.det(affine[:3, :3] / spacing)) < 0.1:
        raise InputError(f"{name} has no usable affine: set its sform, or convert it again")
