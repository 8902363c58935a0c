"""MetaImage and NRRD files, read by SimpleITK into NIfTI's conventions."""

import math
import re
from pathlib import Path

import nibabel as nib
import numpy as np
from isal import isal_zlib

from ..errors import InputError
from . import headers

SUFFIXES = (".mha", ".mhd", ".nrrd", ".nhdr")

_UNREADABLE = (RuntimeError, *headers.UNREADABLE)
_END = re.compile(rb"^ElementDataFile *=.*\n|\n\r?\n", re.M)
_DETACHED = re.compile(r"^(?:ElementDataFile *=|data ?file:) *(?!LOCAL|LIST| )(.*\S)", re.M | re.I)
_ORIENTED = re.compile(r"^(TransformMatrix|Orientation|Rotation) *=|^space: *([LR][AP]S|(left|right)\W)", re.M | re.I)
_DEFLATED = re.compile(r"^CompressedData *= *True|^encoding: *gz", re.M | re.I)
_AS_TEXT = re.compile(r"^BinaryData *= *False|^encoding: *(?!raw|gz| )|^(ElementDataFile|data ?file).*(LIST|%)", re.M)


def _header(path: Path) -> tuple[str, Path, int]:
    """Its text, the file that has the voxels, and where they start in that."""
    with path.open("rb") as file:
        start = file.read(1 << 20)
    end = match.end() if (match := _END.search(start)) else len(start)
    text = start[:end].decode(errors="surrogateescape")
    return (text, path.parent / other[1], 0) if (other := _DETACHED.search(text)) else (text, path, end)


def voxel_file(path: Path) -> Path:
    return _header(path)[1]


def _bytes_held(path: Path, offset: int, deflated: bool) -> int:
    if not deflated:
        return path.stat().st_size - offset
    stream, count = isal_zlib.decompressobj(47), 0  # With a zlib or a gzip header.
    with path.open("rb") as file:
        file.seek(offset)
        while not stream.eof and (block := file.read(1 << 14)):
            count += len(stream.decompress(block))
    return count


def load(path: Path) -> nib.Nifti1Image:
    import SimpleITK as sitk

    text, voxels, offset = _header(path)
    if not (unmeasured := _AS_TEXT.search(text)) and not voxels.exists():
        raise InputError(f"{path} has its voxels in {voxels}, which is missing: copy both files")
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    try:
        reader.ReadImageInformation()
    except RuntimeError as error:
        raise InputError(f"{path} is damaged, or is no MetaImage or NRRD volume: copy or convert it again") from error
    shape, components = reader.GetSize(), reader.GetNumberOfComponents()
    headers.check_shape(str(path), (*shape, components) if components > 1 else shape)
    if not _ORIENTED.search(text):
        raise headers.no_orientation(str(path), "its header names no anatomical axes")
    direction = np.reshape(reader.GetDirection(), (len(shape), -1))[:3, :3]
    affine = nib.affines.from_matvec(direction * reader.GetSpacing()[:3], reader.GetOrigin()[:3])
    affine[:2] *= -1  # ITK's world runs to the left and the back.
    headers.check_geometry(str(path), shape, affine)
    claimed = math.prod(shape) * sitk.Image([1, 1], reader.GetPixelID()).GetSizeOfPixelComponent()
    try:
        # ITK would first ask for all the memory, and then leave what a short stream lacks unset.
        if not unmeasured and _bytes_held(voxels, offset, bool(_DEFLATED.search(text))) < claimed:
            raise EOFError
        data = sitk.GetArrayFromImage(reader.Execute()).T
    except _UNREADABLE as error:
        raise headers.truncated(str(path), shape) from error
    image = nib.Nifti1Image(data.reshape(shape[:3]), affine, dtype=data.dtype)
    image.header.set_xyzt_units("mm")
    return image
