import nibabel as nib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nibabel.processing import resample_from_to
from small import like, moved, voxels

import dedis
from dedis import phantom
from dedis.scans.prepare import prepare
from dedis.scans.registration import rigid

BRAIN, HEAD, STRANGER = phantom.simulate(50, 3), phantom.simulate(50, 3, head=True), phantom.simulate(51, 3)
POINTS = np.random.default_rng(0).uniform(-40, 40, (200, 3))


def left(motion, degrees, mm):
    """The millimetres of a known displacement that `motion` does not undo."""
    whole = (np.eye(4) if motion is None else motion) @ rigid(degrees, mm, np.zeros(3))
    return np.linalg.norm(nib.affines.apply_affine(whole, POINTS) - POINTS, axis=1).mean()


@given(
    degrees=st.tuples(*[st.floats(-12, 12)] * 3),
    mm=st.tuples(*[st.floats(-150, 150)] * 3),
    contrast=st.sampled_from(["t2", "flair", "dwi"]),
    scans=st.sampled_from([(BRAIN, BRAIN), (HEAD, HEAD), (BRAIN, HEAD), (HEAD, BRAIN)]),
)
def test_a_rigid_motion_is_undone_to_a_millimetre(degrees, mm, contrast, scans):
    visit = prepare(scans[0]["t1"], moved(scans[1][contrast], degrees, mm))
    assert left(visit.scans[1].motion, degrees, mm) < 1


def test_a_partial_view_is_registered():
    top = moved(HEAD["t2"].slicer[:, :, 30:], (4, 0, -6), (30, 5, -40))
    assert left(prepare(HEAD["t1"], top).scans[1].motion, (4, 0, -6), (30, 5, -40)) < 1


def test_an_aligned_pair_is_not_resampled():
    visit = prepare(BRAIN["t1"], BRAIN["flair"])
    assert visit.scans[1].motion is None
    np.testing.assert_array_equal(visit.scans[1].data, prepare(BRAIN["flair"]).scans[0].data)


def test_a_head_that_moved_within_one_grid_is_registered():
    rolled = like(BRAIN["flair"], np.roll(voxels(BRAIN["flair"]), 1, axis=1))
    assert prepare(BRAIN["t1"], rolled).scans[1].millimetres == pytest.approx(3, abs=0.3)


def test_masks_and_labels_move_with_the_scan_on_whose_grid_they_lie():
    flair, mask, labels = (moved(HEAD[name], (0, 5, 10), (12, 0, 7)) for name in ("flair", "mask", "seg"))
    still = prepare(HEAD["t1"], HEAD["flair"], mask=HEAD["mask"], labels=HEAD["seg"])
    visit = prepare(HEAD["t1"], flair, mask=mask, labels=labels.slicer[2:, 3:-1])
    assert visit.crop == still.crop
    assert (
        np.mean(visit.mask != still.mask) < 0.002 and (visit.lesion != still.lesion).sum() < 0.05 * still.lesion.sum()
    )


@pytest.mark.parametrize("scans", [BRAIN, HEAD], ids=["brain", "head"])
def test_a_mirrored_scan_is_refused(scans):
    with pytest.raises(dedis.InputError, match="mirror image"):
        prepare(scans["t1"], like(scans["t2"], voxels(scans["t2"])[::-1]))


@pytest.mark.parametrize("mm", [0, 400])
def test_another_persons_scan_is_refused(mm):
    with pytest.raises(dedis.InputError, match="same brain"):
        prepare(BRAIN["t1"], moved(STRANGER["t2"], mm=(mm, 0, 0)))


def test_whole_heads_cover_each_other(caplog):
    visit = prepare(HEAD["t1"], HEAD["flair"])
    assert visit.is_head and visit.scans[1].covered.sum() == visit.mask.sum() and not caplog.text


@pytest.mark.parametrize("mm", [0, 9])
def test_a_scan_scores_perfectly_against_itself_on_any_grid(mm):
    source = resample_from_to(
        BRAIN["t1"],
        ((50, 60, 46), rigid((0, 0, 7), (0, 0, 0), np.zeros(3)) @ np.diag([1.2, 1.2, 1.2, 1]) @ BRAIN["t1"].affine),
        order=1,
    )
    truth = moved(BRAIN["flair"], mm=(0, mm, 0))
    assert dedis.score(truth, truth, source).brain["MSE"] < 1e-10
