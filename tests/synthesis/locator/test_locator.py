import json

import nibabel as nib
import numpy as np
import pytest
from small import like, moved, voxels

import dedis
from dedis.locator import Box
from dedis.scans.prepare import prepare


@pytest.fixture(scope="module")
def locator_file(cohort, tmp_path_factory):
    path = tmp_path_factory.mktemp("locator") / "locator.h5"
    dedis.Locator.train(cohort, "t1", samples=20_000).save(path)
    return path


def tilted(unseen):
    move = Box((20, -15, 10), (14, -9, 17), (1, 1, 1)).matrix
    own = Box.around(prepare(unseen["t1"])).matrix
    return {name: like(image, affine=move @ image.affine) for name, image in unseen.items()}, move @ own


def test_the_locator_finds_a_tilted_brain(backend, locator_file, unseen):
    scans, truth = tilted(unseen)
    found = dedis.Locator.load(locator_file).locate(scans["t1"]).box
    corners = nib.affines.apply_affine(truth, Box((0, 0, 0), (0, 0, 0), (1, 1, 1)).corners)
    assert np.linalg.norm(found.centre - truth[:3, 3]) < 3
    assert np.linalg.norm(found.corners - corners, axis=1).mean() < 12  # Upright, it would be 40 mm off.


def test_the_locator_trains_on_each_backend_from_known_boxes(backend, cohort):
    boxes = [Box((1, 2, 3), (0, 0, 10), (90, 100, 110))] * 5
    locator = dedis.Locator.train(cohort, "t1", boxes=boxes, samples=300)
    np.testing.assert_allclose(locator.space.typical, boxes[0].pose)
    assert all(nn.mask[0].mean() < 0.06 for cascade in locator.stages for nn in cascade)


def test_locate_writes_the_box_and_the_aligned_scans(locator_file, unseen, tmp_path, run, refused):
    paths = [tmp_path / f"{name}.nii.gz" for name in ("t1", "flair", "seg")]
    for path in paths:
        tilted(unseen)[0][path.name[:-7]].to_filename(path)
    out = tmp_path / "out"
    assert run("locate", "apply", locator_file, *paths, "--align", "-o", out)[0] == 0
    assert np.shape(json.loads((out / "box.json").read_text())["transform"]) == (4, 4)
    assert (out / "box.png").exists()
    aligned = voxels(nib.load(out / "flair.nii.gz"))
    assert np.corrcoef(aligned.ravel(), voxels(unseen["flair"]).ravel())[0, 1] > 0.85
    assert set(voxels(nib.load(out / "seg.nii.gz")).ravel()) == {0, 1}
    paths[2].rename(paths[2].with_name("roi.nii.gz"))
    paths[2] = paths[2].with_name("roi.nii.gz")
    assert run("locate", "apply", locator_file, *paths, "--align", "-o", tmp_path / "again")[0] == 0
    assert set(voxels(nib.load(tmp_path / "again/roi.nii.gz")).ravel()) == {0, 1}
    assert "is an input" in refused("locate", "apply", locator_file, *paths, "--align", "-o", tmp_path, "--force")


def test_the_locator_says_when_it_finds_no_brain(locator_file, unseen):
    with pytest.raises(dedis.InputError, match="found no brain"):
        dedis.Locator.load(locator_file).locate(
            like(unseen["t1"], affine=np.diag([0.4, 0.4, 0.4, 1]) @ unseen["t1"].affine)
        )


@pytest.mark.parametrize("degrees", [(0, 0, 90), (0, 0, 180), (180, 0, 0), (0, 60, 0)])
def test_a_brain_beyond_the_search_is_an_error_and_no_wrong_box(degrees, locator_file, unseen):
    with pytest.raises(dedis.InputError, match="found no brain"):
        dedis.Locator.load(locator_file).locate(moved(unseen["t1"], degrees))
