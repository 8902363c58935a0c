import os
import re

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation
from small import like

import dedis
from dedis.scans import volume


@pytest.fixture
def oblique(unseen, tmp_path):
    turn = nib.affines.from_matvec(Rotation.from_euler("xyz", [12, -7, 9], degrees=True).as_matrix() * [1, 0.8, 1.2])
    scan = like(unseen["t1"], affine=turn @ unseen["t1"].affine).as_reoriented([[2, 1], [0, -1], [1, 1]])
    scan.to_filename(tmp_path / "scan.nii")
    return tmp_path / "scan.nii"


def converted(path, suffix, compress=False):
    sitk.WriteImage(sitk.ReadImage(path), path.with_suffix(suffix), compress)
    return path.with_suffix(suffix)


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("suffix", [".mha", ".mhd", ".nrrd", ".nhdr"])
def test_the_voxels_and_geometry_are_niftis(suffix, compress, oblique):
    found, expected = volume.read(path := converted(oblique, suffix, compress)), volume.read(oblique)
    np.testing.assert_array_equal(found.data, expected.data)
    np.testing.assert_allclose(found.original.affine, expected.original.affine, atol=1e-4)
    os.truncate(volume.parts(path)[-1], 9000)
    with pytest.raises(dedis.InputError, match="truncated"):
        volume.read(path)


def test_a_nrrd_whose_world_runs_right_and_forward(tmp_path):
    header = "NRRD0004\ntype: uint8\ndimension: 3\nsizes: 2 3 4\nspace: right-anterior-superior\nencoding: raw\n"
    header += "space directions: (2,0,0) (0,0,3) (0,-4,0)\nspace origin: (5,6,7)\n\n"
    (tmp_path / "a.nrrd").write_bytes(header.encode() + bytes(range(24)))
    affine = volume.read(tmp_path / "a.nrrd").original.affine
    np.testing.assert_allclose(affine[:3], [[2, 0, 0, 5], [0, 0, -4, 6], [0, 3, 0, 7]])


@pytest.mark.parametrize(
    ("suffix", "pattern", "instead", "cause"),
    [
        (".mha", rb"DimSize = .*", b"DimSize = 200 200 200", "header claims"),
        (".mha", rb"ElementSpacing = .*", b"ElementSpacing = 0.001 0.001 0.001", "impossible voxel size"),
        (".mha", rb"TransformMatrix = .*\n", b"", "no orientation"),
        (".mhd", rb"scan.raw", b"other.raw", "other.raw, which is missing"),
        (".nrrd", rb"left-posterior-superior", b"3D-right-handed", "no orientation"),
        (".nrrd", rb"sizes: .*", b"sizes: 9000 9000 9000", "over the limit"),
    ],
)
def test_a_bad_header(suffix, pattern, instead, cause, oblique):
    path = converted(oblique, suffix)
    path.write_bytes(re.sub(pattern, instead, path.read_bytes(), count=1))
    with pytest.raises(dedis.InputError, match=cause):
        volume.read(path)
