"""Stray voxels, rims, noisy air and wrong masks: each gives the right image, or is refused with its cause."""

import json
from dataclasses import asdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from small import OPTIONS, VOXEL, like, moved, voxels

import dedis
from dedis import phantom
from dedis.model.screening import Notes
from dedis.scans.prepare import prepare

SUBJECT, HEAD = phantom.simulate(99, VOXEL), phantom.simulate(99, VOXEL, head=True)
T1 = voxels(SUBJECT["t1"]).astype(np.float32)
BRAIN = T1 > 0


@pytest.fixture(scope="module")
def both(cohort):
    return dedis.train(cohort, ["t1", "t2"], "flair", options=OPTIONS["context"])


def change(image, clean, where=BRAIN):
    """The mean absolute change, in brain means."""
    return abs(voxels(image) - voxels(clean))[where].mean() / voxels(clean)[BRAIN].mean()


@given(
    exponent=st.floats(-6, 6),
    rim=st.floats(0, 0.04),
    spikes=st.integers(0, 10),
    degrees=st.tuples(*[st.floats(-10, 10)] * 3),
    mm=st.tuples(*[st.floats(-25, 25)] * 3),
)
def test_no_scale_rim_spike_or_motion_changes_the_image_by_more_than_3_percent(
    both, exponent, rim, spikes, degrees, mm
):
    rng, level = np.random.default_rng(spikes), T1[BRAIN].mean()
    around = ndimage.binary_dilation(BRAIN, iterations=3) & ~BRAIN
    t1 = T1 + around * rng.uniform(-1, 1, T1.shape) * rim * level
    t1[tuple(rng.integers(T1.shape, size=(spikes, 3)).T)] = 1000 * level
    image = both.synthesize(like(SUBJECT["t1"], t1 * 10**exponent), moved(SUBJECT["t2"], degrees, mm))
    assert change(image, both.synthesize(SUBJECT["t1"], SUBJECT["t2"])) < 0.03


@pytest.mark.parametrize("dtype", [np.int16, np.float32])
def test_the_ringing_around_a_resampled_brain_is_neither_brain_nor_head(dtype):
    visit = prepare(like(SUBJECT["t1"], ndimage.shift(T1, 0.1, order=3).astype(dtype)))
    assert visit.mask.sum() == pytest.approx(BRAIN.sum(), rel=0.03) and not visit.is_head


@pytest.mark.parametrize("inside", [False, True])
def test_the_notes_on_a_scan_with_dim_voxels_can_be_written_as_json(inside, tmp_path):
    dim = (ndimage.binary_erosion(BRAIN) if inside else ndimage.binary_dilation(BRAIN, iterations=2) & ~BRAIN).copy()
    dim &= np.random.default_rng(0).random(dim.shape) < (0.02 if inside else 0.5)
    like(SUBJECT["t1"], np.where(dim, np.float32(0.01 * T1.max()), T1)).to_filename(path := tmp_path / "t1.nii.gz")
    notes = asdict(Notes.of(prepare(path), {"t1": path}))
    assert json.loads(json.dumps(notes))["is_head"] is False


def test_a_spike_in_a_target_is_mended():
    flair = voxels(SUBJECT["flair"]).astype(np.float32)
    flair[20, 25, 18] = 1000 * flair.max()
    spiked, clean = (
        prepare(SUBJECT["t1"], target).pair() for target in (like(SUBJECT["flair"], flair), SUBJECT["flair"])
    )
    assert spiked.scale == pytest.approx(clean.scale, rel=1e-3) and spiked.target.max() < 1.01 * clean.target.max()


def test_int16_overflow_is_undone(models):
    wrapped = (T1 * (32767 / np.quantile(T1[BRAIN], 0.99))).astype(np.uint16).view(np.int16)
    assert change(*(models["context"].synthesize(s) for s in (like(SUBJECT["t1"], wrapped), SUBJECT["t1"]))) < 1e-3


def test_a_head_whose_air_was_zeroed_is_a_head_at_any_size(models):
    data = voxels(HEAD["t1"])
    halo = ndimage.binary_dilation(ndimage.binary_fill_holes(data > 0.1 * data.max()), iterations=2)
    for scale in (1, 0.87):
        with pytest.raises(dedis.InputError, match="whole head"):
            models["context"].synthesize(like(HEAD["t1"], data * halo, np.diag([scale] * 3 + [1]) @ HEAD["t1"].affine))


def test_a_mask_serves_where_the_air_is_bright_noise(both, rng):
    data = voxels(HEAD["t1"])
    air = ~ndimage.binary_fill_holes(data > 0.06 * np.quantile(data, 0.99))
    noisy, t2 = like(HEAD["t1"], np.where(air, rng.uniform(0, data.max(), data.shape), data)), HEAD["t2"]
    made, right = (voxels(both.synthesize(t1, t2, mask=HEAD["mask"])) for t1 in (noisy, HEAD["t1"]))
    assert abs(made - right).max() < 0.01 * right.max()
    with pytest.raises(dedis.InputError, match="mask"):
        both.synthesize(noisy, t2)


@pytest.mark.parametrize("scans", [SUBJECT, HEAD], ids=["brain", "head"])
@pytest.mark.parametrize("mm", [(0, 40, 0), (12, 0, 8)])
def test_a_displaced_mask_is_refused(scans, mm):
    with pytest.raises(dedis.InputError, match="lies beside the brain"):
        prepare(scans["t1"], mask=moved(scans["mask"], mm=mm))


@pytest.mark.parametrize("contrast", phantom.CONTRASTS)
@pytest.mark.parametrize("scans", [SUBJECT, HEAD], ids=["brain", "head"])
def test_a_generous_mask_is_taken(scans, contrast):
    mask = ndimage.binary_dilation(voxels(scans["mask"]))
    assert prepare(scans[contrast], mask=like(scans["mask"], mask.astype(np.uint8))).mask.sum() == mask.sum()


@pytest.mark.parametrize("axis", range(3))
def test_a_slab_is_refused(axis):
    with pytest.raises(dedis.InputError, match="slab of only 12 mm"):
        prepare(SUBJECT["t1"].slicer[(slice(None),) * axis + (slice(18, 21),)])
