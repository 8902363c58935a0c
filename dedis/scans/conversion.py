"""DICOM series as NIfTI images: converted once by dcm2niix, and kept in a cache that names no one."""

import hashlib
import os
import re
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import nibabel as nib
import numpy as np
from isal import igzip

from ..errors import InputError
from ..runtime import outputs
from . import dicom, headers

# No defaults file, no sidecar, no compression; the input is a list of files.
_OPTIONS = ["-g", "i", "-b", "n", "-z", "n", "-f", "scan", "-s", "y"]
_UNEVEN = re.compile(rb"interslice distance varies|missing images|not divisible|unequal", re.I)
_NO_MAGNITUDE = re.compile("_(ph|real|imaginary|ADC)")


def _cached(*key: object) -> Path:
    user = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "dedis")
    folder = Path(os.environ.get("DEDIS_CACHE") or user).expanduser().absolute()
    return folder / f"{hashlib.sha256(repr(key).encode()).hexdigest()[:32]}.nii.gz"


def _store(image: nib.Nifti1Image, path: Path) -> None:
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    outputs.write(path, igzip.compress(image.to_bytes(), 1, mtime=0))


def _anonymous(made: Path) -> nib.Nifti1Image:
    """The voxels and the geometry alone. Of a diffusion series, the mean at its highest b-value."""
    image = nib.Nifti1Image.from_bytes(made.read_bytes())
    data = np.asarray(image.dataobj)
    if data.ndim == 4 and (table := made.with_suffix(".bval")).exists() and (weights := np.loadtxt(table)).any():
        data = data[..., weights > 0.9 * weights.max()].mean(-1)
    result = nib.Nifti1Image(data.astype(np.float32) if data.dtype == np.float64 else data, image.affine)
    result.set_qform(image.affine, "scanner")
    result.set_sform(image.affine, "scanner")
    result.header.set_xyzt_units("mm")
    return result


def _run(files: list[Path], scratch: Path) -> tuple[list[Path], int, bytes]:
    """The images that dcm2niix makes, its status, and what it printed, which may name the patient."""
    import dcm2niix

    scratch.mkdir()
    (listing := scratch / "files.txt").write_bytes(b"".join(os.fsencode(file.absolute()) + b"\n" for file in files))
    done = dcm2niix.main([*_OPTIONS, "-o", str(scratch), str(listing)], capture_output=True)
    return sorted(scratch.glob("*.nii")), done.returncode, done.stdout + done.stderr


def _convert(series: dicom.Series, name: Path) -> nib.Nifti1Image:
    if not series.is_whole:
        raise InputError(f"{name} has a damaged or unreadable DICOM file: copy or export the series again")
    if not series.is_oriented:
        raise InputError(f"{name} has no orientation or voxel size in its DICOM files: export the original series")
    with TemporaryDirectory() as scratch:
        made, status, said = _run(series.files, Path(scratch, "first"))
        if b"not stacked: Study Date" in said:  # ITK stamps each slice with the time at which it was written.
            made, status, said = _run(dicom.restamped(series, Path(scratch)), Path(scratch, "second"))
        made = [path for path in made if not _NO_MAGNITUDE.search(path.name)] or made
        made = [path for path in made if "_Tilt" in path.name] or made
        images = [image for image in map(_anonymous, made) if min(image.shape[:3]) > 1]
    if _UNEVEN.search(said):
        raise InputError(f"{name} lacks slices, or they are unevenly spaced: export the whole DICOM series again")
    if status or not images or len(made) > len(images) + 3:
        raise InputError(f"{name} is damaged, or is no DICOM volume that dcm2niix can convert: export it again")
    if len(images) > 1:
        raise InputError(f"{name} is a DICOM series of {len(images)} volumes: convert it with dcm2niix, and give one")
    return images[0]


def load(path: Path) -> nib.Nifti1Image:
    """The series at `path`, which is converted again only if a file of its folder has changed."""
    copy = _cached(os.path.abspath(path), dicom.stamps(dicom.files_in(path if path.is_dir() else path.parent)))
    with suppress(*headers.UNREADABLE):
        return nib.Nifti1Image.from_bytes(igzip.decompress(copy.read_bytes()))
    image = _convert(dicom.series_at(path), path)
    with suppress(OSError):  # A cache that cannot be written costs only time.
        _store(image, copy)
    return image


def converted_copy(series: dicom.Series) -> Path:
    """A file that stands for a `series` that no path of its own can."""
    copy = _cached(dicom.stamps(series.files))
    if not copy.exists():
        image = _convert(series, series.files[0].parent)
        try:
            _store(image, copy)
        except OSError as error:
            raise InputError(f"cannot write {copy} ({error.strerror}): set DEDIS_CACHE to another folder") from error
    return copy
