"""Scans of any format in, as a `Volume`, and NIfTI files out."""

import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from isal import igzip
from nibabel.arrayproxy import ArrayProxy
from nibabel.openers import ImageOpener
from nibabel.orientations import apply_orientation, inv_ornt_aff, io_orientation, ornt_transform
from nibabel.spatialimages import SpatialImage
from scipy import ndimage

from ..errors import InputError
from ..runtime import outputs
from ..runtime.outputs import PathLike
from . import analyze, conversion, dicom, headers, itk

Scan = PathLike | SpatialImage
Image = nib.Nifti1Image

SUFFIXES = (".nii.gz", ".nii", ".hdr", ".hdr.gz", ".mgz", ".mgh", ".mnc", *itk.SUFFIXES)

_MARK = b"dedis: synthetic"
ERROR_BARS = " +-90%"
"""The note in the header of an uncertainty map."""
_DESCRIPTIONS = (148, 240)  # Where NIfTI-1 and NIfTI-2 have the mark. Listing reads no more of a file.
_LARGE = 1 << 27  # Bytes that are asked for only once the file is known to hold them.
_SAR = np.array([[2, 1], [1, 1], [0, 1]])
_MILLIMETRES = {1: 1000.0, 3: 0.001}  # By NIfTI's code for metres and microns.


