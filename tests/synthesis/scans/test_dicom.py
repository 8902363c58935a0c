import gzip
import os

import dcm2niix
import nibabel as nib
import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from series import SECRETS, write_series
from small import like, voxels

import dedis
from dedis.scans import volume


def assert_same(path, image):
    found, expected = volume.read(path), volume.read(image)
    np.testing.assert_array_equal(found.data, expected.data)
    np.testing.assert_allclose(found.affine, expected.affine, atol=2e-3)


@pytest.mark.parametrize(
    "axes",
    [[[0, 1], [1, 1], [2, 1]], [[2, 1], [0, -1], [1, -1]], [[0, -1], [2, 1], [1, -1]], [[0, 1], [1, 1], [2, -1]]],
)
def test_an_oblique_series_of_any_plane_is_its_scan(axes, unseen, tmp_path):
    turn = nib.affines.from_matvec(Rotation.from_euler("xyz", [12, -7, 9], degrees=True).as_matrix() * [1, 0.8, 1.2])
    scan = like(unseen["t1"], affine=turn @ unseen["t1"].affine).as_reoriented(axes)
    write_series(scan, tmp_path)
    assert_same(tmp_path, scan)


def test_a_series_gives_its_scans_image_and_names_no_one(unseen, models, model_file, tmp_path, run, cache):
    files = write_series(unseen["t1"], tmp_path / "séries 1", name="IM{}{:03}")
    status, *printed = run("synth", model_file, tmp_path / "séries 1", "-o", tmp_path / "out.nii.gz")
    assert status == 0 and sorted((tmp_path / "séries 1").iterdir()) == files
    assert_same(tmp_path / "out.nii.gz", models["context"].synthesize(unseen["t1"]))
    (copy,) = cache.iterdir()
    written = str([printed, copy, *(gzip.decompress(path.read_bytes()) for path in (copy, tmp_path / "out.nii.gz"))])
    assert not [secret for secret in SECRETS if secret in written]


def test_a_series_is_converted_once_until_it_changes(unseen, tmp_path, monkeypatch, cache):
    calls, convert = [], dcm2niix.main
    monkeypatch.setattr(dcm2niix, "main", lambda *given, **more: calls.append(given) or convert(*given, **more))
    write_series(unseen["t1"], tmp_path)
    for _ in range(2):
        assert_same(tmp_path, unseen["t1"])
    assert len(calls) == 1
    os.truncate(next(cache.iterdir()), 500)
    assert_same(tmp_path, unseen["t1"])
    write_series(unseen["t2"], tmp_path)
    assert_same(tmp_path, unseen["t2"])


def test_no_cache_is_needed(unseen, tmp_path, monkeypatch):
    files = write_series(unseen["t1"], tmp_path)
    monkeypatch.setenv("DEDIS_CACHE", str(files[0] / "no folder"))
    assert_same(tmp_path, unseen["t1"])


def test_a_file_stands_for_its_series_or_echo(unseen, tmp_path):
    write_series(unseen["t1"].slicer[:, :, 20:23], tmp_path, number=1, SeriesDescription="localizer")
    t1 = write_series(unseen["t1"], tmp_path, number=2)
    assert_same(tmp_path, unseen["t1"])
    early = write_series(unseen["flair"], tmp_path, number=3, EchoNumbers=1, EchoTime=12)
    late = write_series(unseen["t2"], tmp_path, number=3, first=101, EchoNumbers=2, EchoTime=90)
    for files, contrast in ((t1, "t1"), (early, "flair"), (late, "t2")):
        assert_same(files[7], unseen[contrast])
    with pytest.raises(dedis.InputError, match="holds 3 DICOM series"):
        volume.read(tmp_path)


def test_stored_values_are_rescaled(unseen, tmp_path):
    write_series(unseen["t1"], tmp_path, RescaleSlope=2.5, RescaleIntercept=0)
    assert_same(tmp_path, like(unseen["t1"], voxels(unseen["t1"]) * 2.5))


def test_a_copy_of_a_slice_does_no_harm(unseen, tmp_path):
    (tmp_path / "copy.dcm").write_bytes(write_series(unseen["t1"], tmp_path)[5].read_bytes())
    assert_same(tmp_path, unseen["t1"])


@pytest.mark.parametrize("index", [0, 1, 20, -2, -1])
@pytest.mark.parametrize("left", [0, 300, 2000])
def test_a_damaged_slice_is_refused(index, left, unseen, tmp_path):
    os.truncate(write_series(unseen["t1"], tmp_path)[index], left)
    with pytest.raises(dedis.InputError, match=r"damaged|lacks slices"):
        volume.read(tmp_path)


@pytest.mark.parametrize("lost", [[1], [20], [-2], [10, 11, 12, 13]])
def test_lost_slices_are_refused(lost, unseen, tmp_path):
    files = write_series(unseen["t1"], tmp_path)
    for index in lost:
        files[index].unlink()
    with pytest.raises(dedis.InputError, match="lacks slices"):
        volume.read(tmp_path)


@pytest.mark.parametrize("tag", ["ImageOrientationPatient", "PixelSpacing"])
def test_a_series_with_no_geometry(tag, unseen, tmp_path):
    write_series(unseen["t1"], tmp_path, **{tag: None})
    with pytest.raises(dedis.InputError, match="no orientation"):
        volume.read(tmp_path)


def test_slices_that_an_exporter_stamped_as_it_wrote_them(unseen, tmp_path):
    write_series(unseen["t1"].slicer[:, :, :20], tmp_path)
    write_series(unseen["t1"].slicer[:, :, 20:], tmp_path, first=21, StudyTime="120007")
    assert_same(tmp_path, unseen["t1"])


def test_a_reference_picture_within_the_series_is_left_out(unseen, tmp_path):
    write_series(unseen["t1"].as_reoriented([[2, 1], [0, 1], [1, 1]]).slicer[:, :, 20:21], tmp_path)
    write_series(unseen["t1"], tmp_path, first=2)
    assert_same(tmp_path, unseen["t1"])


def test_of_a_diffusion_series_the_highest_b_value_is_taken(unseen, tmp_path):
    for first, (b, contrast) in zip((1, 101), {0: "t2", 1000: "dwi"}.items()):
        write_series(unseen[contrast], tmp_path, "dwi", first=first, DiffusionBValue=float(b), ScanningSequence="EP")
    assert_same(tmp_path, unseen["dwi"])
