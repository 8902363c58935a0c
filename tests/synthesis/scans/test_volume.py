import gzip
import tracemalloc

import nibabel as nib
import numpy as np
import pytest
from small import like, voxels

import dedis
from dedis.scans import volume


def claiming(side):
    header = nib.Nifti1Header()
    header.set_data_shape((side, side, side))
    header.set_sform(np.diag([0.25, 0.25, 0.25, 1]))
    header["vox_offset"] = 352
    return header.binaryblock + bytes(100)


def scaled(image, *factors):
    return like(image, affine=image.affine @ np.diag([*factors, 1])).to_bytes()


def without_orientation(image):
    return nib.Nifti1Image(voxels(image), None).to_bytes()


def with_a_flipped_byte(image):
    packed = bytearray(gzip.compress(image.to_bytes(), 0))
    packed[len(packed) // 2] ^= 1
    return packed


BAD_FILES = {
    "series.nii": (lambda i: like(i, np.stack([voxels(i)] * 3, -1)).to_bytes(), "4-D series"),
    "slice.dcm": (lambda i: bytes(128) + b"DICM", "DICOM"),
    "IM0001.x": (lambda i: bytes(128) + b"DICM", "DICOM"),
    "itk.mha": (lambda i: b"ObjectType = Image", "damaged"),
    "slicer.nrrd": (lambda i: b"NRRD0004", "damaged"),
    "cut.nii": (lambda i: i.to_bytes()[:9000], "truncated"),
    "cut.nii.gz": (lambda i: gzip.compress(i.to_bytes())[:9000], "truncated"),
    "flipped.nii.gz": (with_a_flipped_byte, "damaged"),
    "empty.nii.gz": (lambda i: b"", "is empty"),
    "zeros.nii": (lambda i: like(i, voxels(i) * 0).to_bytes(), "constant"),
    "ones.nii": (lambda i: like(i, voxels(i) * 0 + 7).to_bytes(), "constant"),
    "huge.nii": (lambda i: claiming(30_000), "over the limit"),
    "metres.nii": (lambda i: scaled(i, 1e-3, 1e-3, 1e-3), "impossible voxel size"),
    "microns.nii": (lambda i: scaled(i, 1e3, 1e3, 1e3), "impossible voxel size"),
    "tenfold.nii": (lambda i: scaled(i, 10, 10, 10), "impossible voxel size"),
    "flat.nii": (lambda i: scaled(i, 1, 1, 1e-3), "impossible voxel size"),
    "nowhere.nii": (without_orientation, "no orientation"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_file_gets_one_line(name, unseen, model_file, tmp_path, refused):
    content, cause = BAD_FILES[name]
    (tmp_path / name).write_bytes(content(unseen["t1"]))
    message = refused("synth", model_file, tmp_path / name, "-o", tmp_path / "out.nii")
    assert name in message and cause in message
    assert not (tmp_path / "out.nii").exists()


@pytest.mark.parametrize(("name", "pack"), [("a.nii", bytes), ("a.nii.gz", gzip.compress)])
def test_no_memory_is_asked_for_what_a_file_does_not_hold(name, pack, tmp_path):
    (tmp_path / name).write_bytes(pack(claiming(800)))
    tracemalloc.start()
    with pytest.raises(dedis.InputError, match="800×800×800 voxels that its header claims"):
        volume.read(tmp_path / name)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 800**3


def test_a_large_file_is_read_after_it_is_measured(unseen, tmp_path, monkeypatch):
    monkeypatch.setattr(volume, "_LARGE", 0)
    like(unseen["t1"]).to_filename(tmp_path / "a.nii.gz")
    np.testing.assert_array_equal(volume.read(tmp_path / "a.nii.gz").data, volume.read(unseen["t1"]).data)


def test_analyze_is_taken_by_its_convention_unless_the_head_says_otherwise(unseen, tmp_path, caplog):
    scan = unseen["t1"].as_reoriented([[0, -1], [1, 1], [2, 1]])
    nib.AnalyzeImage(voxels(scan), scan.affine).to_filename(tmp_path / "axial.hdr")
    np.testing.assert_array_equal(volume.read(tmp_path / "axial.hdr").data, volume.read(scan).data)
    assert "no orientation" in caplog.text
    scan = unseen["t1"].as_reoriented([[2, 1], [0, 1], [1, 1]])
    nib.AnalyzeImage(voxels(scan), scan.affine).to_filename(tmp_path / "sagittal.hdr")
    with pytest.raises(dedis.InputError, match="no orientation"):
        volume.read(tmp_path / "sagittal.hdr")
    nib.Spm2AnalyzeImage(voxels(scan), scan.affine).to_filename(tmp_path / "spm.hdr")
    np.testing.assert_array_equal(volume.read(tmp_path / "spm.hdr").data, volume.read(scan).data)


@pytest.mark.parametrize("kind", [nib.Nifti1Image, nib.Nifti2Image])
def test_our_images_are_known_by_their_header(kind, unseen, tmp_path):
    scan = volume.read(kind(voxels(unseen["t1"]), unseen["t1"].affine))
    volume.write(scan.original, tmp_path / "acquired.nii.gz")
    volume.write(scan.synthetic(scan.data, np.s_[:, :, :], "flair"), tmp_path / "made.nii.gz")
    assert volume.is_synthetic(tmp_path / "made.nii.gz") and not volume.is_synthetic(tmp_path / "acquired.nii.gz")