@dataclass
class Volume:
    """A scan whose axes run to superior, anterior and right, so that ``data[k]`` is an axial slice."""

    name: str
    data: np.ndarray
    """In the file's number type, with zeros for NaN and infinity."""
    affine: np.ndarray
    """From these indices to the world, in millimetres."""
    original: Any
    """The nibabel image."""

    @property
    def spacing(self) -> np.ndarray:
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    def shares_grid(self, other: "Volume") -> bool:
        """Whether the two have the same voxels, but for rounding in the affines."""
        error = (np.linalg.solve(self.affine, other.affine) - np.eye(4))[:3]
        return self.data.shape == other.data.shape and (abs(error) @ [*self.data.shape, 1]).max() < 0.05

    def shares_lattice(self, other: "Volume") -> bool:
        """Whether the two share a grid, but for cropping or padding."""
        step = np.linalg.solve(self.affine, other.affine)
        turn, shift = step[:, :3], step[:, 3]
        return np.allclose(turn, np.eye(4, 3), atol=2e-4) and np.allclose(shift, shift.round(), atol=0.05)

    def sample(self, data: np.ndarray, onto: "Volume", crop: tuple[slice, ...], order: int = 1) -> np.ndarray:
        """`data`, which is on this grid, at the voxels `crop` of `onto`; zero beyond the field of view."""
        if self.shares_grid(onto):
            return data[crop]
        to_self = np.linalg.solve(self.affine, onto.affine)
        to_self[:, 3] = to_self @ [*(part.start for part in crop), 1]
        shape = onto.data[crop].shape
        if order:  # Average what lies between the samples, or a finer grid would alias.
            ratio = np.linalg.norm(to_self[:3, :3], axis=1)
            data = ndimage.uniform_filter(data, np.maximum(ratio // 2 * 2 + 1, 1).astype(int), np.float32)
        return ndimage.affine_transform(data, to_self.round(4), output_shape=shape, order=order, mode="grid-constant")

    def image(self, data: np.ndarray) -> Image:
        """`data`, which is on this grid, with the original's shape and geometry."""
        data = apply_orientation(data, ornt_transform(_SAR, io_orientation(self.original.affine)))
        header = self.original.header
        kind = nib.Nifti2Image if isinstance(header, nib.Nifti2Header) else Image
        image = kind(data.reshape(self.original.shape), self.original.affine, dtype=data.dtype)
        if isinstance(header, nib.Nifti1Header):
            for key in header:
                if key.startswith(("pixdim", "xyzt", "qform", "sform", "quatern", "qoffset", "srow")):
                    image.header[key] = header[key]
        else:
            image.header.set_xyzt_units("mm")
        return image

    def synthetic(self, values: np.ndarray, crop: tuple[slice, ...], contrast: str, note: str = "") -> Image:
        """A float32 `image` that is marked as ours, with a short `note`: `values` in `crop`, and zero elsewhere."""
        data = np.zeros(self.data.shape, np.float32)
        data[crop] = values
        image, label = self.image(data), (contrast[: 29 - len(note)] + note).encode("ascii", "replace")
        image.header["descrip"] = _MARK + b" " + label + b"; for research, not for diagnosis"
        return image


def is_series(path: Path) -> bool:
    """Whether `path`, which exists, is to be read as DICOM."""
    return path.is_dir() or (not path.name.lower().endswith((*SUFFIXES, ".img")) and dicom.is_dicom(path))


def _open(path: Path) -> Any:
    if not path.exists():
        cure = "fetch the file that it stands for" if path.is_symlink() else "check the path"
        raise InputError(f"{path}: no such file{', only a dangling link' * path.is_symlink()}; {cure}")
    if not os.access(path, os.R_OK):
        raise InputError(f"{path} may not be read: ask for permission")
    if is_series(path):
        return conversion.load(path)
    if not path.stat().st_size:
        raise InputError(f"{path} is empty: copy or convert it again")
    if path.suffix.lower() in itk.SUFFIXES:
        return itk.load(path)
    try:
        return nib.load(path)
    except headers.UNREADABLE as error:
        raise InputError(f"{path} is damaged, or is in no format that we read: copy or convert it again") from error


def _voxels(image: Any) -> np.ndarray:
    proxy = image.dataobj
    if type(proxy) is not ArrayProxy or not isinstance(proxy.file_like, str | Path):
        data = np.asarray(proxy)
    else:
        name = str(proxy.file_like)
        with igzip.open(name) if name.lower().endswith((".gz", ".mgz")) else ImageOpener(name) as file:
            if (size := math.prod(proxy.shape) * proxy.dtype.itemsize) > _LARGE:
                file.seek(proxy.offset + size - 1)
                if not file.read(1):
                    raise EOFError
            layout = (proxy.shape, proxy.dtype, proxy.offset, proxy.slope, proxy.inter)
            data = np.asarray(ArrayProxy(file, layout, mmap=False))
            file.read(1 << 16)  # gzip checks its CRC only at the end of the stream.
        if proxy.inter:  # With an intercept, the nearest that integers come to a zero background.
            data[abs(data) <= 0.51 * abs(proxy.slope) * (proxy.dtype.kind != "f")] = 0
    data = data.astype(data.dtype.newbyteorder("="), copy=False)
    if data.dtype.kind == "f" and not (finite := np.isfinite(data)).all():
        return np.where(finite, data, 0)
    return data


def _affine(image: Any, name: str) -> np.ndarray:
    """In millimetres."""
    if image.affine is None:
        raise headers.no_orientation(name, "its affine is None")
    if not isinstance(header := image.header, nib.Nifti1Header):
        return image.affine
    if not header["qform_code"] and not header["sform_code"]:
        raise headers.no_orientation(name, "its qform and sform codes are both 0")
    return image.affine * np.array([*[_MILLIMETRES.get(int(header["xyzt_units"]) % 8, 1)] * 3, 1])[:, None]


def read(scan: Scan) -> Volume:
    """A path or a nibabel image as a `Volume`, or an InputError that says why it is none."""
    if not isinstance(scan, str | os.PathLike | SpatialImage):
        raise InputError(f"a scan is a path or a nibabel image, not a {type(scan).__name__}")
    image: Any = scan if isinstance(scan, SpatialImage) else _open(Path(scan))
    name = (scan.get_filename() or "the image") if isinstance(scan, SpatialImage) else str(scan)
    shape = tuple(map(int, getattr(image, "shape", ())))
    headers.check_shape(name, shape)
    if image.get_data_dtype().kind not in "biuf":
        raise InputError(f"{name} holds complex or colour voxels: save the magnitude image")
    affine = _affine(image, name)
    headers.check_geometry(name, shape, affine)
    try:
        data = _voxels(image).reshape(shape[:3])
    except headers.UNREADABLE as error:
        raise headers.truncated(name, shape) from error
    if analyze.has_no_affine(image):
        analyze.check_convention(name, image, data)
    turn = ornt_transform(io_orientation(image.affine), _SAR)
    return Volume(name, apply_orientation(data, turn), affine @ inv_ornt_aff(turn, data.shape), image)


def parts(path: Path) -> list[Path]:
    """The files that hold the scan at `path`."""
    if path.is_dir():
        return list(filter(dicom.is_dicom, dicom.files_in(path)))
    if path.suffix.lower() in (".mhd", ".nhdr") and path.exists():
        return [path, itk.voxel_file(path)]
    return [path, path.with_suffix(".img")] if path.suffix == ".hdr" else [path]


def is_synthetic(path: Path) -> bool:
    """Whether the header says that we made this file."""
    name = path.name.lower()
    if not name.endswith((".nii", ".nii.gz", ".hdr")):
        return False
    try:
        with igzip.open(path) if name.endswith(".gz") else path.open("rb") as file:
            start = file.read(nib.Nifti2Header.sizeof_hdr)
    except headers.UNREADABLE:
        return False
    return any(start.startswith(_MARK, offset) for offset in _DESCRIPTIONS)


def check_output_name(path: PathLike) -> None:
    if not str(path).endswith((".nii", ".nii.gz")):
        raise InputError(f"{path}: outputs are NIfTI; end the name in .nii.gz or .nii")


def write(image: Image, path: PathLike) -> None:
    check_output_name(path)
    content = image.to_bytes()
    outputs.write(path, igzip.compress(content, 1, mtime=0) if str(path).endswith(".gz") else content)


def stem(path: PathLike) -> str:
    """The file's name without ``.nii.gz`` or the like."""
    name = os.path.basename(os.path.normpath(path))
    suffix = next((s for s in (*SUFFIXES, *dicom.SUFFIXES, ".img") if name.lower().endswith(s)), "")
    return name[: len(name) - len(suffix)]


def from_grid(data: np.ndarray, affine: np.ndarray) -> Image:
    """An image from data and an affine that are as in `Volume`."""
    image = Image(data.T, affine[:, [2, 1, 0, 3]], dtype=data.dtype)
    image.header.set_xyzt_units("mm")
    return image


def is_damaged(path: Path) -> bool:
    """Whether a ``.nii.gz`` file is missing or does not unpack, so that nothing is lost by replacing it."""
    try:
        return not igzip.decompress(path.read_bytes())
    except headers.UNREADABLE:
        return True


def is_4d(path: Path) -> bool:
    """By a NIfTI file's header."""
    try:
        return path.name.endswith((".nii", ".nii.gz")) and math.prod(nib.load(path).shape[3:]) > 1  # type: ignore[attr-defined]
    except headers.UNREADABLE:
        return False
